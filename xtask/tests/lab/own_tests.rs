//! The project's own tests that need a PMU, or more privilege than a build machine gives, run in
//! guests.

use crate::support::*;
use checkout::build::artifacts;
use checkout::cargo;
use rstest::rstest;
use std::path::PathBuf;

/// One of the test programs that were built for the host along with this one.
fn test_program(name: &str) -> PathBuf {
    let built = artifacts(cargo().args([
        "test",
        "--workspace",
        "--no-run",
        "--quiet",
        "--message-format=json",
    ]))
    .unwrap();
    let is_wanted = |path: &PathBuf| {
        path.file_name().unwrap().to_string_lossy().starts_with(&format!("{name}-"))
    };
    built
        .into_iter()
        .filter_map(|artifact| Some(artifact.executable?.into()))
        .find(is_wanted)
        .unwrap()
}

/// Runs a test program in a guest, with one variable set, and gives how many of its tests passed
/// there.
fn passed_in_guest(machine: &str, setting: &str, name: &str, arguments: &str) -> usize {
    let mut exec = xtask(&format!("exec --machine {machine} --file"));
    exec.arg(format!("{}:/tests", test_program(name).display()));
    exec.args(format!("-- env {setting} /tests --test-threads=1 {arguments}").split(' '));
    let printed = expect(0, &mut exec);
    let (_, summary) = printed.rsplit_once("test result: ok. ").unwrap();
    summary.split(' ').next().unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs the lab"]
fn msrs_are_restored() {
    assert_eq!(
        passed_in_guest("zen4", "PMUCHECK_ALLOW_MSR_WRITES=1", "pmc", "--ignored always_restored"),
        1
    );
}

#[rstest]
#[case::sample("zen4", "")]
#[case("snowridge", "perf-core")]
#[case("sapphirerapids", "perf-core")]
#[ignore = "needs the lab"]
fn no_hardware_row_passes_when_perf_is_denied(#[case] machine: &str, #[case] left_out: &str) {
    let setting = format!("PMUCHECK_SUITE_LEFT_OUT={left_out}");
    assert_eq!(passed_in_guest(machine, &setting, "denied", "no_row_passes_under_einval"), 1);
}

#[test]
#[ignore = "needs the lab"]
fn the_runners_tests_that_need_perf_events_pass() {
    assert!(passed_in_guest("no-pmu", "PMUCHECK_PROGRAM=/bin/pmucheck", "cli", "--ignored") > 0);
}

#[test]
#[ignore = "needs the lab"]
fn nextest_runs_rows_inside_a_guest() {
    // Optimising would take far longer than the row does. In a folder of its own, this build
    // replaces no guest's runner.
    let unoptimised = "--config profile.guest.opt-level=0 --target-dir target/guest-tests";
    let row = "-p ibs --test rows --no-fail-fast -E test(=ibs::period::op_0x8f)";
    let mut nextest = xtask(&format!("nextest --machine zen4 -- {unoptimised} {row}"));
    let printed = expect(0, nextest.env_remove("NEXTEST_PROFILE"));
    assert!(printed.contains("1 test run: 1 passed"), "{printed}");
}
