//! The command line.

use clap::builder::{FalseyValueParser, PossibleValuesParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use report::SUITES;
use std::path::PathBuf;

/// Tests Linux's PMU drivers, one named row at a time.
#[derive(Debug, Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run rows and report a verdict for each
    Run(Run),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// One line of JSON a step: how the lab follows a run inside its guest.
    #[value(hide = true)]
    Stream,
}

#[derive(Debug, Args)]
pub struct Run {
    /// A suite's name, a whole id, or else a part of ids
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// Run only the rows that test this catalogued fix
    #[arg(long = "fix", value_name = "KEY")]
    pub fixes: Vec<String>,
    /// The report's format
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,
    /// Write the report here, whole or not at all
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Fail if this suite can run nothing
    #[arg(long, value_name = "SUITE", env = "PMUCHECK_REQUIRE", value_delimiter = ',', value_parser = PossibleValuesParser::new(SUITES))]
    pub require: Vec<String>,
    /// Fail on `unfixed` too
    #[arg(long, env = "PMUCHECK_STRICT", value_parser = FalseyValueParser::new())]
    pub strict: bool,
    /// Lines of `id verdict # reason`; any other verdict for such an id fails
    #[arg(long, value_name = "FILE")]
    pub expect: Option<PathBuf>,
    /// Run each row N times, keep its worst verdict and show the spread
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pub repeat: u32,
    /// Run the rows that write MSRs, which taints the kernel
    #[arg(long, env = "PMUCHECK_ALLOW_MSR_WRITES", value_parser = FalseyValueParser::new())]
    pub allow_msr_writes: bool,
    /// The exit status when every row is skipped
    #[arg(long, value_name = "N", default_value_t = report::Status::AllSkipped as u8)]
    pub skip_exit_code: u8,
    /// Leave out ids up to this one: how the lab goes on after a guest has crashed
    #[arg(long, value_name = "ID", hide = true)]
    pub resume_after: Option<String>,
}
