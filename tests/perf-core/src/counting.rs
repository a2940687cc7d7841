//! Counts, read formats, and the enabled and running times.

use crate::support::extensions::lost_samples;
use crate::support::rig::*;
use harness::prelude::*;
use nix::sys::resource::{UsageWho, getrusage};

const FAULTS: usize = 7;
const WORD: usize = size_of::<u64>();

/// Seven first writes to fresh pages are seven minor faults in user mode, and nothing else.
#[pmu_case(own_task)]
#[test_case(faults() => 7; "page faults")]
#[test_case(faults().config(software::MINOR_FAULTS) => 7; "minor faults")]
#[test_case(faults().period(2) => 7; "while sampling")]
#[test_case(faults().with(flag::PINNED) => 7; "pinned")]
#[test_case(faults().with(flag::EXCLUSIVE) => 7; "exclusive")]
#[test_case(dummy() => 0; "dummy")]
#[test_case(faults().without(flag::EXCLUDE_KERNEL).with(flag::EXCLUDE_USER) => 0.needs(kernel_access); "kernel only")]
fn count(attr: Attr) -> Result<u64> {
    let witness = faults().open(Target::SELF)?;
    let event = attr.open(Target::SELF)?;
    witness.during(|| fault(&event, FAULTS))??;
    ensure!(witness.count()? >= FAULTS as u64, "the faults were not counted at all");
    Ok(event.count()?)
}

/// A fault that the kernel takes on the task's behalf counts as kernel activity.
#[pmu_case(kernel_access)]
#[test_case(flag::EXCLUDE_USER => 1)]
#[test_case(flag::EXCLUDE_KERNEL => 0)]
fn fault_in_kernel(exclude: u64) -> Result<u64> {
    use std::io::Read;
    // The allocator maps a buffer this large afresh, so its middle has never been touched.
    const UNTOUCHED_BYTES: usize = 64 << 20;
    let (mut zeros, mut buffer) = (std::fs::File::open("/dev/zero")?, vec![0u8; UNTOUCHED_BYTES]);
    let byte = &mut buffer[UNTOUCHED_BYTES / 2..][..1];
    let witness = fault_sampler().without(USER_ONLY).open(Target::SELF)?;
    let event = fault_sampler().without(USER_ONLY).with(exclude).open(Target::SELF)?;
    let (mut all, mut filtered) = (ring::Ring::map(&witness)?, ring::Ring::map(&event)?);
    witness.during(|| event.during(|| zeros.read_exact(byte)))???;
    let hits = |ring: &mut ring::Ring| -> Result<u64> {
        Ok(
            ring.samples()?
                .iter()
                .filter(|sample| sample.addr == Some(byte.as_ptr() as u64))
                .count() as u64,
        )
    };
    ensure!(hits(&mut all)? == 1, "an event that excludes nothing did not see the fault once");
    hits(&mut filtered)
}

/// The count of context switches agrees with the scheduler's own.
#[pmu_case(kernel_access)]
#[test_case(=> Holds)]
fn context_switches() -> Result<Holds> {
    const SLEEPS: u64 = 3;
    let switches = || {
        let usage = getrusage(UsageWho::RUSAGE_THREAD);
        usage.map(|usage| {
            (usage.voluntary_context_switches() + usage.involuntary_context_switches()) as u64
        })
    };
    let event = dummy().config(software::CONTEXT_SWITCHES).without(USER_ONLY).open(Target::SELF)?;
    let before = switches()?;
    event.during(|| (0..SLEEPS).try_for_each(|_| leave_the_cpu()))??;
    let (possible, count) = (SLEEPS..=switches()? - before, event.count()?);
    ensure!(possible.contains(&count), "counted {count}, outside {possible:?}");
    Ok(Holds)
}

/// `read` gives the words that `read_format` selects, in order. The event leads a group of two.
#[pmu_case(own_task)]
#[test_case(0 => 1; "plain")]
#[test_case(format::ENABLED => 2)]
#[test_case(format::RUNNING => 2)]
#[test_case(format::ID => 2)]
#[test_case(format::LOST => 2.needs(lost_samples))]
#[test_case(format::TIMES | format::ID => 4)]
#[test_case(format::TIMES | format::ID | format::LOST => 5.needs(lost_samples))]
#[test_case(format::GROUP => 3)]
#[test_case(format::GROUP | format::ID => 5)]
#[test_case(format::GROUP | format::TIMES => 5)]
#[test_case(format::GROUP | format::TIMES | format::ID | format::LOST => 9.needs(lost_samples))]
fn read_format(bits: u64) -> Result<usize> {
    let leader = faults().read_format(bits).open(Target::SELF)?;
    let sibling = tracker(0).open_in(&leader)?;
    fault(&leader, FAULTS)?;
    let reading = leader.read()?;
    for (value, (member, count)) in
        reading.values.iter().zip([(&leader, FAULTS as u64), (&sibling, 0)])
    {
        let id = member.id()?;
        ensure!(value.count == count, "a count should be {count} in {reading:?}");
        ensure!(value.id.is_none_or(|read| read == id), "an id should be {id} in {reading:?}");
        ensure!(value.lost.is_none_or(|lost| lost == 0), "nothing was lost, yet {reading:?}");
    }
    ensure!(
        reading.enabled != Some(0) && reading.running != Some(0),
        "no time passed in {reading:?}"
    );
    Ok(leader.read_bytes(64 * WORD)?.len() / WORD)
}

/// A reading is never cut short: a buffer one byte too small is refused.
#[pmu_case(own_task)]
#[test_case(0, 1 => Refused(ENOSPC); "plain")]
#[test_case(format::GROUP, 3 => Refused(ENOSPC); "group")]
fn short_read(bits: u64, words: usize) -> Result<Answer> {
    let leader = dummy().read_format(bits).open(Target::SELF)?;
    let _sibling = dummy().open_in(&leader)?;
    Answer::beside(leader.read_bytes(words * WORD), || leader.read_bytes(words * WORD - 1))
}

/// How an event's two times moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Times {
    Still,
    Together,
    EnabledOnly,
    Apart(u64, u64),
}
use Times::*;

/// How the times of `event` move while the task works.
fn movement(event: &Event) -> Result<Times> {
    let witness = tracker(0).read_format(format::TIMES).open(Target::SELF)?;
    let (before, start) = (event.read()?.times(), witness.read()?.times());
    // The scheduler's clock may be as coarse as a tick.
    while witness.read()?.times() == start {
        workload::spin(workload::SPIN_TURN);
    }
    let after = event.read()?.times();
    Ok(match (after.0.wrapping_sub(before.0), after.1.wrapping_sub(before.1)) {
        (0, 0) => Still,
        (_, 0) => EnabledOnly,
        (enabled, running) if enabled == running => Together,
        (enabled, running) => Apart(enabled, running),
    })
}

/// A software event runs for all the time that it and its leader are enabled, and for no other.
#[pmu_case(own_task)]
#[test_case(true, true => Together; "enabled")]
#[test_case(true, false => Still; "disabled")]
#[test_case(false, true => Still; "leader disabled")]
fn times(leader_enabled: bool, enabled: bool) -> Result<Times> {
    let leader = tracker(0).open(Target::SELF)?;
    let event = tracker(0).read_format(format::TIMES).open_in(&leader)?;
    for (member, stays_enabled) in [(&leader, leader_enabled), (&event, enabled)] {
        if !stays_enabled {
            member.disable(Scope::One)?;
        }
    }
    movement(&event)
}

/// An event that is bound to a CPU runs only while its task is there, but is enabled wherever the
/// task runs.
#[pmu_case(own_task)]
#[test_case(true => Together; "own cpu")]
#[test_case(false => EnabledOnly.needs(two_cpus); "other cpu")]
fn times_on_cpu(own: bool) -> Result<Times> {
    let here = pin()?;
    let cpu = host::current()
        .usable_cpus()
        .into_iter()
        .find(|cpu| (*cpu == here) == own)
        .context("no such CPU")?;
    movement(&tracker(0).read_format(format::TIMES).open(Target { pid: 0, cpu: cpu as i32 })?)
}

/// An event on another task counts that task's faults, and keeps the count once the task has gone.
#[pmu_case(own_task)]
#[test_case(=> Holds)]
fn count_of_another_task() -> Result<Holds> {
    let mut child = held_child(|| touch_fresh_pages(FAULTS))?;
    let event = fault_sampler().sample(sample::TID).open(Target::task(child.pid()))?;
    let mut ring = ring::Ring::map(&event)?;
    event.enable(Scope::One)?;
    release(&mut child)?;
    let (samples, count, pid) = (ring.samples()?, event.count()?, child.pid() as u32);
    ensure!(
        samples.iter().all(|sample| sample.task == Some((pid, pid))),
        "another task than {pid} was sampled"
    );
    ensure!(
        samples.len() >= FAULTS && count == samples.len() as u64,
        "{count} counted, {} sampled",
        samples.len()
    );
    Ok(Holds)
}

/// An event on a CPU sees the faults of a task that runs there.
#[pmu_case(system_wide)]
#[test_case(=> 7..)]
fn count_on_cpu() -> Result<u64> {
    let event = faults().open(Target::cpu(pin()?))?;
    fault(&event, FAULTS)?;
    Ok(event.count()?)
}
