//! The suites and tables that are linked into the program, and their rows on a machine.

use crate::Case;
use crate::traits::Traits;
use host::{Host, Pmu};
use std::collections::BTreeSet;

/// A table. `#[pmu_case]` writes these.
pub struct Registered {
    /// The package's name.
    pub suite: &'static str,
    /// The function's name.
    pub name: &'static str,
    /// Whether it has `#[for_each]`, so that its ids depend on the machine.
    pub has_items: bool,
    /// Adds its rows, as they are on this machine.
    pub add_rows: fn(&Host, &mut Vec<Case>),
}

/// Every table.
#[allow(unsafe_code, reason = "the linker gathers the slice from a named section")]
#[linkme::distributed_slice]
pub static TABLES: [Registered];

/// The names of the suites, sorted.
pub fn suite_names() -> Vec<&'static str> {
    Vec::from_iter(BTreeSet::from_iter(TABLES.iter().map(|table| table.suite)))
}

/// The rows for one more kind of core. Their ids end with `on_` and the name of its PMU.
fn cases_on(pmu: &Pmu, host: &Host, tables: &[&Registered]) -> Vec<Case> {
    let confined: &'static Host = Box::leak(Box::new(host.confined_to(pmu)));
    let mut cases = Vec::new();
    for table in tables.iter().filter(|table| Traits::of(table.suite).each_kind_of_core) {
        (table.add_rows)(confined, &mut cases);
    }
    for case in &mut cases {
        let separator = if case.id.matches("::").count() > 1 { "_" } else { "::" };
        case.id += &format!("{separator}on_{}", pmu.name);
        case.confined = Some(confined);
    }
    cases
}

/// Every row of every linked suite on `host`, sorted by id.
///
/// # Panics
/// If two rows have one id.
pub fn cases(host: &Host) -> Vec<Case> {
    cases_of(host, |_| true)
}

/// The rows of the tables for which `is_wanted` holds, sorted by id. In a guest, making all rows
/// takes a second.
pub fn cases_of(host: &Host, is_wanted: impl Fn(&Registered) -> bool) -> Vec<Case> {
    let tables: Vec<&Registered> = TABLES.iter().filter(|table| is_wanted(table)).collect();
    let mut cases = Vec::new();
    for table in &tables {
        (table.add_rows)(host, &mut cases);
    }
    for (pmu, _) in host.other_kinds_of_core() {
        cases.extend(cases_on(pmu, host, &tables));
    }
    cases.sort_by(|a, b| a.id.cmp(&b.id));
    if let Some(pair) = cases.windows(2).find(|pair| pair[0].id == pair[1].id) {
        panic!("two rows have the id {}", pair[0].id);
    }
    cases
}
