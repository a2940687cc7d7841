//! `pmucheck-lab generate`: the man page and shell completions.

use anyhow::Result;
use clap::Command;
use present::manual::{self, Artifact, Glossary, VERDICTS};

const STATUSES: [(&str, &str); 7] = [
    (
        "0",
        "Nothing failed; with --baseline, nothing regressed. For exec and shell, the status is \
         the program's.",
    ),
    ("1", "A row failed or regressed, or --strict, --require or --expect was not met."),
    ("2", "Bad usage or input, a filter that matches nothing included."),
    ("3", "Nothing failed, but a row was inconclusive."),
    (
        "4",
        "Nothing failed, but a suite that was named, or every row, was skipped, or the kernels \
         could not be compared. --skip-exit-code changes this number.",
    ),
    ("125", "The lab itself could not run."),
    ("128+N", "Signal N interrupted the run."),
];

const ENVIRONMENT: [(&str, &str); 5] = [
    ("PMUCHECK_CACHE_MIB", "The bound on the cache, which is 8192 MiB without it."),
    (
        "PMUCHECK_QEMU",
        "QEMU 11.1 or later, or its directory. Without it, the PATH is searched, and then \
         Debian's is fetched.",
    ),
    ("PMUCHECK_MIRROR", "The Debian mirror to fetch from, if not the host's own."),
    ("PMUCHECK_KEYRING", "The keyring that checks it, if not Debian's."),
    ("XDG_CACHE_HOME", "What is fetched goes into the folder pmucheck there."),
];

/// Prints one of the files that a package ships beside the program.
pub fn print(program: Command, artifact: Artifact) -> Result<()> {
    let glossaries: [Glossary; 3] =
        [("VERDICTS", &VERDICTS), ("EXIT STATUS", &STATUSES), ("ENVIRONMENT", &ENVIRONMENT)];
    Ok(report::file::print(&manual::generate(&program, artifact, &glossaries)?)?)
}
