//! `cargo xtask lab`.

use crate::guests::{Guests, rerun};
use crate::{Usage, complain};
use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use lab::Run;
use report::file::{Output, print};
use report::text::{Palette, Writer, tally};
use report::{Policy, Record, Status};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Debug, Args)]
pub struct Arguments {
    /// A suite's name, a whole id, or else a part of ids
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Run only the rows that test this catalogued fix
    #[arg(long = "fix", value_name = "KEY")]
    fixes: Vec<String>,
    #[command(flatten)]
    guests: Guests,
    /// Write each guest's JSON report and console log into this directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Fail on `unfixed` too
    #[arg(long)]
    strict: bool,
    /// For `git bisect run`: --strict, and status 125 whenever the rows could not tell
    #[arg(long)]
    bisect: bool,
}

/// The runner's arguments that choose the rows of these fixes.
pub fn fix_selection(keys: &[String]) -> Result<Vec<String>> {
    let unknown = keys.iter().find(|key| catalogue::find(key).is_none());
    unknown.map_or(Ok(()), |key| Err(Usage(format!("{key:?} is not in fixtures/fixes.toml"))))?;
    Ok(keys.iter().map(|key| format!("--fix={key}")).collect())
}

/// Fails if the lab could not finish some guest.
pub fn ensure_finished(runs: &[Run]) -> Result<()> {
    let errors: Vec<String> =
        runs.iter().filter_map(|run| Some(format!("{}: {:#}", run.setup.name(), run.error.as_ref()?))).collect();
    ensure!(errors.is_empty(), "{}", errors.join("\n"));
    ensure!(process::interrupt::received().is_none(), "interrupted");
    Ok(())
}

fn save(run: &Run, directory: &Path) -> Result<()> {
    let has_booted = !run.report.host.pmus.is_empty() || !run.report.host.release.is_empty();
    let report = has_booted.then(|| ("json", run.report.to_json()));
    for (extension, contents) in [("log", run.console.clone())].into_iter().chain(report) {
        let path = directory.join(format!("{}.{extension}", run.setup.name()));
        Output::create(&path)
            .and_then(|output| output.write(contents.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn run(arguments: &Arguments) -> Result<Status> {
    let selection: Vec<String> =
        fix_selection(&arguments.fixes)?.into_iter().chain(["--".into()]).chain(arguments.filters.clone()).collect();
    if let Some(directory) = &arguments.out {
        fs::create_dir_all(directory)
            .map_err(|error| Usage(format!("cannot create {}: {error}", directory.display())))?;
    }
    let runs = lab::run_all(arguments.guests.prepare()?, &selection)?;
    let policy = Policy { strict: arguments.strict || arguments.bisect, ..Policy::default() };
    let list_passes = !arguments.filters.is_empty() || !arguments.fixes.is_empty();
    for run in &runs {
        arguments.out.as_deref().map(|directory| save(run, directory)).transpose()?;
        if !run.report.cases.is_empty() {
            let writer = Writer {
                policy: &policy,
                palette: Palette::for_stdout(),
                list_passes,
                rerun: &|id| rerun(&run.setup, id),
            };
            print(&format!("== {}\n{}\n", run.setup.name(), writer.write(&run.report)))?;
        }
    }
    if runs.len() > 1 {
        print(
            &runs
                .iter()
                .map(|run| format!("{:24} {}\n", run.setup.name(), tally(run.report.cases.iter())))
                .collect::<String>(),
        )?;
    }
    ensure_finished(&runs)?;
    if let Some(filter) = arguments.filters.iter().find(|filter| runs.iter().all(|run| run.unmatched.contains(filter)))
    {
        bail!(Usage(format!("no row matches {filter:?} on any of these machines")));
    }
    let records: Vec<Record> = runs.into_iter().flat_map(|run| run.report.cases).collect();
    ensure!(!records.is_empty(), Usage(format!("no selected row tests {}", arguments.fixes.join(" or "))));
    Ok(policy.status(&records))
}

/// Runs the lab, and gives the exit status.
pub fn lab(arguments: &Arguments) -> u8 {
    let status = run(arguments).map_or_else(|error| complain(&error, Status::LabBroken), |status| status as u8);
    if arguments.bisect && status > Status::Failure as u8 { Status::LabBroken as u8 } else { status }
}
