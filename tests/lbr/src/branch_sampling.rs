//! Zen 3's branch sampling, which records the 16 taken branches that follow an overflow.

use crate::support::*;
use harness::prelude::*;
use workload::landmarks::{Path, Step, is_kernel_address};
use workload::x86::system_calls;
use workload::x86_paths::known_path;

const DEPTH: u64 = 16;
const TAKEN_BRANCHES: u64 = 0xc4;
const TAKEN_PERIOD: u64 = 1009;

fn brs(host: &Host) -> Gate {
    x86(host)?;
    generic_event(host, hardware::INSTRUCTIONS)?;
    require(host.cpu.has_flag("brs"), "the processor has no branch sampling", use_the_lab("zen3"))?;
    require(
        host.core_pmu()?.read("events/branch-brs").is_some(),
        "the kernel has no driver for branch sampling",
        "build it with CONFIG_PERF_EVENTS_AMD_BRS",
    )?;
    pmu_interrupt(host)
}

fn taken_branches() -> Attr {
    let attr = sampler(branch::USER | branch::ANY).period(TAKEN_PERIOD);
    Attr { kind: kind::RAW, config: TAKEN_BRANCHES, ..attr }
}

/// A stack is full, and has the path's branches in their order, the newest first. The result is the
/// depth of most stacks.
#[pmu_case(brs)]
#[test_case(=> DEPTH as usize)]
fn brs_path() -> Result<usize> {
    let (path, turns) = (known_path(0), 12 * TAKEN_PERIOD / Step::ALL.len() as u64);
    let mut depths = Vec::new();
    for sample in samples_of(taken_branches(), || _ = known_path(turns))? {
        let steps = Vec::from_iter(taken(&sample).iter().map(|it| path.step(it.from, it.to)));
        let next = |step: Step| Step::ALL[(step as usize + 1) % Step::ALL.len()];
        // An interrupt in between leaves other branches, or none.
        let is_in_order = steps.windows(2).all(|it| it[0].is_some() && it[0] == it[1].map(next));
        depths.push(if is_in_order { steps.len() } else { 0 });
    }
    depths.sort_unstable();
    Ok(depths[depths.len() / 2])
}

/// The driver takes the buffer's depth off the period, so a sample still stands for one period. The
/// result is the samples of 50 periods.
#[pmu_case(brs, no_skid)]
#[test_case(=> 49..=50)]
fn brs_period() -> Result<u64> {
    const SHORT_PERIOD: u64 = 7 * Path::TURN;
    let turns = 50 * SHORT_PERIOD / Step::ALL.len() as u64;
    Ok(samples_of(taken_branches().period(SHORT_PERIOD), || _ = known_path(turns))?.len() as u64)
}

/// The hardware has no filter, so the driver must leave out a branch from the kernel too.
#[pmu_case(brs)]
#[whether("the stack has an address of the kernel's")]
#[test_case(=> false.since("amd-brs-leak", true))]
fn brs_kernel_address() -> Result<bool> {
    // The system call is the last taken branch of some stacks, and its return the first of others.
    let samples = samples_of(taken_branches().period(DEPTH + 3), || {
        for _ in 0..200 {
            system_calls(1);
            known_path(1);
        }
    })?;
    let branches = Vec::from_iter(samples.iter().flat_map(taken));
    ensure!(!branches.is_empty(), "the stacks are empty");
    Ok(branches.iter().any(|branch| is_kernel_address(branch.from) || is_kernel_address(branch.to)))
}

/// Only taken branches can be sampled so, all of them, and at a fixed period beyond the depth.
#[pmu_case(brs)]
#[test_case(|attr| attr.period(DEPTH + 1) => Accepted; "shortest period")]
#[test_case(|attr| attr.period(DEPTH) => Refused(EINVAL); "period of the depth")]
#[test_case(|attr| attr.frequency(100) => Refused(EINVAL); "frequency")]
#[test_case(|attr| attr.config(0xc0) => Refused(EINVAL); "instructions")]
#[test_case(|attr| attr.branch_sample_type(branch::USER | branch::COND) => Refused(EINVAL); "filter")]
fn brs_request(change: fn(Attr) -> Attr) -> Result<Answer> {
    open_beside(taken_branches(), change(taken_branches()), Target::SELF)
}

/// There is one buffer, so a group has one such event.
#[pmu_case(brs)]
#[test_case(=> 1)]
fn brs_group() -> Result<usize> {
    largest_group(taken_branches(), Target::SELF)
}
