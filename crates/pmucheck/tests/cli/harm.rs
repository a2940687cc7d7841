//! A run destroys nothing that is not its own, and loses nothing when it dies.

use crate::program::*;
use nix::libc;
use os::process;
use report::Verdict;
use rstest::rstest;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;

#[rstest]
fn a_log_behind_a_descriptor_is_added_to(scratch: Scratch, skipped_row: String) {
    let log = scratch.write("log", "earlier\n");
    let mut run = command(&["run", &skipped_row, "--output", "/dev/stdout"]);
    Ran::of(run.stdout(File::options().append(true).open(&log).unwrap())).exits(4);
    assert!(fs::read_to_string(&log).unwrap().starts_with("earlier\nLinux"));
}

#[rstest]
fn an_input_is_never_the_output(scratch: Scratch, skipped_row: String) {
    let report = scratch.report("7.0", &[("s::row", Verdict::Pass)]);
    pmucheck(&["compare", &report, &report, "--html", &report]).refuses("also an input");
    let expectations = scratch.write("expected", "# nothing\n");
    pmucheck(&["run", &skipped_row, "--expect", &expectations, "--output", &expectations])
        .refuses("also an input");
}

#[rstest]
fn a_private_report_stays_private_and_an_earlier_journal_stays(
    scratch: Scratch,
    skipped_row: String,
) {
    let (report, journal) =
        (scratch.write("report", ""), scratch.write("report.partial", "of a crash"));
    fs::set_permissions(&report, Permissions::from_mode(0o600)).unwrap();
    pmucheck(&["run", &skipped_row, "--output", &report]).exits(4);
    assert_eq!(fs::metadata(&report).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(
        (fs::read_to_string(journal).unwrap().as_str(), scratch.names().len()),
        ("of a crash", 2)
    );
}

/// The runner is killed as it ends its first row's process, with no chance to write anything more.
#[rstest]
#[ignore = "needs perf events"]
fn a_run_that_dies_names_the_row_that_it_was_in(scratch: Scratch) {
    on_own_thread(|| {
        process::privilege::filter_system_call(libc::SYS_kill, libc::SECCOMP_RET_KILL_PROCESS)
            .unwrap();
        let streamed = command(&["run", GREEN_ROW, "--format", "ktap"]).output().unwrap().stdout;
        command(&["run", GREEN_ROW, "--format", "json", "--output", &scratch.path("report")])
            .output()
            .unwrap();
        for ktap in [
            String::from_utf8(streamed).unwrap(),
            fs::read_to_string(scratch.path("report.partial")).unwrap(),
        ] {
            assert!(
                ktap.starts_with("KTAP version 1\n1..1\n")
                    && ktap.ends_with(&format!("# starting: {GREEN_ROW}\n")),
                "{ktap}"
            );
        }
    });
}
