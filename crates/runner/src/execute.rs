//! Runs rows one after the other.

use anyhow::Result;
use harness::Case;
use host::Host;
use os::kernel_log;
use os::kernel_log::{Splat, Taint, Watch};
use os::process::interrupt;
use report::{Record, Report, Verdict};
use std::collections::BTreeMap;

/// Whoever follows a run as it goes.
pub trait Watcher {
    /// This row's body is about to run.
    fn starting(&mut self, _case: &Case) -> Result<()> {
        Ok(())
    }

    /// It is about to run once more.
    fn repeating(&mut self) -> Result<()> {
        Ok(())
    }

    /// It has run for the last time.
    fn ran(&mut self, _case: &Case) -> Result<()> {
        Ok(())
    }

    /// A row has its verdict.
    fn done(&mut self, _record: &Record) -> Result<()> {
        Ok(())
    }
}

/// Nobody does.
pub struct Unwatched;

impl Watcher for Unwatched {}

/// Runs a row `times` times. The worst verdict stands: a retry never turns a row green.
fn repeat(
    times: u32,
    watcher: &mut dyn Watcher,
    mut run: impl FnMut() -> Record,
) -> Result<Record> {
    const SHOWN: usize = 8;
    let mut worst = run();
    let mut spread = BTreeMap::from([((worst.verdict, worst.detail.clone()), 1)]);
    let mut ms = worst.ms;
    for _ in (1..times).take_while(|_| interrupt::received().is_none()) {
        watcher.repeating()?;
        let record = run();
        *spread.entry((record.verdict, record.detail.clone())).or_default() += 1;
        ms += record.ms;
        worst = std::cmp::max_by_key(record, worst, |record| record.verdict);
    }
    if times > 1 {
        for ((verdict, _), count) in &spread {
            *worst.repeats.entry(*verdict).or_default() += count;
        }
        let results = spread
            .iter()
            .rev()
            .map(|((verdict, detail), count)| format!("{count} of {times} {verdict}: {detail}"));
        let more =
            (spread.len() > SHOWN).then(|| format!("and {} other results", spread.len() - SHOWN));
        worst.detail = results.take(SHOWN).chain(more).collect::<Vec<_>>().join("\n");
    }
    Ok(Record { ms, ..worst })
}

/// How many splats there are, and the first of them.
fn summary(splats: &[Splat]) -> Option<String> {
    let first = splats.first()?.headline();
    Some(if splats.len() == 1 {
        first.into()
    } else {
        format!("{first} (and {} more)", splats.len() - 1)
    })
}

/// What was wrong with the kernel before any row ran. No row is to blame, but it may explain what
/// follows.
fn notes_before(host: &Host) -> Vec<String> {
    // The lab reads a guest's console itself, and fails the run for a warning there.
    if host.lab.is_some() {
        return vec![];
    }
    let taint = Some(Taint::now()).filter(|taint| taint.is_set());
    let tainted = taint.map(|taint| format!("the kernel was tainted before the run: {taint}"));
    let earlier = summary(&kernel_log::earlier_splats());
    let warned =
        earlier.map(|earlier| format!("the kernel had complained before the run: {earlier}"));
    tainted.into_iter().chain(warned).collect()
}

/// The kernel's splats during the run that are in no row's record.
fn unclaimed_splats(watch: &mut Watch, records: &[Record]) -> Option<String> {
    let mut splats = watch.logged();
    splats.retain(|splat| !records.iter().any(|record| record.splat == Some(splat.signature())));
    summary(&splats).map(|summary| {
        format!("the kernel complained during the run, of something other than a row: {summary}")
    })
}

fn lowered_sample_rate(before: Option<u64>, host: &Host) -> Option<String> {
    let (before, now) =
        before.zip(host.sample_rate_limit()).filter(|(before, now)| now < before)?;
    Some(format!(
        "the kernel lowered its sample-rate limit from {before} to {now} during the run; to \
         restore it: sysctl kernel.perf_event_max_sample_rate={before}"
    ))
}

/// Each unit that rows found broken, said once.
fn broken_units(records: &[Record]) -> Vec<String> {
    let mut rows = BTreeMap::<&str, usize>::new();
    for record in records.iter().filter(|record| record.broken_unit) {
        *rows.entry(&record.detail).or_default() += 1;
    }
    rows.iter()
        .map(|(detail, count)| format!("{detail}; rows that fail for this one reason: {count}"))
        .collect()
}

/// Runs `cases` in order, each `times` times, until they are done, a record `is_last`, or the user
/// interrupts.
pub fn execute(
    cases: &[Case],
    host: &Host,
    times: u32,
    watcher: &mut dyn Watcher,
    is_last: &dyn Fn(&Record) -> bool,
) -> Result<Report> {
    interrupt::catch()?;
    let mut report = Report::new(host.summary());
    let (notes_before, limit_before) = (notes_before(host), host.sample_rate_limit());
    let mut kernel_log = Watch::start();
    for case in cases {
        let record = match case.gate(host) {
            Err(unmet) => case.not_run(unmet, host),
            Ok(()) => {
                watcher.starting(case)?;
                let record = repeat(times, watcher, || case.run(host))?;
                watcher.ran(case)?;
                record
            }
        };
        // A row that was cut short has no verdict.
        if interrupt::received().is_some() {
            if record.verdict != Verdict::Inconclusive && times == 1 {
                report.cases.push(record);
            }
            report.incomplete = true;
            break;
        }
        watcher.done(&record)?;
        report.incomplete = is_last(&record) && report.cases.len() + 1 < cases.len();
        report.cases.push(record);
        if report.incomplete {
            report.notes.push(format!("--fail-fast stopped the run after {}", case.id));
            break;
        }
    }
    if report.count(Verdict::Skip) < report.cases.len() {
        report.notes.extend(notes_before);
    }
    report.notes.extend(broken_units(&report.cases));
    report.notes.extend(unclaimed_splats(&mut kernel_log, &report.cases));
    report.notes.extend(lowered_sample_rate(limit_before, host));
    Ok(report)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wild_count_stands_and_the_spread_is_shown() {
        let sound = (Verdict::Pass, "saw 1000");
        let mut runs = [sound, (Verdict::Fail, "saw 16000"), sound, sound].into_iter();
        let record = repeat(4, &mut Unwatched, || {
            runs.next().map(|(verdict, seen)| Record::new("s::row", verdict, seen)).unwrap()
        })
        .unwrap();
        assert_eq!(
            (record.verdict, &*record.detail),
            (Verdict::Fail, "1 of 4 fail: saw 16000\n3 of 4 pass: saw 1000")
        );
    }

    /// The lab takes a guest that says nothing for hung.
    #[test]
    fn the_watcher_hears_of_each_repeat() {
        struct Counter(u32);
        impl Watcher for Counter {
            fn repeating(&mut self) -> Result<()> {
                self.0 += 1;
                Ok(())
            }
        }
        let mut counter = Counter(0);
        repeat(4, &mut counter, || Record::new("s::row", Verdict::Pass, "")).unwrap();
        assert_eq!(counter.0, 3);
    }
}
