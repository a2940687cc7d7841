//! Sweeps that show a known defect. It may need one point of thousands, so these are always whole.

use crate::support::overflow::Overflow::{self, *};
use crate::support::overflow::{late_nmis_of_intel, overflows};
use crate::support::path::Path::{self, *};
use crate::support::sweep::{
    CountLeaps, LosesASample, Swept, Unmoved, WrongSampleSize, strict_sweep,
};
use harness::prelude::*;
use harness::{Oops, Warning};

/// The driver enables its counters one by one, so the first can interrupt before the last is on.
fn one_by_one(host: &Host) -> Gate {
    let is_such = host.cpu.vendor() == Vendor::Amd && !host.cpu.has_flag("perfmon_v2");
    require(is_such, "the processor has a global control", use_the_lab("zen3-sweeps"))
}

fn pmi_is_an_nmi(host: &Host) -> Gate {
    let is_one = host.cpu.is_x86() || host.cpu.vendor() == Vendor::Power;
    require(is_one, "the PMU's interrupt may not be an NMI", other_vendor("zen3-sweeps"))
}

/// An overflow has the same outcome at each point of a path in which a race has been found.
#[pmu_case(slow, overflows(overflow))]
#[test_case(Throttling, Enable => Unmoved.since("amd-enable-throttled", Oops("x86_pmu_enable_event")).needs(one_by_one))]
#[test_case(Sigtrap, Swap => Unmoved.since("sigtrap-fast-switch", Warning("perf_pending_task")).since("sigtrap-during-swap", Warning("task_work_add")).needs(x86))]
#[test_case(Throttling, Disable => Unmoved.since("late-nmi-in-stop", Warning("x86_pmu_stop")).needs(late_nmis_of_intel))]
#[test_case(Plain, Read => Unmoved.since("overflow-during-read", LosesASample).needs(x86))]
#[test_case(Plain, Read => Unmoved.since("power-read-overflow", CountLeaps).needs(powerpc); "plain read on power")]
#[test_case(LastRefresh, Read => Unmoved.since("power-read-overflow", CountLeaps).needs(powerpc))]
#[test_case(Throttling, Read => Unmoved.since("power-read-overflow", CountLeaps).needs(powerpc))]
#[test_case(Leader, Attach => Unmoved.since("group-sample-size", WrongSampleSize).needs(pmi_is_an_nmi))]
#[test_case(Leader, Detach => Unmoved.since("group-sample-size", WrongSampleSize).needs(pmi_is_an_nmi))]
fn race(overflow: Overflow, path: Path) -> Result<Swept> {
    strict_sweep(overflow, path)
}
