//! An inherited event while its children live, and their accounts when they die.

use crate::support::hardware::*;
use crate::support::rig::*;
use crate::support::sigio::DUE;
use crate::support::time::*;
use crate::support::worker::Worker;
use harness::Warning;
use harness::prelude::*;
use nix::poll::PollFlags;
use os::process;
use ring::{Body, Ring};
use workload::Pages;

const FAULTS: usize = 4;

/// An inherited event that samples faults, and a child that has its own copy of it.
struct Family {
    event: Event,
    ring: Ring,
    worker: Worker,
    pages: Pages,
    /// While all of a task's events are inherited, the kernel may swap the parent's with the
    /// child's.
    _not_inherited: Event,
}

fn inherited() -> Attr {
    fault_sampler().without(flag::DISABLED).with(flag::INHERIT).sample(sample::TID)
}

impl Family {
    fn new(attr: Attr) -> Result<Self> {
        Self::of(attr.open(pinned_self()?)?)
    }

    fn of(event: Event) -> Result<Self> {
        let (_not_inherited, pages) = (dummy().open(Target::SELF)?, Pages::new(FAULTS)?);
        let ring = Ring::map(&event)?;
        let worker = Worker::start(|count| {
            pages.touch(0..count);
            Ok(())
        })?;
        Ok(Self { event, ring, worker, pages, _not_inherited })
    }

    /// Has the child take its faults, and says how many of them were sampled.
    fn sampled(&mut self) -> Result<usize> {
        self.worker.ask(FAULTS)?;
        Ok(hits(&self.ring.samples()?, &self.pages))
    }
}

/// A child's copy starts in the state of the parent's, and follows the ioctls on it.
#[pmu_case(own_task)]
#[test_case(flag::DISABLED, |_| Ok(()) => 0; "forked while disabled")]
#[test_case(flag::PINNED, |_| Ok(()) => 4; "pinned")]
#[test_case(flag::DISABLED, |event| event.enable(Scope::One) => 4; "enabled later")]
#[test_case(flag::DISABLED, |event| event.enable(Scope::Group) => 4; "enabled as a group")]
#[test_case(0, |event| event.disable(Scope::One) => 0; "disabled later")]
#[test_case(flag::DISABLED, |_| event::switch_own_events(true) => 4; "enabled by prctl")]
#[test_case(0, |_| event::switch_own_events(false) => 0; "disabled by prctl")]
fn live_child(flags: u64, after_fork: fn(&Event) -> event::Result<()>) -> Result<usize> {
    let mut family = Family::new(inherited().with(flags))?;
    after_fork(&family.event)?;
    family.sampled()
}

/// The count includes a child that still lives, and RESET reaches it.
#[pmu_case(own_task)]
#[test_case(=> Holds)]
fn live_child_count() -> Result<Holds> {
    let mut family = Family::new(inherited().with(flag::DISABLED))?;
    family.event.during(|| family.worker.ask(FAULTS))??;
    let (count, samples) = (family.event.count()?, family.ring.samples()?);
    ensure!(hits(&samples, &family.pages) == FAULTS, "the child's faults were not sampled");
    ensure!(
        count == samples.len() as u64,
        "{count} faults were counted, but {} sampled",
        samples.len()
    );
    family.event.reset(Scope::One)?;
    ensure!(family.event.count()? == 0, "RESET left a count");
    Ok(Holds)
}

/// Both times include those of a child, alive or dead, however the event is read.
#[pmu_case(own_task)]
#[test_case(0, false => Holds; "alive")]
#[test_case(0, true => Holds; "dead")]
#[test_case(format::GROUP, false => Holds; "group alive")]
#[test_case(format::GROUP, true => Holds; "group dead")]
fn child_times(format: u64, is_dead: bool) -> Result<Holds> {
    const CHILD_WORK: u64 = 8 * MS;
    pin()?;
    let own = Stopwatch::start()?;
    let start = now(nix::libc::CLOCK_MONOTONIC_RAW)?;
    let event = tracker(flag::INHERIT).read_format(format | format::TIMES).open(Target::SELF)?;
    let mut worker = Worker::start(|_| Stopwatch::start()?.work(CHILD_WORK))?;
    worker.ask(0)?;
    let _alive = if is_dead { worker.dismiss().map(|()| None)? } else { Some(worker) };
    let (enabled, running) = event.read()?.times();
    // The two tasks share one CPU, so together they cannot have run for longer than the row has.
    let possible = CHILD_WORK..=(now(nix::libc::CLOCK_MONOTONIC_RAW)? - start) * 11 / 10;
    let parent = own.elapsed()?;
    ensure!(
        possible.contains(&enabled) && running == enabled,
        "{enabled} and {running} ns, {parent} of them the parent's"
    );
    Ok(Holds)
}

/// A group is inherited whole, and reads as the sum over its tasks.
#[pmu_case(own_task)]
#[test_case(false => Holds; "alive")]
#[test_case(true => Holds; "dead")]
fn inherited_group(is_dead: bool) -> Result<Holds> {
    let leader = inherited()
        .with(flag::DISABLED)
        .read_format(format::GROUP | format::ID)
        .open(pinned_self()?)?;
    let sibling = inherited().period(0).open_in(&leader)?;
    let mut family = Family::of(leader)?;
    family.event.during(|| family.worker.ask(FAULTS))??;
    let _alive =
        if is_dead { family.worker.dismiss().map(|()| None)? } else { Some(family.worker) };
    let samples = family.ring.samples()?;
    ensure!(hits(&samples, &family.pages) == FAULTS, "the child's faults were not sampled");
    let seen: Vec<_> =
        family.event.read()?.values.iter().map(|value| (value.id, value.count)).collect();
    let wanted = [family.event.id()?, sibling.id()?].map(|id| (Some(id), samples.len() as u64));
    ensure!(seen == wanted, "expected the ids and counts {wanted:?}, but saw {seen:?}");
    Ok(Holds)
}

/// A group that has gained a member since a child inherited it cannot be summed.
#[pmu_case(disposable, own_task)]
#[test_case(=> Refused(ECHILD).since("inherited-group-mismatch", Accepted))]
fn group_grown_since_fork() -> Result<Answer> {
    let family = Family::new(inherited().read_format(format::GROUP))?;
    let before = family.event.read();
    let _late = inherited().open_in(&family.event)?;
    Answer::beside(before, || family.event.read())
}

/// One that had lost a member before the child came is the same group in both.
#[pmu_case(own_task)]
#[test_case(=> Accepted)]
fn group_shrunk_before_fork() -> Result<Answer> {
    let leader = inherited().read_format(format::GROUP).open(pinned_self()?)?;
    let _kept = inherited().open_in(&leader)?;
    drop(inherited().open_in(&leader)?);
    let family = Family::of(leader)?;
    Ok(Answer::of(family.event.read()))
}

/// A child's sample wakes whoever waits on the parent's event.
#[pmu_case(own_task)]
#[test_case(=> PollFlags::POLLIN)]
fn child_wakes_reader() -> Result<PollFlags> {
    let mut family = Family::new(inherited().with(flag::DISABLED).wakeup(1))?;
    let (watch, pages) = (Stopwatch::start()?, Pages::new(1)?);
    // The reader must be asleep by the time of the child's fault, so a grandchild of the row takes
    // it a little later.
    let mut late = held_child(|| {
        sleep(5 * MS);
        pages.touch(0..1);
        Ok(())
    })?;
    late.link.tell(0)?;
    family.event.enable(Scope::One)?;
    let mut woken = PollFlags::empty();
    while hits(&family.ring.samples()?, &pages) == 0 && watch.elapsed()? < 1000 * MS {
        woken = family.event.poll(PollFlags::POLLIN, DUE)?;
        ensure!(!woken.is_empty(), "the reader slept through the child's sample");
    }
    Ok(if woken.is_empty() { family.event.poll(PollFlags::POLLIN, DUE)? } else { woken })
}

/// An event whose task has exited does not poll as hung up until its children have gone too.
#[pmu_case(own_task)]
#[whether("it polls as hung up while a child lives, and afterwards")]
#[test_case(=> (false, true))]
fn hang_up_after_last_child() -> Result<(bool, bool)> {
    let (cpu, (held, holder)) = (pin()?, std::os::unix::net::UnixStream::pair()?);
    let mut child = held_child(|| {
        let _not_inherited = dummy().open(Target::SELF)?;
        // The grandchild lives until the row shuts its end of the socket.
        let grandchild = process::Child::fork_survivor(TIMEOUT, |_| {
            std::io::Read::read(&mut &held, &mut [0]).map_or(1, |_| 0)
        })?;
        std::mem::forget(grandchild);
        Ok(())
    })?;
    let event = tracker(flag::INHERIT).open(Target { pid: child.pid(), cpu: cpu as i32 })?;
    let _ring = Ring::map(&event)?;
    child.link.tell(0)?;
    let flags = nix::sys::wait::WaitPidFlag::WEXITED | nix::sys::wait::WaitPidFlag::WNOWAIT;
    nix::sys::wait::waitid(
        nix::sys::wait::Id::Pid(nix::unistd::Pid::from_raw(child.pid())),
        flags,
    )?;
    let while_alive = event.poll(PollFlags::POLLIN, 0)?;
    holder.shutdown(std::net::Shutdown::Both)?;
    Ok((
        while_alive == PollFlags::POLLHUP,
        event.poll(PollFlags::POLLIN, 10 * DUE)? == PollFlags::POLLHUP,
    ))
}

/// With `inherit_stat`, each child leaves a READ record with its own count, even if the kernel
/// swaps the tasks' events.
///
/// After swaps one child may die with the original event, which leaves no record. The result is
/// whether the others did.
#[pmu_case(own_task)]
#[whether("the children left their READ records")]
#[test_case(false => true.since("exit-read-record", false); "own events")]
#[test_case(true => true.since("exit-read-record", false); "swapped events")]
fn read_records(may_swap: bool) -> Result<bool> {
    const CHILDREN: usize = 3;
    let _not_inherited = (!may_swap).then(|| dummy().open(Target::SELF)).transpose()?;
    let event = inherited().with(flag::INHERIT_STAT).open(pinned_self()?)?;
    let mut ring = Ring::map(&event)?;
    let mut workers =
        (0..CHILDREN).map(|_| Worker::start(touch_fresh_pages)).collect::<Result<Vec<_>>>()?;
    let mut records = Vec::new();
    for _ in 0..3 {
        workers.iter_mut().zip(1..).try_for_each(|(worker, faults)| worker.ask(faults))?;
        records.extend(fields_of(ring.drain()?));
    }
    // A younger child holds a copy of the socket to each older one.
    workers.into_iter().rev().try_for_each(Worker::dismiss)?;
    records.extend(fields_of(ring.drain()?));
    let mut accounts = 0;
    for record in &records {
        let Body::Read { task, reading } = record else { continue };
        let is_own =
            |other: &&Body| matches!(other, Body::Sample(sample) if sample.task == Some(*task));
        let sampled = records.iter().filter(is_own).count() as u64;
        ensure!(
            reading.count() == sampled,
            "{task:?} had {sampled} faults sampled, but its record says {reading:?}"
        );
        accounts += 1;
    }
    measured(format!("{accounts} of {CHILDREN} children were accounted for"));
    Ok(accounts >= CHILDREN - usize::from(may_swap))
}

/// Swaps do not mix up the children's times either. The result is the least of them, in per cent of
/// that child's work.
#[pmu_case(own_task)]
#[test_case(=> (90..).since("exit-read-record", 0))]
fn read_record_times() -> Result<u64> {
    const MILLIS: u64 = 3;
    // A stopwatch is an event, and would put an end to the swaps.
    let work = |millis| {
        let end = now(nix::libc::CLOCK_THREAD_CPUTIME_ID)? + millis as u64 * MS;
        while now(nix::libc::CLOCK_THREAD_CPUTIME_ID)? < end {
            workload::spin(WORK / 10);
        }
        Ok(())
    };
    let event = tracker(flag::INHERIT | flag::INHERIT_STAT)
        .read_format(format::TIMES)
        .open(pinned_self()?)?;
    let mut ring = Ring::map(&event)?;
    let mut workers = (0..3).map(|_| Worker::start(work)).collect::<Result<Vec<_>>>()?;
    for _ in 0..3 {
        workers.iter_mut().try_for_each(|worker| worker.ask(MILLIS as usize))?;
    }
    workers.into_iter().rev().try_for_each(Worker::dismiss)?;
    let running = |fields| match fields {
        Body::Read { reading, .. } => reading.running,
        _ => None,
    };
    let least = fields_of(ring.drain()?).into_iter().filter_map(running).min();
    Ok(percent(least.unwrap_or(0), 3 * MILLIS * MS))
}

/// The first page includes the times of children that have exited, as `read` does.
#[pmu_case(own_task)]
#[test_case(=> Holds)]
fn user_page_times_of_child() -> Result<Holds> {
    let mut family = Family::new(inherited().read_format(format::TIMES))?;
    family.sampled()?;
    family.worker.dismiss()?;
    family.event.disable(Scope::One)?;
    // RESET brings the page up to date.
    family.event.reset(Scope::One)?;
    let (page, read) = (family.ring.user_times(), family.event.read()?.times());
    ensure!(
        read.0 > 0 && (page.enabled, page.running) == read,
        "the page has {page:?}, but read gives {read:?}"
    );
    Ok(Holds)
}

/// A child's exec enables its own copy and not the parent's, as `perf stat` needs. The result is
/// whether each was sampled.
#[pmu_case(own_task, procfs)]
#[whether("each of the two tasks is sampled")]
#[test_case(=> (true, false))]
fn enabled_by_exec_of_child() -> Result<(bool, bool)> {
    let _not_inherited = dummy().open(Target::SELF)?;
    let event = inherited().with(flag::DISABLED | flag::ENABLE_ON_EXEC).open(pinned_self()?)?;
    let (mut ring, mut child) = (Ring::map(&event)?, held_child(|| Err(exec_harmlessly()))?);
    release(&mut child)?;
    let is_of = |samples: &[ring::Sample], pid| {
        samples.iter().any(|sample| sample.task == Some((pid, pid)))
    };
    let of_child = is_of(&ring.samples()?, child.pid() as u32);
    touch_fresh_pages(FAULTS)?;
    Ok((of_child, is_of(&ring.samples()?, std::process::id())))
}

/// Events of two PMUs are inherited in another order than they were opened in, and still count
/// through swaps.
#[pmu_case(disposable, counts_cycles)]
#[test_case(=> Holds.since("pmu-list-order", Warning("perf_event_swap_task_ctx_data")))]
fn inherited_from_two_pmus() -> Result<Holds> {
    pin()?;
    let hardware = cycles().with(flag::INHERIT | flag::PINNED).open(Target::SELF)?;
    let software = inherited().period(0).open(Target::SELF)?;
    let mut worker = Worker::start(touch_fresh_pages)?;
    (0..3).try_for_each(|_| worker.ask(100))?;
    ensure!(
        undisturbed_count(&hardware)? > 0 && software.count()? >= 300,
        "the child's work was not counted"
    );
    Ok(Holds)
}
