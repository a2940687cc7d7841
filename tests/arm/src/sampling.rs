//! Overflow interrupts.

use crate::support::counters::*;
use crate::support::events::*;
use harness::prelude::*;
use host::Property;
use ring::{Body, Ring, Sample};
use workload::{enter_kernel, spin};

/// Long enough that no core is throttled at the default rate.
const PERIOD: u64 = N;
const SAMPLES: usize = 9;

fn sampler(code: u64, period: u64) -> Attr {
    pmu_event(code).period(period).sample(sample::IP | sample::READ)
}

/// Retires this many instructions, and a few more.
fn work(instructions: u64) {
    // QEMU raises an event counter's interrupt only at the next exception.
    let step =
        if host::current().has(Property::QemuArmErrata) { PERIOD / 50 } else { instructions };
    for _ in 0..instructions.div_ceil(step) {
        spin(step);
        enter_kernel(1);
    }
}

fn take_samples(ring: &mut Ring) -> Result<Vec<Sample>> {
    let records = ring.drain()?;
    allow_for_throttling(&records)?;
    let is_expected = |body: &&Body| {
        matches!(body, Body::Sample(_) | Body::Throttle { .. } | Body::Unthrottle { .. })
    };
    if let Some(other) = records.iter().map(|record| &record.body).find(|body| !is_expected(body)) {
        bail!("among the samples is {other:?}");
    }
    Ok(records.into_iter().filter_map(ring::Record::into_sample).collect())
}

/// Works until the leader has counted so many periods and a half, and gives its samples.
fn run_periods(event: &Event, periods: usize) -> Result<Vec<Sample>> {
    let (mut ring, period) = (Ring::map(event)?, event.attr().period);
    event.enable(Scope::One)?;
    let mut before = 0;
    while before < periods as u64 * period + period / 2 {
        work(period / 16);
        let now = undisturbed_count(event)?;
        ensure!(now > before, "the event has stopped counting, at {now}");
        before = now;
    }
    event.disable(Scope::One)?;
    take_samples(&mut ring)
}

/// Each sample is taken in the period after its overflow, so that there is one for each.
fn check_spacing(samples: &[Sample], event: &Event) -> Result<Holds> {
    let (period, total) = (event.attr().period, undisturbed_count(event)?);
    let counts: Vec<u64> =
        samples.iter().filter_map(|sample| Some(sample.reading.as_ref()?.count())).collect();
    let periods: Vec<u64> = counts.iter().map(|count| count / period).collect();
    // The last overflow may have come just as the event was stopped.
    let is_whole = (total / period).wrapping_sub(counts.len() as u64) <= 1 && !counts.is_empty();
    ensure!(
        is_whole && periods.into_iter().eq(1..=counts.len() as u64),
        "samples at {counts:?} of {total}"
    );
    Ok(Holds)
}

/// An event gives one sample for each period, on the cycle counter and on an event counter, short
/// or long.
#[pmu_case(exact, may_interrupt, has_counters(1), sample_rate(2000))]
#[vouches_for(Sampling)]
#[test_case(CPU_CYCLES, 0 => Holds; "cycles")]
#[test_case(CPU_CYCLES, LONG => Holds.needs(cycle_counter); "long cycles")]
#[test_case(INST_RETIRED, 0 => Holds; "instructions")]
#[test_case(INST_RETIRED, LONG => Holds.needs(long_events); "long instructions")]
fn spacing(code: u64, config1: u64) -> Result<Holds> {
    let event = leader(sampler(code, 20 * PERIOD).config1(config1))?;
    check_spacing(&run_periods(&event, SAMPLES)?, &event)
}

/// A period of more than 31 bits takes several overflows of a short counter, and still gives one
/// sample.
#[pmu_case(exact, may_interrupt)]
#[test_case(=> Holds)]
fn period_past_31_bits() -> Result<Holds> {
    const LONG_PERIOD: u64 = (1 << 31) + (1 << 28);
    let event = leader(sampler(CPU_CYCLES, LONG_PERIOD))?;
    let mut ring = Ring::map(&event)?;
    event.enable(Scope::One)?;
    while undisturbed_count(&event)? < LONG_PERIOD + LONG_PERIOD / 16 {
        spin(LONG_PERIOD / 64);
    }
    event.disable(Scope::One)?;
    check_spacing(&take_samples(&mut ring)?, &event)
}

/// All counters share one interrupt, and each sampler gets only its own overflows.
#[pmu_case(exact, may_interrupt, has_counters(2), sample_rate(2000))]
#[test_case(=> Holds)]
fn two_samplers() -> Result<Holds> {
    let first = leader(sampler(INST_RETIRED, 20 * PERIOD))?;
    let second = sampler(INST_RETIRED, 47 * PERIOD).open_in(&first)?;
    let mut second_ring = Ring::map(&second)?;
    check_spacing(&run_periods(&first, SAMPLES)?, &first)?;
    check_spacing(&take_samples(&mut second_ring)?, &second)
}

/// The handler stops the whole PMU, and a counter beside the sampler loses nothing by that. The
/// result is its count in per cent of the sampler's.
#[pmu_case(exact, may_interrupt, has_counters(2), sample_rate(2000))]
#[test_case(=> 100)]
fn counter_beside_sampler() -> Result<u64> {
    let event = leader(sampler(INST_RETIRED, 20 * PERIOD))?;
    let neighbour = pmu_event(INST_RETIRED).open_in(&event)?;
    ensure!(!run_periods(&event, SAMPLES)?.is_empty(), "there was no sample");
    Ok(percent(undisturbed_count(&neighbour)?, undisturbed_count(&event)?))
}

/// An event that the kernel has throttled gets its interrupts back. The result is whether it is
/// sampled after two throttlings.
#[pmu_case(exact, disposable, root, timely_cycles)]
#[whether("it is sampled again")]
#[test_case(=> true)]
fn sampled_after_throttling() -> Result<bool> {
    let _throttling = Setting::new("perf_cpu_time_max_percent", 25)?;
    let _rate = Setting::new("perf_event_max_sample_rate", 2000)?;
    let event = leader(pmu_event(CPU_CYCLES).period(50_000))?;
    let (mut ring, mut throttles, mut resumed) = (Ring::map(&event)?, 0, 0);
    event.enable(Scope::One)?;
    for _ in 0..1000 {
        spin(N);
        for record in ring.drain()? {
            match record.body {
                Body::Sample(_) => resumed = throttles,
                Body::Throttle { .. } => throttles += 1,
                _ => {}
            }
        }
        if resumed >= 2 {
            return Ok(true);
        }
    }
    ensure!(throttles > 0, "the event was never throttled");
    Ok(false)
}
