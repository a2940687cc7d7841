//! The command line.

use clap::builder::{FalseyValueParser, PossibleValuesParser};
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use present::manual::Artifact;
use std::num::ParseIntError;
use std::path::PathBuf;

/// Tests Linux's PMU drivers, one named row at a time.
///
/// A row asks the kernel for one thing, and passes only on positive evidence: the exact errno, or
/// samples really seen. Rows that test an upstream fix show whether the kernel carries it, whatever
/// its version says. Start with `pmucheck doctor`, which lists the suites and what each can do on
/// this machine.
#[derive(Debug, Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run rows and report a verdict for each
    Run(Box<Run>),
    /// Run a saved program, and hold it to the rules
    Replay(Replay),
    /// List rows, their fixes, and whether each would run
    List(List),
    /// Show a row's rule, source, requirements and fixes, or a fix and its rows
    Explain(Explain),
    /// Show what this machine has, what it lacks, and what would help
    Doctor(Doctor),
    /// Show each catalogued fix as present, missing, not affected or untestable
    Fixes(Fixes),
    /// Compare each JSON report with its machine's report before it, and fail on a regression
    Compare(Compare),
    /// Show a POWER event code's fields, and the MMCR values that they ask for
    Decode(Decode),
    /// Save the files that --root reads, for bug reports and fixtures
    Capture {
        /// A new or empty directory
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        directory: PathBuf,
        /// Take them from a file that `feedback` wrote, and not from this machine
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
    },
    /// Run the rows that are safe anywhere, and write one file to attach to an issue
    Feedback {
        /// It gets the JSON report, with this machine's capture in it
        #[arg(value_name = "FILE", default_value = "pmucheck-feedback.json")]
        file: PathBuf,
    },
    /// Print the man page or a completion script, for packagers
    #[command(hide = true)]
    Generate { artifact: Artifact },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Junit,
    Ktap,
    Kcidb,
}

#[derive(Debug, Args)]
pub struct Run {
    /// A suite's name, a whole id, or else a part of ids
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// Run only the rows that test this catalogued fix
    #[arg(long = "fix", value_name = "KEY")]
    pub fixes: Vec<String>,
    /// Leave out the rows that this filter matches
    #[arg(long, value_name = "FILTER")]
    pub skip: Vec<String>,
    /// The report's format
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,
    /// For --format kcidb: the tested build's id in that database
    #[arg(long, value_name = "ORIGIN:ID", required_if_eq("format", "kcidb"))]
    pub build_id: Option<present::format::kcidb::Build>,
    /// List every row, and every cause of a skip
    #[arg(short, long)]
    pub verbose: bool,
    /// Stop at the first row that fails the run
    #[arg(long)]
    pub fail_fast: bool,
    /// Write the report here, whole or not at all
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Fail if this suite can run nothing
    #[arg(long, value_name = "SUITE", env = "PMUCHECK_REQUIRE", value_delimiter = ',', value_parser = PossibleValuesParser::new(harness::suite_names()))]
    pub require: Vec<String>,
    /// Fail on `unfixed` too
    #[arg(long, env = "PMUCHECK_STRICT", value_parser = FalseyValueParser::new())]
    pub strict: bool,
    /// Lines of `id-or-fix verdict # reason`; any other verdict for such a row fails
    #[arg(long, value_name = "FILE")]
    pub expect: Option<PathBuf>,
    /// Write or renew the file for --expect under which this run would be as expected
    #[arg(long, value_name = "FILE", conflicts_with = "fail_fast")]
    pub write_expect: Option<PathBuf>,
    /// Run each row N times, keep its worst verdict and show the spread
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pub repeat: u32,
    #[command(flatten)]
    pub consent: Consent,
    /// The exit status when nothing could be tested
    #[arg(long, value_name = "N", default_value_t = report::Status::Untested as u8)]
    pub skip_exit_code: u8,
    /// Print each row's calls with their results, and the records that it reads, on standard error
    #[arg(long)]
    pub trace: bool,
    /// Write a C program that makes the calls of the one selected row, and exits 1 on the defect
    #[arg(long, value_name = "FILE", conflicts_with = "repeat")]
    pub repro: Option<PathBuf>,
    /// Write the steps of the one selected row, or its shrunken program, for `pmucheck replay`
    #[arg(long, value_name = "FILE", conflicts_with = "repeat")]
    pub save: Option<PathBuf>,
    /// Generate programs from this number on; needs a disposable machine
    #[arg(long, value_name = "N", env = "PMUCHECK_SEED")]
    pub seed: Option<u64>,
    /// Generate this many programs in all; needs a disposable machine
    #[arg(long, value_name = "N", env = "PMUCHECK_PROGRAMS", value_parser = clap::value_parser!(u64).range(1..=report::Search::MOST_PROGRAMS))]
    pub programs: Option<u64>,
    /// Try each sweep at this one point of its path
    #[arg(long, value_name = "N", env = "PMUCHECK_POINT")]
    pub point: Option<u64>,
}

#[derive(Debug, Args)]
pub struct Replay {
    /// What --save wrote, or a program typed in that form
    pub file: PathBuf,
    /// Print each step with what it gave, on standard error
    #[arg(long)]
    pub trace: bool,
    /// Write a C program that takes the steps, and exits 1 on the defect
    #[arg(long, value_name = "FILE")]
    pub repro: Option<PathBuf>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Debug, Args)]
pub struct Consent {
    /// Let the rows that write MSRs run, which taints the kernel
    #[arg(long, env = "PMUCHECK_ALLOW_MSR_WRITES", value_parser = FalseyValueParser::new())]
    pub allow_msr_writes: bool,
    /// Let rows change this machine's settings, unload its drivers, and crash a kernel that has a
    /// defect
    #[arg(long, env = "PMUCHECK_DISPOSABLE", value_parser = FalseyValueParser::new())]
    pub disposable: bool,
    /// Let the rows that take a minute or more run
    #[arg(long, env = "PMUCHECK_SLOW", value_parser = FalseyValueParser::new())]
    pub slow: bool,
}

#[derive(Debug, Args)]
pub struct MachineOptions {
    /// Read this capture, and nothing from the live machine
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub root: Option<PathBuf>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Listing {
    Text,
    Json,
}

#[derive(Debug, Args)]
pub struct List {
    /// A suite's name, a whole id, or else a part of ids
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// The list's format
    #[arg(long, value_enum, default_value_t = Listing::Text)]
    pub format: Listing,
    #[command(flatten)]
    pub machine: MachineOptions,
}

#[derive(Debug, Args)]
pub struct Explain {
    /// A row's id or a part of one, a fix's key, or the start of its commit's hash
    #[arg(value_name = "ID|FIX|COMMIT")]
    pub subject: String,
    /// Print a finding as a plain-text report for the kernel's mailing lists; nothing is sent
    #[arg(long)]
    pub mail: bool,
    #[command(flatten)]
    pub machine: MachineOptions,
}

#[derive(Debug, Args)]
pub struct Doctor {
    /// The diagnosis's format
    #[arg(long, value_enum, default_value_t = Listing::Text)]
    pub format: Listing,
    #[command(flatten)]
    pub machine: MachineOptions,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum FixListing {
    Text,
    Json,
    Git,
}

#[derive(Debug, Args)]
pub struct Fixes {
    /// JSON reports, or folders of them, which count together; without any, the fixes' rows are run
    /// here
    #[arg(value_name = "REPORT|DIR")]
    pub reports: Vec<PathBuf>,
    /// The list's format; git has the commands that pick the missing fixes, oldest first
    #[arg(long, value_enum, default_value_t = FixListing::Text)]
    pub format: FixListing,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Debug, Args)]
pub struct Compare {
    /// JSON reports or folders of them, the oldest first; within a folder, the kernels' versions
    /// give the order
    #[arg(value_name = "REPORT|DIR", required = true)]
    pub reports: Vec<PathBuf>,
    /// List every row that changed, however many there are
    #[arg(short, long)]
    pub verbose: bool,
    /// Also write one self-contained page, with kernels as columns
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Cpu {
    Power9,
    Power10,
    Power11,
}

#[derive(Debug, Args)]
pub struct Decode {
    /// In hexadecimal: 0x1001e, 1001E or perf's r1001e
    pub code: String,
    /// The processor whose layout applies
    #[arg(long, value_enum)]
    pub cpu: Cpu,
    /// The event's config1, in decimal or after 0x; it holds thresh_cmp from POWER10 on
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = number)]
    pub config1: u64,
}

/// Reads a number as perf reads the value of an event's term.
fn number(text: &str) -> Result<u64, ParseIntError> {
    text.to_ascii_lowercase()
        .strip_prefix("0x")
        .map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16))
}
