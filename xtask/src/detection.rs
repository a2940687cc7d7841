//! `cargo xtask cover` and `cargo xtask mutate`.

use anyhow::{Context, Result};
use checkout::workspace;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use detection::mutate::Campaign;
use detection::{Config, Subject};
use lab_cli::machine_names;
use report::Status;
use report::file::print;
use report::text::one_line;
use std::num::NonZeroUsize;
use std::path::PathBuf;

fn configs() -> impl TypedValueParser<Value = Config> {
    let named = |name: String| {
        Config::ALL
            .into_iter()
            .find(|config| config.name() == name)
            .context("no such configuration")
    };
    PossibleValuesParser::new(Config::ALL.map(Config::name)).try_map(named)
}

#[derive(Debug, Args)]
struct Measured {
    /// A suite's name, a whole id, or else a part of ids
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// A tree of the kernel's source, which is copied and not changed [default: Debian's source of
    /// the default series]
    #[arg(long, value_name = "TREE")]
    kernel: Option<PathBuf>,
    /// `full` adds tracing, probes, BPF, the watchdog and KVM to `small`; `debug` adds KASAN and
    /// lockdep to that
    #[arg(long, value_name = "NAME", default_value = Config::default().name(), value_parser = configs())]
    config: Config,
    /// A machine to boot; the kernel is built for its architecture [default: every x86 machine, or
    /// with a filter zen4 and snowridge]
    #[arg(long = "machine", value_name = "NAME", value_parser = machine_names())]
    machines: Vec<String>,
}

impl Measured {
    fn subject(self) -> Subject {
        Subject {
            tree: self.kernel,
            config: self.config,
            machines: self.machines,
            filters: self.filters,
        }
    }
}

#[derive(Debug, Args)]
pub struct Cover {
    #[command(flatten)]
    measured: Measured,
    /// List the lines changed since this revision that no row executes, and the rows that execute
    /// the others
    #[arg(long, value_name = "REV", requires = "kernel")]
    diff: Option<String>,
    /// The folder for lcov.info and the pages [default: target/cover]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct Mutate {
    #[command(flatten)]
    measured: Measured,
    /// The seed of the sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How many mutants to try
    #[arg(long, value_name = "N", default_value = "300")]
    sample: NonZeroUsize,
    /// A file to draw from, by its path in the tree [default: the perf core and the main drivers]
    #[arg(long = "file", value_name = "PATH")]
    files: Vec<String>,
    /// Judge those that survive the rows as `--baseline` would, by any change of behaviour
    #[arg(long)]
    compare: bool,
    /// The folder for the results, from which a later run goes on [default: target/mutate]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// The status is 1 if a row was red or the kernel complained.
pub fn cover(Cover { measured, diff, out }: Cover) -> Result<u8> {
    let out = out.unwrap_or(workspace().join("target/cover"));
    let findings = detection::cover::run(&measured.subject(), diff.as_deref(), &out)?;
    print(&format!(
        "{}\nThe pages start at {}\n",
        findings.text,
        out.join("index.html").display()
    ))?;
    findings.trouble.iter().for_each(|line| report::note!("error: {}", one_line(line)));
    Ok(if findings.trouble.is_empty() { Status::Success } else { Status::Failure } as u8)
}

pub fn mutate(arguments: Mutate) -> Result<u8> {
    let out = arguments.out.unwrap_or(workspace().join("target/mutate"));
    let campaign = Campaign {
        seed: arguments.seed,
        sample: arguments.sample.get(),
        files: arguments.files,
        compares: arguments.compare,
        out,
    };
    print(&detection::mutate::run(&arguments.measured.subject(), &campaign)?)?;
    Ok(Status::Success as u8)
}
