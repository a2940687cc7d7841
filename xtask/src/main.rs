//! The project's chores, one file each: `cargo xtask --help`.

mod guests;
mod lab;

use clap::Parser;
use report::Status;
use std::fmt;
use std::process::ExitCode;

/// The project's chores.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Run rows in QEMU guests, on modelled PMUs
    Lab(lab::Arguments),
}

/// An error that is the user's rather than the lab's.
#[derive(Debug)]
struct Usage(String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// Prints an error, and gives `status` unless the error is one of usage.
fn complain(error: &anyhow::Error, status: Status) -> u8 {
    eprintln!("error: {error:#}");
    (if error.is::<Usage>() { Status::Usage } else { status }) as u8
}

fn main() -> ExitCode {
    let status = match Chore::parse() {
        Chore::Lab(arguments) => lab::lab(&arguments),
    };
    ExitCode::from(process::interrupt::exit_status().unwrap_or(status))
}
