//! KTAP version 1, without nesting, so that plain TAP parsers lose nothing.
//!
//! The runner writes it as the run goes. If the machine dies, the last line names the row that it
//! was in.

use super::entry::{Entry, Outcome};
use crate::Results;
use report::text::{headline, one_line};
use report::{Policy, Record};

/// On a result line, `#` starts a directive.
fn without_hash(text: &str) -> String {
    one_line(text).replace('#', "_")
}

/// The label keeps text from the machine from passing for a `# Subtest:` header.
fn diagnostic(label: &str, text: &str) -> String {
    format!("# {label}: {}\n", one_line(text))
}

fn result(entry: &Entry, number: usize) -> String {
    let (id, message) = (without_hash(&entry.id), without_hash(&entry.message));
    let explanation: String =
        entry.explanation.lines().map(|line| diagnostic(&id, line.trim())).collect();
    explanation
        + &match entry.outcome {
            Outcome::Passed => format!("ok {number} {id}\n"),
            Outcome::Failed => format!("not ok {number} {id} # {message}\n"),
            // Parsers that do not know XFAIL would count these as passes.
            Outcome::Inconclusive | Outcome::Excused => {
                format!("ok {number} {id} # SKIP {message}\n")
            }
        }
}

/// Gives the runner's document piece by piece.
#[derive(Default)]
pub struct Ktap {
    written: usize,
}

impl Ktap {
    /// The plan comes first, so each required suite has a result whether or not it is met.
    pub fn head(results: &Results, rows: usize) -> String {
        let host = diagnostic("host", &headline(&results.runs[0].report.host));
        format!("KTAP version 1\n1..{}\n{host}", rows + results.required.len())
    }

    /// The line that comes before a row runs.
    pub fn starting(id: &str) -> String {
        diagnostic("starting", id)
    }

    fn next(&mut self, entry: &Entry) -> String {
        self.written += 1;
        result(entry, self.written)
    }

    /// The result of the next row, under what is expected of it.
    pub fn row(&mut self, record: &Record, policy: &Policy, rerun: &str) -> String {
        self.next(&Entry::of_row(record, policy, rerun))
    }

    /// Whatever has not been written yet. An interrupted run has fewer results than its plan.
    pub fn tail(&mut self, results: &Results) -> String {
        let (run, mut text) = (&results.runs[0], String::new());
        for record in run.report.cases.iter().skip(self.written) {
            text += &self.row(record, &run.policy, &run.rerun(record));
        }
        text.extend(
            run.report.notes.iter().chain(&results.caveat()).map(|note| diagnostic("note", note)),
        );
        if run.report.incomplete {
            return text + &self.next(&Entry::of_interruption());
        }
        for suite in &results.required {
            text += &self.next(&match results.unmet(suite) {
                Some(message) => Entry::of_run(suite, "required", message),
                None => Entry {
                    outcome: Outcome::Passed,
                    ..Entry::of_run(suite, "required", String::new())
                },
            });
        }
        text
    }

    /// The whole document, for a run of `rows` that is over.
    pub fn whole(results: &Results, rows: usize) -> String {
        Self::head(results, rows) + &Self::default().tail(results)
    }
}

/// The lab's document. Each guest's results follow a line that describes it, and have its name
/// before their ids.
pub fn of_lab(results: &Results) -> String {
    let (mut text, mut count) = (String::new(), 0);
    let mut numbered = |entry: &Entry| {
        count += 1;
        result(entry, count)
    };
    for run in &results.runs {
        text += &diagnostic("guest", &format!("{}: {}", run.name, headline(&run.report.host)));
        for entry in Entry::of_rows(run) {
            text += &numbered(&Entry { id: format!("{}/{}", run.name, entry.id), ..entry });
        }
        text.extend(run.report.notes.iter().map(|note| diagnostic("note", note)));
    }
    text.extend(results.notes.iter().chain(&results.caveat()).map(|note| diagnostic("note", note)));
    text.extend(Entry::of_whole(results).iter().map(numbered));
    format!("KTAP version 1\n1..{count}\n{text}")
}

#[cfg(test)]
mod tests {
    use super::super::entry::tests::{AWKWARD, report_full_of, results_of};
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn the_lab_numbers_the_results_of_all_its_guests_in_one_plan() {
        insta::assert_snapshot!(of_lab(&results_of(
            &report_full_of("x"),
            &["ibs"],
            &["k10-7.3", "zen4-7.3"]
        )));
    }

    proptest! {
        #[test]
        fn text_from_the_machine_stays_text(text in AWKWARD) {
            let report = report_full_of(&text);
            let ktap = Ktap::whole(&results_of(&report, &[], &[]), report.cases.len());
            prop_assert!(ktap.lines().all(|line| !line.starts_with("# Subtest:") && !line.contains(char::is_control)));
            let results = ktap.lines().skip(2).filter(|line| !line.starts_with("# "));
            let shapes: Vec<_> = results.map(|line| (line.starts_with("ok "), line.matches('#').count(), line.contains("# SKIP"))).collect();
            prop_assert_eq!(shapes, [(true, 0, false), (false, 1, false), (true, 1, true), (true, 1, true), (true, 1, true)]);
        }
    }
}
