//! The rows that went wrong, grouped by cause.

use crate::words::{self, wrapped_list};
use crate::{Judged, Results};
use report::text::{Palette, Writer, explain, one_line};
use report::{Record, Verdict};
use std::collections::{BTreeMap, BTreeSet};

/// Besides the row that is explained, so many others of its cause are named.
const OTHERS_SHOWN: usize = 4;

/// What rows share if one explanation is likely to do for all of them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Cause<'a> {
    /// A unit cannot do the simplest thing; the detail says which.
    BrokenUnit(&'a str),
    /// Nothing more is known than that they break the rule of one table.
    Table(Vec<&'a str>, Verdict),
    /// They show the symptom of these fixes, or were expected to.
    Fixes(&'a [String], Verdict),
}

impl<'a> Cause<'a> {
    fn of(record: &'a Record) -> Self {
        if record.broken_unit {
            Self::BrokenUnit(&record.detail)
        } else if !record.fixes.is_empty() && !record.off_symptom {
            Self::Fixes(&record.fixes, record.verdict)
        } else if record.suite() == Record::LAB {
            Self::Table(vec![&record.id], record.verdict)
        } else {
            Self::Table(record.id.split("::").take(2).collect(), record.verdict)
        }
    }
}

type Rows<'a> = Vec<(&'a Judged, &'a Record)>;

fn by_cause<'a>(results: &'a Results) -> BTreeMap<Cause<'a>, Rows<'a>> {
    let mut groups = BTreeMap::<Cause, Rows>::new();
    for (run, record) in results.rejected() {
        groups.entry(Cause::of(record)).or_default().push((run, record));
    }
    groups
}

/// How many causes the red rows have.
pub fn count_causes(results: &Results) -> usize {
    by_cause(results).len()
}

/// The first row in full, and the others by name.
fn one_cause(rows: &Rows, names_guests: bool, palette: Palette) -> String {
    let (run, first) = rows[0];
    let writer = Writer { run, palette };
    let mut text = format!("{}\n{}", writer.line(first), explain(first, &run.rerun(first)));
    let mut seen = BTreeSet::from([&first.id]);
    let others: Vec<&Record> =
        rows.iter().map(|(_, record)| *record).filter(|record| seen.insert(&record.id)).collect();
    for other in others.iter().take(OTHERS_SHOWN) {
        let detail = if other.detail == first.detail {
            String::new()
        } else {
            format!(": {}", other.detail)
        };
        text += &format!("    also:   {}{}\n", one_line(&other.id), one_line(&detail));
    }
    if others.len() > OTHERS_SHOWN {
        text += &format!("            and {} more; -v shows all\n", others.len() - OTHERS_SHOWN);
    }
    if names_guests {
        let guests: BTreeSet<&str> = rows.iter().map(|(run, _)| run.name.as_str()).collect();
        text += &wrapped_list("    guests", guests);
    }
    text
}

/// The rows that fail the run.
pub fn rows(results: &Results, palette: Palette) -> String {
    by_cause(results)
        .values()
        .map(|rows| one_cause(rows, results.runs.len() > 1, palette))
        .collect()
}

/// A line for each thing that made rows inconclusive.
pub fn inconclusive(results: &Results, palette: Palette) -> String {
    let mut groups = BTreeMap::<String, Rows>::new();
    for (run, record) in results.rows().filter(|(run, record)| run.is_inconclusive(record)) {
        // The same trouble comes with other figures from row to row.
        let wording = record.detail.replace(|c: char| c.is_ascii_digit(), "");
        groups.entry(wording).or_default().push((run, record));
    }
    let line = |rows: &Rows| {
        let (run, first) = rows[0];
        let place =
            if results.runs.len() > 1 { format!(" on {}", run.name) } else { String::new() };
        let others = if rows.len() > 1 {
            format!(" and {}", words::counted(rows.len() - 1, "more row", "more rows"))
        } else {
            String::new()
        };
        let verdict = palette.paint(Verdict::Inconclusive, Verdict::Inconclusive.name());
        format!(
            "{verdict} {}\n",
            one_line(&format!("{}{place}{others}: {}", first.id, first.detail))
        )
    };
    groups.values().map(line).collect()
}
