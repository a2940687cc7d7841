//! Runs an event until it has given the evidence that a row needs, and no longer.

use crate::support::unit::*;
use harness::prelude::*;
use os::process;
use os::trace::{self, Action, Seen};
use ring::{Body, Ring, Sample};
use std::time::{Duration, Instant};
use workload::x86::long_loop;

/// Half of a row's deadline.
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// After this many whole periods, counted in the unit's own events, a sample is overdue.
const OVERDUE: u64 = 4;

/// Pins the row, and sees the unit accept a valid event and run at a long period.
///
/// That is every row's twin. It also warms the unit: on silicon a first fetch event at the shortest
/// period has been seen to give no samples.
pub fn prepare(unit: Unit) -> Result<Target> {
    let target = Target::cpu(pin()?);
    unit.calm()?
        .open(target)
        .context("the valid twin was refused")?
        .during(|| long_loop(2 * CALM_PERIOD))?;
    Ok(target)
}

/// Ends the row if a pinned event does not have the unit.
fn ensure_on_unit(event: &Event) -> Result<()> {
    match event.try_read()? {
        Some(reading) if reading.running != Some(0) => Ok(()),
        _ => Err(found_taken("the event never got its IBS unit", Shared::OtherUnit)),
    }
}

/// Fails at once if the unit gives no sample even for the plainest event, so that no row waits for
/// its own.
pub fn ensure_samples(unit: Unit) -> Result<()> {
    /// Even a core that needs one fetch for sixteen instructions is many periods further on by
    /// then.
    const TIMEOUT_IN_PERIODS: u64 = 128;
    if system_wide(host::current()).is_err() {
        return Ok(());
    }
    let event = unit.calm()?.open(Target::cpu(pin()?)).context("the valid twin was refused")?;
    let ring = Ring::map(&event)?;
    event.refresh(1)?;
    for _ in 0..TIMEOUT_IN_PERIODS {
        long_loop(CALM_PERIOD);
        if !ring.is_empty() {
            return Ok(());
        }
    }
    ensure_on_unit(&event)?;
    Err(harness::broken_unit(format!(
        "ibs_{unit} gives no sample, though its plainest event ran: was the interrupt lost?"
    )))
}

/// An enabled event and its ring.
pub struct Sampler {
    pub event: Event,
    ring: Ring,
    limit: usize,
    start: Instant,
    pub samples: Vec<Sample>,
    /// How often the kernel has started the event again after throttling it.
    pub unthrottlings: usize,
}

impl Sampler {
    /// Starts the event. The kernel stops it after `limit` samples, which keeps an interrupt storm
    /// short.
    pub fn start(event: Event, limit: usize) -> Result<Self> {
        let is_fetch = Fetch.pmu().is_ok_and(|pmu| pmu.kind == event.attr().kind);
        // An ordinary user's event has `swfilt` set. That row has made the check while it still
        // could.
        if event.attr().config2 == 0 || event.target() != Target::SELF {
            ensure_samples(if is_fetch { Fetch } else { Op })?;
        }
        let ring = Ring::map(&event)?;
        event.refresh(limit as i32)?;
        trace::step(|| {
            let missing_caches = event.attr().samples(sample::RAW);
            let records = limit as u32;
            (Action::Await { event: event.name(), records, missing_caches }, Seen::Nothing)
        });
        Ok(Self { event, ring, limit, start: Instant::now(), samples: vec![], unthrottlings: 0 })
    }

    /// Takes in new samples, and says whether more can be expected in the time that is left.
    pub fn poll(&mut self) -> Result<bool> {
        if !self.ring.is_empty() {
            for record in self.ring.drain()? {
                match record.body {
                    Body::Sample(sample) => self.samples.push(*sample),
                    Body::Unthrottle { .. } => self.unthrottlings += 1,
                    _ => {}
                }
            }
        }
        let in_time = self.start.elapsed() < TIME_LIMIT;
        if !in_time {
            ensure_on_unit(&self.event)?;
            let waited = process::scheduling::time_kept_waiting(std::process::id() as i32)
                .unwrap_or_default();
            if waited > TIME_LIMIT / 2 {
                disturbed("other tasks had the CPU for most of the time");
            }
        }
        Ok(in_time && self.samples.len() < self.limit)
    }

    /// Repeats `work` until the limit of samples is reached.
    pub fn fill(mut self, mut work: impl FnMut()) -> Result<Vec<Sample>> {
        while self.poll()? {
            work();
        }
        ensure!(
            self.samples.len() >= self.limit,
            "only {} of {} samples came in {TIME_LIMIT:?}",
            self.samples.len(),
            self.limit
        );
        Ok(self.samples)
    }

    /// Spins until a sample comes, or is overdue for an event whose period is `period`.
    pub fn await_first(&mut self, period: u64) -> Result<()> {
        const STEPS_PER_PERIOD: u64 = 64;
        let mut steps = 0;
        while self.poll()? && self.samples.is_empty() {
            long_loop(period.max(CALM_PERIOD / 16) / STEPS_PER_PERIOD);
            steps += 1;
            // Only a model makes instructions equal the unit's events, and the driver counts those
            // only when it stops.
            if steps % (OVERDUE * STEPS_PER_PERIOD) == 0 && self.ring.is_empty() {
                ensure_on_unit(&self.event)?;
                self.event.disable(Scope::One)?;
                if self.event.count()? >= OVERDUE * period {
                    return self.poll().map(drop);
                }
                self.event.enable(Scope::One)?;
            }
        }
        Ok(())
    }

    pub fn periods(&self) -> Vec<u64> {
        self.samples.iter().filter_map(|sample| sample.period).collect()
    }
}

/// `count` samples of `attr`, taken while `work` repeats.
pub fn samples_of(
    attr: Attr,
    target: Target,
    count: usize,
    work: impl FnMut(),
) -> Result<Vec<Sample>> {
    Sampler::start(attr.open(target)?, count)?.fill(work)
}

/// Work in which most ops are loads that miss every cache.
pub fn miss_caches(word: &u64) {
    workload::x86::mostly_loads(word, 64);
}
