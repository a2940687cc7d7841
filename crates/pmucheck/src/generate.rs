//! `pmucheck generate`: the man page and shell completions.

use crate::cli::Cli;
use anyhow::Result;
use clap::CommandFactory;
use present::manual::{self, Artifact, Glossary, VERDICTS};
use report::file::print;

const STATUSES: [(&str, &str); 6] = [
    ("0", "Nothing failed."),
    (
        "1",
        "A row failed. With --strict, a row is unfixed; with --require, a suite ran nothing; with \
         --expect, a row has another verdict; for compare, there is a regression.",
    ),
    ("2", "Bad usage or input, a filter that matches nothing included."),
    ("3", "Nothing failed, but a row was inconclusive."),
    ("4", "Every row was skipped. --skip-exit-code changes this number."),
    (
        "128+N",
        "Signal N interrupted the run. The report keeps its verdicts so far, and is marked \
         incomplete.",
    ),
];

const ENVIRONMENT: [(&str, &str); 7] = [
    ("PMUCHECK_REQUIRE", "Suites, separated by commas, as for --require."),
    ("PMUCHECK_STRICT", "1 is the same as --strict."),
    ("PMUCHECK_ALLOW_MSR_WRITES", "1 is the same as --allow-msr-writes."),
    ("PMUCHECK_DISPOSABLE", "1 is the same as --disposable."),
    ("PMUCHECK_SLOW", "1 is the same as --slow."),
    (
        "PMUCHECK_YIELD",
        "1 makes each row give up its CPU after each step, to show up a race in the row.",
    ),
    ("NO_COLOR", "Turns colour off. There is none anyway unless the output is a terminal."),
];

/// Prints one of the files that a package ships beside the program.
pub fn generate(artifact: Artifact) -> Result<()> {
    let glossaries: [Glossary; 3] =
        [("VERDICTS", &VERDICTS), ("EXIT STATUS", &STATUSES), ("ENVIRONMENT", &ENVIRONMENT)];
    Ok(print(&manual::generate(&Cli::command(), artifact, &glossaries)?)?)
}
