//! Decides which reports are compared with which, and what came of it.

use super::columns::{Column, machine_of};
use crate::fixes::{is_feature, union};
use crate::words::counted;
use report::{Change, Judged, Presence, Results, Step, Verdict};
use std::collections::BTreeSet;

/// Reports in chains, in which each is compared with the one before it.
pub struct Comparison<'a> {
    pub(super) chains: Vec<Vec<Column<'a>>>,
}

impl<'a> Comparison<'a> {
    /// One chain of these runs, whatever their machines.
    pub fn in_a_row(runs: &'a [Judged]) -> Self {
        Self::grouped(runs, |_| String::new())
    }

    /// A chain for each machine, in the order of `runs`.
    pub fn by_machine(runs: &'a [Judged]) -> Self {
        Self::grouped(runs, |run| machine_of(&run.report))
    }

    fn grouped(runs: &'a [Judged], key: impl Fn(&Judged) -> String) -> Self {
        let mut chains: Vec<Vec<Column>> = Vec::new();
        for run in runs {
            match chains.iter_mut().find(|chain| key(chain[0].run) == key(run)) {
                Some(chain) => chain.push(Column::after(chain[chain.len() - 1].report, run)),
                None => chains.push(vec![Column::after(&run.report, run)]),
            }
        }
        Self { chains }
    }

    /// What keeps it from being whole, one sentence each.
    pub(super) fn gaps(&self) -> Vec<String> {
        let mut gaps = Vec::new();
        for chain in &self.chains {
            if let [lone] = &chain[..] {
                gaps.push(format!(
                    "{} is compared with nothing: no other report is of {}",
                    lone.name,
                    lone.machine()
                ));
            }
            for column in chain.iter().filter(|column| column.report.incomplete) {
                gaps.push(format!("{} is from an interrupted run", column.name));
            }
        }
        for (before, after) in self.pairs() {
            let selections = before.report.selection.as_ref().zip(after.report.selection.as_ref());
            let has_more = after.steps.values().any(|step| step.change == Change::Added);
            if let Some((was, _)) =
                selections.filter(|(was, is)| was != is && !was.is_empty() && has_more)
            {
                gaps.push(format!(
                    "{} has only a part of the rows of {}: {was}",
                    before.name, after.name
                ));
            }
        }
        // As in one run, reading sysfs on both sides is not enough if there were rows for events.
        let steps = self.pairs().flat_map(|(_, after)| after.steps.values());
        let opens_an_event =
            |step: &Step| step.after.or(step.before).is_some_and(|row| row.opens_an_event());
        let needs_an_event = steps.clone().any(opens_an_event);
        let is_compared = |step: &&Step| {
            step.verdicts().iter().all(|verdict| verdict.is_some_and(Verdict::is_conclusive))
        };
        if !steps.filter(is_compared).any(|step| opens_an_event(step) || !needs_an_event) {
            gaps.push("nothing was compared: no row of a driver ran on both sides".into());
        }
        gaps
    }

    /// The later report of each pair, in which exactly the regressions are red.
    pub fn results(&self) -> Results {
        let judged =
            |(_, after): (_, &Column)| after.run.clone().by_steps(after.steps.values().copied());
        Results {
            runs: self.pairs().map(judged).collect(),
            gaps: self.gaps(),
            ..Results::default()
        }
    }

    /// Whether anything is compared.
    pub fn has_pairs(&self) -> bool {
        self.chains.iter().any(|chain| chain.len() > 1)
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (&Column<'a>, &Column<'a>)> + Clone {
        self.chains.iter().flat_map(|chain| chain.iter().zip(&chain[1..]))
    }

    /// How many times a row has regressed.
    pub fn regressions(&self) -> usize {
        self.pairs().map(|(_, after)| after.regressions()).sum()
    }

    /// Such as `1 regression` or `no regressions`.
    pub(crate) fn count_regressions(&self) -> String {
        match self.regressions() {
            0 => "no regressions".into(),
            count => counted(count, "regression", "regressions"),
        }
    }

    /// Each machine's last report.
    pub(super) fn latest(&self) -> impl Iterator<Item = &Column<'a>> {
        self.chains.iter().filter_map(|chain| chain.last())
    }

    /// The keys that went from `was` to `is` on some machine.
    pub(super) fn fixes_that_turned(&self, was: Presence, is: Presence) -> BTreeSet<&'a str> {
        let changes = self.pairs().flat_map(|(before, after)| after.fix_changes_from(before));
        changes
            .filter(|(_, before, after)| (*before, *after) == (was, is))
            .map(|(key, ..)| key)
            .collect()
    }

    /// The fixes, without the features, whose symptom is in some machine's last report.
    pub(super) fn still_missing(&self) -> BTreeSet<&'a str> {
        let evidence = union(self.latest().map(|column| column.report)).into_iter();
        let missing = evidence
            .filter(|(key, evidence)| evidence.presence() == Presence::Missing && !is_feature(key));
        missing.map(|(key, _)| key).collect()
    }

    /// What became of the fixes, as part of a sentence.
    pub(crate) fn fate_of_fixes(&self) -> String {
        let count =
            |was, is| self.fixes_that_turned(was, is).iter().filter(|key| !is_feature(key)).count();
        let came = counted(count(Presence::Missing, Presence::Present), "fix", "fixes");
        let missing = counted(self.still_missing().len(), "is", "are");
        format!(
            "{came} came, {} went, and {missing} missing at the end",
            count(Presence::Present, Presence::Missing)
        )
    }

    /// The rows that fail in both of some machine's last two reports.
    pub(super) fn still_failing(&self) -> BTreeSet<&'a str> {
        let compared = self.chains.iter().filter_map(|chain| chain[1..].last());
        let steps = compared.flat_map(|column| column.steps.values());
        let is_as_before =
            |step: &&Step| step.change == Change::Same && step.verdicts()[1] == Some(Verdict::Fail);
        steps.filter(is_as_before).map(|step| step.id).collect()
    }
}
