//! `cargo xtask lab`: the installed lab's `run`, with the options that need a checkout.

use anyhow::Result;
use checkout::{Checkout, blessed};
use clap::Args;
use lab::Run;
use lab_cli::{Caller, Findings};

/// The options under which verdicts are not those of the blessed files.
const NOT_AS_BLESSED: [&str; 11] = [
    "skip",
    "kernels",
    "append",
    "conditions",
    "fault",
    "host_clock",
    "fixes",
    "slow",
    "baseline",
    "shard",
    "fail_fast",
];

#[derive(Debug, Args)]
pub struct Arguments {
    #[command(flatten)]
    run: lab_cli::Arguments,
    /// On machines other than the default ones, run only the tables that set them apart
    #[arg(long, conflicts_with = "filters")]
    brief: bool,
    /// Fail if an id of fixtures/expected has vanished, stopped passing or started to skip
    #[arg(long, conflicts_with_all = NOT_AS_BLESSED)]
    check: bool,
    /// Write the ids and verdicts into fixtures/expected
    #[arg(long, conflicts_with = "check", conflicts_with_all = NOT_AS_BLESSED)]
    bless: bool,
}

fn check(runs: &[Run]) -> Result<Findings> {
    let differences = blessed::check(runs)?;
    Ok(Findings { objections: differences.losses, notes: differences.remarks, gaps: vec![] })
}

/// A machine that cannot be blessed does not keep the others from it.
fn bless(runs: &[Run]) -> Result<Findings> {
    let mut findings = Findings::default();
    for run in runs.iter().filter(|run| !run.report.incomplete && !run.report.cases.is_empty()) {
        if let Err(error) = blessed::bless(run) {
            findings.notes.push(format!("{}: {error:#}", run.setup.name()));
        }
    }
    Ok(findings)
}

/// Runs the lab, and gives the exit status.
pub fn lab(arguments: &Arguments) -> u8 {
    let mut caller = Caller { command: "cargo xtask lab", ..Caller::default() };
    if arguments.brief {
        caller.filters_for = Some(blessed::tables_apart);
    }
    if arguments.check || arguments.bless {
        caller.review = if arguments.check { &check } else { &bless };
    }
    lab_cli::run(&arguments.run, &Checkout::Working, &caller)
}
