//! Picks rows by filter.

use anyhow::{Result, ensure};
use harness::Case;
use report::SUITES;

/// The rows that some filter matches, and the filters that match none.
pub struct Selection {
    pub cases: Vec<Case>,
    pub unmatched: Vec<String>,
}

impl Selection {
    /// A filter is a suite's name, a whole id, or else a part of ids. No filter at all selects everything.
    pub fn of(cases: Vec<Case>, filters: &[String]) -> Self {
        let mut chosen = vec![filters.is_empty(); cases.len()];
        let mut unmatched = Vec::new();
        for filter in filters {
            let is_whole_id = cases.iter().any(|case| case.id == *filter);
            let matches = |case: &Case| match filter.as_str() {
                suite if SUITES.contains(&suite) => case.suite == suite,
                id if is_whole_id => case.id == id,
                part => case.id.contains(part),
            };
            cases.iter().zip(&mut chosen).for_each(|(case, chosen)| *chosen |= matches(case));
            unmatched.extend((!cases.iter().any(matches)).then(|| filter.clone()));
        }
        Self {
            cases: cases.into_iter().zip(chosen).filter_map(|(case, chosen)| chosen.then_some(case)).collect(),
            unmatched,
        }
    }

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
