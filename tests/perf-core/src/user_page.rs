//! The times in a ring's first page, and the clock that it describes.

use crate::support::rig::*;
use crate::support::time::*;
use crate::support::worker::Worker;
use harness::prelude::*;
use ring::{Mode, Ring};
use workload::time_stamp;

/// The page has the times that `read` gives, and its lock moves on by whole updates.
#[pmu_case(own_task)]
#[test_case(=> Holds)]
fn user_page_times() -> Result<Holds> {
    let event = faults().read_format(format::TIMES).open(Target::SELF)?;
    let ring = Ring::map_pages(&event, 0, Mode::Keep)?;
    let first_lock = ring.user_page().lock;
    fault(&event, 3)?;
    // RESET brings the page up to date.
    event.reset(Scope::One)?;
    let (page, times, read) = (ring.user_page(), ring.user_times(), event.read()?.times());
    ensure!(
        read.0 > 0 && (times.enabled, times.running) == read,
        "the page has {times:?}, but read gives {read:?}"
    );
    ensure!(page.offset == 0, "after RESET the page has the count {}", page.offset);
    ensure!(
        page.lock > first_lock && page.lock % 2 == 0,
        "the lock went from {first_lock} to {}",
        page.lock
    );
    ensure!(!times.can_rdpmc, "a software event offers rdpmc");
    Ok(Holds)
}

/// The page is rewritten when its task comes back to the CPU. The result is whether it has the time
/// from before a sleep.
#[pmu_case(own_task)]
#[whether("the page has at least the time from before the sleep")]
#[test_case(=> true)]
fn user_page_after_sleep() -> Result<bool> {
    let (watch, event) = (
        Stopwatch::start()?,
        faults().without(flag::DISABLED).read_format(format::TIMES).open(Target::SELF)?,
    );
    let ring = Ring::map_pages(&event, 0, Mode::Keep)?;
    watch.work(MS)?;
    let (before, _) = event.read()?.times();
    leave_the_cpu()?;
    Ok(ring.user_times().enabled >= before)
}

/// A task's time stands still while it sleeps. The result is whether another task that updates the
/// page then puts it ahead of `read`.
#[pmu_case(own_task)]
#[whether("the page's time is ahead of read's")]
#[test_case(=> false.since("sleeping-task-time", true))]
fn user_page_of_sleeping_task() -> Result<bool> {
    let mut worker = Worker::start(|_| touch_fresh_pages(1))?;
    let event = faults()
        .without(flag::DISABLED)
        .read_format(format::TIMES)
        .open(Target::task(worker.pid()))?;
    let ring = Ring::map_pages(&event, 0, Mode::Keep)?;
    worker.ask(0)?;
    sleep(5 * MS);
    event.reset(Scope::One)?;
    let (in_page, (read, _)) = (ring.user_times().enabled, event.read()?.times());
    ensure!(in_page > 0, "the page has no time, though the task has run");
    measured(format!("the page gives {in_page} ns, and read() {read}"));
    Ok(in_page > read)
}

/// The page says which layout it has: its capabilities are bits of their own, and its size reaches
/// at least to `time_mask`.
#[pmu_case(own_task)]
#[test_case(=> 96..=1024)]
fn user_page_layout() -> Result<u64> {
    let page = Ring::map_pages(&dummy().open(Target::SELF)?, 0, Mode::Keep)?.user_times();
    ensure!(
        page.bit0_and_deprecated == (false, true),
        "cap_bit0 and its mark are {:?}",
        page.bit0_and_deprecated
    );
    Ok(page.known_bytes.into())
}

fn readable_clock(host: &Host) -> Gate {
    own_task(host)?;
    let offers_clock = || {
        let ring =
            dummy().open(Target::SELF).and_then(|event| Ring::map_pages(&event, 0, Mode::Keep));
        ring.map_or(true, |ring| ring.user_times().has_time)
    };
    let is_known = host.cpu.is_x86() || cfg!(target_arch = "aarch64");
    require(
        is_known && (!host.is_live || offers_clock()),
        "the scheduler's clock is no counter that user mode can read, such as a stable TSC",
        use_the_lab("zen4"),
    )
}

/// Rounding differs a little between the kernel's conversion and the page's.
const SLACK: u64 = 2000;

/// The page's constants turn the time-stamp counter into the time of samples.
#[pmu_case(readable_clock)]
#[test_case(=> Holds)]
fn user_page_clock() -> Result<Holds> {
    let (_, event) = (pin()?, fault_sampler().sample(sample::TIME).open(Target::SELF)?);
    let mut ring = Ring::map(&event)?;
    let (start, _, end) = (time_stamp(), fault(&event, 1)?, time_stamp());
    let (clock, time) = (
        ring.user_times(),
        ring.samples()?.pop().and_then(|sample| sample.time).context("no sample came")?,
    );
    ensure!(clock.has_time_zero, "the page has cap_user_time, but not cap_user_time_zero");
    let possible = clock.time_of(start) - SLACK..=clock.time_of(end) + SLACK;
    ensure!(possible.contains(&time), "the sample's time is {time}, outside {possible:?}");
    Ok(Holds)
}

/// They also bring the page's time enabled up to the present, with no system call.
#[pmu_case(readable_clock)]
#[test_case(=> Holds)]
fn user_page_time_enabled() -> Result<Holds> {
    let (_, watch, event) =
        (pin()?, Stopwatch::start()?, tracker(0).read_format(format::TIMES).open(Target::SELF)?);
    let ring = Ring::map_pages(&event, 0, Mode::Keep)?;
    watch.work(MS)?;
    loop {
        let (lock, (before, _)) = (ring.user_page().lock, event.read()?.times());
        let (enabled, (after, _)) =
            (ring.user_times().enabled_at(time_stamp()), event.read()?.times());
        // The kernel rewrites the page whenever the task comes back to the CPU. Its documentation
        // says to read again.
        if ring.user_page().lock == lock {
            ensure!(
                (before - SLACK..=after + SLACK).contains(&enabled),
                "{enabled} is not between {before} and {after}"
            );
            return Ok(Holds);
        }
    }
}

/// An event with a clock of its own is not offered that of the scheduler. Only x86 makes that
/// difference.
#[pmu_case(x86, readable_clock)]
#[whether("the page offers the scheduler's clock")]
#[test_case(=> false)]
fn user_page_of_other_clock() -> Result<bool> {
    let event = dummy().clock(nix::libc::CLOCK_MONOTONIC).open(Target::SELF)?;
    Ok(Ring::map_pages(&event, 0, Mode::Keep)?.user_times().has_time_zero)
}
