//! The comparison for a terminal.

use super::columns::Column;
use super::comparison::Comparison;
use crate::words::wrapped_list;
use report::text::{Palette, headline, one_line, tally};
use report::{Change, Results, Status, Step, Verdict};
use std::collections::BTreeMap;

/// More changes than this, other than regressions, are only counted.
const FEW_CHANGES: usize = 10;

fn title(mark: &str, column: &Column) -> String {
    format!("{mark} {}: {}\n", one_line(column.name), headline(&column.report.host))
}

fn transition(step: &Step) -> String {
    let [before, after] = step.verdicts().map(|verdict| verdict.map_or("absent", Verdict::name));
    format!("{before} -> {after}")
}

fn change(step: &Step) -> String {
    let why = step
        .after
        .filter(|record| record.verdict != Verdict::Pass)
        .map(|record| format!(": {}", record.self_contained_detail()));
    one_line(&format!("{} {}{}", step.id, transition(step), why.unwrap_or_default())) + "\n"
}

fn harmless_changes(steps: &[&Step], verbose: bool) -> String {
    if verbose || steps.len() <= FEW_CHANGES {
        return steps.iter().map(|step| format!("changed    {}", change(step))).collect();
    }
    let mut counts = BTreeMap::<String, usize>::new();
    steps.iter().for_each(|step| *counts.entry(transition(step)).or_default() += 1);
    let counts: Vec<String> =
        counts.iter().map(|(transition, count)| format!("{count} {transition}")).collect();
    format!("changed    {}; -v lists the rows\n", counts.join(", "))
}

fn paragraph(before: &Column, after: &Column, verbose: bool, palette: Palette) -> String {
    let having = |changes: &[Change]| {
        Vec::from_iter(after.steps.values().filter(|step| changes.contains(&step.change)))
    };
    let mut text = title("---", before) + &title("+++", after);
    for caveat in after.caveats_after(before) {
        text += &format!("note       {}\n", one_line(&caveat));
    }
    // A newer pmucheck may bring hundreds of rows, which need no line each.
    let added = having(&[Change::Added]);
    if !added.is_empty() {
        text += &format!("new rows   {}\n", tally(added.iter().filter_map(|step| step.after)));
    }
    text += &harmless_changes(&having(&[Change::Gained, Change::Lapsed]), verbose);
    for (key, was, is) in after.fix_changes_from(before) {
        text += &format!("fix        {} {} -> {}\n", one_line(key), was.name(), is.name());
    }
    for step in having(&[Change::Regressed]) {
        text += &format!("{} {}", palette.paint(Verdict::Fail, "REGRESSION"), change(step));
    }
    if having(&[Change::Same]).len() == after.steps.len() {
        text += "no verdict changed\n";
    }
    text + "\n"
}

/// One paragraph for each pair of reports, and then what is still wrong at the end.
pub fn changes(comparison: &Comparison, verbose: bool, palette: Palette) -> String {
    let mut text: String = comparison
        .pairs()
        .map(|(before, after)| paragraph(before, after, verbose, palette))
        .collect();
    text += &wrapped_list("Missing at the end", comparison.still_missing());
    text + &wrapped_list("Failing before and after", comparison.still_failing())
}

/// The changes, and the count of regressions. `results` are the comparison's.
pub fn write(
    comparison: &Comparison,
    results: &Results,
    verbose: bool,
    palette: Palette,
) -> String {
    let mut text = changes(comparison, verbose, palette);
    text.extend(results.gaps.iter().map(|gap| format!("note: {}\n", one_line(gap))));
    if results.status() == Status::Untested {
        return text + "INCOMPLETE: the reports cannot show that nothing has regressed\n";
    }
    text + &comparison.count_regressions() + "\n"
}
