//! The installable runner: every suite in one program.

mod cli;
mod run;
mod select;

use anyhow::Result;
use clap::Parser;
use cli::{Cli, Command};
use report::Status;
use std::process::ExitCode;
use {ibs as _, perf_core as _, pmc as _, power as _, uncore as _};

fn dispatch(command: Command) -> Result<u8> {
    match command {
        Command::Run(arguments) => run::run(&arguments),
    }
}

fn main() -> ExitCode {
    ExitCode::from(dispatch(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("pmucheck: {error:#}");
        Status::Usage as u8
    }))
}
