//! A program that is being written, with what it takes to keep its steps sensible.

use crate::Machine;
use crate::generate::theme::Feature;
use crate::source::Source;
use fastrand::Rng;
use steps::{Action, Attr, Cast, EventName, Request, Step, Subject, TaskName};

/// An event that the program has opened, if the kernel has agreed.
#[derive(Clone, Debug)]
pub struct Opened {
    pub name: EventName,
    pub request: Request,
    pub source: Source,
    /// Never [`Subject::Caller`].
    pub subject: Subject,
    pub cpu: Option<u16>,
    pub leader: Option<EventName>,
    /// The processes that have its descriptor, each with whether an exec closes it.
    pub holders: Vec<(TaskName, bool)>,
    pub mapped_by: Option<TaskName>,
    pub is_redirected: bool,
    /// Its task has forked, made an exec or exited since, so that its group may take no more.
    pub is_settled: bool,
    pub listener: Option<TaskName>,
}

pub struct Draft<'a> {
    pub rng: Rng,
    pub machine: &'a Machine,
    pub features: Vec<Feature>,
    /// What all its events have in common, so that they can share groups and rings.
    pub common: Attr,
    pub steps: Vec<Step>,
    pub cast: Cast,
    pub actor: TaskName,
    pub events: Vec<Opened>,
    /// The processes that have dropped their privilege.
    pub dropped: Vec<TaskName>,
}

impl Draft<'_> {
    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// True in so many of a hundred cases.
    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub fn maybe(&mut self, feature: Feature, percent: u32) -> bool {
        self.chance(percent) && self.has(feature)
    }

    /// Each of the bits, in so many of a hundred cases.
    pub fn some_bits(&mut self, bits: &[u64], percent: u32) -> u64 {
        bits.iter().filter(|_| self.chance(percent)).fold(0, |all, bit| all | bit)
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| items[self.rng.u32(..items.len() as u32) as usize].clone())
    }

    pub fn one_of<T: Copy, const N: usize>(&mut self, items: [T; N]) -> T {
        items[self.rng.u32(..N as u32) as usize]
    }

    pub fn process(&self) -> TaskName {
        self.cast.process(self.actor).unwrap_or_default()
    }

    /// Adds a step of the present task's, if it can be taken.
    pub fn push(&mut self, action: Action) -> Option<()> {
        let step = Step { task: self.actor, action };
        self.cast.advance(&step).ok()?;
        self.steps.push(step);
        Some(())
    }

    /// An event whose descriptor the present task has.
    pub fn held(&mut self, is_wanted: impl Fn(&Opened) -> bool) -> Option<Opened> {
        let process = self.process();
        let is_held = |event: &&Opened| event.holders.iter().any(|(holder, _)| *holder == process);
        let wanted: Vec<Opened> =
            self.events.iter().filter(is_held).filter(|it| is_wanted(it)).cloned().collect();
        self.pick(&wanted)
    }

    /// An event that the present task's process has mapped.
    pub fn mapped(&mut self) -> Option<Opened> {
        let process = Some(self.process());
        let own: Vec<Opened> =
            self.events.iter().filter(|it| it.mapped_by == process).cloned().collect();
        self.pick(&own)
    }

    pub fn event(&mut self, name: EventName) -> &mut Opened {
        &mut self.events[name.index()]
    }

    /// The events that may still exist.
    pub fn living(&self) -> impl Iterator<Item = &Opened> {
        self.events.iter().filter(|event| !event.holders.is_empty() || event.mapped_by.is_some())
    }
}
