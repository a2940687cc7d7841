//! The arithmetic of sampling: counts against periods, new periods, and frequency mode.

use crate::support::hardware::*;
use crate::support::rig::*;
use crate::support::time::*;
use crate::support::worker::Worker;
use harness::prelude::*;
use ring::{Ring, Sample};
use workload::{Pages, spin};

/// The samples of a hardware event, unless it was throttled or had to wait.
fn undisturbed_samples(event: &Event, ring: &mut Ring) -> Result<Vec<Sample>> {
    undisturbed_count(event)?;
    let records = ring.drain()?;
    allow_for_throttling(&records)?;
    Ok(records.into_iter().filter_map(ring::Record::into_sample).collect())
}

fn counts_at(samples: &[Sample]) -> Vec<u64> {
    samples.iter().flat_map(|sample| &sample.reading).map(|reading| reading.count()).collect()
}

/// A period that keeps even a fast processor below 2,000 samples a second.
const LONG_PERIOD: u64 = 3_000_000;

/// A counter is sampled once for each whole period in its count, however often it leaves the PMU in
/// between.
#[pmu_case(counts_cycles, steady_interrupts, sample_rate(2000))]
#[test_case(|| Ok(()) => Holds; "undisturbed")]
#[test_case(leave_the_cpu => Holds; "with sleeps")]
fn samples_for_count(between: fn() -> Result<()>) -> Result<Holds> {
    pin()?;
    let event = cycles()
        .period(LONG_PERIOD)
        .sample(sample::PERIOD)
        .with(flag::DISABLED)
        .open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    event.enable(Scope::One)?;
    while undisturbed_count(&event)? < 6 * LONG_PERIOD + LONG_PERIOD / 2 {
        spin(LONG_PERIOD / 7);
        between()?;
    }
    event.disable(Scope::One)?;
    let (samples, periods) =
        (undisturbed_samples(&event, &mut ring)?, event.count()? / LONG_PERIOD);
    ensure!(
        samples.iter().all(|sample| sample.period == Some(LONG_PERIOD)),
        "a wrong period in {samples:?}"
    );
    // An interrupt that skids into the kernel may be dropped.
    ensure!(
        (periods - 1..=periods).contains(&(samples.len() as u64)),
        "{} samples for {periods} periods",
        samples.len()
    );
    Ok(Holds)
}

/// PERIOD takes effect at once on a running counter, and loses no count. The result is the spacing
/// in per cent.
#[pmu_case(counts_cycles, steady_interrupts, sample_rate(2000))]
#[test_case(=> exact_or(host, 99..=101, 95..=105))]
fn set_period_of_running_counter() -> Result<u64> {
    pin()?;
    let event = cycles().period(1 << 30).sample(sample::READ).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    spin(WORK);
    let before = undisturbed_count(&event)?;
    spin(WORK);
    event.set_period(LONG_PERIOD)?;
    let after = event.count()?;
    ensure!(after > before + WORK / 16, "the count went from {before} to {after}");
    while undisturbed_count(&event)? < after + 6 * LONG_PERIOD {
        spin(WORK);
    }
    Ok(percent(median(gaps(&counts_at(&undisturbed_samples(&event, &mut ring)?)))?, LONG_PERIOD))
}

/// A running software event takes a new period too. The result counts the samples of twelve faults.
#[pmu_case(own_task)]
#[test_case(=> 12)]
fn set_period_while_running() -> Result<usize> {
    let (event, pages) =
        (fault_sampler().period(1000).without(flag::DISABLED).open(Target::SELF)?, Pages::new(12)?);
    let mut ring = Ring::map(&event)?;
    event.set_period(1)?;
    pages.touch(0..12);
    Ok(hits(&ring.samples()?, &pages))
}

const HERTZ: u64 = 1000;
/// The kernel moves a period an eighth of the way at each sample and tick.
const TIME_TO_SETTLE: u64 = 60 * MS;

fn by_frequency(hertz: u64) -> Attr {
    cycles().frequency(hertz).sample(sample::READ | sample::PERIOD)
}

/// Whether the period leapt after it had settled. On POWER, `power-period-count` makes it do so if
/// a tick meets an overflow. That defect has a row of its own, and must not make others unsteady.
fn met_known_leap(samples: &[Sample]) -> bool {
    let periods: Vec<u64> = samples.iter().filter_map(|sample| sample.period).collect();
    let leaps = |it: &[u64]| it[1] < 2 * it[0] && it[2] > 4 * it[1];
    host::current().cpu.vendor() == Vendor::Power && periods.windows(3).any(leaps)
}

/// The samples of 20 ms in which the period has had time to settle.
fn settled_samples(event: &Event, ring: &mut Ring, watch: &Stopwatch) -> Result<Vec<Sample>> {
    let mut stretch = || -> Result<(Vec<Sample>, bool)> {
        watch.work(TIME_TO_SETTLE)?;
        // The first periods are tiny, and may be throttled.
        let early = ring.drain()?.into_iter().filter_map(ring::Record::into_sample);
        watch.work(20 * MS)?;
        let samples = undisturbed_samples(event, ring)?;
        let has_leapt = met_known_leap(&early.chain(samples.clone()).collect::<Vec<_>>());
        Ok((samples, has_leapt))
    };
    let (samples, has_leapt) = stretch()?;
    Ok(if has_leapt { stretch()?.0 } else { samples })
}

/// In frequency mode, the period settles where samples come at that rate. The result is their
/// spacing in per cent. The driver goes by whole ticks, so even a model is not exact on a shared CPU.
#[pmu_case(counts_cycles, steady_interrupts, sample_rate(2 * HERTZ))]
#[test_case(HERTZ, 0 => 66..=150; "as opened")]
#[test_case(HERTZ, flag::PINNED => 66..=150; "pinned")]
#[test_case(2 * HERTZ, 0 => 66..=150; "lowered")]
fn frequency(at_first: u64, flags: u64) -> Result<u64> {
    let (_, watch, event) =
        (pin()?, Stopwatch::start()?, by_frequency(at_first).with(flags).open(Target::SELF)?);
    let mut ring = Ring::map(&event)?;
    if at_first != HERTZ {
        watch.work(TIME_TO_SETTLE / 2)?;
        event.set_period(HERTZ)?;
    }
    let samples = settled_samples(&event, &mut ring, &watch)?;
    let times: Vec<u64> = samples
        .iter()
        .flat_map(|sample| &sample.reading)
        .map(|reading| reading.times().1)
        .collect();
    let periods = samples.iter().filter_map(|sample| sample.period).collect();
    let reported = percent(median(periods)?, median(gaps(&counts_at(&samples)))?);
    ensure!(
        (75..=133).contains(&reported),
        "the samples' periods are {reported}% of the counts between them"
    );
    Ok(percent(median(gaps(&times))?, 1000 * MS / HERTZ))
}

/// A child starts with the period that its parent's event has settled on, and not from 1. The
/// result is the least of its first three.
#[pmu_case(counts_cycles, steady_interrupts, sample_rate(2 * HERTZ))]
#[test_case(=> 10_000..)]
fn frequency_of_child() -> Result<u64> {
    let watch = Stopwatch::start()?;
    let event = cycles()
        .frequency(HERTZ)
        .with(flag::INHERIT)
        .sample(sample::TID | sample::PERIOD)
        .open(pinned_self()?)?;
    let mut ring = Ring::map(&event)?;
    watch.work(TIME_TO_SETTLE / 2)?;
    let mut worker = Worker::start(|_| Stopwatch::start()?.work(10 * MS))?;
    worker.ask(0)?;
    undisturbed_count(&event)?;
    let is_childs =
        |sample: &Sample| sample.task.is_some_and(|(pid, _)| pid == worker.pid() as u32);
    let first_samples = ring.samples()?.into_iter().filter(is_childs).take(3);
    first_samples.filter_map(|sample| sample.period).min().context("the child was not sampled")
}

/// The period that an event must have had before it becomes rare.
const HIGH_PERIOD: u64 = 24;

/// The machine takes page faults fast enough to call for twice that period. With large pages it may
/// not.
fn quick_faults(host: &Host) -> Gate {
    const FAULTS: u64 = 8;
    let shortest_time = || -> Result<u64> {
        let (watch, mut shortest) = (Stopwatch::start()?, u64::MAX);
        for _ in 0..5 {
            let start = watch.elapsed()?;
            touch_fresh_pages(FAULTS as usize)?;
            shortest = shortest.min(watch.elapsed()? - start);
        }
        Ok(shortest)
    };
    let allowed = FAULTS * 1000 * MS / (2 * HIGH_PERIOD * HERTZ);
    let is_slow = host.is_live && shortest_time().is_ok_and(|time| time > allowed);
    require(!is_slow, "page faults take too long here to raise the period", use_the_lab("zen4"))
}

/// When an event becomes rare, its period comes all the way down again. The result is where it
/// ends.
#[pmu_case(own_task, sample_rate(HERTZ), quick_faults)]
#[test_case(=> (1..=4).since("small-period-step", 8..=20))]
fn frequency_of_rare_event() -> Result<u64> {
    let event = faults()
        .frequency(HERTZ)
        .sample(sample::PERIOD)
        .without(flag::DISABLED)
        .open(Target::SELF)?;
    let (watch, mut ring, mut period) = (Stopwatch::start()?, Ring::map(&event)?, 0);
    let mut period_after = |faults| -> Result<u64> {
        // A long period would have to run out before a sample told of the next. This ends it.
        if period > 32 {
            event.set_period(HERTZ)?;
        }
        touch_fresh_pages(faults)?;
        period = ring.samples()?.pop().and_then(|sample| sample.period).unwrap_or(period);
        Ok(period)
    };
    while period_after(8)? < HIGH_PERIOD {
        ensure!(
            watch.elapsed()? < 2000 * MS,
            "the period did not rise, however many faults there were"
        );
    }
    // One fault a millisecond calls for a period of 1.
    watch.work_until(600 * MS, || Ok(period_after(1)? <= 2))?;
    Ok(period)
}
