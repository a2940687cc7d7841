//! What becomes of an event across fork, clone and exec.

use crate::support::extensions::{inherit_sample_read, inherit_thread, remove_on_exec};
use crate::support::rig::*;
use harness::prelude::*;
use nix::sys::ptrace;
use nix::sys::signal::Signal;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::Pid;
use ring::{Body, Record, Ring, Sample};
use std::ops::Range;
use workload::Pages;

const FAULTS: usize = 6;

#[derive(Clone, Copy)]
enum Offspring {
    Process,
    Thread,
    Grandchild,
}
use Offspring::*;

impl Offspring {
    /// Has a new task take [`FAULTS`] faults, and says at which addresses.
    fn fault(self) -> Result<Range<u64>> {
        let touch = |pages: &Pages| {
            pages.touch(0..FAULTS);
            Ok(())
        };
        let in_child = |work: &dyn Fn() -> Result<()>| release(&mut held_child(work)?);
        let on_fresh_pages = |work: &dyn Fn(&Pages) -> Result<()>| {
            let pages = Pages::new(FAULTS)?;
            work(&pages).map(|()| pages.address(0)..pages.address(FAULTS))
        };
        match self {
            Process => on_fresh_pages(&|pages| in_child(&|| touch(pages))),
            Grandchild => on_fresh_pages(&|pages| in_child(&|| in_child(&|| touch(pages)))),
            Thread => on_thread(move || on_fresh_pages(&touch)),
        }
    }
}

/// What an event saw while a new task faulted.
struct Family {
    event: Event,
    /// How many samples there were in all, the row's own included.
    total: usize,
    /// Those of the new task's deliberate faults.
    offspring: Vec<Sample>,
}

fn family(attr: Attr, offspring: Offspring) -> Result<Family> {
    let event = attr.sample(sample::TID).open(pinned_self()?)?;
    let mut ring = Ring::map(&event)?;
    let _own_page = fault(&event, 1)?;
    let addresses = event.during(|| offspring.fault())??;
    let mut samples = ring.samples()?;
    let total = samples.len();
    ensure!(total > 0, "not even the row's own fault was sampled");
    samples.retain(|sample| {
        sample.addr.is_some_and(|at| addresses.contains(&at))
            && sample.task.is_some_and(|(_, tid)| tid != std::process::id())
    });
    Ok(Family { event, total, offspring: samples })
}

/// With `inherit` an event follows every new task, and with `inherit_thread` as well only new
/// threads.
#[pmu_case(own_task)]
#[test_case(0, Process => 0; "not by default process")]
#[test_case(0, Thread => 0; "not by default thread")]
#[test_case(flag::INHERIT, Process => 6; "process")]
#[test_case(flag::INHERIT, Thread => 6; "thread")]
#[test_case(flag::INHERIT, Grandchild => 6; "grandchild")]
#[test_case(flag::INHERIT | flag::INHERIT_THREAD, Process => 0.needs(inherit_thread); "threads only process")]
#[test_case(flag::INHERIT | flag::INHERIT_THREAD, Thread => 6.needs(inherit_thread); "threads only thread")]
fn inherit(flags: u64, offspring: Offspring) -> Result<usize> {
    Ok(family(fault_sampler().with(flags), offspring)?.offspring.len())
}

/// The count of an inherited event includes children that have exited.
#[pmu_case(own_task)]
#[test_case(=> Holds)]
fn inherited_count() -> Result<Holds> {
    let Family { event, total, offspring } = family(fault_sampler().with(flag::INHERIT), Process)?;
    let count = event.count()?;
    ensure!(offspring.len() == FAULTS, "{} of the child's faults were sampled", offspring.len());
    ensure!(count == total as u64, "{count} faults were counted, but {total} sampled");
    Ok(Holds)
}

/// A child's sample has the id of the event that was opened, and the stream id of the child's own
/// copy.
#[pmu_case(own_task)]
#[test_case(=> Holds)]
fn inherited_ids() -> Result<Holds> {
    // While all of a task's events are inherited, the kernel may swap the parent's with the
    // child's.
    let _not_inherited = dummy().open(Target::SELF)?;
    let seen = family(
        fault_sampler().with(flag::INHERIT).sample(sample::ID | sample::STREAM_ID),
        Process,
    )?;
    let (id, first) =
        (Some(seen.event.id()?), seen.offspring.first().context("the child was not sampled")?);
    ensure!(
        first.id == id && first.stream_id > id,
        "the event is {id:?}, but the child's sample {first:?}"
    );
    Ok(Holds)
}

/// The count in an inherited event's sample is that of the sampled thread alone.
#[pmu_case(own_task, inherit_sample_read)]
#[test_case(=> Holds)]
fn inherited_sample_read() -> Result<Holds> {
    let event = fault_sampler()
        .with(flag::INHERIT)
        .sample(sample::READ | sample::TID)
        .open(pinned_self()?)?;
    let mut ring = Ring::map(&event)?;
    fault(&event, FAULTS)?;
    event.during(|| Process.fault())??;
    let (theirs, ours): (Vec<_>, Vec<_>) = ring
        .samples()?
        .into_iter()
        .partition(|sample| sample.task.is_some_and(|(pid, _)| pid != std::process::id()));
    for samples in [theirs, ours] {
        let counts: Vec<u64> =
            samples.iter().flat_map(|sample| &sample.reading).map(|read| read.count()).collect();
        let by_ones = counts.iter().copied().eq(1..=counts.len() as u64);
        ensure!(counts.len() >= FAULTS && by_ones, "one task's counts were {counts:?}");
    }
    Ok(Holds)
}

/// Counts in an inherited event's samples are refused without the thread id that tells whose they
/// are.
#[pmu_case(own_task)]
#[test_case(=> Refused(EINVAL))]
fn inherited_read_without_tid() -> Result<Answer> {
    let reads = dummy().sample(sample::READ);
    open_beside(reads, reads.with(flag::INHERIT), Target::SELF)
}

/// The records of a child that renames itself and then runs this program again, to no effect.
fn records_across_exec(flags: u64) -> Result<Vec<Record>> {
    let mut child = held_child(|| {
        rename([0])?;
        Err(exec_harmlessly())
    })?;
    let event = tracker(flag::COMM | flag::MMAP | flags).open(Target::task(child.pid()))?;
    let mut ring = Ring::map(&event)?;
    release(&mut child)?;
    Ok(ring.drain()?)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Active {
    Before,
    After,
    Throughout,
    Never,
}
use Active::*;

/// An event survives exec, unless it asks to start or to end there.
#[pmu_case(own_task, procfs)]
#[test_case(0 => Throughout; "by default")]
#[test_case(flag::DISABLED | flag::ENABLE_ON_EXEC => After; "enable on exec")]
#[test_case(flag::REMOVE_ON_EXEC => Before.needs(remove_on_exec))]
fn across_exec(flags: u64) -> Result<Active> {
    let records = records_across_exec(flags)?;
    let saw_rename =
        records.iter().any(|record| matches!(&record.body, Body::Comm { name, .. } if name == "0"));
    let saw_program = records.iter().any(|record| matches!(record.body, Body::Mmap { .. }));
    Ok(match (saw_rename, saw_program) {
        (true, true) => Throughout,
        (true, false) => Before,
        (false, true) => After,
        (false, false) => Never,
    })
}

/// An event that exec enables counts from the new program's first instruction, and not from its
/// first context switch. The result is how many of that program's faults it missed.
#[pmu_case(own_task, procfs)]
#[test_case(=> 0)]
fn enabled_at_once_by_exec() -> Result<i64> {
    let mut child = held_child(|| Err(exec_harmlessly()))?;
    let target = Target::task(child.pid());
    let witness = faults().period(1).with(flag::COMM).without(flag::DISABLED).open(target)?;
    let event = faults().with(flag::ENABLE_ON_EXEC).open(target)?;
    let mut ring = Ring::map(&witness)?;
    // `release` would wake when exec closes the link, and so cause the very switch that hides the
    // defect.
    child.link.tell(0)?;
    let pid = Pid::from_raw(child.pid());
    let ending = waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT)?;
    ensure!(ending == WaitStatus::Exited(pid, 0), "the child ended with {ending:?}");
    let since_exec =
        ring.drain()?.into_iter().skip_while(|record| !matches!(record.body, Body::Comm { .. }));
    let taken = since_exec.filter_map(Record::into_sample).count() as i64;
    ensure!(taken > 0, "the new program took no fault");
    Ok(taken - event.count()? as i64)
}

/// The COMM record of an exec is marked as such, and that of a mere rename is not.
#[pmu_case(own_task, procfs)]
#[whether("each COMM record is marked as an exec's")]
#[test_case(=> vec![false, true])]
fn comm_exec() -> Result<Vec<bool>> {
    let names = records_across_exec(flag::COMM_EXEC)?
        .into_iter()
        .filter(|record| matches!(record.body, Body::Comm { .. }));
    Ok(names.map(|record| record.misc & misc::COMM_EXEC != 0).collect())
}

/// When exec removes a group's leader, a sibling that stays goes on counting its own task, and no
/// other. The result is how many more faults it counted than an event outside the group.
#[pmu_case(disposable, own_task, procfs, remove_on_exec)]
#[test_case(=> 0.since("exec-detaches-group", 1..))]
fn sibling_across_exec() -> Result<u64> {
    pin()?;
    let mut child = held_child(|| Err(exec_harmlessly()))?;
    // A child that is still starting up takes faults, which only the events that are already open
    // would see.
    let pid = stop_with_ptrace(&child)?;
    let (counting, target) = (faults().without(flag::DISABLED), Target::task(child.pid()));
    let leader = counting.with(flag::REMOVE_ON_EXEC).open(target)?;
    let sibling = counting.open_in(&leader)?;
    let witness = counting.open(target)?;

    child.link.tell(0)?;
    ptrace::cont(pid, None)?;
    let stop = waitpid(pid, None)?;
    ensure!(
        stop == WaitStatus::Stopped(pid, Signal::SIGTRAP),
        "the child did not stop after exec: {stop:?}"
    );
    // A sibling that was not switched out with its task would count these.
    touch_fresh_pages(FAULTS)?;
    ptrace::detach(pid, None)?;
    child.finish()?;

    let (until_exec, of_sibling, in_all) = (leader.count()?, sibling.count()?, witness.count()?);
    ensure!(
        until_exec < in_all,
        "the leader counted {until_exec} of {in_all} faults, so exec did not remove it"
    );
    ensure!(of_sibling >= in_all, "the sibling counted only {of_sibling} of {in_all} faults");
    Ok(of_sibling - in_all)
}
