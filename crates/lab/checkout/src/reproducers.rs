//! The part of `prove` that sees each reproducer agree with its row, on old kernels and new.

use crate::matrix::Findings;
use anyhow::Result;
use lab::command::output;
use lab::{Arch, Guest, Order, Run, Series};
use lab_link::Job;
use os::trace::Reproducer;
use report::{Plan, Verdict};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The host's compiler makes programs for these alone.
const MACHINES: [&str; 2] = ["zen4", "snowridge"];
/// Between them, these and the default series are red and green for each proven fix that has a
/// reproducer.
const OLDER_SERIES: [&str; 4] = ["5.10", "6.1", "6.16", "6.19"];

/// A reproducer that has been built.
struct Program {
    row: String,
    keys: Vec<String>,
    file: PathBuf,
}

fn run(kernels: &[&str], filters: Vec<String>, reproducers: bool) -> Result<Vec<Run>> {
    let fixes = catalogue::all().iter().map(|fix| fix.key.clone()).collect();
    let mut order =
        Order { plan: Plan { filters, fixes, reproducers, ..Plan::default() }, ..Order::default() };
    order.guests.machines = MACHINES.map(String::from).into();
    order.guests.kernels = kernels.iter().map(|name| name.to_string()).collect();
    crate::build::run(&order)
}

fn table_of(id: &str) -> Vec<&str> {
    id.split("::").take(2).collect()
}

/// For each fix, one reproducer from each table that has any.
fn build(runs: &[Run], folder: &Path) -> Result<Vec<Program>> {
    let (mut programs, mut covered) = (Vec::new(), BTreeSet::new());
    for run in runs {
        for record in &run.report.cases {
            let Some(Ok(Reproducer { c: Ok(text), .. })) = run.reproducers.get(&record.id) else {
                continue;
            };
            if covered.insert((&record.fixes, table_of(&record.id))) {
                let file = folder.join(programs.len().to_string());
                fs::write(file.with_extension("c"), text)?;
                output(
                    Command::new("cc")
                        .args(["-static", "-Wall", "-o"])
                        .arg(&file)
                        .arg(file.with_extension("c")),
                )?;
                programs.push(Program { row: record.id.clone(), keys: record.fixes.clone(), file });
            }
        }
    }
    Ok(programs)
}

/// Each program whose row was red or green in `run`, with the status that this calls for and the
/// one that it gave.
fn try_in<'a>(run: &Run, programs: &'a [Program]) -> Result<Vec<(&'a Program, u8, u8)>> {
    let mut setup = run.setup.clone();
    setup.files.extend(
        programs.iter().map(|program| (Path::new("/bin").join(&program.row), program.file.clone())),
    );
    let (mut guest, mut results) = (Guest::start(&setup)?, Vec::new());
    guest.await_init()?;
    for program in programs {
        let wanted = match run
            .report
            .cases
            .iter()
            .find(|record| record.id == program.row)
            .map(|record| record.verdict)
        {
            Some(Verdict::Pass) => 0,
            Some(Verdict::Unfixed) => 1,
            _ => continue,
        };
        let job = Job { program: format!("/bin/{}", program.row), ..Job::default() };
        results.push((program, wanted, guest.run(job, |_| {}, || false)?.status));
    }
    Ok(results)
}

/// Takes reproducers on the default kernel, and runs them beside their rows on several series.
pub fn prove() -> Result<Findings> {
    let (folder, mut findings) = (lab::Scratch::new()?, Findings::default());
    let programs = build(&run(&[], vec![], true)?, folder.path())?;
    let series = [&OLDER_SERIES[..], &[&Series::default_for(Arch::HOST).name]].concat();
    let mut statuses = BTreeMap::<&str, BTreeSet<(&str, u8)>>::new();
    for run in run(&series, programs.iter().map(|program| program.row.clone()).collect(), false)? {
        for (program, wanted, status) in try_in(&run, &programs)? {
            if status != wanted {
                findings.errors.push(format!(
                    "{}: the reproducer of {} exits {status}, not {wanted}",
                    run.setup.name(),
                    program.row
                ));
            }
            for key in &program.keys {
                statuses.entry(key).or_default().insert((&program.row, status));
            }
        }
    }
    for (key, seen) in statuses {
        let proof = seen.iter().find(|(row, status)| *status == 1 && seen.contains(&(row, 0)));
        findings.lines.push(match proof {
            Some((row, _)) => format!("{key}: the reproducer of {row} is proven"),
            None => format!("{key}: no reproducer was seen both red and green"),
        });
    }
    Ok(findings)
}
