//! The fixes whose symptoms rows have shown.

use crate::words::wrapped_list;
use crate::{Judged, Results};
use catalogue::Kind;
use report::text::{cite, one_line};
use report::{Evidence, Presence};
use std::collections::{BTreeMap, BTreeSet};

/// So few get a line each, with their commits. More are only named.
const FEW_FIXES: usize = 2;

/// What it means that a kernel lacks an entry of the catalogue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    Fix,
    KnownDefect,
    Feature,
}

impl Absence {
    fn of(key: &str) -> Self {
        match catalogue::find(key) {
            Some(fix) if fix.kind == Kind::Feature => Self::Feature,
            Some(fix) if fix.release.is_none() => Self::KnownDefect,
            _ => Self::Fix,
        }
    }

    /// The keys of this sort that some run lacks.
    pub fn keys(self, results: &Results) -> BTreeSet<&str> {
        let evidence = results.runs.iter().flat_map(|run| Evidence::gather(&run.report.cases));
        let missing = evidence.filter(|(_, evidence)| evidence.presence() == Presence::Missing);
        missing.map(|(key, _)| key).filter(|key| Self::of(key) == self).collect()
    }
}

fn lacks(run: &Judged, key: &str) -> bool {
    Evidence::gather(run.report.conclusive_about(key))
        .get(key)
        .is_some_and(|rows| rows.presence() == Presence::Missing)
}

/// The missing fixes, then known defects and missing features.
pub fn fixes(results: &Results) -> String {
    let keys = Absence::Fix.keys(results);
    let mut fixes = String::new();
    if keys.len() <= FEW_FIXES {
        for key in &keys {
            let guests = Vec::from_iter(
                results.runs.iter().filter(|run| lacks(run, key)).map(|run| run.name.as_str()),
            );
            let place = if results.runs.len() > 1 {
                format!(", on {}", guests.join(" and "))
            } else {
                String::new()
            };
            fixes += &(one_line(&format!("Missing fix: {}{place}", cite(key))) + "\n");
        }
    } else if let [_] = results.runs[..] {
        fixes = wrapped_list("Missing fixes", keys);
    } else {
        // Guests that lack the same fixes share a list.
        let mut guests = BTreeMap::<Vec<&str>, Vec<&str>>::new();
        for run in &results.runs {
            guests
                .entry(keys.iter().copied().filter(|key| lacks(run, key)).collect())
                .or_default()
                .push(&run.name);
        }
        for (keys, guests) in guests {
            fixes += &wrapped_list(
                &one_line(&format!("Missing fixes on {}", guests.join(" and "))),
                keys,
            );
        }
    }
    let defects =
        wrapped_list("Known defects, fixed in no release", Absence::KnownDefect.keys(results));
    fixes + &defects + &wrapped_list("Missing features", Absence::Feature.keys(results))
}
