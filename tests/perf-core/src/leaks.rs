//! An event gives back all that it took, however its life ends.

use crate::support::extensions::{TRAPS, sigtrap};
use crate::support::hardware::*;
use crate::support::rig::*;
use crate::support::time::*;
use crate::support::worker::Worker;
use harness::prelude::*;
use nix::sys::signal::Signal;
use os::process;
use ring::Ring;
use std::os::fd::AsRawFd;

#[derive(Clone, Copy)]
enum Life {
    Mapped,
    Refused,
    ChildDiesFirst,
    ChildOutlivesIt,
    TaskDiesFirst,
    Trapping,
    InCounterGroup,
}
use Life::{ChildDiesFirst, ChildOutlivesIt, InCounterGroup, Mapped, TaskDiesFirst, Trapping};

impl Life {
    /// Opens an event and closes it again.
    fn live(self, attr: Attr) -> Result<()> {
        match self {
            Mapped => drop(Ring::map_pages(&attr.open(Target::SELF)?, 1, ring::Mode::Keep)?),
            // This is refused only once the event has been made.
            Life::Refused => {
                let leader = dummy().open(Target::SELF)?;
                ensure!(
                    attr.with(flag::PINNED).open_in(&leader).is_err(),
                    "a pinned sibling was accepted"
                );
            }
            ChildDiesFirst | ChildOutlivesIt => {
                let event = attr.with(flag::INHERIT).open(Target::SELF)?;
                let worker = Worker::start(|_| Ok(()))?;
                let _still_open = matches!(self, ChildDiesFirst).then_some(event);
                worker.dismiss()?;
            }
            TaskDiesFirst => {
                let worker = Worker::start(|_| Ok(()))?;
                let _event = attr.open(Target::task(worker.pid()))?;
                worker.dismiss()?;
            }
            Trapping => {
                let _mailbox = process::Mailbox::new(Signal::SIGTRAP)?;
                fault(&attr.with(TRAPS).open(Target::SELF)?, 1)?;
            }
            InCounterGroup => {
                let leader = attr.open(Target::SELF)?;
                cycles().open_in(&leader)?;
            }
        }
        Ok(())
    }
}

/// Whether `perf_event_max_stack` can be changed, which it cannot while any event with call chains
/// exists.
fn is_limit_free() -> bool {
    sysctl("perf_event_max_stack")
        .and_then(|limit| Setting::new("perf_event_max_stack", limit ^ 1))
        .is_ok()
}

/// An event is freed when its descriptor and its last user have gone. One with call chains shows
/// that.
#[pmu_case(disposable, root, own_task)]
#[whether("the event is freed")]
#[test_case(Mapped => true)]
#[test_case(Life::Refused => true)]
#[test_case(ChildDiesFirst => true)]
#[test_case(ChildOutlivesIt => true)]
#[test_case(TaskDiesFirst => true)]
#[test_case(Trapping => true.needs(sigtrap))]
fn event_is_freed(life: Life) -> Result<bool> {
    if !is_limit_free() {
        return Err(found_taken("an event with call chains exists already", Shared::OtherUnit));
    }
    life.live(fault_sampler().sample(sample::CALLCHAIN).with(flag::EXCLUDE_CALLCHAIN_KERNEL))?;
    Stopwatch::start()?.work_until(100 * MS, || Ok(is_limit_free()))
}

/// A line of `/proc/meminfo`.
fn kib(name: &str) -> Result<u64> {
    let meminfo = host::current().read("proc/meminfo").context("/proc/meminfo cannot be read")?;
    let line = meminfo
        .lines()
        .find_map(|line| line.strip_prefix(name))
        .with_context(|| format!("meminfo lacks {name}"))?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}

/// The kernel's memory does not grow with the events that have been. The result is bytes for each,
/// in the best of some rounds.
///
/// Memory is freed late, and other work takes some, but neither goes on in every round. Under
/// KASAN, the counters need more than the usual deadline.
#[pmu_case(disposable, own_task, procfs)]
#[test_case(Mapped => 0..=200)]
#[test_case(InCounterGroup => (0..=200).needs(counts_cycles).within_secs(120))]
fn memory_after_events(life: Life) -> Result<u64> {
    const LIVES: u64 = 100;
    let attr = fault_sampler().sample(sample::CALLCHAIN).with(flag::EXCLUDE_CALLCHAIN_KERNEL);
    // This keeps the kernel from switching its hooks on and off for each event, which is slow.
    let _held = fault_sampler().open(Target::SELF)?;
    let mut least = u64::MAX;
    for _ in 0..8 {
        let before = kib("SUnreclaim:")?;
        (0..LIVES).try_for_each(|_| life.live(attr))?;
        sleep(40 * MS);
        least = least.min(kib("SUnreclaim:")?.saturating_sub(before) * 1024 / LIVES);
        if least == 0 {
            break;
        }
    }
    Ok(least)
}

/// A page whose physical address was sampled is freed like any other. The result is the share that
/// stays, in per cent and in the best of some rounds.
#[pmu_case(disposable, kernel_access, procfs)]
#[test_case(=> 0..=50)]
fn pages_after_sampling() -> Result<u64> {
    const KIB: u64 = 2048;
    let anonymous = || -> Result<u64> { Ok(kib("Active(anon):")? + kib("Inactive(anon):")?) };
    let event = fault_sampler()
        .config(software::MINOR_FAULTS)
        .sample(sample::PHYS_ADDR)
        .open(Target::SELF)?;
    let (mut ring, mut least) = (Ring::map(&event)?, u64::MAX);
    for _ in 0..4 {
        let before = anonymous()?;
        drop(fault(&event, KIB as usize * 1024 / ring::page_size())?);
        ensure!(
            ring.samples()?.iter().any(|sample| sample.phys_addr > Some(0)),
            "no address was sampled"
        );
        least = least.min(percent(anonymous()?.saturating_sub(before), KIB));
        if least == 0 {
            break;
        }
    }
    Ok(least)
}

/// A refusal uses up no descriptor.
#[pmu_case(own_task)]
#[test_case(=> 0)]
fn descriptor_after_refusal() -> Result<i32> {
    let next_free = || dummy().open(Target::SELF).map(|event| event.as_raw_fd());
    let before = next_free()?;
    ensure!(dummy().config(0xffff).open(Target::SELF).is_err(), "an unknown event was accepted");
    Ok(next_free()? - before)
}
