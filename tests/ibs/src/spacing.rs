//! A sample's period is only the kernel's claim. These rows measure the work that really lies
//! between samples.

use crate::support::sampling::{Sampler, prepare};
use crate::support::unit::*;
use harness::prelude::*;
use os::process::scheduling;
use workload::x86::long_loop;

const SHORT: u64 = 0x4_0000;
const LONG: u64 = 4 * SHORT;
/// One and a half times the longest period that the fetch unit, or an op unit without the extended
/// count, can hold.
const CHAINED: u64 = 0x18_0000;

/// Below this limit the kernel may throttle an event at every sample, which leaves no gap to
/// measure.
const LEAST_RATE: u64 = 2000;

/// The median number of instructions from one sample to the next, each of which must report
/// `period`.
///
/// A gap in which the event was throttled, or another task had the CPU, is not the unit's doing,
/// and is left out.
fn work_between_samples(event: Event, period: u64) -> Result<u64> {
    const GAPS: usize = 15;
    const MOST_SAMPLES: usize = 20 * GAPS;
    const STEP: u64 = 0x2000;
    let _ = scheduling::run_ahead_of_others();
    let mut sampler = Sampler::start(event, MOST_SAMPLES)?;
    sampler.await_first(period)?;
    let first = sampler.samples.len();
    ensure!(first > 0, "no sample came: was the interrupt lost?");
    let mut gaps = Vec::new();
    while gaps.len() < GAPS && sampler.poll()? {
        let (samples, disturbances) =
            (sampler.samples.len(), (sampler.unthrottlings, scheduling::preemptions()));
        let mut work = 0;
        while sampler.poll()? && sampler.samples.len() == samples {
            long_loop(STEP);
            work += STEP;
        }
        let arrived = (sampler.samples.len() - samples) as u64;
        if arrived > 0 && disturbances == (sampler.unthrottlings, scheduling::preemptions()) {
            gaps.push(work / arrived);
        }
    }
    let later = &sampler.periods()[first..];
    ensure!(
        !later.is_empty() && later.iter().all(|reported| *reported == period),
        "asked for period {period:#x}, but samples say {later:x?}"
    );
    if gaps.len() < GAPS && gaps.len() < later.len() / 2 {
        if let Some(between_throttles) = sampler.samples.len().checked_div(sampler.unthrottlings) {
            throttled_after(between_throttles)?;
        }
        return Err(inconclusive(
            "throttling or other tasks disturbed most of the gaps between samples",
        ));
    }
    ensure!(gaps.len() == GAPS, "the samples stopped after {}", later.len());
    gaps.sort_unstable();
    Ok(gaps[GAPS / 2])
}

/// The gap between samples of `event`, as a percentage of that of a new event with the period
/// [`SHORT`].
fn percent_of_short(unit: Unit, target: Target, event: Event, period: u64) -> Result<u64> {
    let measured = work_between_samples(event, period)?;
    Ok(100 * measured
        / work_between_samples(unit.event()?.period(SHORT).open(target)?, SHORT)?.max(1))
}

/// The work between samples grows in proportion to the period, within a quarter. The result is a
/// percentage.
///
/// A ratio holds on silicon too, where an instruction is neither one cycle nor one fetch. The
/// handler uses up some of each period, which can only raise the ratio.
#[pmu_case(ibs(unit), system_wide, sample_rate(LEAST_RATE))]
#[test_case(Fetch, LONG => exact_or(host, 398..=450, 300..=500))]
#[test_case(Fetch, CHAINED => exact_or(host, 598..=675, 450..=750))]
#[test_case(Op, LONG => exact_or(host, 398..=450, 300..=500))]
#[test_case(Op, CHAINED => exact_or(host, 598..=675, 450..=750))]
fn spacing(unit: Unit, period: u64) -> Result<u64> {
    let target = prepare(unit)?;
    percent_of_short(unit, target, unit.event()?.period(period).open(target)?, period)
}

/// After the ioctl has made the period four times longer, samples are that much further apart. The
/// result is a percentage.
#[pmu_case(ibs(unit), system_wide, sample_rate(LEAST_RATE))]
#[test_case(Fetch => exact_or(host, 398..=450, 300..=500))]
#[test_case(Op => exact_or(host, 398..=450, 300..=500))]
fn ioctl_takes_effect(unit: Unit) -> Result<u64> {
    let target = prepare(unit)?;
    let event = unit.event()?.period(SHORT).open(target)?;
    event.set_period(LONG)?;
    percent_of_short(unit, target, event, LONG)
}

/// With `cnt_ctl` the period counts dispatched ops, so about that many instructions lie between
/// samples.
///
/// Each instruction of the loop is one op. Fusing can merge two into one, and other work on the CPU
/// adds some.
#[pmu_case(ibs(Op), has(OP_COUNTING), system_wide, sample_rate(LEAST_RATE))]
#[test_case(=> LONG / 2..=LONG * 3)]
fn ops_between_samples() -> Result<u64> {
    work_between_samples(Op.set(Op.event()?.period(LONG), "cnt_ctl", 1)?.open(prepare(Op)?)?, LONG)
}
