//! What fails a run, and the one function that gives an exit status.

use crate::{Change, Record, Report, Step, Verdict};
use std::collections::BTreeMap;

/// An exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Nothing failed.
    Success = 0,
    /// Something did.
    Failure = 1,
    /// Bad usage or input.
    Usage = 2,
    /// No failure, but something was inconclusive.
    Inconclusive = 3,
    /// Nothing failed, but what was asked for was not tested, or not compared.
    Untested = 4,
    /// The lab itself could not run. To `git bisect run` this means "skip".
    LabBroken = 125,
}

/// The verdict that each listed row must have.
pub type Expectations = BTreeMap<String, Verdict>;

/// Which verdicts fail a run.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// `unfixed` does.
    pub strict: bool,
    /// These rows must have these verdicts, whatever they are.
    pub expectations: Expectations,
}

impl Policy {
    /// Whether this row fails the run.
    pub fn rejects(&self, record: &Record) -> bool {
        match self.expectations.get(&record.id) {
            Some(expected) => record.verdict != *expected,
            None => {
                record.verdict == Verdict::Fail
                    || (self.strict && record.verdict == Verdict::Unfixed)
            }
        }
    }
}

/// What one machine gave on one kernel.
#[derive(Clone, Debug)]
pub struct Judged {
    /// In the lab, `MACHINE-KERNEL`.
    pub name: String,
    /// The verdicts.
    pub report: Report,
    /// Which of them fail the run.
    pub policy: Policy,
    /// What stands before and after a row's id in the command that runs it again.
    pub rerun: (String, String),
}

impl Judged {
    /// Has it reject exactly the regressions among `steps`, which lead to its report.
    pub fn by_steps<'a>(mut self, steps: impl IntoIterator<Item = Step<'a>>) -> Self {
        let of_the_user = std::mem::take(&mut self.policy).expectations;
        for step in steps {
            let wanted = match (step.change, step.verdicts()) {
                (Change::Regressed, [Some(Verdict::Pass), _]) => Verdict::Pass,
                // Any other regression is a `fail`, which needs no expectation to be rejected.
                (Change::Regressed, _) => continue,
                (_, [_, Some(now)])
                    if now == Verdict::Fail || of_the_user.get(step.id) == Some(&now) =>
                {
                    now
                }
                _ => continue,
            };
            if step.after.is_none() {
                self.report.cases.push(Record::new(
                    step.id,
                    Verdict::Skip,
                    "this kernel has no such row",
                ));
            }
            self.policy.expectations.insert(step.id.into(), wanted);
        }
        self
    }

    /// The command that runs a row again.
    pub fn rerun(&self, record: &Record) -> String {
        let filter =
            if record.suite() == Record::LAB { String::new() } else { format!(" {}", record.id) };
        format!("{}{filter}{}", self.rerun.0, self.rerun.1)
    }

    /// Whether the row is inconclusive, and was not expected to be anything.
    pub fn is_inconclusive(&self, record: &Record) -> bool {
        record.verdict == Verdict::Inconclusive
            && !self.policy.expectations.contains_key(&record.id)
    }
}

/// A run of the runner, which has one report, or of the lab, which has one for each guest.
#[derive(Clone, Debug, Default)]
pub struct Results {
    /// The reports.
    pub runs: Vec<Judged>,
    /// They are the lab's guests, and so are told apart by name.
    pub is_lab: bool,
    /// Some row of each of these suites must have used its PMU.
    pub required: Vec<String>,
    /// What else fails the whole, one sentence each.
    pub objections: Vec<String>,
    /// What was asked for and was not tested, or not compared, one sentence each.
    pub gaps: Vec<String>,
    /// What else the reader should know of the whole.
    pub notes: Vec<String>,
    /// How the kernel's behaviour differs from a baseline's, if that was compared.
    pub changes: Option<Vec<crate::behaviour::Difference>>,
}

/// Whether some rows needed to open an event, and none could.
fn opened_no_event<'a>(records: impl IntoIterator<Item = &'a Record>) -> bool {
    let mut rows = records.into_iter().filter(|record| record.opens_an_event()).peekable();
    rows.peek().is_some() && rows.all(|record| record.verdict == Verdict::Skip)
}

impl Results {
    /// Every row, with the run that it is of.
    pub fn rows(&self) -> impl Iterator<Item = (&Judged, &Record)> + Clone {
        self.runs.iter().flat_map(|run| run.report.cases.iter().map(move |record| (run, record)))
    }

    /// Every row.
    pub fn records(&self) -> impl Iterator<Item = &Record> + Clone {
        self.rows().map(|(_, record)| record)
    }

    /// The rows that fail the run.
    pub fn rejected(&self) -> impl Iterator<Item = (&Judged, &Record)> + Clone {
        self.rows().filter(|(run, record)| run.policy.rejects(record))
    }

    /// Why no row of a suite used its PMU, if none did.
    pub fn unmet(&self, suite: &str) -> Option<String> {
        let own = self.records().filter(|record| record.suite() == suite);
        let with_pmu = own.clone().filter(|record| record.uses_its_pmu());
        if with_pmu.clone().any(|record| record.verdict.is_conclusive())
            && !opened_no_event(own.clone())
        {
            return None;
        }
        let why = match with_pmu.clone().find(|record| !record.verdict.is_conclusive()) {
            Some(first) => &first.detail,
            None if own.count() == 0 => "no row of it was selected",
            None => "none of the selected rows uses its PMU",
        };
        Some(format!("suite {suite} is required but ran nothing: {why}"))
    }

    /// The required suites of which no row used the PMU, each with a message.
    pub fn unmet_suites(&self) -> Vec<(&str, String)> {
        self.required
            .iter()
            .filter_map(|suite| Some((suite.as_str(), self.unmet(suite)?)))
            .collect()
    }

    /// For a run whose passes could be taken for a test of perf events, a sentence that says they
    /// are none.
    pub fn caveat(&self) -> Option<String> {
        let has_passes = self.records().any(|record| record.verdict == Verdict::Pass);
        (has_passes && opened_no_event(self.records()))
            .then(|| "no row could open an event, so no driver was tested".into())
    }

    /// Whether every row was skipped, or every row that opens an event. Reading sysfs does not make
    /// a run green.
    pub fn is_empty_handed(&self) -> bool {
        self.records().all(|record| record.verdict == Verdict::Skip)
            || opened_no_event(self.records())
    }

    /// Whether some run was cut short.
    pub fn is_incomplete(&self) -> bool {
        self.runs.iter().any(|run| run.report.incomplete)
    }

    /// The status of the whole.
    pub fn status(&self) -> Status {
        if self.rejected().next().is_some()
            || !self.objections.is_empty()
            || !self.unmet_suites().is_empty()
        {
            Status::Failure
        } else if !self.gaps.is_empty() {
            Status::Untested
        } else if self.rows().any(|(run, record)| run.is_inconclusive(record)) {
            Status::Inconclusive
        } else if self.is_empty_handed() {
            Status::Untested
        } else {
            Status::Success
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Verdict::*;
    use test_case::test_case;

    fn judged(policy: Policy, cases: Vec<Record>) -> Judged {
        let report = Report { cases, ..Report::new(Default::default()) };
        Judged { name: String::new(), report, policy, rerun: Default::default() }
    }

    fn requiring(suites: &[&str], policy: Policy, cases: Vec<Record>) -> u8 {
        let required = suites.iter().map(|suite| suite.to_string()).collect();
        Results { runs: vec![judged(policy, cases)], required, ..Results::default() }.status() as u8
    }

    fn records(verdicts: &[Verdict]) -> Vec<Record> {
        verdicts
            .iter()
            .zip(0..)
            .map(|(verdict, n)| Record::new(format!("s{n}::row"), *verdict, ""))
            .collect()
    }

    fn status(policy: Policy, verdicts: &[Verdict]) -> u8 {
        requiring(&[], policy, records(verdicts))
    }

    #[test]
    fn a_run_that_is_judged_by_steps_fails_exactly_on_a_regression() {
        let choices = || Verdict::ALL.map(Some).into_iter().chain([None]);
        for (was, is) in choices().flat_map(|was| choices().map(move |is| (was, is))) {
            let (before, after) = (records(was.as_slice()), records(is.as_slice()));
            let run =
                judged(Policy::default(), after.clone()).by_steps(crate::diff(&before, &after));
            let is_rejected = run.report.cases.iter().any(|record| run.policy.rejects(record));
            assert_eq!(
                is_rejected,
                was != is && (was == Some(Pass) || is == Some(Fail)),
                "{was:?} {is:?}"
            );
        }
    }

    #[test_case(&[Pass, Skip, Unfixed] => 0)]
    #[test_case(&[Inconclusive, Fail] => 1)]
    #[test_case(&[Pass, Inconclusive] => 3)]
    #[test_case(&[Skip, Skip] => 4)]
    fn by_default(verdicts: &[Verdict]) -> u8 {
        status(Policy::default(), verdicts)
    }

    #[test_case(&[("ibs::sysfs_format", Pass), ("ibs::period", Skip)] => (4, 1); "only sysfs could be read")]
    #[test_case(&[("ibs::sysfs_format", Pass)] => (0, 1); "only sysfs was asked for")]
    #[test_case(&[("ibs::period", Skip), ("perf-core::count", Pass)] => (0, 1); "another suite ran")]
    #[test_case(&[("ibs::period", Skip), ("ibs::software_event", Pass)] => (0, 1); "another pmu was used")]
    #[test_case(&[("ibs::period::perf_0", Skip), ("ibs::period::msr_0", Pass)] => (4, 1); "only registers were used")]
    #[test_case(&[("ibs::period", Unfixed), ("ibs::config", Skip)] => (0, 0))]
    fn without_and_with_ibs_required(rows: &[(&str, Verdict)]) -> (u8, u8) {
        let records: Vec<Record> = rows
            .iter()
            .map(|(id, verdict)| Record {
                uses: Some(crate::older::uses_by_name(id)),
                ..Record::new(*id, *verdict, "")
            })
            .collect();
        (
            requiring(&[], Policy::default(), records.clone()),
            requiring(&["ibs"], Policy::default(), records),
        )
    }

    #[test]
    fn strict_rejects_unfixed() {
        assert_eq!(status(Policy { strict: true, ..Policy::default() }, &[Pass, Unfixed]), 1);
    }

    #[test_case(&[Pass, Pass] => 0)]
    #[test_case(&[Pass, Skip] => 1)]
    #[test_case(&[Pass] => 1)]
    fn with_the_second_suite_required(verdicts: &[Verdict]) -> u8 {
        requiring(&["s1"], Policy::default(), records(verdicts))
    }

    #[test_case(Fail, Fail => 0)]
    #[test_case(Fail, Pass => 1)]
    #[test_case(Pass, Skip => 1)]
    #[test_case(Inconclusive, Inconclusive => 0)]
    fn with_an_expectation(expected: Verdict, seen: Verdict) -> u8 {
        status(
            Policy { expectations: [("s0::row".into(), expected)].into(), ..Policy::default() },
            &[seen],
        )
    }
}
