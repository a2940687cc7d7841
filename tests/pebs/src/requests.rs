//! Which precise events the driver takes, and on which counters.

use crate::support::*;
use cpu::msr::*;
use harness::prelude::*;
use msr_dev::Msr;

/// A precise event must sample, and one with precise distribution must have a period of 128 or
/// more.
#[pmu_case(pebs)]
#[test_case(2, 0 => Refused(EINVAL); "counting")]
#[test_case(3, 127 => Refused(EINVAL).needs(golden_cove); "distributed 127")]
#[test_case(3, 128 => Accepted.needs(golden_cove); "distributed 128")]
#[test_case(2, 127 => Accepted.needs(golden_cove); "plain 127")]
fn period(level: u64, period: u64) -> Result<Answer> {
    open_beside(branches()?, at_level(branches()?, level).period(period), Target::SELF)
}

/// Vector registers come only from a record, so they need a precise event, and are never those of
/// `REGS_USER`.
#[pmu_case(pebs, adaptive)]
#[test_case(0, sample::REGS_INTR => Refused(EINVAL); "not precise")]
#[test_case(2, sample::REGS_USER => Refused(EINVAL); "user registers")]
fn vector_request(level: u64, set: u64) -> Result<Answer> {
    const PERF_REG_X86_XMM0: u64 = 0b11 << 32;
    let twin = branches()?.sample(sample::REGS_INTR).regs_intr(PERF_REG_X86_XMM0);
    let attr = at_level(branches()?, level).sample(set);
    let attr = if set == sample::REGS_INTR {
        attr.regs_intr(PERF_REG_X86_XMM0)
    } else {
        attr.regs_user(PERF_REG_X86_XMM0)
    };
    open_beside(twin, attr, Target::SELF)
}

fn all_counters(host: &Host) -> Gate {
    require(
        !host.is_guest(),
        "a hypervisor may offer fewer counters",
        use_the_lab("sapphirerapids"),
    )
}

/// A precise event may fit fewer counters than a plain one. The result is the size of the largest
/// group of it.
#[pmu_case(pebs, all_counters)]
#[test_case(0x01c0, 2 => 1.needs(haswell); "haswell precise distribution")]
#[test_case(0x04c4, 2 => 4.needs(haswell); "haswell branches")]
#[test_case(0x00c4, 2 => 8.needs(golden_cove); "golden cove branches")]
#[test_case(0x00c4, 3 => 1.needs(golden_cove); "golden cove distributed branches")]
#[test_case(0x00c0, 3 => 1.needs(golden_cove); "golden cove distributed instructions")]
#[test_case(0x02cd, 2 => 1.needs(golden_cove); "golden cove store latency")]
#[test_case(0x81d0, 2 => 4.needs(golden_cove); "golden cove loads")]
#[test_case(0x00c4, 2 => 6.needs(gracemont); "gracemont branches")]
fn largest_group(code: u64, level: u64) -> Result<usize> {
    needs::largest_group(at_level(precise(code)?, level), Target::SELF)
}

/// A fixed counter's bit for adaptive records goes with its event. The result is that bit while it
/// runs, and afterwards.
#[pmu_case(pebs, adaptive, known_core, msr_reads)]
#[whether("the bit is set while the event runs, and afterwards")]
#[test_case(=> (true, false).since("pebs-fixed-adaptive-bit", (true, true)))]
fn adaptive_bit_of_fixed_counter() -> Result<(bool, bool)> {
    const ICL_FIXED_0_ADAPTIVE: u64 = 1 << 32;
    const INSTRUCTIONS: u64 = 0x00c0;
    let msr = Msr::open(pin()?)?;
    let is_set = || {
        msr.read(MSR_ARCH_PERFMON_FIXED_CTR_CTRL).map(|control| control & ICL_FIXED_0_ADAPTIVE != 0)
    };
    let attr = at_level(precise(INSTRUCTIONS)?, 3).period(1 << 30).with(flag::PINNED);
    let (precise, plain) = (attr.open(Target::SELF)?, at_level(attr, 0).open(Target::SELF)?);
    let seen = (precise.during(is_set)??, plain.during(is_set)??);
    undisturbed_count(&precise)?;
    undisturbed_count(&plain)?;
    Ok(seen)
}

/// The code that is a top-down metric on a big core is an ordinary event on a small one, which has
/// no metrics to read.
#[pmu_case(pebs, gracemont, disposable)]
#[test_case(=> Holds.since("intel-topdown-on-small-core", harness::Oops("icl_update_topdown_event")))]
fn metric_code_on_small_core() -> Result<Holds> {
    const INTEL_TD_METRIC_RETIRING: u64 = 0x8000;
    pin()?;
    let event = precise(INTEL_TD_METRIC_RETIRING)?.open(Target::SELF)?;
    event.during(|| event.count())??;
    undisturbed_count(&event).map(|_| Holds)
}
