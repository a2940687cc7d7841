//! Other tools know fewer verdicts than we do, so JUnit and KTAP both go through [`Entry`].

use crate::{Judged, Results};
use report::text::explain;
use report::{Policy, Record, Verdict};

/// What a CI system should make of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    /// It fails the run.
    Failed,
    /// It is inconclusive, and was not expected to be.
    Inconclusive,
    /// It neither passed nor fails the run: a skip, a tolerated `unfixed`, or an expected failure.
    Excused,
}

/// A row, or something about the whole run that must not go unseen.
#[derive(Debug)]
pub struct Entry {
    pub id: String,
    pub outcome: Outcome,
    /// The row's own verdict, or a word for what is wrong with the run.
    pub kind: &'static str,
    /// Why, in short.
    pub message: String,
    /// For a row that went wrong: what was asked and seen, its fix, and how to run it again.
    pub explanation: String,
    pub ms: f64,
}

impl Entry {
    pub fn of_row(record: &Record, policy: &Policy, rerun: &str) -> Self {
        let (verdict, expected) = (record.verdict, policy.expectations.get(&record.id));
        let outcome = match verdict {
            _ if policy.rejects(record) => Outcome::Failed,
            Verdict::Pass => Outcome::Passed,
            Verdict::Inconclusive if expected.is_none() => Outcome::Inconclusive,
            _ => Outcome::Excused,
        };
        let preface = match expected {
            Some(expected) if *expected != verdict => {
                format!("{verdict}, but {expected} was expected: ")
            }
            Some(_) => format!("{verdict}, as expected: "),
            None if matches!(verdict, Verdict::Pass | Verdict::Skip) => String::new(),
            None => format!("{verdict}: "),
        };
        let remedy =
            record.remedy.as_ref().map(|remedy| format!("; remedy: {remedy}")).unwrap_or_default();
        let is_plain =
            outcome != Outcome::Failed && matches!(verdict, Verdict::Pass | Verdict::Skip);
        Self {
            id: record.id.clone(),
            outcome,
            kind: verdict.name(),
            message: format!("{preface}{}{remedy}", record.detail),
            explanation: if is_plain { String::new() } else { explain(record, rerun) },
            ms: record.ms,
        }
    }

    /// An entry that fails the run.
    pub fn of_run(suite: &str, kind: &'static str, message: String) -> Self {
        let id = format!("{suite}::{kind}");
        Self { id, outcome: Outcome::Failed, kind, message, explanation: String::new(), ms: 0.0 }
    }

    /// One entry per row, then a failure if the run was cut short.
    pub fn of_rows(run: &Judged) -> Vec<Self> {
        let rows = run
            .report
            .cases
            .iter()
            .map(|record| Self::of_row(record, &run.policy, &run.rerun(record)));
        rows.chain(run.report.incomplete.then(Self::of_interruption)).collect()
    }

    /// A failure for each unmet `--require`, and for each other objection to the whole.
    pub fn of_whole(results: &Results) -> Vec<Self> {
        let unmet = results.unmet_suites().into_iter();
        let unmet = unmet.map(|(suite, message)| Self::of_run(suite, "required", message));
        let objections = results
            .objections
            .iter()
            .map(|what| Self::of_run("pmucheck", "objection", what.clone()));
        let gap = |what: &String| Self {
            outcome: Outcome::Inconclusive,
            ..Self::of_run("pmucheck", "untested", what.clone())
        };
        unmet.chain(objections).chain(results.gaps.iter().map(gap)).collect()
    }

    pub fn of_interruption() -> Self {
        Self::of_run("pmucheck", "incomplete", "the run was interrupted".into())
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use proptest::prelude::*;
    use report::{HostSummary, Report, Status};
    use test_case::test_case;

    /// A report with one row of each verdict, in which every text from the machine is `text`.
    pub fn report_full_of(text: &str) -> Report {
        let host =
            HostSummary { release: text.into(), cpu: Some(text.into()), ..HostSummary::default() };
        let row = |verdict| Record {
            remedy: Some(text.into()),
            ..Record::new(format!("s::{verdict}{text}"), verdict, text)
        };
        Report {
            cases: Verdict::ALL.map(row).into(),
            notes: vec![text.into()],
            ..Report::new(host)
        }
    }

    /// A run of the runner, or of a lab with one guest of each name.
    pub fn results_of(report: &Report, required: &[&str], guests: &[&str]) -> Results {
        let run = |name: &&str| Judged {
            name: name.to_string(),
            report: report.clone(),
            policy: Policy::default(),
            rerun: ("pmucheck run".into(), String::new()),
        };
        let runs = if guests.is_empty() { &[""] } else { guests }.iter().map(run).collect();
        let required = required.iter().map(|suite| suite.to_string()).collect();
        Results { runs, is_lab: !guests.is_empty(), required, ..Results::default() }
    }

    /// Text made of what XML, KTAP and terminals give a meaning to.
    pub const AWKWARD: &str =
        "(\\PC|[<>&\"'#\n\r\x00\x1b\u{ffff}\u{2028}]|]]>| # SKIP |\nok 9 x|Subtest: ){0,12}";

    #[test_case(Verdict::Unfixed, false, None => Outcome::Excused)]
    #[test_case(Verdict::Unfixed, true, None => Outcome::Failed)]
    #[test_case(Verdict::Fail, false, Some(Verdict::Fail) => Outcome::Excused)]
    #[test_case(Verdict::Pass, false, Some(Verdict::Fail) => Outcome::Failed)]
    #[test_case(Verdict::Inconclusive, false, None => Outcome::Inconclusive)]
    fn outcome(verdict: Verdict, strict: bool, expected: Option<Verdict>) -> Outcome {
        let expectations =
            expected.map(|expected| ("s::row".into(), expected)).into_iter().collect();
        let policy = Policy { strict, expectations };
        Entry::of_row(&Record::new("s::row", verdict, ""), &policy, "").outcome
    }

    proptest! {
        #[test]
        fn entries_agree_with_the_exit_status(rows in prop::collection::vec((0..5usize, 0..15usize), 0..4), strict: bool, required: bool) {
            let mut report = Report::new(HostSummary::default());
            let mut policy = Policy { strict,  ..Policy::default() };
            for (n, (verdict, expected)) in rows.into_iter().enumerate() {
                report.cases.push(Record::new(format!("s::{n}"), Verdict::ALL[verdict], ""));
                policy.expectations.extend(Verdict::ALL.get(expected).map(|expected| (format!("s::{n}"), *expected)));
            }
            let mut results = results_of(&report, if required { &["s"] } else { &[] }, &[]);
            results.runs[0].policy = policy;
            let entries: Vec<Entry> = Entry::of_rows(&results.runs[0]).into_iter().chain(Entry::of_whole(&results)).collect();
            let any = |outcome| entries.iter().any(|entry| entry.outcome == outcome);
            let status = results.status();
            prop_assert_eq!(any(Outcome::Failed), status == Status::Failure);
            prop_assert_eq!(any(Outcome::Inconclusive) && !any(Outcome::Failed), status == Status::Inconclusive);
        }
    }
}
