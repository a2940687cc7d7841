//! Sampling with a branch stack, and what the tables require.

use cpuinfo::Cpuid;
use harness::prelude::*;
use ring::{Branch, Ring, Sample};
use std::time::Duration;

/// In instructions. It is prime, so that samples fall all over a loop.
pub const PERIOD: u64 = 10_007;
/// Enough for a dozen samples, which fit in a ring with their 32 branches each.
pub const WORK: u64 = 12 * PERIOD;
pub const TIMEOUT: Duration = Duration::from_secs(10);

const HAS_LBR_V2: u32 = 1 << 1;
const HAS_LBR_FREEZE: u32 = 1 << 2;

fn amd_has(host: &Host, feature: u32) -> bool {
    host.probes.cpuid.leaf(Cpuid::PERFMON_V2).eax & feature != 0
}

/// How many branches the driver says that a stack has.
pub fn depth(host: &Host) -> Option<usize> {
    host.core_pmu().ok()?.read("caps/branches")?.parse().ok()
}

/// The row may sample its own branches.
pub fn lbr(host: &Host) -> Gate {
    x86(host)?;
    generic_event(host, hardware::INSTRUCTIONS)?;
    let is_there = host.cpu.vendor() == Vendor::Intel || amd_has(host, HAS_LBR_V2);
    require(is_there, "the processor has no LbrExtV2", use_the_lab("zen4"))?;
    require(
        depth(host) > Some(0),
        "the driver offers no branch stack",
        use_the_lab("sapphirerapids"),
    )?;
    let is_kept_by_the_host = host.cpu.vendor() == Vendor::Intel && host.is_guest();
    require(
        !is_kept_by_the_host,
        "a hypervisor may take the LBR away at any time",
        use_the_lab("sapphirerapids"),
    )?;
    // Older cores lack some filters, and have errata in the others.
    let has_filters =
        host.cpu.vendor() == Vendor::Amd || has_arch_lbr(host) || IntelCore::of(host).is_some();
    require(
        has_filters,
        "the rows are for Intel's big cores from Haswell on, and for its architectural LBR",
        use_the_lab("haswell"),
    )?;
    pmu_interrupt(host)
}

pub fn has_arch_lbr(host: &Host) -> bool {
    host.cpu.has_flag("arch_lbr")
}

pub fn amd(host: &Host) -> Gate {
    require(
        host.cpu.vendor() == Vendor::Amd,
        "the row is for AMD's processors",
        use_the_lab("zen4"),
    )
}

pub fn intel(host: &Host) -> Gate {
    require(
        host.cpu.vendor() == Vendor::Intel,
        "the row is for Intel's processors",
        use_the_lab("sapphirerapids"),
    )
}

pub fn freezes(host: &Host) -> Gate {
    let can_freeze = host.cpu.vendor() == Vendor::Intel || amd_has(host, HAS_LBR_FREEZE);
    require(can_freeze, "the processor cannot freeze its LBR", use_the_lab("zen4"))
}

/// A disabled event that samples its user-mode instructions, with the branches that `filter` asks
/// for.
pub fn sampler(filter: u64) -> Attr {
    let instructions = host::current()
        .generic_event(hardware::INSTRUCTIONS)
        .period(PERIOD)
        .read_format(format::TIMES);
    let in_user_mode = instructions
        .with(flag::DISABLED | flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV | flag::EXCLUDE_GUEST);
    // `sample_max_stack` cuts branch stacks too, and its default is `perf_event_max_stack`.
    const DEEPEST: u16 = 32;
    let is_cut = sysctl("perf_event_max_stack").is_ok_and(|limit| limit < DEEPEST.into());
    let whole = in_user_mode.max_stack(if is_cut { DEEPEST } else { 0 });
    whole.sample(sample::IP | sample::TID | sample::BRANCH_STACK).branch_sample_type(filter)
}

/// The samples that `attr` takes of `work` on `target`. There is at least one.
pub fn samples_on(target: Target, attr: Attr, work: impl FnOnce()) -> Result<Vec<Sample>> {
    let event = attr.open(target)?;
    let mut ring = Ring::map(&event)?;
    event.during(work)?;
    undisturbed_count(&event)?;
    let samples = ring.samples()?;
    ensure!(!samples.is_empty(), "the event gave no sample");
    Ok(samples)
}

pub fn samples_of(attr: Attr, work: impl FnOnce()) -> Result<Vec<Sample>> {
    pin()?;
    samples_on(Target::SELF, attr, work)
}

/// The branches of a sample that the program really took. AMD also records those on a wrong path.
pub fn taken(sample: &Sample) -> Vec<Branch> {
    const PERF_BR_SPEC_WRONG_PATH: u64 = 1;
    sample
        .branch_stack()
        .into_iter()
        .filter(|branch| branch.flags >> 24 & 3 != PERF_BR_SPEC_WRONG_PATH)
        .collect()
}
