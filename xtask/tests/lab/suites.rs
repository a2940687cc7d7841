//! Each suite is green where it should be, and red where it should be.

use crate::support::*;
use report::Verdict::*;

const PERIOD_TABLES: &str = "ibs::config:: ibs::period:: ibs::freq:: ibs::ioctl_period:: ibs::ioctl_freq:: ibs::freq_in_config:: ibs::l3missonly::";

#[test]
#[ignore = "needs the lab"]
fn nothing_fails_in_the_default_lab() {
    let lab = Lab::run(0, "");
    let (zen4, snowridge, power10) = (lab.guest("zen4-7.3"), lab.guest("snowridge-7.3"), lab.guest("power10-7.2"));
    PERIOD_TABLES.split(' ').for_each(|table| zen4.with(table).are(Pass, ""));
    zen4.with("ibs::").pass_at_least(200);
    zen4.with("pmc::").pass_at_least(120);
    zen4.with("pmc::rdpmc_agrees").are(Pass, "");
    snowridge.with("pmc::").pass_at_least(60);
    snowridge.with("uncore::").pass_at_least(60);
    snowridge.with("uncore::").with("pcie3").pass_at_least(30);
    snowridge.with("uncore::iio_constraint").are(Pass, "");
    power10.with("power::").pass_at_least(150);
    ["power::ebb_vs_cpu_event", "power::data_src_unmarked", "power::refused_ebb_pollerr"]
        .iter()
        .for_each(|id| power10.with(id).are(Pass, ""));
    [zen4, snowridge, power10].iter().for_each(|guest| guest.with("perf-core::").pass_at_least(150));
}

#[test]
#[ignore = "needs the lab"]
fn older_kernels_show_which_ibs_fixes_they_lack() {
    let lab = Lab::run(0, &format!("{PERIOD_TABLES} --machine zen4 --kernel 6.1 --kernel 6.12"));
    for name in ["zen4-6.1", "zen4-6.12"] {
        let (tagged, plain): (Vec<_>, Vec<_>) = lab.guest(name).0.into_iter().partition(|row| !row.fixes.is_empty());
        Rows(plain).are(Pass, "");
        let tagged = Rows(tagged);
        assert!(tagged.count(Unfixed) > 0 && tagged.count(Unfixed) + tagged.count(Pass) == tagged.0.len(), "{name}");
    }
    lab.guest("zen4-6.12").with("ibs::config::op_0x7f0ffff").are(Pass, "");
}

#[test]
#[ignore = "needs the lab"]
fn older_power_kernels_are_unfixed_or_generic() {
    let lab = Lab::run(
        1,
        "power::data_src_unmarked power::refused_ebb power::mmcr0 --machine power11 --kernel 6.1 --kernel 6.12 --strict",
    );
    let (generic, native) = (lab.guest("power11-6.1"), lab.guest("power11-6.12"));
    generic.with("mmcr0").are(Skip, "generic ISAv3 driver");
    native.with("mmcr0").are(Pass, "");
    native.with("data_src").are(Unfixed, "Dropped");
    native.with("pollerr").are(Unfixed, "POLLHUP");
}

#[test]
#[ignore = "needs the lab"]
fn bisecting_calls_a_kernel_without_the_fix_bad() {
    Lab::run(1, "--fix snr-iio-constraints --machine snowridge --kernel 5.10 --bisect")
        .guest("snowridge-5.10")
        .are(Unfixed, "Accepted");
}

#[test]
#[ignore = "needs the lab"]
fn absent_capabilities_are_honoured() {
    let lab = Lab::run(
        0,
        "ibs::l3missonly ibs::streaming_stores pmc::overflow_interrupt --machine k10 --machine zen3 --machine ibs-all --machine no-pmu",
    );
    let overflow_rows = |name| lab.guest(name).with("pmc::").count(Pass);
    assert_eq!(["no-pmu-7.3", "k10-7.3", "zen3-7.3"].map(overflow_rows), [0, 4, 6]);
    lab.guest("zen3-7.3").with("l3missonly").are(Skip, "l3missonly");
    lab.guest("ibs-all-7.3").are(Pass, "");
    lab.guest("no-pmu-7.3").are(Skip, "the hypervisor does not expose IBS");
}

#[test]
#[ignore = "needs the lab"]
fn lockdown_and_the_watchdog_are_named() {
    let rows = "pmc::msr_wrap pmc::all_at_once::perf pmc::generic_event";
    let lab = Lab::of(
        3,
        xtask(&format!("lab {rows} --machine zen4")).args(["--append", "lockdown=integrity nmi_watchdog=1"]),
    );
    let guest = lab.guest("zen4-7.3");
    guest.with("msr_wrap").are(Skip, "lockdown");
    guest.with("all_at_once").are(Inconclusive, "NMI watchdog");
    guest.with("generic_event").are(Pass, "");
}

#[test]
#[ignore = "needs the lab"]
fn a_counter_in_use_is_left_alone() {
    let guest = Lab::run(0, "pmc::msr_wrap::core --machine zen4 --append nmi_watchdog=1").guest("zen4-7.3");
    guest.with("core_0").are(Skip, "in use");
    guest.with("core_5").are(Pass, "");
}

/// Also runs the two tests that need hardware: that MSRs are restored, and that no row passes when perf is denied.
#[test]
#[ignore = "needs the lab"]
fn nextest_runs_inside_a_guest() {
    let tests = "test(always_restored) | test(no_row_passes_under_einval) | test(=ibs::period::op_0x91)";
    let mut nextest = xtask(
        "nextest --machine zen4 -- -p ibs -p pmc -p pmucheck --lib --test rows --test denied --run-ignored all --no-fail-fast --status-level pass",
    );
    let printed = expect(0, nextest.args(["-E", tests]).env_remove("NEXTEST_PROFILE"));
    assert!(printed.contains("3 passed"), "{printed}");
}
