//! The options of a run of rows.

use crate::guests::Guests;
use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use lab::{Order, Usage};
use report::expectations::ExpectFile;
use report::{Plan, Shard, Status};
use std::num::NonZeroUsize;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
    Junit,
    Ktap,
    Kcidb,
}

/// The options under which a guest does not do the same every time.
const UNSTEADY: [&str; 3] = ["conditions", "fault", "host_clock"];

/// Which rows to run where, and how to report on them.
#[derive(Debug, Args)]
#[command(about = None, long_about = None)]
#[group(skip)]
pub struct Arguments {
    /// A suite's name, a whole id, or else a part of ids
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Run only the rows that test this catalogued fix
    #[arg(long = "fix", value_name = "KEY")]
    fixes: Vec<String>,
    /// Leave out the rows that this filter matches
    #[arg(long, value_name = "FILTER")]
    skip: Vec<String>,
    /// Run only the Ith of N parts of the rows, counted from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    guests: Guests,
    /// Run this kernel too, and fail only on what is worse with --kernel
    #[arg(long, value_name = "KERNEL", conflicts_with_all = ["strict", "bisect", "fail_fast", "repro"])]
    pub(crate) baseline: Option<String>,
    /// More for the baseline's command line, in place of --append
    #[arg(long, value_name = "TEXT", requires = "baseline")]
    baseline_append: Option<String>,
    /// Fail if the kernel's behaviour differs from the baseline's in any way
    #[arg(long, requires = "baseline", conflicts_with_all = UNSTEADY)]
    pub(crate) expect_no_change: bool,
    /// Run no rows, and show only the changes of behaviour that are about this
    #[arg(long, value_name = "SUBJECT", requires = "baseline", conflicts_with_all = UNSTEADY, conflicts_with_all = ["filters", "output", "html", "out", "format"])]
    pub(crate) about: Option<String>,
    /// Write one self-contained page, with machines as lines and kernels as columns
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
    /// The report's format; there is one document for all guests
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub(crate) format: Format,
    /// For --format kcidb: the tested build's id in that database
    #[arg(long, value_name = "ORIGIN:ID", required_if_eq("format", "kcidb"))]
    pub(crate) build_id: Option<present::format::kcidb::Build>,
    /// Write the report here, whole or not at all
    #[arg(long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
    /// List every row, and every cause of a skip
    #[arg(short, long)]
    pub(crate) verbose: bool,
    /// Write each guest's JSON report and console log into this directory
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,
    /// Lines of `[machine] id-or-fix verdict # reason`; any other verdict for such a row fails
    #[arg(long, value_name = "FILE")]
    pub(crate) expect: Option<PathBuf>,
    /// Write or renew the file for --expect under which this run would be as expected
    #[arg(long, value_name = "FILE", conflicts_with = "fail_fast")]
    pub(crate) write_expect: Option<PathBuf>,
    /// Fail if this suite can run nothing on any of the machines
    #[arg(long, value_name = "SUITE", value_delimiter = ',')]
    pub(crate) require: Vec<String>,
    /// Fail on `unfixed` too
    #[arg(long)]
    strict: bool,
    /// Stop every guest at the first row that fails the run
    #[arg(long)]
    fail_fast: bool,
    /// For `git bisect run`: --strict, and status 125 whenever the rows could not tell
    #[arg(long)]
    pub(crate) bisect: bool,
    /// The exit status when nothing could be tested
    #[arg(long, value_name = "N", default_value_t = Status::Untested as u8, conflicts_with = "bisect")]
    pub(crate) skip_exit_code: u8,
    /// Print each row's calls and records, and the writes to the models' MSRs
    #[arg(long)]
    trace: bool,
    /// Write a C program that makes the calls of the one selected row, and exits 1 on the defect
    #[arg(long, value_name = "FILE", conflicts_with = "repeat")]
    pub(crate) repro: Option<PathBuf>,
    /// Write the steps of the one selected row, or its shrunken program, for `pmucheck replay`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["repeat", "baseline"])]
    pub(crate) save: Option<PathBuf>,
    /// Generate this many programs in each guest
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=report::Search::MOST_PROGRAMS))]
    programs: Option<u64>,
    /// Try each sweep at this one point of its path
    #[arg(long, value_name = "N")]
    point: Option<u64>,
    /// How many guests run at once; spare ones share a machine's rows [default: one for each CPU]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Run each row N times, keep its worst verdict and show the spread
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// Run the rows that take a minute or more on every machine
    #[arg(long)]
    slow: bool,
    /// Accepted as `pmucheck run` accepts it; every guest is disposable
    #[arg(long)]
    disposable: bool,
    /// Accepted as `pmucheck run` accepts it; a guest's rows may always write MSRs
    #[arg(long)]
    allow_msr_writes: bool,
}

impl Arguments {
    /// What the lab is to do.
    pub(crate) fn order(&self) -> Result<Order> {
        let mut guests = self.guests.request();
        let has_one_kernel = guests.kernels.len() <= 1;
        ensure!(
            has_one_kernel || self.baseline.is_none(),
            Usage("--baseline is compared with one --kernel".into())
        );
        ensure!(
            has_one_kernel || self.write_expect.is_none(),
            Usage("--write-expect is for one --kernel".into())
        );
        guests.baseline_append = self.baseline_append.clone();
        (guests.baseline, guests.options.trace) = (self.baseline.clone(), self.trace);
        let plan = Plan {
            filters: self.filters.clone(),
            skip: self.skip.clone(),
            fixes: self.fixes.clone(),
            shard: self.shard,
            repeat: self.repeat,
            slow: self.slow,
            trace: self.trace,
            reproducers: self.repro.is_some() || self.save.is_some(),
            search: report::Search::new(self.guests.seed, self.programs, self.point),
            ..Plan::default()
        };
        let expected = self.expect.as_deref().map(ExpectFile::load).transpose();
        Ok(Order {
            guests,
            plan,
            filters_for: None,
            strict: self.strict,
            bisect: self.bisect,
            jobs: self.jobs.map(NonZeroUsize::get),
            expected: expected.map_err(|error| Usage(error.to_string()))?.unwrap_or_default(),
            fail_fast: self.fail_fast,
        })
    }
}
