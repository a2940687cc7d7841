//! `cargo xtask`. It only parses and prints: `pmucheck-lab` and `pmucheck-lab-checkout` do the
//! work.

mod detection;
mod lab;
mod patch;
mod pin;
mod prove;

use anyhow::Result;
use checkout::Checkout;
use clap::Parser;
use lab_cli::{Guests, complain, workbench};
use os::process;
use report::Status;
use report::file::print;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// The project's chores.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Run rows in QEMU guests, on modelled PMUs
    Lab(Box<lab::Arguments>),
    /// Build a kernel tree with and without its patch, and show what that broke and changed
    Patch(patch::Arguments),
    /// Run a program in a guest that has perf and BusyBox; the machine is zen4 unless one is named
    Exec(workbench::Exec),
    /// Open a shell in such a guest
    Shell(workbench::Arguments),
    /// Show what the lab has fetched and saved, or remove it
    Cache(lab_cli::Cache),
    /// Make the tarballs and Debian packages, in target/dist
    Dist,
    /// Run nextest with every test process inside one guest
    Nextest {
        #[command(flatten)]
        guests: Guests,
        /// The arguments of `cargo nextest run`, such as `-p ibs`
        #[arg(last = true, value_name = "NEXTEST_ARGUMENT")]
        arguments: Vec<String>,
    },
    /// Show on which kernels each fix's rows are red and green, and that untidy machines change no
    /// verdict
    Prove(prove::Arguments),
    /// Prove one fix, bless its rows, and renew the manual's tables
    Pin {
        /// Its key in fixtures/fixes
        fix: String,
    },
    /// Show which of the kernel's lines the rows execute
    Cover(detection::Cover),
    /// Show which small faults in those lines the rows notice
    Mutate(detection::Mutate),
    /// Run the project's tests, those in the lab included
    Test {
        /// Also run those that go through every model fault, more old kernels, and Debian's perf
        #[arg(long)]
        wide: bool,
    },
    /// Run clippy on the code for POWER and Arm
    ClippyCross,
    /// Measure the lab and the runner
    Bench {
        /// A kernel's build tree, to measure that too
        #[arg(long, value_name = "TREE")]
        kernel: Option<PathBuf>,
    },
    /// Write the files in packaging that list the suites, and the manual's tables of counts
    Generate,
    #[command(hide = true)]
    GuestExec {
        socket: PathBuf,
        program: PathBuf,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

fn nextest(guests: &Guests, arguments: &[String]) -> Result<u8> {
    checkout::nextest::run(
        &guests.request(),
        arguments,
        &[&std::env::current_exe()?, Path::new("guest-exec")],
    )
}

fn bench(tree: Option<&Path>) -> Result<()> {
    let lines: String = checkout::bench::measure(tree)?
        .iter()
        .map(|(what, figure)| format!("| {what} | {figure} |\n"))
        .collect();
    Ok(print(&format!("| What | Measured |\n|---|---|\n{lines}"))?)
}

fn main() -> ExitCode {
    let in_lab =
        |result: Result<u8>| result.unwrap_or_else(|error| complain(&error, Status::LabBroken));
    let plain =
        |result: Result<()>| result.map_or_else(|error| complain(&error, Status::Failure), |()| 0);
    let status = match Chore::parse() {
        Chore::Lab(arguments) => lab::lab(&arguments),
        Chore::Patch(arguments) => in_lab(patch::patch(&arguments)),
        Chore::Exec(exec) => exec.run(&Checkout::Working),
        Chore::Shell(arguments) => arguments.shell(&Checkout::Working),
        Chore::Nextest { guests, arguments } => in_lab(nextest(&guests, &arguments)),
        Chore::GuestExec { socket, program, arguments } => {
            in_lab(checkout::nextest::stand_in(&socket, &program, arguments))
        }
        Chore::Prove(arguments) => in_lab(prove::prove(&arguments)),
        Chore::Pin { fix } => in_lab(pin::pin(&fix)),
        Chore::Cover(arguments) => in_lab(detection::cover(arguments)),
        Chore::Mutate(arguments) => in_lab(detection::mutate(arguments)),
        Chore::Test { wide } => plain(checkout::test(wide)),
        Chore::Bench { kernel } => {
            plain(bench(kernel.map(std::path::absolute).and_then(Result::ok).as_deref()))
        }
        Chore::ClippyCross => plain(checkout::cross::clippy()),
        Chore::Cache(cache) => cache.run(),
        Chore::Dist => plain(checkout::dist()),
        Chore::Generate => {
            plain(checkout::write_scheduler_files().and_then(|()| checkout::write_figures()))
        }
    };
    ExitCode::from(process::interrupt::exit_status().unwrap_or(status))
}
