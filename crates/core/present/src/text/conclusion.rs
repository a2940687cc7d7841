//! The last line of a report.

use super::missing::Absence;
use super::red::count_causes;
use crate::Results;
use crate::compare::Comparison;
use crate::words::{counted, rows};
use report::text::{Palette, one_line};
use report::{Status, Uses, Verdict};

fn of_failure(results: &Results) -> String {
    match results.rejected().count() {
        0 if results.objections.is_empty() => {
            "no row is red, but a required suite ran nothing".into()
        }
        0 => format!(
            "no row is red, but the lab has {} above",
            counted(results.objections.len(), "objection", "objections")
        ),
        1 => "1 row is red".into(),
        red => {
            format!("{red} rows are red, for {}", counted(count_causes(results), "cause", "causes"))
        }
    }
}

fn of_success(results: &Results) -> String {
    let count = |verdict| results.records().filter(|record| record.verdict == verdict).count();
    let mut text = format!("{} passed", rows(count(Verdict::Pass)));
    text += &match count(Verdict::Fail) {
        0 => " and none failed".into(),
        failed => format!(" and {failed} failed as expected"),
    };
    if let missing @ 1.. = Absence::Fix.keys(results).len() {
        text += &format!(", though {} missing", counted(missing, "fix is", "fixes are"));
    }
    let mut of_hardware =
        results.records().filter(|record| record.uses == Some(Uses::Pmu)).peekable();
    if of_hardware.peek().is_some() && of_hardware.all(|record| record.verdict == Verdict::Skip) {
        text += "; no hardware PMU was tested";
    }
    text
}

/// One sentence that gives the status and its reason.
pub fn sentence(results: &Results, palette: Palette) -> String {
    let spoiled = results.rows().filter(|(run, record)| run.is_inconclusive(record)).count();
    let (colour, word, reason) = match results.status() {
        _ if results.is_incomplete() && results.rejected().next().is_none() => (
            Verdict::Inconclusive,
            "INCOMPLETE",
            format!("the run stopped after {}", rows(results.records().count())),
        ),
        _ if results.is_incomplete() => {
            (Verdict::Fail, "FAILED", format!("{}, and the run is INCOMPLETE", of_failure(results)))
        }
        Status::Failure => (Verdict::Fail, "FAILED", of_failure(results)),
        Status::Inconclusive => (
            Verdict::Inconclusive,
            "INCONCLUSIVE",
            format!("no row failed, but the environment spoiled {spoiled}"),
        ),
        Status::Untested if !results.is_empty_handed() => (
            Verdict::Inconclusive,
            "INCOMPLETE",
            format!("no row failed, but {}", one_line(&results.gaps[0])),
        ),
        Status::Untested => {
            (Verdict::Unfixed, "NOTHING WAS TESTED", "no row could reach a driver here".into())
        }
        _ if results.records().all(|record| record.verdict != Verdict::Pass) => {
            let ran = results.records().filter(|record| record.verdict != Verdict::Skip).count();
            (
                Verdict::Unfixed,
                "AS EXPECTED",
                format!("{} ran and none passed, which is no surprise on this kernel", rows(ran)),
            )
        }
        _ => (Verdict::Pass, "PASSED", of_success(results)),
    };
    format!("{}: {reason}.\n", palette.paint(colour, word))
}

/// The last sentence of a comparison with a baseline.
pub fn against_baseline(results: &Results, comparison: &Comparison, palette: Palette) -> String {
    let (colour, word) = match (results.status(), comparison.regressions()) {
        (Status::Success, _) if !results.is_incomplete() => (Verdict::Pass, "PASSED"),
        (_, 1..) => (Verdict::Fail, "FAILED"),
        (Status::Failure, _) if results.changes.iter().flatten().next().is_some() => {
            (Verdict::Fail, "FAILED")
        }
        _ => return sentence(results, palette),
    };
    let (regressions, machines) =
        (comparison.count_regressions(), counted(results.runs.len(), "machine", "machines"));
    let changes = results.changes.as_ref().map_or(String::new(), |changes| match changes.len() {
        0 => "no change of behaviour; ".into(),
        count => format!("{} of behaviour; ", counted(count, "change", "changes")),
    });
    format!(
        "{}: {regressions} on {machines}; {changes}{}.\n",
        palette.paint(colour, word),
        comparison.fate_of_fixes()
    )
}
