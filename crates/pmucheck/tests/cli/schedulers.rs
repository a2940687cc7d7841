//! The scripts that hand results to LAVA and tmt.

use crate::program::*;
use rstest::rstest;
use std::process::Command;

/// What LAVA is told of a runner that prints `ktap`.
#[rstest]
#[case::whole("1..2\nok 1 a::b\nok 2 a::c # SKIP inconclusive: busy", "a.b pass, a.c unknown")]
#[case::red("1..2\nnot ok 1 a::b\nok 2 a::c # SKIP no PMU", "a.b fail, a.c skip")]
#[case::killed("1..3\nok 1 a::b\n# starting: a::c", "a.b pass, pmucheck.report fail")]
#[case::silent("", "pmucheck.report fail")]
fn a_run_that_was_killed_is_recorded_as_a_failure(
    scratch: Scratch,
    #[case] ktap: &str,
    #[case] recorded: &str,
) {
    let script = r#"
        printf '#!/bin/sh\ncat ktap\n' > runner
        printf '#!/bin/sh\necho "$1 $3" >> cases\n' > lava-test-case
        chmod +x runner lava-test-case && PATH=$PWD:$PATH sh "$0" ./runner"#;
    scratch.write("ktap", format!("{ktap}\n"));
    let run = catalogue::checkout().unwrap().join("packaging/lava/run");
    Ran::of(Command::new("sh").args(["-c", script]).arg(run).current_dir(scratch.path("")))
        .exits(0)
        .prints(ktap);
    assert_eq!(
        std::fs::read_to_string(scratch.path("cases")).unwrap().trim().replace('\n', ", "),
        recorded
    );
}
