//! The installable runner: every suite in one program.

mod capture;
mod cli;
mod compare;
mod decode;
mod doctor;
mod explain;
mod feedback;
mod fixes;
mod generate;
mod journal;
mod list;
mod machine;
mod progress;
mod replay;
mod run;

use anyhow::Result;
use clap::Parser;
use cli::{Cli, Command};
use os::process;
use report::Status;
use report::text::one_line;
use std::io::{self, Write};
use std::process::ExitCode;

fn dispatch(command: Command) -> Result<u8> {
    let success = |()| Status::Success as u8;
    match command {
        Command::Run(arguments) => run::run(&arguments),
        Command::Replay(arguments) => replay::replay(&arguments),
        Command::List(arguments) => list::list(&arguments).map(success),
        Command::Explain(arguments) => explain::explain(&arguments).map(success),
        Command::Doctor(arguments) => doctor::doctor(&arguments).map(success),
        Command::Fixes(arguments) => fixes::fixes(&arguments),
        Command::Compare(arguments) => compare::compare(&arguments),
        Command::Decode(arguments) => decode::decode(&arguments).map(success),
        Command::Capture { directory, from } => {
            capture::capture(&directory, from.as_deref()).map(success)
        }
        Command::Feedback { file } => feedback::feedback(&file),
        Command::Generate { artifact } => generate::generate(artifact).map(success),
    }
}

fn main() -> ExitCode {
    suites::link();
    process::inherited::normalise_for_runner();
    ExitCode::from(dispatch(Cli::parse().command).unwrap_or_else(|error| {
        // `eprintln!` would panic on a closed pipe, and there is nowhere left to report that.
        let _ = writeln!(io::stderr(), "pmucheck: {}", one_line(&format!("{error:#}")));
        Status::Usage as u8
    }))
}
