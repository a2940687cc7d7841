//! What the user of a virtual PMU came to learn.

use crate::Results;
use crate::words::{counted, rows};
use report::text::{Palette, one_line};
use report::{Lack, Platform, Record, Trust, Verdict};

const QUESTIONS: [(&str, Trust); 4] = [
    ("counting", Trust::Counting),
    ("sampling", Trust::Sampling),
    ("privilege filters", Trust::PrivilegeFilters),
    ("rdpmc", Trust::Rdpmc),
];

/// Yes, no or unknown, as a verdict, with the grounds.
fn answer(records: &[&Record]) -> (Verdict, String) {
    let having = |verdicts: &'static [Verdict]| {
        records.iter().filter(move |record| verdicts.contains(&record.verdict))
    };
    let red = having(&[Verdict::Fail, Verdict::Unfixed]);
    let passes = having(&[Verdict::Pass]).count();
    if let Some(first) = red.clone().next() {
        (
            Verdict::Fail,
            format!("{} red, such as {}", counted(red.count(), "row is", "rows are"), first.id),
        )
    } else if let Some(spoiled) = having(&[Verdict::Inconclusive]).next() {
        (Verdict::Skip, format!("{} was inconclusive", spoiled.id))
    } else if passes > 0 {
        (Verdict::Pass, format!("{} passed", rows(passes)))
    } else {
        // Rows for other architectures skip too, and say nothing about this one.
        let skipped = records.iter().min_by_key(|record| record.lacks == Some(Lack::Vendor));
        (
            Verdict::Skip,
            skipped.map_or("none of its rows was selected".into(), |record| record.detail.clone()),
        )
    }
}

/// For one run in a guest, whether each use of its PMU can be trusted. A run of rows for only one
/// use is not about that.
pub fn answers(results: &Results, palette: Palette) -> String {
    let [run] = &results.runs[..] else { return String::new() };
    let rows_for = |trust| {
        Vec::from_iter(run.report.cases.iter().filter(|record| record.vouches_for == Some(trust)))
    };
    let (evidence, host) = (QUESTIONS.map(|(_, trust)| rows_for(trust)), &run.report.host);
    // With no PMU at all, sysfs is hidden and tells nothing.
    let lacks_core_pmu = !host.pmus.is_empty() && host.core_pmu.is_none();
    let is_guest = host.platform != Platform::Metal;
    if !is_guest || evidence.iter().all(Vec::is_empty) {
        return String::new();
    }
    if lacks_core_pmu && evidence.iter().flatten().all(|record| record.verdict == Verdict::Skip) {
        return "This guest has no virtual PMU: counting, sampling, privilege filters and rdpmc \
                are not available.\n"
            .into();
    }
    if evidence.iter().filter(|records| !records.is_empty()).count() < 2 {
        return String::new();
    }
    let line = |((question, _), records): (&(&str, _), &Vec<&Record>)| {
        let (verdict, grounds) = answer(records);
        let word = match verdict {
            Verdict::Pass => "yes",
            Verdict::Fail => "no",
            _ => "unknown",
        };
        format!(
            "Can {question} be trusted? {}: {}\n",
            palette.paint(verdict, word),
            one_line(&grounds)
        )
    };
    QUESTIONS.iter().zip(&evidence).map(line).collect()
}
