//! Clocks, and work that takes a given time.

use crate::support::rig::tracker;
use harness::prelude::*;
use nix::time::{ClockId, clock_getres, clock_gettime};
use std::time::Duration;

/// A millisecond, in the nanoseconds that events count.
pub const MS: u64 = 1_000_000;

/// A period for sampling by a timer. It divides no kernel's tick and is no multiple of one, so the
/// timers cannot all fall into the ticks' work.
pub const TIMER_PERIOD: u64 = 1_600_000;

/// How far this process's time namespace has moved a clock, in nanoseconds. Records have the
/// kernel's own time.
fn namespace_offset(clock: ClockId) -> i64 {
    let name = match clock {
        ClockId::CLOCK_MONOTONIC | ClockId::CLOCK_MONOTONIC_RAW => "monotonic",
        ClockId::CLOCK_BOOTTIME => "boottime",
        _ => return 0,
    };
    let offsets = host::current().read("proc/self/timens_offsets").unwrap_or_default();
    let line = offsets.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let numbers: Vec<i64> =
        line.split_whitespace().filter_map(|number| number.parse().ok()).collect();
    if let [seconds, nanoseconds] = numbers[..] { seconds * 1_000_000_000 + nanoseconds } else { 0 }
}

/// The kernel's own reading of a clock, in nanoseconds.
pub fn now(clock: i32) -> Result<u64> {
    let clock = ClockId::from_raw(clock);
    let offset = namespace_offset(clock);
    Ok((Duration::from(clock_gettime(clock)?).as_nanos() as u64).wrapping_add_signed(-offset))
}

/// Measures how long the row has been on a CPU, by the clock that events use.
pub struct Stopwatch(Event);

impl Stopwatch {
    pub fn start() -> Result<Self> {
        Ok(Self(tracker(0).read_format(format::TIMES).open(Target::SELF)?))
    }

    pub fn elapsed(&self) -> Result<u64> {
        Ok(self.0.read()?.times().0)
    }

    /// Works for so many nanoseconds, nearly all of them in user mode.
    pub fn work(&self, nanoseconds: u64) -> Result<()> {
        const BETWEEN_LOOKS: u64 = 200_000;
        let end = self.elapsed()? + nanoseconds;
        while self.elapsed()? < end {
            workload::spin(BETWEEN_LOOKS);
        }
        Ok(())
    }

    /// Works in steps of a millisecond until `is_done`, and says whether that came within `limit`
    /// nanoseconds.
    pub fn work_until(
        &self,
        limit: u64,
        mut is_done: impl FnMut() -> Result<bool>,
    ) -> Result<bool> {
        let end = self.elapsed()? + limit;
        while !is_done()? {
            if self.elapsed()? > end {
                return Ok(false);
            }
            self.work(MS)?;
        }
        Ok(true)
    }
}

pub fn sleep(nanoseconds: u64) {
    std::thread::sleep(Duration::from_nanos(nanoseconds));
}

fn resolution(clock: ClockId) -> Result<u64> {
    Ok(Duration::from(clock_getres(clock)?).as_nanos() as u64)
}

/// Timers fire when they are due, and not only on ticks.
pub fn fine_timers(host: &Host) -> Gate {
    let is_fine = !host.is_live
        || resolution(ClockId::CLOCK_MONOTONIC).is_ok_and(|nanoseconds| nanoseconds < MS / 100);
    require(
        is_fine,
        "the kernel has no high-resolution timers",
        "boot one with CONFIG_HIGH_RES_TIMERS",
    )
}

/// The middle value, which a few late interrupts do not move.
pub fn median(mut values: Vec<u64>) -> Result<u64> {
    ensure!(values.len() >= 3, "too few values to judge: {values:?}");
    values.sort_unstable();
    Ok(values[values.len() / 2])
}

/// The differences between neighbours.
pub fn gaps(values: &[u64]) -> Vec<u64> {
    values.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])).collect()
}

/// `value` in per cent of `whole`.
pub fn percent(value: u64, whole: u64) -> u64 {
    (value as f64 * 100.0 / whole as f64).round() as u64
}
