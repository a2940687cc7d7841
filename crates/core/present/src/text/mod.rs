//! The report for people: what is red, what is missing, a line for each suite, and the conclusion.

mod behaviour;
mod conclusion;
mod missing;
mod red;
mod skips;
#[cfg(test)]
mod tests;
mod trust;

use crate::compare::{self, Comparison};
use crate::words::wrapped_list;
use crate::{Judged, Results};
pub use behaviour::changes_of_behaviour;
use report::text::{Palette, Writer, group, headline, one_line, tally};
use report::{Record, Verdict};

/// A run of so few rows lists them, since the user has asked about each.
const FEW_ROWS: usize = 6;
/// Causes of skips are shown while the page stays within this many lines. The lab also prints its
/// progress.
const PAGE_LINES: usize = 20;

fn lines(sentences: impl IntoIterator<Item = String>) -> String {
    sentences.into_iter().map(|sentence| one_line(&sentence) + "\n").collect()
}

/// The kernel and the machine, or a line for each guest.
fn head(results: &Results) -> String {
    if let [only] = &results.runs[..] {
        return headline(&only.report.host) + "\n";
    }
    let width = results.runs.iter().map(|run| run.name.len()).max().unwrap_or_default();
    let guests = results.runs.iter().map(|run| {
        format!(
            "  {:width$}  Linux {}: {}",
            run.name,
            run.report.host.release,
            tally(run.report.cases.iter())
        )
    });
    format!("The lab's machines, which are models and not silicon:\n{}", lines(guests))
}

/// A line for each row that ran and is not red, if there are few.
fn few_rows(results: &Results, palette: Palette) -> String {
    let ran = results.rows().filter(|(_, record)| record.verdict != Verdict::Skip);
    if ran.clone().count() > FEW_ROWS {
        return String::new();
    }
    let calm =
        ran.filter(|(run, record)| !run.policy.rejects(record) && !run.is_inconclusive(record));
    let line = |(run, record): (&Judged, &Record)| {
        let place = if results.runs.len() > 1 {
            format!(" on {}", one_line(&run.name))
        } else {
            String::new()
        };
        format!("{}{place}: {}\n", Writer { run, palette }.line(record), one_line(&record.detail))
    };
    calm.map(line).collect()
}

/// Suites of which no row ran share a line.
fn suites(results: &Results) -> String {
    let suites = group(results.records(), Record::suite).into_iter();
    let (idle, ran): (Vec<_>, Vec<_>) =
        suites.partition(|(_, rows)| rows.iter().all(|row| row.verdict == Verdict::Skip));
    let tallies =
        ran.iter().map(|(suite, rows)| format!("{suite}: {}", tally(rows.iter().copied())));
    lines(tallies) + &wrapped_list("No row ran of", idle.iter().map(|(suite, _)| suite))
}

/// What is said of the whole, and is no row's.
fn remarks(results: &Results) -> String {
    let notes =
        results.notes.iter().cloned().chain(results.caveat()).map(|note| format!("note: {note}"));
    let unmet = results.unmet_suites().into_iter().map(|(_, message)| message);
    lines(notes.chain(unmet).chain(results.objections.clone()).chain(results.gaps.clone()))
}

fn notes_of_runs(results: &Results) -> String {
    let of_run = |run: &Judged| -> Vec<String> {
        let place = if results.runs.len() > 1 { format!("{}: ", run.name) } else { String::new() };
        run.report.notes.iter().map(|note| format!("note: {place}{note}")).collect()
    };
    lines(results.runs.iter().flat_map(of_run))
}

fn paragraphs(parts: &[String]) -> String {
    parts.iter().filter(|part| !part.is_empty()).map(String::as_str).collect::<Vec<_>>().join("\n")
}

/// The short report, which is the default.
pub fn brief(results: &Results, palette: Palette) -> String {
    let before = [head(results), few_rows(results, palette), red::rows(results, palette)];
    let findings = red::inconclusive(results, palette)
        + &missing::fixes(results)
        + &notes_of_runs(results)
        + &remarks(results);
    let ending = suites(results)
        + &trust::answers(results, palette)
        + &conclusion::sentence(results, palette);
    let page = |skips: String| {
        paragraphs(&[&before[..], &[findings.clone() + &skips, ending.clone()]].concat())
    };
    // One more line is for the gap that comes with the first skip.
    let room = PAGE_LINES.saturating_sub(page(String::new()).lines().count() + 1);
    page(skips::causes(results, room))
}

/// The report of `-v`, with every row and every cause of a skip.
pub fn verbose(results: &Results, palette: Palette) -> String {
    let of_run = |run: &Judged| {
        let title =
            if results.is_lab { format!("== {}\n", one_line(&run.name)) } else { String::new() };
        title + &Writer { run, palette }.write()
    };
    let mut parts: Vec<String> = results.runs.iter().map(of_run).collect();
    parts.extend((results.runs.len() > 1).then(|| head(results)));
    parts.push(
        remarks(results)
            + &trust::answers(results, palette)
            + &conclusion::sentence(results, palette),
    );
    paragraphs(&parts)
}

/// The report of `--baseline`. `results` has the new kernel's runs, in which exactly the
/// regressions are red.
pub fn against_baseline(
    results: &Results,
    comparison: &Comparison,
    verbose: bool,
    palette: Palette,
) -> String {
    let changes = compare::changes(comparison, verbose, palette);
    let findings =
        red::inconclusive(results, palette) + &notes_of_runs(results) + &remarks(results);
    let behaviour =
        results.changes.as_deref().map_or(String::new(), |it| changes_of_behaviour(it, verbose));
    paragraphs(&[
        behaviour,
        changes + &findings + &conclusion::against_baseline(results, comparison, palette),
    ])
}
