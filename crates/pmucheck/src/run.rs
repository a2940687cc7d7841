//! `pmucheck run`.

use crate::cli::{Format, Run};
use crate::format::{Entry, junit, ktap};
use crate::select::Selection;
use anyhow::{Context, Result, ensure};
use harness::Case;
use host::Host;
use indicatif::{ProgressBar, ProgressStyle};
use process::interrupt;
use report::file::{Output, print};
use report::text::{Palette, Writer};
use report::{Policy, Progress, Record, Report, Status, Verdict, expectations};
use std::collections::{BTreeMap, HashSet};

/// Runs a row `times` times. The worst verdict stands: a retry never turns a row green.
fn repeat(times: u32, mut run: impl FnMut() -> Record) -> Record {
    const SHOWN: usize = 8;
    let mut worst = run();
    let mut spread = BTreeMap::from([((worst.verdict, worst.detail.clone()), 1)]);
    let mut ms = worst.ms;
    for _ in (1..times).take_while(|_| interrupt::received().is_none()) {
        let record = run();
        *spread.entry((record.verdict, record.detail.clone())).or_default() += 1;
        ms += record.ms;
        worst = std::cmp::max_by_key(record, worst, |record| record.verdict);
    }
    if times > 1 {
        let results =
            spread.iter().rev().map(|((verdict, detail), count)| format!("{count} of {times} {verdict}: {detail}"));
        let more = (spread.len() > SHOWN).then(|| format!("and {} other results", spread.len() - SHOWN));
        worst.detail = results.take(SHOWN).chain(more).collect::<Vec<_>>().join("\n");
    }
    Record { ms, ..worst }
}

/// Runs `cases` in order until they are done or the user interrupts, and tells `watch` of each step.
pub fn execute(
    cases: &[Case],
    host: &Host,
    times: u32,
    mut watch: impl FnMut(Progress) -> Result<()>,
) -> Result<Report> {
    interrupt::catch()?;
    let mut report = Report::new(harness::summarise(host));
    let limit_before = host.sample_rate_limit();
    let bar = ProgressBar::new(cases.len() as u64).with_style(ProgressStyle::with_template("{pos}/{len} {wide_msg}")?);
    for case in cases {
        bar.set_message(case.id.clone());
        let record = match case.gate(host) {
            Err(unmet) => case.skipped(unmet),
            Ok(()) => {
                watch(Progress::Start(case.record(Verdict::Fail, "")))?;
                repeat(times, || case.run(host))
            }
        };
        // A row that was cut short has no verdict.
        if interrupt::received().is_some() {
            report.cases.extend((record.verdict != Verdict::Inconclusive && times == 1).then_some(record));
            report.incomplete = true;
            break;
        }
        watch(Progress::Done(record.clone()))?;
        report.cases.push(record);
        bar.inc(1);
    }
    bar.finish_and_clear();
    if let Some((before, now)) = limit_before.zip(host.sample_rate_limit()).filter(|(before, now)| now < before) {
        let note = format!(
            "the kernel lowered its sample-rate limit from {before} to {now} during the run; to restore it: sysctl kernel.perf_event_max_sample_rate={before}"
        );
        watch(Progress::Note(note.clone()))?;
        report.notes.push(note);
    }
    Ok(report)
}

fn select(all: Vec<Case>, arguments: &Run) -> Result<Selection> {
    for key in &arguments.fixes {
        ensure!(catalogue::find(key).is_some(), "{key:?} is not a catalogued fix; `pmucheck fixes` shows the keys");
    }
    let mut selection = Selection::of(all, &arguments.filters);
    let tests_a_chosen_fix = |case: &Case| arguments.fixes.iter().any(|key| case.fix == Some(key));
    selection.cases.retain(|case| arguments.fixes.is_empty() || tests_a_chosen_fix(case));
    selection.cases.retain(|case| arguments.resume_after.as_ref().is_none_or(|done| case.id > *done));
    Ok(selection)
}

/// The lab judges the run itself, over all its guests.
fn stream(selection: Selection, host: &Host, times: u32) -> Result<u8> {
    let send = |step: Progress| Ok(print(&(serde_json::to_string(&step)? + "\n"))?);
    send(Progress::Begin {
        host: harness::summarise(host),
        rows: selection.cases.len(),
        unmatched: selection.unmatched,
    })?;
    execute(&selection.cases, host, times, send)?;
    Ok(Status::Success as u8)
}

/// JSON holds verdicts alone, so what else fails the run has to be said in its notes.
fn with_objections(mut report: Report, policy: &Policy) -> Report {
    let surprises = report.cases.iter().filter_map(|record| {
        let expected = policy.expectations.get(&record.id).filter(|expected| **expected != record.verdict)?;
        Some(format!("{}: {}, but {expected} was expected", record.id, record.verdict))
    });
    report.notes.extend(surprises.chain(policy.unmet_suites(&report.cases).into_iter().map(|(_, message)| message)));
    report
}

fn render(report: &Report, policy: &Policy, arguments: &Run) -> Result<String> {
    let consent = if arguments.consent.allow_msr_writes { " --allow-msr-writes" } else { "" };
    let rerun = |id: &str| format!("pmucheck run {id}{consent}");
    let palette = if arguments.output.is_some() { Palette::PLAIN } else { Palette::for_stdout() };
    Ok(match arguments.format {
        Format::Text => Writer { policy, palette, list_passes: true, rerun: &rerun }.write(report),
        Format::Json | Format::Stream => with_objections(report.clone(), policy).to_json(),
        Format::Junit => junit::write(report, &Entry::all(report, policy, &rerun))?,
        Format::Ktap => ktap::write(report, &Entry::all(report, policy, &rerun)),
    })
}

/// Runs the chosen rows, writes the report, and gives the exit status.
pub fn run(arguments: &Run) -> Result<u8> {
    let host = Host::live().with_msr_writes(arguments.consent.allow_msr_writes).install();
    let all = harness::cases(host);
    let known: HashSet<&str> = all.iter().map(|case| case.id.as_str()).collect();
    let expectations =
        arguments.expect.as_deref().map(|file| expectations::load(file, |id| known.contains(id))).transpose()?;
    let policy = Policy {
        strict: arguments.strict,
        required: arguments.require.clone(),
        expectations: expectations.unwrap_or_default(),
    };
    let selection = select(all, arguments)?;
    if arguments.format == Format::Stream {
        return stream(selection, host, arguments.repeat);
    }
    let cases = selection.all_matched()?;
    ensure!(!cases.is_empty(), "no selected row tests {}", arguments.fixes.join(" or "));
    let cannot_write = || format!("cannot write {}", arguments.output.clone().unwrap_or("the report".into()).display());
    let output = arguments.output.as_deref().map(Output::create).transpose().with_context(cannot_write)?;

    let report = execute(&cases, host, arguments.repeat, |_| Ok(()))?;
    let text = render(&report, &policy, arguments)?;
    output.map_or_else(|| print(&text), |output| output.write(text.as_bytes())).with_context(cannot_write)?;
    Ok(interrupt::exit_status().unwrap_or(match policy.status(&report.cases) {
        Status::AllSkipped => arguments.skip_exit_code,
        status => status as u8,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn field_report_09_one_wild_count_stands_and_the_spread_is_shown() {
        let sound = (Verdict::Pass, "saw 1000");
        let mut runs = [sound, (Verdict::Fail, "saw 16000"), sound, sound].into_iter();
        let record = repeat(4, || runs.next().map(|(verdict, seen)| Record::new("s::row", verdict, seen)).unwrap());
        assert_eq!((record.verdict, &*record.detail), (Verdict::Fail, "1 of 4 fail: saw 16000\n3 of 4 pass: saw 1000"));
    }
}
