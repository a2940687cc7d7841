//! The model's state at one step, and the questions that every rule asks of it.

use crate::model::bounds::{Bounds, Sure};
use crate::model::state::{Cause, Event, Ring, Task};
use crate::model::witness::{Stretches, stretches};
use crate::source::Source;
use crate::{Check, Machine, Place, Rule, Violation, Wanted};
use player::{Outcome, Transcript};
use std::collections::VecDeque;
use steps::abi::flag;
use steps::{Action, Cast, EventName, Subject, TaskName};

pub struct World<'a> {
    pub machine: &'a Machine,
    pub transcript: &'a Transcript,
    pub stretches: Stretches,
    pub step: usize,
    pub cast: Cast,
    pub tasks: [Task; TaskName::MOST],
    pub events: Vec<Event>,
    pub rings: Vec<Ring>,
    /// The events whose descriptors are in the socket.
    pub socket: VecDeque<usize>,
    pub paranoid: i32,
    pub sample_rate: u64,
    pub max_stack: u16,
    pub violations: Vec<Violation>,
    /// How many values have been held to a rule.
    pub checks: u64,
    /// If they are wanted, the checks that held and that a reproducer could make.
    pub held: Option<Vec<Violation>>,
    /// If they are wanted, the values by which kernels are compared.
    pub observations: Option<Vec<[String; 3]>>,
}

/// What an event is doing for one task.
#[derive(Clone, Copy)]
pub struct Activity {
    pub is_enabled: Sure,
    /// It is enabled, and the task is where it counts. It may still lack a counter.
    pub is_eligible: Sure,
    pub may_wait: bool,
}

impl<'a> World<'a> {
    pub fn new(machine: &'a Machine, transcript: &'a Transcript) -> Self {
        let first = Task { capabilities: Some(machine.capabilities), ..Task::default() };
        Self {
            machine,
            transcript,
            stretches: stretches(transcript),
            step: 0,
            cast: Cast::default(),
            tasks: [first; TaskName::MOST],
            events: Vec::new(),
            rings: Vec::new(),
            socket: VecDeque::new(),
            paranoid: machine.paranoid,
            sample_rate: machine.sample_rate,
            max_stack: machine.max_stack,
            violations: Vec::new(),
            checks: 0,
            held: None,
            observations: None,
        }
    }

    pub fn actor(&self) -> TaskName {
        self.transcript.steps[self.step].task
    }

    pub fn process(&self) -> TaskName {
        self.cast.process(self.actor()).unwrap_or_default()
    }

    pub fn action(&self) -> &'a Action {
        &self.transcript.steps[self.step].action
    }

    pub fn outcome(&self) -> &'a Outcome {
        &self.transcript.outcomes[self.step]
    }

    pub fn cause(&self) -> Cause {
        let task = self.actor();
        let cpu = self.cast.cpu(task).unwrap_or(0);
        Cause { step: self.step, cpu, cgroup: self.tasks[task.index()].cgroup }
    }

    /// The index of an event that was opened.
    pub fn find(&self, name: EventName) -> Option<usize> {
        self.events.iter().position(|event| event.name == name)
    }

    /// The same, if the acting process has its descriptor.
    pub fn held(&self, name: EventName) -> Option<usize> {
        self.find(name).filter(|e| self.events[*e].is_held_by(self.process()))
    }

    /// The ring that the acting process has mapped for this event.
    pub fn mapped(&self, name: EventName) -> Option<usize> {
        let (owner, process) = (self.find(name)?, Some(self.process()));
        self.rings.iter().position(|ring| (ring.owner, ring.process) == (owner, process))
    }

    pub fn living(&self) -> Vec<usize> {
        (0..self.events.len()).filter(|e| self.events[*e].is_alive).collect()
    }

    /// The members of an event's group, with the leader first.
    pub fn group(&self, e: usize) -> Vec<usize> {
        let leader = self.events[e].leader;
        self.living().into_iter().filter(|other| self.events[*other].leader == leader).collect()
    }

    /// Whether a hardware event may find no counter free.
    pub fn is_crowded(&self) -> bool {
        let (mut wanted, mut is_choosy) = (0, false);
        for event in self.events.iter().filter(|it| it.needs_hardware && it.may_be_enabled()) {
            wanted += usize::from(event.source.is_hardware());
            is_choosy |= event.has(flag::EXCLUSIVE) || event.source == Source::Other;
        }
        !self.machine.is_alone || wanted > self.machine.counters || is_choosy
    }

    /// Whether the kernel may stop the event's group for sampling too often.
    pub fn may_be_throttled(&self, e: usize) -> bool {
        const SHORTEST_SAFE_PERIOD: u64 = 50_000;
        let is_safe = self.machine.is_unthrottled()
            && self.machine.is_model
            && self.sample_rate >= self.machine.sample_rate;
        let leader = self.events[e].leader;
        self.events.iter().filter(|it| it.leader == leader && it.is_sampling()).any(|member| {
            let is_short = member.periods.iter().any(|period| *period < SHORTEST_SAFE_PERIOD);
            let is_changed = member.periods.len() > 1;
            member.has(flag::FREQ)
                || if member.source.is_hit_by_hit() {
                    is_changed && !is_safe
                } else {
                    is_short || !is_safe
                }
        })
    }

    /// Whether the task is one that the event is about, and on a CPU that it is about.
    pub fn is_in_sight(&self, event: &Event, task: TaskName) -> bool {
        let is_member = match (event.subject, self.tasks[task.index()].cgroup) {
            (Subject::Cgroup(outer), own) => own.is_some_and(|own| own >= outer),
            _ => event.instance(task).is_some(),
        };
        is_member && event.cpu.is_none_or(|cpu| Some(cpu) == self.cast.cpu(task))
    }

    /// Whether the event is enabled for a task, leaving its leader aside.
    pub fn is_on(&self, e: usize, task: TaskName) -> Sure {
        let event = &self.events[e];
        match event.instance(task) {
            Some(_) if event.is_uncertain => Sure::Maybe,
            Some(instance) => instance.is_enabled.unless(event.has_failed != Sure::No),
            None => Sure::No,
        }
    }

    pub fn activity(&self, e: usize, task: TaskName) -> Activity {
        let event = &self.events[e];
        let has_leader = self.events[event.leader].instance(task).is_some();
        let leader = if has_leader { self.is_on(event.leader, task) } else { Sure::Maybe };
        let (is_on, is_in_sight) = (self.is_on(e, task).and(leader), self.is_in_sight(event, task));
        let is_enabled = match event.subject {
            Subject::Task(_) => is_on.unless(!is_in_sight),
            Subject::Cgroup(_) => is_on.and(is_in_sight),
            _ => is_on,
        };
        let may_wait = is_on != Sure::No && self.events[event.leader].history.has_been_crowded;
        let may_wait =
            may_wait || is_on != Sure::No && (event.history.has_been_crowded || event.is_uncertain);
        Activity { is_enabled, is_eligible: is_on.and(is_in_sight), may_wait }
    }

    /// Records how a check came out. One violation is enough for each rule, step and event.
    pub fn report(&mut self, rule: Rule, e: Option<usize>, check: Check, value: u64) {
        self.checks += 1;
        let holds = self.satisfies(value, &check.wanted);
        if holds && (self.held.is_none() || check.place == Place::Elsewhere) {
            return;
        }
        let seen = self.show(value, &check.wanted);
        let mut new = Violation { rule, check, value, seen, suspects: Vec::new() };
        new.suspects = self.suspects(&new, e);
        let is_repeat = |earlier: &Violation| {
            (earlier.rule, earlier.check.step, &earlier.suspects)
                == (rule, self.step, &new.suspects)
        };
        match &mut self.held {
            Some(held) if holds => held.push(new),
            _ if self.violations.iter().any(is_repeat) => {}
            _ => self.violations.push(new),
        }
    }

    /// Holds a value of this step to a rule. `what` goes after the event's name.
    pub fn expect(
        &mut self,
        rule: Rule,
        e: usize,
        what: &str,
        place: Place,
        seen: u64,
        wanted: Wanted,
    ) {
        if self.held.is_none() && self.satisfies(seen, &wanted) {
            self.checks += 1;
        } else {
            let what = format!("{}'s {what}", self.events[e].name);
            self.report(rule, Some(e), Check { step: self.step, what, place, wanted }, seen);
        }
    }

    /// The same for bounds. It gives what is now known of the value.
    pub fn settle_on(
        &mut self,
        rule: Rule,
        e: usize,
        what: &str,
        place: Place,
        seen: u64,
        bounds: Bounds,
    ) -> Bounds {
        self.expect(rule, e, what, place, seen, bounds.into());
        Bounds::exactly(seen)
    }

    pub fn satisfies(&self, seen: u64, wanted: &Wanted) -> bool {
        match wanted {
            Wanted::Between(least, most) => (*least..=*most).contains(&seen),
            Wanted::Errno(errnos) => errnos.contains(&(seen as i32)),
            Wanted::Bits { mask, bits } => seen & mask == *bits,
            Wanted::IdOf(name) => self.find(*name).is_some_and(|e| self.events[e].id == seen),
            Wanted::PidOf(task) => u64::from(self.transcript.ids[task.index()].0) == seen,
            Wanted::TidOf(task) => u64::from(self.transcript.ids[task.index()].1) == seen,
            Wanted::Text(_) | Wanted::Described(_) => false,
        }
    }

    /// The task with this thread id.
    pub fn task_of(&self, tid: u32) -> Option<TaskName> {
        let place = self.transcript.ids.iter().position(|(_, own)| *own == tid && tid != 0);
        place.map(|place| TaskName(place as u8))
    }

    /// A value, by its name if it is an id.
    fn show(&self, seen: u64, wanted: &Wanted) -> String {
        let named = match wanted {
            Wanted::IdOf(_) => {
                self.events.iter().find(|event| event.id == seen).map(|it| Wanted::IdOf(it.name))
            }
            Wanted::PidOf(_) | Wanted::TidOf(_) => self.task_of(seen as u32).map(Wanted::TidOf),
            _ => None,
        };
        named.map_or_else(|| wanted.show(seen), |named| named.to_string())
    }
}
