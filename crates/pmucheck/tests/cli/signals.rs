//! Interruptions, and readers that go away.

use crate::formats::{junit_cases, ktap_results};
use crate::program::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use report::Report;
use rstest::rstest;
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, ExitStatus};
use std::time::Duration;

/// Whether the runner has reaped a row's process: its children have then faulted pages in.
fn has_run_a_row(runner: &Child) -> bool {
    const CHILD_FAULTS_AFTER_NAME: usize = 8;
    let stat = fs::read_to_string(format!("/proc/{}/stat", runner.id())).unwrap();
    stat.rsplit_once(") ").unwrap().1.split(' ').nth(CHILD_FAULTS_AFTER_NAME) != Some("0")
}

/// Sends `signal` to a run that would otherwise repeat `row` for ever.
fn interrupt(row: &str, arguments: &[&str], signal: Signal) -> ExitStatus {
    let mut runner =
        command(&["run", row, "--repeat", &u32::MAX.to_string()]).args(arguments).spawn().unwrap();
    while !has_run_a_row(&runner) {
        assert_eq!(runner.try_wait().unwrap(), None, "the run ended by itself");
        std::thread::sleep(Duration::from_millis(5));
    }
    kill(Pid::from_raw(runner.id() as i32), signal).unwrap();
    runner.wait().unwrap()
}

#[rstest]
#[ignore = "needs perf events"]
fn an_interrupted_run_keeps_its_verdicts(
    scratch: Scratch,
    #[values(Signal::SIGINT, Signal::SIGTERM)] signal: Signal,
) {
    let row = GREEN_ROW;
    let earlier: Vec<String> = listed(&[])
        .iter()
        .filter(|other| other["runs"] == false && *id(other) < *row)
        .map(id)
        .take(3)
        .collect();
    let file = scratch.path("report.json");
    let arguments: Vec<&str> =
        earlier.iter().map(String::as_str).chain(["--format", "json", "--output", &file]).collect();
    assert_eq!(interrupt(row, &arguments, signal).code(), Some(128 + signal as i32));
    let report = Report::load(file.as_ref()).unwrap();
    assert!(report.incomplete);
    assert_eq!(report.cases.into_iter().map(|record| record.id).collect::<Vec<_>>(), earlier);
}

#[rstest]
#[ignore = "needs perf events"]
fn an_interruption_shows_in_each_format(scratch: Scratch) {
    let row = GREEN_ROW;
    let report = |format| {
        interrupt(row, &["--format", format, "--output", &scratch.path(format)], Signal::SIGINT);
        fs::read_to_string(scratch.path(format)).unwrap()
    };
    assert!(report("text").contains("INCOMPLETE"));
    assert_eq!(junit_cases(&report("junit")), [("pmucheck::incomplete".into(), "failure".into())]);
    assert_eq!(
        ktap_results(&report("ktap")),
        ["not ok 1 pmucheck::incomplete # the run was interrupted"]
    );
}

#[rstest]
#[ignore = "needs perf events"]
fn a_killed_run_leaves_the_old_file_whole(scratch: Scratch) {
    let row = GREEN_ROW;
    let file = scratch.write("report", "old");
    assert_eq!(interrupt(row, &["--output", &file], Signal::SIGKILL).code(), None);
    assert_eq!(fs::read_to_string(file).unwrap(), "old");
    assert!(
        scratch.names().iter().all(|name| ["report", "report.partial"].contains(&name.as_str()))
    );
}

/// Writes to it give EPIPE, even while another test's child still holds a copy of the other end.
fn closed_pipe() -> OwnedFd {
    let (writer, _) = UnixStream::pair().unwrap();
    writer.shutdown(std::net::Shutdown::Write).unwrap();
    writer.into()
}

#[rstest]
#[case(&["list"], 0)]
#[case(&["doctor"], 0)]
#[case(&["--help"], 0)]
#[case(&["generate", "bash"], 0)]
#[case(&["decode", "1001e", "--cpu", "power9"], 0)]
#[case(&["fixes", &stored("report.json")], 0)]
#[case(&["compare", &stored("report.json"), &stored("report.json")], 0)]
#[case(&["run", FOREIGN_SUITE], 4)]
#[case(&["run", FOREIGN_SUITE, "--format", "junit", "--require", FOREIGN_SUITE], 1)]
#[case(&["run", "no-such-row"], 2)]
#[case(&["--no-such-option"], 2)]
fn a_closed_pipe_changes_no_status(#[case] arguments: &[&str], #[case] status: i32) {
    assert_eq!(
        command(arguments).stdout(closed_pipe()).stderr(closed_pipe()).status().unwrap().code(),
        Some(status)
    );
}
