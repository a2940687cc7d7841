//! Who may join a group, and how its members count together.

use crate::support::rig::*;
use harness::prelude::*;
use nix::libc::CLOCK_MONOTONIC;
use std::fs::File;
use std::os::fd::AsRawFd;

const FAULTS: usize = 5;

/// Only a leader can be pinned or exclusive, and a group has one clock.
#[pmu_case(own_task)]
#[test_case(dummy().with(flag::PINNED) => Refused(EINVAL); "pinned")]
#[test_case(dummy().with(flag::EXCLUSIVE) => Refused(EINVAL); "exclusive")]
#[test_case(dummy().clock(CLOCK_MONOTONIC) => Refused(EINVAL); "other clock")]
fn group_member(attr: Attr) -> Result<Answer> {
    attr.open(Target::SELF).context("the event was refused even on its own")?;
    let leader = dummy().open(Target::SELF)?;
    Answer::beside(dummy().open_in(&leader), || attr.open_in(&leader))
}

#[derive(Clone, Copy)]
enum Leader {
    OnOneCpu,
    OfAnotherTask,
    ItselfASibling,
    NotAnEvent,
    NotOpen,
}
use Leader::*;

/// The group's descriptor must be that of a leader with the same task and CPU.
#[pmu_case(own_task)]
#[test_case(OnOneCpu => Refused(EINVAL))]
#[test_case(OfAnotherTask => Refused(EINVAL))]
#[test_case(ItselfASibling => Refused(EINVAL))]
#[test_case(NotAnEvent => Refused(EBADF))]
#[test_case(NotOpen => Refused(EBADF))]
fn group_leader(leader: Leader) -> Result<Answer> {
    let (proper, child) = (dummy().open(Target::SELF)?, held_child(|| Ok(()))?);
    let improper: Box<dyn AsRawFd> = match leader {
        OnOneCpu => Box::new(dummy().open(pinned_self()?)?),
        OfAnotherTask => Box::new(dummy().open(Target::task(child.pid()))?),
        ItselfASibling => Box::new(dummy().open_in(&proper)?),
        NotAnEvent => Box::new(File::open("/dev/null")?),
        NotOpen => Box::new(i32::MAX),
    };
    Answer::beside(dummy().open_in(&proper), || {
        dummy().open_with(Target::SELF, improper.as_raw_fd(), open::CLOEXEC)
    })
}

/// A disabled leader and an enabled sibling, both counting faults.
fn pair() -> Result<(Event, Event)> {
    let leader = faults().read_format(format::GROUP).open(Target::SELF)?;
    let sibling = faults().without(flag::DISABLED).read_format(format::GROUP).open_in(&leader)?;
    Ok((leader, sibling))
}

fn counts(member: &Event) -> Result<Vec<u64>> {
    Ok(member.read()?.values.iter().map(|value| value.count).collect())
}

/// A sibling counts only while its leader is enabled, and either member reads the whole group,
/// leader first.
#[pmu_case(own_task)]
#[test_case(=> vec![5, 5, 0])]
fn group_counts_together() -> Result<Vec<u64>> {
    let (leader, sibling) = pair()?;
    let _silent = tracker(0).open_in(&leader)?;
    touch_fresh_pages(FAULTS)?;
    fault(&leader, FAULTS)?;
    touch_fresh_pages(FAULTS)?;
    ensure!(counts(&leader)? == counts(&sibling)?, "the members disagree about the group");
    counts(&leader)
}

/// ENABLE on a leader reaches a disabled sibling only with the group flag.
#[pmu_case(own_task)]
#[test_case(Scope::One => vec![5, 0])]
#[test_case(Scope::Group => vec![5, 5])]
fn group_enable(scope: Scope) -> Result<Vec<u64>> {
    let (leader, sibling) = pair()?;
    sibling.disable(Scope::One)?;
    leader.enable(scope)?;
    leader.disable(Scope::One)?;
    leader.reset(Scope::Group)?;
    fault(&leader, FAULTS)?;
    counts(&leader)
}

/// DISABLE on a leader leaves a sibling off for good only with the group flag.
#[pmu_case(own_task)]
#[test_case(Scope::One => vec![5, 5])]
#[test_case(Scope::Group => vec![5, 0])]
fn group_disable(scope: Scope) -> Result<Vec<u64>> {
    let (leader, _sibling) = pair()?;
    leader.disable(scope)?;
    fault(&leader, FAULTS)?;
    counts(&leader)
}

/// RESET on a sibling zeroes the leader too only with the group flag.
#[pmu_case(own_task)]
#[test_case(Scope::One => vec![5, 0])]
#[test_case(Scope::Group => vec![0, 0])]
fn group_reset(scope: Scope) -> Result<Vec<u64>> {
    let (leader, sibling) = pair()?;
    fault(&leader, FAULTS)?;
    ensure!(counts(&leader)? == [FAULTS as u64; 2], "there was nothing to reset");
    sibling.reset(scope)?;
    counts(&leader)
}

/// A sibling that is closed leaves its group, which goes on counting.
#[pmu_case(own_task)]
#[test_case(=> vec![10])]
fn group_after_close() -> Result<Vec<u64>> {
    let (leader, sibling) = pair()?;
    fault(&leader, FAULTS)?;
    drop(sibling);
    fault(&leader, FAULTS)?;
    counts(&leader)
}

/// When one of three members is closed, each of the others reads a group of two. The result is the
/// bytes that `read` gives.
#[pmu_case(own_task)]
#[test_case(=> (24, 24))]
fn read_size_after_close() -> Result<(usize, usize)> {
    const ROOM: usize = 64;
    let (leader, sibling) = pair()?;
    drop(tracker(0).open_in(&leader)?);
    Ok((leader.read_bytes(ROOM)?.len(), sibling.read_bytes(ROOM)?.len()))
}

/// The group's descriptor can name a ring to write to, as well as or instead of a group to join.
#[pmu_case(own_task)]
#[test_case(0 => (2, 0); "group")]
#[test_case(open::OUTPUT => (2, 1); "group and output")]
#[test_case(open::OUTPUT | open::NO_GROUP => (1, 1); "output alone")]
fn group_descriptor(flags: u64) -> Result<(usize, usize)> {
    let leader = tracker(0).read_format(format::GROUP).open(Target::SELF)?;
    let mut ring = ring::Ring::map(&leader)?;
    let _other = tracker(flag::COMM).open_with(Target::SELF, leader.as_raw_fd(), flags)?;
    rename([0])?;
    let (members, records) = (counts(&leader)?.len(), names(&ring.drain()?)?.len());
    Ok((members, records))
}

/// A group's members are all inherited, or none is.
#[pmu_case(own_task)]
#[test_case(=> Refused(EINVAL))]
fn group_of_mixed_inheritance() -> Result<Answer> {
    let leader = dummy().open(Target::SELF)?;
    Answer::beside(dummy().open_in(&leader), || dummy().with(flag::INHERIT).open_in(&leader))
}

/// An event whose task has exited leads no group. Older kernels notice only that the tasks differ.
#[pmu_case(own_task)]
#[test_case(=> Refused(ENODEV).since("exited-leader", Refused(EINVAL)))]
fn exited_leader() -> Result<Answer> {
    let mut child = held_child(|| Ok(()))?;
    let (proper, exited) = (dummy().open(Target::SELF)?, dummy().open(Target::task(child.pid()))?);
    release(&mut child)?;
    Answer::beside(dummy().open_in(&proper), || {
        dummy().open_with(Target::SELF, exited.as_raw_fd(), open::CLOEXEC)
    })
}

/// When a leader is closed, each sibling goes on alone. The result is a sibling's reading of what
/// was its group.
#[pmu_case(own_task)]
#[test_case(=> vec![10])]
fn group_after_leader_closed() -> Result<Vec<u64>> {
    let (leader, sibling) = pair()?;
    let _other = tracker(0).open_in(&leader)?;
    fault(&leader, FAULTS)?;
    sibling.disable(Scope::One)?;
    drop(leader);
    fault(&sibling, FAULTS)?;
    counts(&sibling)
}

/// A sibling that is switched on or off while its group runs starts or stops at once.
#[pmu_case(own_task)]
#[test_case(=> 5)]
fn sibling_in_running_group() -> Result<u64> {
    let leader = tracker(0).open(Target::SELF)?;
    let sibling = faults().open_in(&leader)?;
    fault(&sibling, FAULTS)?;
    touch_fresh_pages(FAULTS)?;
    Ok(sibling.count()?)
}

/// No member's reading may exceed 16 KiB. With ids that is 1,023 members, and the result is the
/// largest group.
#[pmu_case(disposable, own_task)]
#[test_case(0 => 1023.since("group-read-size", 1024); "leader reads the group")]
#[test_case(1 => 1023.since("group-read-size", 1024); "sibling reads the group")]
fn largest_group(reader: usize) -> Result<usize> {
    let attr =
        |member| dummy().read_format(if member == reader { format::GROUP | format::ID } else { 0 });
    let mut members = vec![attr(0).open(Target::SELF)?];
    while members.len() < 1024 {
        match attr(members.len()).open_in(&members[0]) {
            Err(error) if error.errno == E2BIG => break,
            opened => members.push(opened?),
        }
    }
    Ok(members.len())
}
