//! What a run does to a machine that is not disposable, and to one in which it has run before.

use crate::support::*;
use rstest::rstest;

/// Makes a guest one that has a throttle and no special properties, like a machine that someone
/// works on.
const SHARED: &str =
    "pmucheck.properties=no-caches,no-skid sysctl.kernel.perf_cpu_time_max_percent=1";
const LIMIT: &str = "/proc/sys/kernel/perf_event_max_sample_rate";

fn shell(options: &str, append: &str, script: &str) -> String {
    expect(0, xtask(&format!("exec {options} --append")).args([append, "--", "sh", "-c", script]))
}

/// With one per cent of the CPU, a few interrupts are enough to lower the limit.
#[rstest]
#[case::sample("zen4", "ibs lbr pmc::overflow_interrupt perf-core::frequency")]
#[case("zen4", "")]
#[case("sapphirerapids", "bts lbr pebs pmc")]
#[case("zen4-kvm", "kvm")]
#[case("power10", "")]
#[case("neoverse-n2", "")]
#[ignore = "needs the lab"]
fn an_ordinary_user_makes_no_pmu_interrupt(#[case] machine: &str, #[case] rows: &str) {
    let count = "grep -E 'PMI|arm-pmu' /proc/interrupts";
    let script =
        format!("before=$({count}); pmucheck run {rows} -v; test \"$before\" = \"$({count})\"");
    let append = format!("{SHARED} sysctl.kernel.perf_event_paranoid=-1");
    let printed = shell(&format!("--machine {machine} --condition unprivileged"), &append, &script);
    assert!(printed.contains("cannot restore") || printed.contains("/dev/kvm"), "{printed}");
}

#[test]
#[ignore = "needs the lab"]
fn root_restores_the_limit_but_not_over_its_administrator() {
    let restored = format!("pmucheck run lbr::path > /dev/null; test $(cat {LIMIT}) = 100000");
    let left = format!(
        "(sleep 0.3; echo 500 > {LIMIT}) & pmucheck run perf-core::times --repeat 60; test $(cat \
         {LIMIT}) = 500"
    );
    shell("--machine zen4", SHARED, &format!("{restored} && {{ {left}; }}"));
}

#[test]
#[ignore = "needs the lab"]
fn no_core_dump_reaches_a_pipe() {
    let handler = "echo '|/bin/touch /tmp/dumped' > /proc/sys/kernel/core_pattern";
    let rows = "pmucheck run trap_in_child rdpmc_allowed && sleep 1 && test ! -e /tmp/dumped";
    let control = "{ sh -c 'kill -SEGV $$'; sleep 1; test -e /tmp/dumped; }";
    shell("--machine zen4", "", &format!("{handler} && {rows} && {control}"));
}

/// Each start of a program has other addresses, while QEMU goes on using its translations of the
/// code.
#[rstest]
#[case("sapphirerapids", "pebs::general_registers lbr::path bts::every_branch")]
#[case("zen4", "ibs::describes_load lbr::path")]
#[ignore = "needs the lab"]
fn a_program_is_sampled_rightly_however_often_it_runs(#[case] machine: &str, #[case] rows: &str) {
    shell(
        &format!("--machine {machine}"),
        "",
        &format!("for i in 1 2 3; do pmucheck run {rows} || exit; done"),
    );
}
