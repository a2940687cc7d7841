//! cpu-clock and task-clock. Sampling by their timers is all that a profiler has without a PMU.

use crate::support::rig::*;
use crate::support::time::*;
use harness::Hang;
use harness::prelude::*;
use nix::libc::CLOCK_MONOTONIC_RAW;
use ring::{Ring, Sample};
use software::{CPU_CLOCK, TASK_CLOCK};

/// A limit that the rows' rates stay well below.
const RATE_LIMIT: u64 = 2000;

fn clock(config: u64) -> Attr {
    dummy().config(config)
}

/// A timer that fires in an excluded mode leaves a gap, so the kernel is sampled too where that is
/// allowed.
fn sampler(config: u64) -> Attr {
    let attr = clock(config).sample(sample::READ | sample::PERIOD).read_format(format::TIMES);
    if kernel_access(host::current()).is_ok() { attr.without(USER_ONLY) } else { attr }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Counted {
    AllTheTime,
    TooLittle,
}
use Counted::*;

/// Each start and stop of a clock loses it a moment, so it may fall a little short.
fn judge(count: u64, least: u64, most: u64) -> Result<Counted> {
    ensure!(count <= most + most / 50, "counted {count} ns, in no more than {most}");
    measured(format!("the clock counted {count} ns of at least {least}"));
    Ok(if count >= least - least / 10 { AllTheTime } else { TooLittle })
}

/// On a task, either clock counts the time on a CPU and not the time asleep, and is up to date
/// while it runs.
#[pmu_case(own_task)]
#[test_case(CPU_CLOCK, true => AllTheTime.since("cpu-clock-count", TooLittle); "cpu clock stopped")]
#[test_case(CPU_CLOCK, false => AllTheTime.since("cpu-clock-count", TooLittle); "cpu clock running")]
#[test_case(TASK_CLOCK, true => AllTheTime; "task clock stopped")]
#[test_case(TASK_CLOCK, false => AllTheTime; "task clock running")]
fn clock_count(config: u64, stop: bool) -> Result<Counted> {
    let (watch, event) = (Stopwatch::start()?, clock(config).open(Target::SELF)?);
    watch.work(2 * MS)?;
    let outer_start = watch.elapsed()?;
    event.enable(Scope::One)?;
    let inner_start = watch.elapsed()?;
    watch.work(2 * MS)?;
    sleep(4 * MS);
    watch.work(4 * MS)?;
    let inner_end = watch.elapsed()?;
    let running_count =
        if stop { event.disable(Scope::One).map(|()| None)? } else { Some(event.count()?) };
    let outer_end = watch.elapsed()?;
    watch.work(2 * MS)?;
    let count = running_count.map_or_else(|| event.count(), Ok)?;
    judge(count, inner_end - inner_start, outer_end - outer_start)
}

/// On a CPU, cpu-clock counts all the time that passes.
#[pmu_case(system_wide)]
#[test_case(=> AllTheTime.since("cpu-clock-count", TooLittle))]
fn clock_of_cpu() -> Result<Counted> {
    const NAP: u64 = 10 * MS;
    let event = clock(CPU_CLOCK).open(Target::cpu(pin()?))?;
    let start = now(CLOCK_MONOTONIC_RAW)?;
    event.during(|| sleep(NAP))?;
    judge(event.count()?, NAP, now(CLOCK_MONOTONIC_RAW)? - start)
}

/// The usual distance between `samples` in the event's running time, in per cent of `period`.
fn spacing(samples: &[Sample], period: u64) -> Result<u64> {
    let times: Vec<u64> = samples
        .iter()
        .flat_map(|sample| &sample.reading)
        .map(|reading| reading.times().1)
        .collect();
    Ok(percent(median(gaps(&times))?, period))
}

/// A timer samples once a period, and says so. A frequency stands for a fixed period. The result is
/// in per cent.
#[pmu_case(own_task, fine_timers, sample_rate(RATE_LIMIT))]
#[test_case(sampler(CPU_CLOCK).period(TIMER_PERIOD) => punctual_or(host, 99..=101, 90..=110); "cpu clock period")]
#[test_case(sampler(TASK_CLOCK).period(TIMER_PERIOD) => punctual_or(host, 99..=101, 90..=110); "task clock period")]
#[test_case(sampler(CPU_CLOCK).frequency(1000 * MS / TIMER_PERIOD) => punctual_or(host, 99..=101, 90..=110); "frequency")]
fn timer_sampling(attr: Attr) -> Result<u64> {
    let (watch, event) = (Stopwatch::start()?, attr.open(Target::SELF)?);
    let mut ring = Ring::map(&event)?;
    event.during(|| watch.work(25 * MS))??;
    let samples = ring.samples()?;
    ensure!(
        samples.iter().all(|sample| sample.period == Some(TIMER_PERIOD)),
        "a wrong period in {samples:?}"
    );
    spacing(&samples, TIMER_PERIOD)
}

/// A period that is under way goes on after the task has slept, so short bursts of work are sampled
/// too.
#[pmu_case(own_task, fine_timers, sample_rate(RATE_LIMIT))]
#[test_case(CPU_CLOCK => punctual_or(host, 97..=103, 80..=120))]
#[test_case(TASK_CLOCK => punctual_or(host, 97..=103, 80..=120))]
fn timer_across_sleeps(config: u64) -> Result<u64> {
    const PERIOD: u64 = 3 * MS;
    let (watch, event) = (Stopwatch::start()?, sampler(config).period(PERIOD).open(Target::SELF)?);
    let mut ring = Ring::map(&event)?;
    event.during(|| (0..36).try_for_each(|_| watch.work(MS).and_then(|()| leave_the_cpu())))??;
    spacing(&ring.samples()?, PERIOD)
}

/// PERIOD sets the timer of a running event anew.
#[pmu_case(own_task, fine_timers, sample_rate(RATE_LIMIT))]
#[test_case(CPU_CLOCK => punctual_or(host, 99..=101, 90..=110))]
#[test_case(TASK_CLOCK => punctual_or(host, 99..=101, 90..=110))]
fn timer_set_period(config: u64) -> Result<u64> {
    let (watch, event) =
        (Stopwatch::start()?, sampler(config).period(1000 * MS).open(Target::SELF)?);
    let mut ring = Ring::map(&event)?;
    event.enable(Scope::One)?;
    event.set_period(TIMER_PERIOD)?;
    watch.work(25 * MS)?;
    spacing(&ring.samples()?, TIMER_PERIOD)
}

/// A timer takes no sample in a mode that is excluded. The result is whether user and kernel mode
/// were sampled.
#[pmu_case(kernel_access, fine_timers, sample_rate(RATE_LIMIT))]
#[whether("user mode is sampled, and the kernel")]
#[test_case(0 => (true, true); "nothing")]
#[test_case(flag::EXCLUDE_KERNEL => (true, false))]
#[test_case(flag::EXCLUDE_USER => (false, true))]
fn timer_exclusion(exclude: u64) -> Result<(bool, bool)> {
    let attr = clock(CPU_CLOCK).without(USER_ONLY).with(exclude).period(TIMER_PERIOD);
    let (watch, event) = (Stopwatch::start()?, attr.open(Target::SELF)?);
    let mut ring = Ring::map(&event)?;
    event.enable(Scope::One)?;
    watch.work(12 * MS)?;
    let end = watch.elapsed()? + 24 * MS;
    while watch.elapsed()? < end {
        touch_fresh_pages(64)?;
    }
    let samples = ring.samples()?;
    Ok((samples.iter().any(Sample::in_user_mode), !samples.iter().all(Sample::in_user_mode)))
}

/// With `exclude_idle`, a timer on a CPU samples the row's work but never the idle task.
#[pmu_case(system_wide, first_pid_namespace, fine_timers, sample_rate(RATE_LIMIT))]
#[test_case(=> 0)]
fn timer_exclude_idle() -> Result<usize> {
    let attr = clock(CPU_CLOCK)
        .without(USER_ONLY)
        .with(flag::EXCLUDE_IDLE)
        .period(TIMER_PERIOD)
        .sample(sample::TID);
    let (watch, event) = (Stopwatch::start()?, attr.open(Target::cpu(pin()?))?);
    let mut ring = Ring::map(&event)?;
    event.during(|| watch.work(10 * MS).map(|()| sleep(20 * MS)))??;
    let samples = ring.samples()?;
    ensure!(
        samples.iter().any(|sample| sample.task == Some(own_ids())),
        "the row itself was not sampled"
    );
    Ok(samples.iter().filter(|sample| sample.task == Some((0, 0))).count())
}

/// A timer can stop itself from within its own handler, as it must when REFRESH runs out. The
/// result counts samples.
#[pmu_case(disposable, own_task, fine_timers)]
#[test_case(=> 2.since("timer-stops-itself", Hang))]
fn timer_refresh() -> Result<usize> {
    let (watch, event) =
        (Stopwatch::start()?, clock(CPU_CLOCK).period(TIMER_PERIOD).open(Target::SELF)?);
    let mut ring = Ring::map(&event)?;
    event.refresh(2)?;
    watch.work(20 * MS)?;
    Ok(ring.samples()?.len())
}
