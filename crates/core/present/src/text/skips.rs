//! The rows that did not run, in as few lines as will do.

use crate::Results;
use crate::words::{counted, rows};
use report::text::{group, one_line};
use report::{Lack, Record, Verdict};
use std::cmp::Reverse;

/// A line for each cause, the commonest first, in at most `room` lines.
fn by_cause(skipped: &[&Record], room: usize) -> String {
    let causes = group(skipped.iter().copied(), |record| (&record.detail, &record.remedy));
    let mut causes: Vec<Vec<&Record>> = causes.into_values().collect();
    causes.sort_by_key(|records| Reverse(records.len()));
    let (shown, rest) = causes.split_at(if causes.len() <= room.max(1) {
        causes.len()
    } else {
        room.saturating_sub(1)
    });
    let line = |records: &Vec<&Record>| {
        let remedy = records[0]
            .remedy
            .as_ref()
            .map(|remedy| format!("; remedy: {remedy}"))
            .unwrap_or_default();
        one_line(&format!("Skipped {}: {}{remedy}", rows(records.len()), records[0].detail)) + "\n"
    };
    let mut text: String = shown.iter().map(line).collect();
    if !rest.is_empty() {
        let (others, causes) = (
            rows(rest.iter().map(Vec::len).sum()),
            counted(rest.len(), "other cause", "other causes"),
        );
        text += &format!("Skipped {others} for {causes}; -v gives each with its remedy\n");
    }
    text
}

/// The skips, in about `room` lines. Where nothing was tested they are the news, so even missing
/// hardware is spelled out.
pub fn causes(results: &Results, room: usize) -> String {
    let skipped: Vec<&Record> =
        results.records().filter(|record| record.verdict == Verdict::Skip).collect();
    if skipped.is_empty() || results.is_empty_handed() {
        return by_cause(&skipped, room.max(3));
    }
    if results.is_lab {
        return format!(
            "Skipped {} for other machines, kernels or options; -v gives the causes\n",
            rows(skipped.len())
        );
    }
    match skipped.into_iter().partition::<Vec<_>, _>(|record| {
        matches!(record.lacks, Some(Lack::Vendor | Lack::Hardware))
    }) {
        (of_hardware, others) if of_hardware.is_empty() => by_cause(&others, room),
        (of_hardware, others) => {
            let count = rows(of_hardware.len());
            let line = format!(
                "Skipped {count} for hardware that this machine does not have; the lab has models \
                 of it\n"
            );
            line + &by_cause(&others, room.saturating_sub(1))
        }
    }
}
