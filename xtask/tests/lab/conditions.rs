//! A sample of what `cargo xtask prove` runs whole: on an untidy machine a row passes, or skips
//! with the true cause.

use crate::support::*;
use report::Verdict::*;

#[test]
#[ignore = "needs the lab"]
fn only_the_watchdogs_own_counter_is_left_out_on_a_rough_model() {
    let rows = "pmc::all_at_once pmc::overflow_interrupt pmc::msr_wrap::core_5 \
                pmc::msr_write_while_running::core pmc::inverted ibs::spacing ibs::describes_load";
    let lab = Lab::run(
        0,
        &format!(
            "{rows} --machine zen4 --machine snowridge --condition watchdog --condition rough"
        ),
    );
    let (amd, intel) = (lab.guest("zen4"), lab.guest("snowridge"));
    amd.with("overflow_interrupt::core_0").are(Skip, "NMI watchdog");
    intel.with("overflow_interrupt::fixed_1").are(Skip, "NMI watchdog");
    amd.with("while_running::core_0").are(Skip, "NMI watchdog");
    amd.with("msr_wrap").are(Skip, "next NMI");
    for rows in ["all_at_once", "core_1", "core_4", "inverted", "ibs::"] {
        amd.with(rows).are(Pass, "");
    }
    intel.with("all_at_once").are(Pass, "");
}

#[test]
#[ignore = "needs the lab"]
fn throttling_and_a_busy_cpu_spoil_no_measurement() {
    let rows = "ibs::spacing ibs::ioctl_takes_effect pmc::privilege_filters::msr_core_2 \
                pmc::msr_wrap::core_2";
    Lab::run(0, &format!("{rows} --machine zen4 --condition throttled --condition busy"))
        .guest("zen4")
        .are(Pass, "");
}

#[test]
#[ignore = "needs the lab"]
fn a_child_that_runs_between_two_calls_changes_no_verdict() {
    let rows =
        "perf-core::sibling_across_exec perf-core::across_exec perf-core::enabled_at_once_by_exec";
    Lab::run(0, &format!("{rows} --machine power10 --condition preempted --repeat 5"))
        .guest("power10")
        .are(Pass, "");
}

#[test]
#[ignore = "needs the lab"]
fn a_preempted_row_really_gives_up_its_cpu() {
    // This row reads four rings of 170 records, and each record is a step.
    let counted = "perf stat -x, -e syscalls:sys_enter_sched_yield pmucheck run \
                   perf-core::wrap_around::one_page";
    let printed = expect(0, &mut xtask(&format!("exec --condition preempted -- {counted}")));
    let count =
        printed.lines().find_map(|line| line.split_once(",,syscalls:")).map(|(count, _)| count);
    assert!(count.unwrap().parse::<u32>().unwrap() >= 4 * 170, "{printed}");
}

#[test]
#[ignore = "needs the lab"]
fn another_profiler_is_named_or_outranked() {
    let rows = "ibs::spacing uncore::five_pinned::pcie3";
    let lab =
        Lab::run(3, &format!("{rows} --machine zen4 --machine snowridge --condition contended"));
    lab.guest("zen4").with("spacing::op").are(Pass, "");
    lab.guest("zen4")
        .with("spacing::fetch")
        .are(Inconclusive, "init (process 1) has perf events open");
    lab.guest("snowridge").with("uncore").are(Skip, "init (process 1) has perf events open");
}

#[test]
#[ignore = "needs the lab"]
fn what_is_withheld_is_named() {
    let rows =
        "pmc::generic_event pmc::overflow_interrupt pmc::msr_wrap uncore::exact_counts::pcie3";
    let conditions = "--condition lockdown --condition no-interrupt";
    let guest = Lab::run(0, &format!("{rows} --machine snowridge {conditions}")).guest("snowridge");
    guest.with("generic_event").are(Pass, "");
    guest.with("overflow_interrupt").are(Skip, "no interrupt");
    guest.with("msr_wrap").are(Skip, "lockdown");
    guest.with("exact_counts").are(Skip, "lockdown");
}

#[test]
#[ignore = "needs the lab"]
fn an_ordinary_user_runs_what_needs_no_privilege() {
    let rows = "perf-core::interrupt_signal power::software_event ibs::ordinary_user";
    let lab =
        Lab::run(0, &format!("{rows} --machine zen4 --machine power10 --condition unprivileged"));
    lab.guest("zen4").with("at_once").are(Skip, "perf_event_paranoid=2");
    lab.guest("zen4").with("ordinary_user").are(Pass, "");
    lab.guest("power10").with("software_event").are(Pass, "");
}

#[test]
#[ignore = "needs the lab"]
fn rows_adapt_to_small_limits_and_to_a_mask_of_cpus_or_name_the_sysctl() {
    let rows = "perf-core::lock_allowance perf-core::gift_beside lbr::deepest_stack \
                perf-core::user_callchain";
    let guest = Lab::run(
        0,
        &format!("{rows} --machine zen4-smp --condition small-limits --condition confined"),
    )
    .guest("zen4-smp");
    guest.with("lock_allowance").are(Pass, "");
    guest.with("gift_beside").are(Pass, "");
    guest.with("user_callchain").are(Skip, "perf_event_max_stack is 4");
}
