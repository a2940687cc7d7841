//! Observes the periods that samples report, for the tables in `periods`.

use crate::support::outcome::Outcome;
use crate::support::sampling::{Sampler, prepare};
use crate::support::unit::*;
use harness::prelude::*;
use workload::x86::{fetch_from_memory, load_from_memory, long_loop};

pub const L3_MISS_HERTZ: u64 = 10_000;
/// From this frequency up, the kernel adjusts the period at every sample.
const FAST_HERTZ: u64 = 1000;
/// A frequency event starts at the minimum period, so only later samples say anything about the
/// clamp.
const ADJUSTMENTS: usize = 10;
/// Enough for the shortest periods, whose interrupts come faster than the kernel can return from
/// them.
const BURST: usize = 3;
const ADJUSTING_LIMIT: usize = 256;

/// Inconclusive if the kernel has lowered its limit below `hertz` since the row's requirements were
/// checked.
pub fn still_allowed(hertz: u64) -> Result<()> {
    sample_rate(host::current(), hertz)
        .map_err(|unmet| inconclusive(format!("the limit dropped during the row: {}", unmet.cause)))
}

/// Samples of an event that asks for `period`. One that asks for less than the hardware supports is
/// not run.
pub fn at_period(unit: Unit, attr: Attr, period: u64) -> Result<Outcome> {
    match attr.open(prepare(unit)?) {
        Ok(event) if period >= unit.min_period() => {
            let mut sampler = Sampler::start(event, BURST)?;
            sampler.await_first(period)?;
            Ok(Outcome::Periods(sampler.periods()))
        }
        opened => Ok(Outcome::Answered(Answer::of(opened))),
    }
}

/// How often the period changed from one sample to the next, or was held by the clamp.
fn adjustments(unit: Unit, periods: &[u64]) -> usize {
    periods.windows(2).filter(|pair| pair[0] != pair[1] || pair[1] <= unit.min_period()).count()
}

fn adjusted(unit: Unit, periods: Vec<u64>) -> Result<Outcome> {
    let seen = adjustments(unit, &periods);
    ensure!(
        seen >= ADJUSTMENTS || periods.is_empty(),
        "the period was adjusted only {seen} times in {} samples",
        periods.len()
    );
    Ok(Outcome::Periods(periods))
}

/// Samples of an event that asks for `hertz`.
pub fn at_frequency(unit: Unit, hertz: u64) -> Result<Outcome> {
    let target = prepare(unit)?;
    let was_allowed = still_allowed(hertz).is_ok();
    let event = match unit.event()?.frequency(hertz).open(target) {
        Ok(event) if was_allowed && hertz != 0 => event,
        opened => {
            was_allowed.then(|| still_allowed(hertz)).transpose()?;
            return Ok(Outcome::Answered(Answer::of(opened)));
        }
    };
    let mut sampler =
        Sampler::start(event, if hertz < FAST_HERTZ { BURST } else { ADJUSTING_LIMIT })?;
    sampler.await_first(CALM_PERIOD)?;
    if hertz < FAST_HERTZ || sampler.samples.is_empty() {
        return Ok(Outcome::Periods(sampler.periods()));
    }
    while sampler.poll()? && adjustments(unit, &sampler.periods()) < ADJUSTMENTS {
        long_loop(CALM_PERIOD);
    }
    adjusted(unit, sampler.periods())
}

/// How a workload misses the L3 cache.
#[derive(Clone, Copy, PartialEq)]
pub enum Misses {
    /// Often enough for the frequency to be reached at a period well above the minimum.
    Steady,
    /// Like that at first, and then so seldom that no period is short enough.
    Dwindling,
}

/// Samples of a frequency event with `l3missonly`.
pub fn with_l3_filter(unit: Unit, misses: Misses) -> Result<Outcome> {
    let attr = unit.set(unit.event()?.frequency(L3_MISS_HERTZ), "l3missonly", 1)?;
    let opened = attr.open(prepare(unit)?);
    still_allowed(L3_MISS_HERTZ)?;
    let mut sampler = Sampler::start(opened?, ADJUSTING_LIMIT)?;
    os::trace::other(|| "paces its cache misses by the samples that it gets".into());
    let work = |misses: u64, other_instructions: u64| {
        if unit == Op {
            load_from_memory(&0, misses)
        } else {
            fetch_from_memory(misses)
        }
        long_loop(other_instructions);
    };
    let floor = unit.min_period();
    let has_risen = |periods: &[u64]| {
        adjustments(unit, periods) >= ADJUSTMENTS && periods.last() > Some(&floor)
    };
    while sampler.poll()? && !has_risen(&sampler.periods()) {
        work(128, 0x1_0000);
    }
    if misses == Misses::Dwindling && !sampler.samples.is_empty() {
        let risen = sampler.samples.len();
        let at_the_floor =
            |periods: &[u64]| periods[risen..].iter().filter(|period| **period <= floor).count();
        // The gaps vary, so that the misses cannot keep falling between two tags.
        let mut gaps = (0..16).cycle().map(|step| 0x4_0000 + step * 256);
        while sampler.poll()? && at_the_floor(&sampler.periods()) < ADJUSTMENTS {
            work(5, gaps.next().unwrap_or_default());
        }
        if at_the_floor(&sampler.periods()) == 0 {
            return Err(unlucky("the period stayed above the minimum, so the clamp was not tried"));
        }
    }
    adjusted(unit, sampler.periods())
}
