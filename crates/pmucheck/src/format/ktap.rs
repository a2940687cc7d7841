//! KTAP version 1, without nesting, so that plain TAP parsers lose nothing.

use super::{Entry, Outcome};
use report::Report;
use report::text::{headline, one_line};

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
    let explanation: String = entry.explanation.lines().map(|line| diagnostic(&id, line.trim())).collect();
    explanation
        + &match entry.outcome {
            Outcome::Passed => format!("ok {number} {id}\n"),
            Outcome::Failed => format!("not ok {number} {id} # {message}\n"),
            // Parsers that do not know XFAIL would count these as passes.
            Outcome::Spoiled | Outcome::Excused => format!("ok {number} {id} # SKIP {message}\n"),
        }
}

/// The whole document.
pub fn write(report: &Report, entries: &[Entry]) -> String {
    let notes: String = report.notes.iter().map(|note| diagnostic("note", note)).collect();
    let results: String = entries.iter().zip(1..).map(|(entry, number)| result(entry, number)).collect();
    format!("KTAP version 1\n1..{}\n{}{notes}{results}", entries.len(), diagnostic("host", &headline(&report.host)))
}

#[cfg(test)]
mod tests {
    use super::super::tests::{AWKWARD, report_full_of};
    use super::*;
    use proptest::prelude::*;
    use report::Policy;

    proptest! {
        #[test]
        fn text_from_the_machine_stays_text(text in AWKWARD) {
            let report = report_full_of(&text);
            let ktap = write(&report, &Entry::all(&report, &Policy::default(), &str::to_owned));
            prop_assert!(ktap.lines().all(|line| !line.starts_with("# Subtest:") && !line.contains(char::is_control)));
            let results = ktap.lines().skip(2).filter(|line| !line.starts_with("# "));
            let shapes: Vec<_> = results.map(|line| (line.starts_with("ok "), line.matches('#').count(), line.contains("# SKIP"))).collect();
            prop_assert_eq!(shapes, [(true, 0, false), (false, 1, false), (true, 1, true), (true, 1, true), (true, 1, true)]);
        }
    }
}
