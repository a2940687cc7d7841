//! A unit's count, and how events take turns on it.

use crate::support::sampling::{Sampler, prepare};
use crate::support::unit::*;
use harness::prelude::*;
use std::time::{Duration, Instant};
use workload::x86::long_loop;

/// An event's count is its periods added up. The result is in per cent of that, and may have
/// one period more than the ten that were sampled.
#[pmu_case(ibs(unit), system_wide, sample_rate(2000))]
#[test_case(Fetch, 0x8_0000 => exact_or(host, 100..=110, 95..=115))]
#[test_case(Op, 0x8_0000 => exact_or(host, 100..=110, 95..=115))]
#[test_case(Op, 0x28_0000 => exact_or(host, 100..=110, 95..=115); "op beyond sixteen bits")]
fn count_of_periods(unit: Unit, period: u64) -> Result<u64> {
    const SAMPLES: usize = 10;
    let mut sampler = Sampler::start(unit.event()?.period(period).open(prepare(unit)?)?, SAMPLES)?;
    while sampler.poll()? {
        long_loop(period / 8);
    }
    sampler.event.disable(Scope::One)?;
    if sampler.unthrottlings > 0 {
        throttled_after(sampler.samples.len())?;
    }
    Ok(100 * undisturbed_count(&sampler.event)? / (period * sampler.samples.len().max(1) as u64))
}

/// An event that is stopped in the middle of a period has counted that part. The result is in per
/// cent of the ops.
#[pmu_case(ibs(Op), has(OP_COUNTING), system_wide)]
#[test_case(=> 50..=300)]
fn count_within_period() -> Result<u64> {
    const OPS: u64 = 0x4_0000;
    let event = Op.set(Op.event()?.period(0xf_0000), "cnt_ctl", 1)?.open(prepare(Op)?)?;
    let _alone = Alone::start();
    event.during(|| long_loop(OPS))?;
    Ok(100 * undisturbed_count(&event)? / OPS)
}

/// A unit runs one event at a time. Of two, each gets turns, and they never overlap.
#[pmu_case(ibs(unit), system_wide)]
#[test_case(Fetch => Holds)]
#[test_case(Op => Holds)]
fn events_take_turns(unit: Unit) -> Result<Holds> {
    let (attr, target) =
        (unit.event()?.period(0xf_0000).without(flag::PINNED | flag::DISABLED), prepare(unit)?);
    let (first, second, start) = (attr.open(target)?, attr.open(target)?, Instant::now());
    while second.read()?.running < Some(1_000_000) && start.elapsed() < Duration::from_secs(1) {
        long_loop(0x10_0000);
    }
    let ((_, second_ran), (enabled, first_ran)) = (second.read()?.times(), first.read()?.times());
    if first_ran + second_ran == 0 {
        return Err(found_taken("neither event got the IBS unit", Shared::OtherUnit));
    }
    let in_turns = first_ran > 0 && second_ran > 0 && first_ran + second_ran <= enabled;
    ensure!(in_turns, "in {enabled} ns the events ran for {first_ran} and {second_ran}");
    Ok(Holds)
}

/// Nor can a group hold two of a unit's events behind a leader of another PMU.
#[pmu_case(ibs(Op), system_wide)]
#[test_case(=> Refused(EINVAL).since("ibs-group", Accepted))]
fn second_sibling() -> Result<Answer> {
    let leader = Attr::software(software::DUMMY).with(flag::DISABLED).open(prepare(Op)?)?;
    let member = Op.calm()?.without(flag::PINNED);
    let _first = member.open_in(&leader).context("the valid twin was refused")?;
    Ok(Answer::of(member.open_in(&leader)))
}

/// A CPU that has been offline has its IBS interrupt again. The result counts samples.
#[pmu_case(ibs(Op), hotplug)]
#[test_case(=> 4..)]
fn sampling_on_revived_cpu() -> Result<u64> {
    let event = Op.calm()?.open(Target::cpu(pin_to_revived_cpu()?))?;
    let mut ring = ring::Ring::map(&event)?;
    event.during(|| long_loop(256 * CALM_PERIOD))?;
    undisturbed_count(&event)?;
    Ok(ring.samples()?.len() as u64)
}
