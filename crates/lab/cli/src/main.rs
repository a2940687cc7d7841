//! `pmucheck-lab`: the lab, installed.

mod generate;

use clap::{CommandFactory, Parser};
use os::process;
use pmucheck_lab_cli::{Arguments, Caller, complain, run, workbench};
use report::Status;
use std::process::ExitCode;

/// Tests a kernel's PMU drivers in QEMU, on modelled PMUs. It needs no PMU, no KVM and no root.
#[derive(Debug, Parser)]
#[command(name = "pmucheck-lab", version)]
enum Command {
    /// Run rows in guests, and report a verdict for each
    Run(Box<Arguments>),
    /// Run a program in a guest that has perf and BusyBox; the machine is zen4 unless one is named
    Exec(workbench::Exec),
    /// Open a shell in such a guest
    Shell(workbench::Arguments),
    /// Show what the lab has fetched and saved, or remove it
    Cache(pmucheck_lab_cli::Cache),
    /// Print the man page or a completion script, for packagers
    #[command(hide = true)]
    Generate { artifact: present::manual::Artifact },
}

fn main() -> ExitCode {
    let command = Command::parse();
    let status = match (lab::installed::Installed::find(), command) {
        (_, Command::Generate { artifact }) => generate::print(Command::command(), artifact)
            .map_or_else(|error| complain(&error, Status::Failure), |()| 0),
        (_, Command::Cache(cache)) => cache.run(),
        (Err(error), _) => complain(&error, Status::LabBroken),
        (Ok(files), Command::Run(arguments)) => run(&arguments, &files, &Caller::default()),
        (Ok(files), Command::Exec(exec)) => exec.run(&files),
        (Ok(files), Command::Shell(arguments)) => arguments.shell(&files),
    };
    ExitCode::from(process::interrupt::exit_status().unwrap_or(status))
}
