//! What must come of an overflow, wherever it falls.

use crate::support::overflow::Overflow;
use crate::support::path::Path;
use crate::support::trial::{PRECISE_PERIOD, Seen, Stage};
use harness::prelude::*;

/// The row's own instructions of user mode, between those that it spins for.
const GLUE: u64 = 60_000;
/// So many instructions lie between an overflow and its interrupt at most.
const SKID: u64 = 2_000;
/// A driver that sets a counter against the wrong earlier value adds more than this.
pub const LEAP: u64 = 1 << 30;

/// An event's samples are not those of its count.
#[derive(Debug, thiserror::Error)]
#[error("a count of {count} has {samples} samples, which should be {wanted:?}")]
pub struct WrongSamples {
    count: u64,
    pub samples: u64,
    pub wanted: std::ops::RangeInclusive<u64>,
}

/// An event has counted far more than a trial has time for.
#[derive(Debug, thiserror::Error)]
#[error("the event's count leapt to {0:#x}")]
pub struct CountTooHigh(u64);

/// A counter of user mode has the row's work, whatever the event beside it was doing.
fn user_counts(stage: &Stage, seen: &Seen) -> Result<()> {
    // The sampler's group stops with it.
    let group_stops = stage.overflow == Overflow::Throttling
        || stage.overflow == Overflow::Leader && stage.path == Path::Disable;
    let calls = if stage.path == Path::Rotation { 4 * seen.period } else { 0 };
    let records = 5000 * seen.samples();
    // A softirq can use up the whole period before the work begins. The group is then throttled,
    // and counts nothing unless it outlives the path.
    let may_not_begin =
        stage.overflow == Overflow::Throttling && seen.came_before_work && seen.in_tail.is_none();
    for (nth, count) in seen.user_counts.iter().enumerate() {
        let least = if nth > 0 && group_stops { u64::from(!may_not_begin) } else { seen.spun };
        let (least, mut most) =
            (least - least / 100, seen.spun + seen.spun / 100 + GLUE + calls + records);
        if is_emulated_power(host::current()) {
            // QEMU counts the kernel's instructions too.
            most = u64::MAX;
        }
        ensure!(
            (least..=most).contains(count),
            "a counter of user mode has {count}, which should be {least} to {most}"
        );
    }
    Ok(())
}

/// Each period of the count has one sample.
fn samples(stage: &Stage, seen: &Seen, count: u64) -> Result<()> {
    let all = seen.samples();
    // By `power-period-count`, which has a row of its own, a new period overflows at once.
    let is_early = stage.path == Path::Period && host::current().cpu.vendor() == Vendor::Power;
    let most = count / seen.period + u64::from(is_early);
    let mut least = count.saturating_sub(SKID) / seen.period;
    // Each stop may cost a sample, and each task that has inherited the event has its own period.
    let stops = match stage.path {
        Path::Fork | Path::Exec | Path::Exit | Path::Rotation | Path::Swap => 2 + most / 4,
        // `overflow-during-read` has a row of its own, and must not make the others unsteady.
        Path::Read if host::current().cpu.is_x86() && !stage.is_strict => 1,
        path => path.stops_the_counter().into(),
    };
    least = least.saturating_sub(stops);
    if !(least..=most).contains(&all) {
        return Err(WrongSamples { count, samples: all, wanted: least..=most }.into());
    }
    Ok(())
}

/// The event overflows as often as `PERF_EVENT_IOC_REFRESH` allowed, and can be started again.
fn refreshed(stage: &Stage, seen: &Seen) -> Result<()> {
    let all = seen.samples();
    let allowed = if stage.path == Path::Refresh { 2 } else { 1 };
    let least = if stage.path.ends_the_event() { 0 } else { allowed };
    ensure!((least..=allowed).contains(&all), "{all} samples came, and {allowed} were allowed");
    let again = seen.after_refresh.unwrap_or(1);
    ensure!(again == 1, "one more overflow was then allowed, and {again} came");
    Ok(())
}

/// A task is trapped if its event overflowed, and else not.
fn traps(stage: &Stage, seen: &Seen) -> Result<()> {
    let (path, tail) = (&seen.in_path, seen.in_tail.as_ref());
    let is_trapped = path.is_trapped || tail.is_some_and(|tail| tail.is_trapped);
    match stage.path {
        // The trap is a child's, or its event is gone before it is sent.
        Path::Exec | Path::Exit => ensure!(!is_trapped, "the child's SIGTRAP came to its parent"),
        Path::Close => ensure!(!is_trapped || path.samples > 0, "a SIGTRAP came with no overflow"),
        Path::Fork => {}
        _ => ensure!(
            path.is_trapped || path.samples == 0 || stage.path == Path::Swap && is_trapped,
            "the overflow sent no SIGTRAP"
        ),
    }
    ensure!(tail.is_none_or(|tail| tail.is_trapped), "the next overflow sent no SIGTRAP");
    Ok(())
}

pub fn judge(stage: &Stage, seen: &Seen) -> Result<()> {
    user_counts(stage, seen)?;
    if let Some(count @ LEAP..) = seen.count {
        // `power-read-overflow` has rows of its own, and must not make the others unsteady.
        let is_known = stage.path == Path::Read && host::current().cpu.vendor() == Vendor::Power;
        return if is_known && !stage.is_strict { Ok(()) } else { Err(CountTooHigh(count).into()) };
    }
    if stage.overflow == Overflow::LastRefresh {
        return refreshed(stage, seen);
    }
    if let Some(tail) = &seen.in_tail {
        ensure!(tail.samples > 0, "the event did not sample again");
    }
    if stage.overflow == Overflow::Sigtrap {
        traps(stage, seen)?;
    }
    if let Some((count, samples)) = seen.precise {
        // The instruction that writes a record may come a little after its period's last.
        let (least, most) = (count / (PRECISE_PERIOD + 32), count / PRECISE_PERIOD);
        ensure!(
            (least.saturating_sub(1)..=most).contains(&samples),
            "the precise event has {samples} samples of {count}, which should be {least} to {most}"
        );
    }
    // A throttled event counts nothing, and IBS counts no ops while it is being served.
    match seen.count {
        Some(count) if !matches!(stage.overflow, Overflow::Throttling | Overflow::Ibs) => {
            samples(stage, seen, count)
        }
        _ => Ok(()),
    }
}
