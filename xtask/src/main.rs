//! The project's chores, one file each: `cargo xtask --help`.

mod bench;
mod dist;
mod guests;
mod lab;
mod nextest;
mod prove;
mod test;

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
    /// Make the tarballs and Debian packages, in target/dist
    Dist,
    /// Run nextest with every test process inside one guest
    Nextest(nextest::Arguments),
    /// Show on which kernels each fix's rows are red and green, and check the catalogue against that
    Prove(prove::Arguments),
    /// Run every test of the project, those in the lab included
    Test,
    /// Measure the lab and the runner
    Bench,
    #[command(hide = true)]
    GuestExec(nextest::Exec),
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
    let in_lab = |result: anyhow::Result<u8>| result.unwrap_or_else(|error| complain(&error, Status::LabBroken));
    let plain = |result: anyhow::Result<()>| result.map_or_else(|error| complain(&error, Status::Failure), |()| 0);
    let status = match Chore::parse() {
        Chore::Lab(arguments) => lab::lab(&arguments),
        Chore::Nextest(arguments) => in_lab(nextest::nextest(&arguments)),
        Chore::GuestExec(arguments) => in_lab(nextest::guest_exec(arguments)),
        Chore::Prove(arguments) => in_lab(prove::prove(&arguments)),
        Chore::Test => plain(test::test()),
        Chore::Bench => plain(bench::bench()),
        Chore::Dist => plain(dist::dist()),
    };
    ExitCode::from(process::interrupt::exit_status().unwrap_or(status))
}
