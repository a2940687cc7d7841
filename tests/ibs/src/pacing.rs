//! Observes the periods that samples report, for the tables in `periods`.

use crate::outcome::Outcome;
use crate::sampling::{Sampler, miss_caches, prepare};
use crate::unit::*;
use harness::prelude::*;

pub const L3_MISS_HERTZ: u64 = 10_000;
/// From this frequency up, the kernel adjusts the period at every sample.
const FAST_HERTZ: u64 = 1000;
/// A frequency event starts at the minimum period, so only later samples say anything about the clamp.
const ADJUSTMENTS: usize = 10;
/// Enough for the shortest periods, whose interrupts come faster than the kernel can return from them.
const BURST: usize = 3;
const ADJUSTING_LIMIT: usize = 256;

/// Inconclusive if the kernel has lowered its limit below `hertz` since the row's requirements were checked.
pub fn still_allowed(hertz: u64) -> Result<()> {
    sample_rate(host::current(), hertz)
        .map_err(|unmet| inconclusive(format!("the limit dropped during the row: {}", unmet.cause)))
}

/// Samples of an event that asks for `period`. One that asks for less than the hardware supports is not run.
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
    let mut sampler = Sampler::start(event, if hertz < FAST_HERTZ { BURST } else { ADJUSTING_LIMIT })?;
    sampler.await_first(CALM_PERIOD)?;
    if hertz < FAST_HERTZ || sampler.samples.is_empty() {
        return Ok(Outcome::Periods(sampler.periods()));
    }
    while sampler.poll()? && adjustments(unit, &sampler.periods()) < ADJUSTMENTS {
        workload::spin(CALM_PERIOD);
    }
    adjusted(unit, sampler.periods())
}

/// Samples with `l3missonly` while misses are frequent, so that the period rises, and then rare, so that it falls.
pub fn while_misses_grow_rare(unit: Unit) -> Result<Outcome> {
    /// Work between two misses in the second part: several times the gap between samples that the frequency asks for.
    const LULL: u64 = 0x1_0000;
    let attr = unit.set(unit.event()?.frequency(L3_MISS_HERTZ), "l3missonly", 1)?;
    let opened = attr.open(prepare(unit)?);
    still_allowed(L3_MISS_HERTZ)?;
    let mut sampler = Sampler::start(opened?, ADJUSTING_LIMIT)?;
    let miss = || if unit == Op { miss_caches(&0) } else { workload::x86::fetch_from_memory(256) };
    while sampler.poll()? && adjustments(unit, &sampler.periods()) < ADJUSTMENTS {
        miss();
    }
    let risen = sampler.samples.len();
    let at_the_floor = |periods: &[u64]| periods[risen..].iter().filter(|period| **period <= unit.min_period()).count();
    while sampler.poll()? && at_the_floor(&sampler.periods()) < ADJUSTMENTS {
        workload::spin(LULL);
        if unit == Op { workload::x86::load_from_memory(&0, 16) } else { miss() }
    }
    adjusted(unit, sampler.periods())
}
