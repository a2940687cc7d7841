//! When related tasks with the same events take turns on a CPU, the kernel swaps their events. It
//! must stop once they differ.

use crate::support::rig::*;
use crate::support::worker::Worker;
use harness::prelude::*;
use ring::Ring;
use workload::Pages;

const TURNS: usize = 6;

/// A child that faults on the next of `pages` in each of its turns.
fn faulting_child(pages: &Pages) -> Result<Worker> {
    Worker::start(|turn| {
        pages.touch(turn..turn + 1);
        Ok(())
    })
}

/// Pins the row, and gives it an event that its children will share. That is all that a swap needs.
fn shared_event() -> Result<Event> {
    pin()?;
    Ok(tracker(flag::INHERIT).open(Target::SELF)?)
}

/// The row and its child fault by turns. Gives how many faults of each `event` sampled.
fn seen_in_turns(
    event: &Event,
    of_parent: &Pages,
    child: &mut Worker,
    of_child: &Pages,
) -> Result<(usize, usize)> {
    let mut ring = Ring::map(event)?;
    for turn in 0..TURNS {
        child.ask(turn)?;
        of_parent.touch(turn..turn + 1);
    }
    let samples = ring.samples()?;
    Ok((hits(&samples, of_parent), hits(&samples, of_child)))
}

#[derive(Clone, Copy)]
enum Owner {
    Parent,
    Child,
}
use Owner::*;

/// An event that one of the two gains after the fork stays with it. The result is the faults that
/// it saw of each.
#[pmu_case(own_task)]
#[test_case(Parent => (6, 0))]
#[test_case(Child => (0, 6))]
fn opened_after_fork(owner: Owner) -> Result<(usize, usize)> {
    let (_shared, of_parent, of_child) = (shared_event()?, Pages::new(TURNS)?, Pages::new(TURNS)?);
    let mut child = faulting_child(&of_child)?;
    let target = match owner {
        Parent => Target::SELF,
        Child => Target::task(child.pid()),
    };
    let event = fault_sampler().without(flag::DISABLED).open(target)?;
    seen_in_turns(&event, &of_parent, &mut child, &of_child)
}

/// Only the younger of two children inherits an event that came between them. The result is the
/// faults that it saw of each.
#[pmu_case(own_task)]
#[test_case(=> (0, 6))]
fn opened_between_forks() -> Result<(usize, usize)> {
    let (_shared, of_elder, of_younger) = (shared_event()?, Pages::new(TURNS)?, Pages::new(TURNS)?);
    let mut elder = faulting_child(&of_elder)?;
    let event = fault_sampler().without(flag::DISABLED).with(flag::INHERIT).open(pinned_self()?)?;
    let mut ring = Ring::map(&event)?;
    let mut younger = faulting_child(&of_younger)?;
    for turn in 0..TURNS {
        elder.ask(turn)?;
        younger.ask(turn)?;
    }
    let samples = ring.samples()?;
    Ok((hits(&samples, &of_elder), hits(&samples, &of_younger)))
}

/// An event that is not inherited keeps its task from swapping the others. The result is the faults
/// that it saw of each.
#[pmu_case(own_task)]
#[test_case(=> (6, 0))]
fn beside_inherited_event() -> Result<(usize, usize)> {
    let (_shared, of_parent, of_child) = (shared_event()?, Pages::new(TURNS)?, Pages::new(TURNS)?);
    let event = fault_sampler().without(flag::DISABLED).open(Target::SELF)?;
    seen_in_turns(&event, &of_parent, &mut faulting_child(&of_child)?, &of_child)
}
