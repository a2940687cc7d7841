//! Side-band records for an event that watches a whole CPU.

use crate::support::maps::file_with;
use crate::support::rig::*;
use crate::support::worker::Worker;
use harness::prelude::*;
use ring::{Body, Ring};
use workload::{Code, Pages};

#[derive(Clone, Copy)]
enum Action {
    Rename,
    MapCode,
    MapData,
    Fork,
    Exit,
}
use Action::*;

impl Action {
    /// Does it, and counts the records in `ring` that describe it.
    fn records_in(self, ring: &mut Ring) -> Result<usize> {
        let subject = match self {
            Rename => rename([7]).map(|()| 7)?,
            MapCode => Code::map(&file_with(b"code")?)?.address(),
            MapData => Pages::new(1)?.address(0),
            Fork | Exit => held_child(|| Ok(()))?.pid() as u64,
        };
        let describes = |fields: &Body| match (self, fields) {
            (Rename, Body::Comm { task, name }) => {
                *task == own_ids() && *name == subject.to_string()
            }
            (MapCode | MapData, Body::Mmap { task, mapping, .. }) => {
                *task == own_ids()
                    && (mapping.address..mapping.address + mapping.len).contains(&subject)
            }
            (Fork, Body::Fork { task, .. }) | (Exit, Body::Exit { task, .. }) => {
                u64::from(task.0) == subject
            }
            _ => false,
        };
        Ok(fields_of(drain_shared(ring)?).into_iter().filter(describes).count())
    }
}

/// Each flag alone is enough to bring an event on a CPU the records of its kind, while the event is
/// enabled.
#[pmu_case(system_wide)]
#[test_case(flag::COMM, Rename => 1)]
#[test_case(flag::MMAP, MapCode => 1)]
#[test_case(flag::MMAP_DATA, MapData => 1)]
#[test_case(flag::TASK, Fork => 1)]
#[test_case(flag::TASK, Exit => 1)]
#[test_case(flag::COMM | flag::DISABLED, Rename => 0)]
fn side_band_of_cpu(flags: u64, action: Action) -> Result<usize> {
    let event = tracker(flags).open(Target::cpu(pin()?))?;
    action.records_in(&mut Ring::map(&event)?)
}

/// An event that is bound to a CPU gets no record of what happens on another.
#[pmu_case(two_cpus, system_wide)]
#[test_case(-1 => (1, 0); "whole cpu")]
#[test_case(0 => (1, 0); "task")]
fn side_band_of_other_cpu(pid: i32) -> Result<(usize, usize)> {
    let here = pin()?;
    let seen_on = |cpu: usize| {
        let event = tracker(flag::COMM).open(Target { pid, cpu: cpu as i32 })?;
        Rename.records_in(&mut Ring::map(&event)?)
    };
    Ok((seen_on(here)?, seen_on(another_cpu(here)?)?))
}

/// On a CPU each switch gives two records: one from the task that leaves, and one from the task
/// that comes.
#[pmu_case(system_wide)]
#[test_case(=> Holds)]
fn switch_records_of_cpu() -> Result<Holds> {
    let cpu = pin()?;
    let mut worker = Worker::start(|_| Ok(()))?;
    let event = dummy()
        .with(flag::CONTEXT_SWITCH | flag::SAMPLE_ID_ALL)
        .sample(sample::TID)
        .open(Target::cpu(cpu))?;
    let mut ring = Ring::map(&event)?;
    event.during(|| worker.ask(0))??;
    // For each record: whether its task leaves, that task, and the other one.
    let mut switches = Vec::new();
    for record in drain_shared(&mut ring)? {
        let (Body::SwitchCpuWide { next_or_previous }, [ids]) =
            (&record.body, &record.sample_id[..])
        else {
            bail!("{record:?} is not a switch");
        };
        let (first_half, second_half) = (*ids as u32, (*ids >> 32) as u32);
        let own = if cfg!(target_endian = "big") {
            (second_half, first_half)
        } else {
            (first_half, second_half)
        };
        switches.push((record.misc & misc::SWITCH_OUT != 0, own, *next_or_previous));
    }
    let child = (worker.pid() as u32, worker.pid() as u32);
    let brings_child = |pair: &[_]| matches!(*pair, [(true, old, next), (false, new, previous)] if next == child && new == child && previous == old);
    ensure!(
        switches.windows(2).any(brings_child),
        "no pair of records brings {child:?} in: {switches:?}"
    );
    Ok(Holds)
}

/// A switch is marked as a preemption if the task could have gone on, and not if it went to sleep.
#[pmu_case(own_task)]
#[test_case(=> Holds)]
fn preemption_mark() -> Result<Holds> {
    use nix::sys::resource::{UsageWho, getrusage};
    pin()?;
    let event = dummy().with(flag::CONTEXT_SWITCH).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    let mut rival = held_child(|| {
        loop {
            std::thread::yield_now()
        }
    })?;
    rival.link.tell(0)?;
    let preemptions =
        || getrusage(UsageWho::RUSAGE_THREAD).map(|usage| usage.involuntary_context_switches());
    event.enable(Scope::One)?;
    leave_the_cpu()?;
    let before = preemptions()?;
    while preemptions()? == before {
        std::thread::yield_now();
    }
    event.disable(Scope::One)?;
    let marks: Vec<u16> = ring.drain()?.iter().map(|record| record.misc & !misc::MODE).collect();
    let kinds = [0, misc::SWITCH_OUT, misc::SWITCH_OUT | misc::SWITCH_OUT_PREEMPT];
    let has_each_kind = kinds.iter().all(|kind| marks.contains(kind))
        && marks.iter().all(|mark| kinds.contains(mark));
    ensure!(has_each_kind, "a sleep and a preemption gave the marks {marks:x?}");
    Ok(Holds)
}

/// A task that is moved to another CPU and back has migrated twice.
#[pmu_case(kernel_access, two_cpus)]
#[test_case(=> 2)]
fn migrations() -> Result<u64> {
    let here = pin()?;
    let there = another_cpu(here)?;
    let event = switches().config(software::MIGRATIONS).open(Target::SELF)?;
    event.during(|| affinity::pin_to(there).and_then(|()| affinity::pin_to(here)))??;
    Ok(event.count()?)
}

/// A sample names the CPU that it was taken on.
#[pmu_case(own_task, two_cpus)]
#[test_case(=> Holds)]
fn sample_cpu() -> Result<Holds> {
    let (here, event) = (pin()?, fault_sampler().sample(sample::CPU).open(Target::SELF)?);
    let mut ring = Ring::map(&event)?;
    for cpu in [another_cpu(here)?, here] {
        affinity::visit(cpu, || fault(&event, 1))??;
        let seen = ring.samples()?.pop().and_then(|sample| sample.cpu);
        ensure!(seen == Some(cpu as u32), "a sample on CPU {cpu} names {seen:?}");
    }
    Ok(Holds)
}

/// Events of different tasks can share a ring if they are bound to one CPU.
#[pmu_case(own_task)]
#[test_case(=> vec![3])]
fn ring_shared_by_tasks() -> Result<Vec<usize>> {
    let ours = tracker(0).open(pinned_self()?)?;
    let mut worker = Worker::start(|number| rename([number]))?;
    let theirs = tracker(flag::COMM).open(Target { pid: worker.pid(), ..ours.target() })?;
    let mut ring = Ring::map(&ours)?;
    theirs.set_output(std::os::fd::AsRawFd::as_raw_fd(&ours))?;
    worker.ask(3)?;
    names(&ring.drain()?)
}
