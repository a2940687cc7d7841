//! Picks the rows of a plan.

use anyhow::{Context, Result, ensure};
use harness::{Case, Registered};
use host::Host;
use report::{Plan, RowNames, matching, selected};
use std::collections::HashMap;

/// The rows of a plan, and its filters that match none.
#[allow(missing_docs)]
pub struct Selection {
    pub cases: Vec<Case>,
    pub unmatched: Vec<String>,
}

/// The rows of every suite, as far as they are known without a machine.
pub fn row_names() -> RowNames {
    let ids = harness::cases(&host::Host::unknown()).into_iter().map(|case| case.id);
    let open = harness::TABLES.iter().filter(|table| table.has_items);
    RowNames {
        ids: ids.collect(),
        open_tables: open.map(|table| format!("{}::{}::", table.suite, table.name)).collect(),
    }
}

/// Whether `filter` can match a row of `table`. Only a suite's name, and a filter with both
/// separators, rule any out.
fn may_match(filter: &str, table: &Registered, suites: &[&str]) -> bool {
    match filter.split("::").collect::<Vec<_>>()[..] {
        [suite] if suites.contains(&suite) => suite == table.suite,
        [suite, name, _] => table.suite.ends_with(suite) && table.name == name,
        _ => true,
    }
}

/// The rows that `plan` asks for.
pub fn select(host: &Host, plan: &Plan) -> Result<Selection> {
    harness::search::choose(plan.search);
    let suites = harness::suite_names();
    let all = harness::cases_of(host, |table| {
        plan.filters.is_empty()
            || plan.filters.iter().any(|filter| may_match(filter, table, &suites))
    });
    let ids: Vec<&str> = all.iter().map(|case| case.id.as_str()).collect();
    let mut unmatched = [&plan.filters[..], &plan.skip].concat();
    unmatched.retain(|filter| !matching(filter, &ids).contains(&true));
    // One script may serve many machines, and so skip a counter that this one lacks.
    unmatched.retain(|filter| plan.filters.contains(filter) || !row_names().may_match(filter));
    let (chosen, skipped) = (selected(&plan.filters, &ids), selected(&plan.skip, &ids));

    let mut cases = Vec::new();
    for (index, case) in all.into_iter().enumerate() {
        let is_named = chosen[index] && (plan.skip.is_empty() || !skipped[index]);
        let tests_a_fix = plan.fixes.is_empty()
            || plan.fixes.iter().any(|key| case.fixes().contains(&key.as_str()));
        if is_named && tests_a_fix && plan.shard.is_none_or(|shard| shard.has(&case.id)) {
            cases.push(case);
        }
    }
    if let Some(file) = &plan.listed_in {
        let list = std::fs::read_to_string(file).with_context(|| file.display().to_string())?;
        let places: HashMap<&str, usize> = list.lines().zip(0..).collect();
        cases.retain(|case| places.contains_key(case.id.as_str()));
        cases.sort_by_cached_key(|case| places[case.id.as_str()]);
    }
    if let Some((first, step)) = plan.part {
        cases = cases.into_iter().skip(first).step_by(step).collect();
    }
    if let Some(done) = &plan.resume_after {
        cases.retain(|case| case.id > *done);
    }
    Ok(Selection { cases, unmatched })
}

impl Selection {
    /// The rows, unless a filter matched none: a typing mistake must not look like success.
    pub fn all_matched(self) -> Result<Vec<Case>> {
        ensure!(
            self.unmatched.is_empty(),
            "no row matches {:?}; `pmucheck list` shows the ids",
            self.unmatched.join(" ")
        );
        Ok(self.cases)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_resumes_after_the_row_in_which_a_guest_was_lost() {
        suites::link();
        let ids = |resume_after: Option<String>| -> Vec<String> {
            let plan = Plan { filters: vec!["power".into()], resume_after, ..Plan::default() };
            select(host::current(), &plan).unwrap().cases.into_iter().map(|case| case.id).collect()
        };
        let all = ids(None);
        assert_eq!(ids(Some(all[1].clone())), all[2..]);
    }
}
