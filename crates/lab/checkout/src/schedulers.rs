//! The files in `packaging` that give a test scheduler one test per suite.

use crate::workspace::{suites, workspace};
use anyhow::Result;
use std::fs;

const HEAD: &str = "# `cargo xtask generate` makes this file from the list of suites.\n";

fn autopkgtest(suite: &str) -> String {
    format!(
        "\nTest-Command: debian/tests/suite {suite}\nFeatures: test-name={suite}\nDepends: \
         pmucheck\nRestrictions: isolation-machine, needs-root, skippable\n"
    )
}

fn tmt(suite: &str) -> String {
    format!("\n/{suite}:\n    summary: The {suite} suite\n    environment: {{SUITE: {suite}}}\n")
}

/// Each file's path and contents.
fn files() -> [(&'static str, String); 2] {
    const TMT_COMMON: &str =
        "test: ./run \"$SUITE\"\nresult: custom\nduration: 30m\nrequire: [pmucheck]\n";
    [
        (
            "packaging/autopkgtest/debian/tests/control",
            format!("{HEAD}{}", String::from_iter(suites().iter().map(|suite| autopkgtest(suite)))),
        ),
        (
            "packaging/tmt/suites.fmf",
            format!(
                "{HEAD}{TMT_COMMON}{}",
                String::from_iter(suites().iter().map(|suite| tmt(suite)))
            ),
        ),
    ]
}

/// Writes them.
pub fn write_scheduler_files() -> Result<()> {
    files().into_iter().try_for_each(|(path, text)| Ok(fs::write(workspace().join(path), text)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schedulers_know_every_suite() {
        for (path, text) in files() {
            assert_eq!(
                fs::read_to_string(workspace().join(path)).unwrap(),
                text,
                "run `cargo xtask generate`"
            );
        }
    }
}
