//! What the driver accepts besides a period: config bits, groups, per-task events and forwarded
//! core events.

use crate::support::outcome::*;
use crate::support::sampling::{Sampler, prepare};
use crate::support::unit::*;
use harness::prelude::*;
use std::fmt;
use workload::x86::long_loop;

/// A count field of 0x1000, which asks for the period 0x10000.
const VALID_CONFIG: u64 = 0x1000;

#[derive(Clone, Copy)]
struct Bit(Unit, u32);

impl fmt::Display for Bit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}_{}", self.0, self.1)
    }
}

/// The bits that no capability gives to users: all but the count, `rand_en`, `cnt_ctl` and
/// `l3missonly`.
fn reserved_bits() -> impl Iterator<Item = Bit> {
    let fetch = (16..64).filter(|bit| !matches!(bit, 57 | 59)).map(|bit| Bit(Fetch, bit));
    fetch.chain((17..64).filter(|bit| !matches!(bit, 19..=26)).map(|bit| Bit(Op, bit)))
}

fn open_with_bit(Bit(unit, bit): Bit) -> Result<Answer> {
    let twin = unit.event()?.config(VALID_CONFIG);
    open_beside(twin, twin.config(VALID_CONFIG | 1 << bit), prepare(unit)?)
}

/// `config` goes into the control register, so each bit that is reserved, or is the driver's own,
/// is refused.
#[pmu_case(ibs(bit.0), system_wide)]
#[for_each(bit in reserved_bits())]
#[test_case(=> Refused(EINVAL))]
fn reserved_bit(bit: Bit) -> Result<Answer> {
    open_with_bit(bit)
}

/// A bit that belongs to a capability is refused where the hardware lacks it.
#[pmu_case(ibs(unit), lacks(_capability), system_wide)]
#[test_case(Fetch, 59, ZEN4 => Refused(EINVAL))]
#[test_case(Op, 16, ZEN4 => Refused(EINVAL))]
#[test_case(Op, 20, EXTENDED_COUNT => Refused(EINVAL))]
#[test_case(Op, 26, EXTENDED_COUNT => Refused(EINVAL))]
fn bit_without_capability(unit: Unit, bit: u32, _capability: Capability) -> Result<Answer> {
    open_with_bit(Bit(unit, bit))
}

/// A period may be given in `sample_period` or in `config`, but not in both.
#[pmu_case(ibs(unit), system_wide)]
#[test_case(Fetch => Refused(EINVAL))]
#[test_case(Op => Refused(EINVAL))]
fn two_periods(unit: Unit) -> Result<Answer> {
    open_beside(unit.calm()?, unit.calm()?.config(VALID_CONFIG), prepare(unit)?)
}

/// IBS records no branch stack, and says so.
#[pmu_case(ibs(unit), system_wide)]
#[test_case(Fetch => Refused(EOPNOTSUPP).since("ibs-branch-stack", Accepted))]
#[test_case(Op => Refused(EOPNOTSUPP).since("ibs-branch-stack", Accepted))]
fn branch_stack(unit: Unit) -> Result<Answer> {
    open_beside(
        unit.calm()?,
        unit.calm()?.sample(sample::BRANCH_STACK).branch_sample_type(branch::ANY),
        prepare(unit)?,
    )
}

/// A unit runs one event at a time, so a group cannot hold two of its events.
#[pmu_case(ibs(unit), system_wide)]
#[test_case(Fetch => Refused(EINVAL).since("ibs-group", Accepted))]
#[test_case(Op => Refused(EINVAL).since("ibs-group", Accepted))]
fn second_in_group(unit: Unit) -> Result<Answer> {
    // Only a leader may be pinned.
    let second = unit.calm()?.without(flag::PINNED);
    let leader = second.open(prepare(unit)?)?;
    Answer::beside(Attr::software(software::DUMMY).open_in(&leader), || second.open_in(&leader))
}

fn first_samples(opened: event::Result<Event>) -> Result<(Outcome, Vec<ring::Sample>)> {
    const SAMPLES: usize = 8;
    let Ok(event) = opened else { return Ok((Outcome::Answered(Answer::of(opened)), vec![])) };
    let samples = Sampler::start(event, SAMPLES)?.fill(|| long_loop(CALM_PERIOD))?;
    Ok((Outcome::Periods(samples.iter().filter_map(|sample| sample.period).collect()), samples))
}

/// An event can follow one task, and then samples only that task.
#[pmu_case(ibs(unit), system_wide)]
#[test_case(Fetch => Samples(CALM_PERIOD).since("ibs-per-task", Refused(EINVAL)))]
#[test_case(Op => Samples(CALM_PERIOD).since("ibs-per-task", Refused(EINVAL)))]
fn per_task(unit: Unit) -> Result<Outcome> {
    prepare(unit)?;
    let (outcome, samples) = first_samples(unit.calm()?.sample(sample::TID).open(Target::SELF))?;
    let us = std::process::id();
    ensure!(
        samples.iter().all(|sample| sample.task == Some((us, us))),
        "a sample names another task"
    );
    Ok(outcome)
}

const RAW_CYCLES: u64 = 0x76;
const RAW_OPS: u64 = 0xc1;

/// The core PMU has no precise mode. It hands cycles and ops with `precise_ip` 1 or 2 to IBS op,
/// whose addresses are exact.
#[pmu_case(ibs(Op), system_wide, pmu_interrupt)]
#[test_case(Attr::hardware(hardware::CYCLES), 1 => Samples(CALM_PERIOD); "cycles 1")]
#[test_case(Attr::hardware(hardware::CYCLES), 2 => Samples(CALM_PERIOD); "cycles 2")]
#[test_case(Attr::hardware(hardware::CYCLES), 3 => Refused(EOPNOTSUPP); "cycles 3")]
#[test_case(Attr::hardware(hardware::INSTRUCTIONS), 1 => Refused(ENOENT); "instructions")]
#[test_case(Attr::raw(RAW_OPS + 1), 1 => Refused(ENOENT); "raw branches")]
#[test_case(Attr::raw(RAW_CYCLES), 1 => Samples(CALM_PERIOD).since("ibs-core-forwarding", Refused(ENOENT)); "raw cycles")]
#[test_case(Attr::raw(RAW_OPS), 1 => Samples(CALM_PERIOD).since("ibs-core-forwarding", Refused(ENOENT)); "raw ops")]
fn precise_core_event(event: Attr, level: u64) -> Result<Outcome> {
    let (target, plain) = (
        prepare(Op)?,
        event
            .period(CALM_PERIOD)
            .sample(sample::PERIOD | sample::IP)
            .with(flag::DISABLED | flag::PINNED),
    );
    plain.open(target).context("the valid twin was refused")?;
    let (outcome, samples) = first_samples(plain.with(flag::precise_ip(level)).open(target))?;
    ensure!(
        samples.is_empty() || samples.iter().any(|sample| sample.misc & misc::EXACT_IP != 0),
        "no sample is marked exact"
    );
    Ok(outcome)
}
