//! What the process inherits makes no row fail.

use crate::program::*;
use nix::libc;
use nix::sys::resource::Resource;
use nix::sys::signal::SigSet;
use os::process;
use report::Verdict;
use rstest::rstest;

#[track_caller]
fn assert_no_failure(ran: &Ran) {
    let report = ran.report();
    let failure = report.cases.iter().find(|record| record.verdict == Verdict::Fail);
    assert!(failure.is_none() && report.count(Verdict::Pass) > 0, "{failure:?}");
}

#[rstest]
#[case(Resource::RLIMIT_FSIZE, 0)]
#[case(Resource::RLIMIT_NOFILE, 9)]
#[ignore = "needs perf events"]
fn a_tight_limit_fails_no_row(#[case] resource: Resource, #[case] limit: u64) {
    let mut run = command(&[
        "run",
        "perf-core::side_band",
        "perf-core::mmap2",
        "perf-core::group",
        "--format",
        "json",
    ]);
    assert_no_failure(&Ran::of(process::with_limit(&mut run, resource, limit)));
}

#[test]
#[ignore = "needs perf events"]
fn blocked_signals_fail_no_row() {
    on_own_thread(|| {
        SigSet::all().thread_block().unwrap();
        assert_no_failure(&pmucheck(&[
            "run",
            "signal",
            "perf-core::side_band",
            "--format",
            "json",
        ]));
    });
}

#[test]
#[ignore = "needs perf events"]
fn a_childs_trouble_with_affinity_stays_inconclusive() {
    on_own_thread(|| {
        let refuse = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
        process::privilege::filter_system_call(libc::SYS_sched_setaffinity, refuse).unwrap();
        pmucheck(&["run", "whole_cpu"]).exits(3).prints("could not move to CPU");
    });
}

#[test]
fn an_ignored_sigchld_fails_no_row() {
    let row = "perf-core::sysfs_fixed_type::software";
    let with_default = pmucheck(&["run", row]).status;
    Ran::of(&mut command_at("env", &["--ignore-signal=CHLD", &program(), "run", row]))
        .exits(with_default);
}
