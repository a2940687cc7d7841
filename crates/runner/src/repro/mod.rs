//! `--repro` and `--save`: a program that takes the steps which a row was seen to take.

mod plot;

use anyhow::Result;
use harness::Case;
use host::Host;
use os::trace::{self, Entry, Reproducer};
use programs::c;
use report::text::headline;
use steps::Program;

/// From now on, rows keep their steps.
pub fn prepare() -> Result<()> {
    trace::keep(tempfile::tempfile()?);
    Ok(())
}

fn head(case: &Case, host: &Host) -> Vec<String> {
    let mut lines = vec![
        format!("A reproducer for pmucheck's row {}.", case.id),
        String::new(),
        format!("Rule:     {}", case.about),
        format!("Expected: {}", case.expected()),
        format!("Taken on: {}", headline(&host.summary())),
    ];
    for (key, symptom) in case.symptoms() {
        let fix = catalogue::find(key);
        lines.extend(fix.map(|fix| format!("Fix:      {}; without it, {symptom}", fix.citation())));
    }
    lines
}

/// The error completes the sentence "It ...".
fn from_trace(case: &Case, host: &Host) -> Result<Reproducer, String> {
    let entries = trace::kept().map_err(|error| format!("left no trace: {error}"))?;
    for entry in &entries {
        if let Entry::Made(reproducer) = entry {
            return Ok(reproducer.clone());
        }
    }
    let plot = plot::of(case.claim.as_ref(), entries, host, head(case, host))?;
    let program =
        Program::new(plot.steps.clone()).map_err(|mistake| format!("is no program: {mistake}"))?;
    Ok(Reproducer { saved: program.to_file(), c: c::program(&plot) })
}

/// The reproducer of the smallest generated program that shows a defect of the row's.
fn from_smallest_program(case: &Case, host: &Host) -> Option<Reproducer> {
    let is_about_the_fix = |other: &Case| {
        other.is_a_program && other.fixes().iter().any(|key| case.fixes().contains(key))
    };
    let others = if case.fixes().is_empty() { Vec::new() } else { harness::cases(host) };
    let other =
        others.into_iter().find(|other| is_about_the_fix(other) && other.gate(host).is_ok())?;
    other.run(host);
    from_trace(&other, host).ok().filter(|reproducer| reproducer.c.is_ok())
}

/// The reproducer of the row that has just run, or why there can be none.
pub fn of_last_row(case: &Case, host: &Host) -> Result<Reproducer, String> {
    let refusal = |why| format!("{} cannot be put as a reproducer: it {why}", case.id);
    let mut own = from_trace(case, host).map_err(refusal);
    if let Ok(reproducer) = &mut own {
        reproducer.c = reproducer.c.clone().map_err(refusal);
    }
    match &own {
        Ok(Reproducer { c: Ok(_), .. }) => own,
        _ => from_smallest_program(case, host).map_or(own, Ok),
    }
}
