//! What events count, and how their times grow.

use crate::model::bounds::{Bounds, Sure};
use crate::model::state::Event;
use crate::model::world::World;
use crate::source::Source;
use player::{Detail, Meters};
use steps::abi::{flag, record, software};
use steps::{Action, Subject, TaskName};
use workload::SPIN_TURN;

/// The user-mode instructions of the player itself in one step, or between two.
const OVERHEAD: u64 = if cfg!(debug_assertions) { 100_000 } else { 6000 };

/// Those of a step that does little more than one system call.
fn overhead(action: &Action) -> Option<u64> {
    use Action::*;
    match action {
        Fault { pages } => Some(OVERHEAD + 16 * u64::from(*pages)),
        Fork { .. } | Thread { .. } | Exit => Some(10 * OVERHEAD),
        Spin { .. }
        | Open { .. }
        | Close { .. }
        | Enable { .. }
        | Disable { .. }
        | Reset { .. }
        | Refresh { .. }
        | Period { .. }
        | Prctl { .. }
        | Read { .. }
        | Page { .. }
        | Poll { .. }
        | Map { .. }
        | Sleep { .. }
        | Move { .. }
        | Rename { .. } => Some(OVERHEAD),
        _ => None,
    }
}

impl World<'_> {
    /// Whether a call of `getpgid` gets past the filters and BPF programs.
    fn lets_call_through(&self, event: &Event, argument: u32) -> Sure {
        // A program on a tracepoint speaks for every event on it.
        let silences = |other: &Event| {
            let is_shared =
                event.source == Source::Tracepoint && other.source == Source::Tracepoint;
            other.is_alive && other.bpf == Some(0) && (is_shared || other.name == event.name)
        };
        let passes = event.filter.is_none_or(|wanted| wanted == argument)
            && !self.events.iter().any(silences);
        // Nothing says whether a child's probe has its parent's program.
        if event.source == Source::Probe && event.bpf.is_some() && event.has_had_children() {
            return Sure::Maybe;
        }
        // Nor whether a uprobe that is to be enabled by an exec can be enabled before that.
        let awaits_exec =
            event.request.pmu == steps::Pmu::Uprobe && event.has(flag::ENABLE_ON_EXEC);
        Sure::from(passes)
            .unless(awaits_exec)
            .unless(event.has(flag::EXCLUDE_KERNEL | flag::EXCLUDE_USER))
    }

    fn spun(&self) -> u64 {
        match self.outcome().detail {
            Detail::Spun { instructions } => instructions.div_ceil(SPIN_TURN) * SPIN_TURN,
            _ => 0,
        }
    }

    /// The time for which the acting task is sure to have run in this step.
    fn time_worked(&self) -> u64 {
        if let Action::Burn { micros } = self.action() { u64::from(*micros) * 750 } else { 0 }
    }

    /// The hits that are the very work of this step.
    fn hits_of_work(&self, e: usize) -> Bounds {
        let event = &self.events[e];
        let in_user_mode =
            |hits: u64| Bounds::exactly(hits).when((!event.has(flag::EXCLUDE_USER)).into());
        let in_the_kernel =
            |hits| Bounds::exactly(hits).when(Sure::Yes.unless(event.has(flag::EXCLUDE_KERNEL)));
        let watched = |word, times: u32| {
            // A processor need not report an access to each of two watchpoints.
            let is_twin = |other: &&Event| {
                other.may_be_enabled()
                    && matches!(other.source, Source::Watchpoint { word: own, .. } if own == word)
            };
            in_user_mode(times.into())
                .when(Sure::Yes.unless(self.events.iter().filter(is_twin).count() > 1))
        };
        match (event.source, *self.action()) {
            (Source::Faults, Action::Fault { pages }) => in_user_mode(pages.into()),
            (Source::Watchpoint { word: own, loads: true, .. }, Action::Load { word, times })
            | (Source::Watchpoint { word: own, stores: true, .. }, Action::Store { word, times })
                if own == word =>
            {
                watched(word, times)
            }
            (Source::Tracepoint | Source::Probe, Action::Call { argument, times }) => {
                Bounds::exactly(times.into()).when(self.lets_call_through(event, argument))
            }
            (Source::Switches, Action::Sleep { .. }) => in_the_kernel(self.own_stretch().switches),
            (Source::Migrations, Action::Move { cpu }) => {
                let moves = u64::from(self.cast.cpu(self.actor()) != Some(cpu));
                in_the_kernel(moves).when((event.cpu.is_none() && event.is_of_a_task()).into())
            }
            (Source::Clock, _) if event.subject != Subject::Everyone => {
                Bounds::exactly(self.time_worked())
            }
            (Source::Instructions, _) => in_user_mode(self.spun()),
            (Source::Branches, _) => in_user_mode(self.spun() / SPIN_TURN),
            // No processor retires more than 16 instructions in a cycle.
            (Source::Cycles, _) => {
                in_user_mode(self.spun() / if self.machine.has_no_skid { 1 } else { 16 })
            }
            _ => Bounds::ZERO,
        }
    }

    fn own_stretch(&self) -> Meters {
        self.stretches[self.step][self.actor().index()].used
    }

    /// The most time that a task can have run for in a stretch.
    fn most_time(&self, used: Meters) -> u64 {
        // On real machines, interrupts and a hypervisor take time that the scheduler leaves out.
        let by_scheduler = if self.machine.is_model { 2 * used.cpu + 100_000 } else { u64::MAX };
        by_scheduler.min(
            used.wall
                + used.wall / 50
                + if self.machine.is_model { 20_000 } else { self.machine.tick },
        )
    }

    /// The most hits that a task's present stretch has besides those.
    fn other_hits(&self, e: usize, task: TaskName) -> u64 {
        let (event, used) = (&self.events[e], self.stretches[self.step][task.index()].used);
        let action = Some(self.action()).filter(|_| task == self.actor());
        match (event.source, action) {
            (Source::Faults | Source::MajorFaults, _) => {
                let own =
                    if let Some(Action::Fault { pages }) = action { u64::from(*pages) } else { 0 };
                // A fault that fails, or starts again, is missing from the task's meters.
                let others = used.faults.saturating_sub(own);
                let may_repeat = event.attr().config == software::PAGE_FAULTS && others > 0;
                others + if may_repeat { 2 + others / 4 } else { 0 }
            }
            (Source::Switches, Some(Action::Sleep { .. })) => 0,
            (Source::Switches | Source::CgroupSwitches, _) => {
                used.switches + u64::from(matches!(action, Some(Action::Join { .. })))
            }
            (Source::Migrations, Some(Action::Move { .. })) => {
                u64::from(event.cpu.is_some() || !event.is_of_a_task())
            }
            // A new task may be counted as having come from elsewhere.
            (Source::Migrations, None) => u64::from(
                matches!(self.action(), Action::Fork { child } | Action::Thread { child } if *child == task),
            ),
            (Source::Clock, _) => self.most_time(used),
            (Source::Instructions | Source::Branches | Source::Cycles, _) => {
                let is_user_only =
                    event.has(flag::EXCLUDE_KERNEL) && self.machine.counts_user_mode_alone;
                let is_bounded =
                    is_user_only && (event.source != Source::Cycles || self.machine.has_no_skid);
                // Silicon counts a little for each interrupt.
                let error =
                    if self.machine.is_model { 0 } else { self.spun() / 50 + used.wall / 100 };
                let own = action.map_or(Some(2 * OVERHEAD), overhead).filter(|_| is_bounded);
                // Whatever else runs, no processor does more than so much in a nanosecond.
                let speed = if self.machine.is_model { 16 } else { 200 };
                own.map_or(self.most_time(used).saturating_mul(speed), |own| own + error)
            }
            (Source::Other, _) => u64::MAX,
            _ => 0,
        }
    }

    fn add_time(
        &mut self,
        e: usize,
        time: Bounds,
        is_enabled: Sure,
        is_running: Sure,
        may_wait: bool,
    ) {
        let event = &mut self.events[e];
        event.enabled += time.when(is_enabled);
        event.running += time.when(is_running.unless(may_wait));
    }

    /// Whether so much time is enough for each flexible group to have had a turn.
    fn is_enough_for_turns(&self, time: u64) -> bool {
        let rivals: Vec<&Event> =
            self.events.iter().filter(|it| it.needs_hardware && it.may_be_enabled()).collect();
        let takes_turns = |event: &&Event| {
            event.is_of_a_task()
                && !event.has(flag::PINNED | flag::EXCLUSIVE)
                && event.source != Source::Other
                && event.cpu.is_none()
        };
        let fits = |event: &&Event| {
            let members = self
                .events
                .iter()
                .filter(|it| it.leader == event.leader && it.source.is_hardware());
            members.count() <= self.machine.counters
        };
        self.machine.is_alone
            && self.machine.is_model
            && rivals.iter().all(takes_turns)
            && rivals.iter().all(fits)
            && time >= (rivals.len() as u64 + 2) * self.machine.tick
    }

    /// Adds what the acting task surely did in this step.
    pub fn count_work(&mut self) {
        let (task, time) = (self.actor(), self.time_worked());
        for e in self.living() {
            let (activity, work) = (self.activity(e, task), self.hits_of_work(e));
            let hits = work.when(activity.is_eligible.unless(self.may_be_throttled(e)));
            if activity.may_wait {
                self.events[e].count_unless_waiting += hits.least;
            }
            self.note_shared_hits(e, hits.most);
            let is_exhausted =
                self.add_hits(e, task, hits.when(Sure::Yes.unless(activity.may_wait)), true);
            let least = if self.events[e].subject == Subject::Everyone {
                self.count_time_of_cpu(e)
            } else {
                Bounds { least: time, most: 0 }
            };
            if !is_exhausted {
                let is_running = if self.events[e].subject == Subject::Everyone {
                    activity.is_enabled
                } else {
                    activity.is_eligible
                };
                self.add_time(e, least, activity.is_enabled, is_running, activity.may_wait);
            }
            if activity.may_wait
                && activity.is_eligible == Sure::Yes
                && self.is_enough_for_turns(time)
            {
                self.events[e].running.least += 1;
            }
        }
    }

    /// The time that a whole CPU's event surely saw pass in this step.
    fn count_time_of_cpu(&mut self, e: usize) -> Bounds {
        let is_work = matches!(
            self.action(),
            Action::Burn { .. } | Action::Sleep { .. } | Action::Spin { .. }
        );
        let least =
            if is_work && self.machine.is_model { self.own_stretch().wall / 10 * 9 } else { 0 };
        let activity = self.activity(e, self.actor());
        if self.events[e].source == Source::Clock {
            let is_counting =
                activity.is_enabled.unless(activity.may_wait || self.may_be_throttled(e));
            self.add_hits(e, self.actor(), Bounds::exactly(least).when(is_counting), false);
        }
        Bounds { least, most: 0 }
    }

    /// A whole CPU's event also sees the rest of the machine.
    fn allow_for_whole_cpu(&mut self, e: usize) {
        let (task, outcomes) =
            (self.cast.alive().next().unwrap_or_default(), &self.transcript.outcomes);
        let activity = self.activity(e, task);
        if activity.is_enabled == Sure::No {
            return;
        }
        let next = outcomes.get(self.step + 1).map_or(1 << 60, |next| next.before.wall);
        let wall = next.saturating_sub(self.outcome().before.wall);
        let time = Bounds::at_most(self.most_time(Meters { wall, cpu: wall, ..Meters::default() }));
        self.add_time(e, time, Sure::Maybe, Sure::Maybe, true);
        let event = &mut self.events[e];
        event.waited += Bounds::ANY.when(activity.may_wait.into());
        let hits = match event.source {
            Source::Clock => time,
            Source::Nothing if self.machine.is_alone => Bounds::ZERO,
            Source::Watchpoint { .. } | Source::Tracepoint | Source::Probe
                if self.machine.is_alone =>
            {
                Bounds::ZERO
            }
            _ => Bounds::ANY,
        };
        self.note_shared_hits(e, hits.most);
        self.add_hits(e, task, hits, false);
    }

    /// Widens the upper bounds by all else that the tasks may have done around this step.
    pub fn allow_for_noise(&mut self) {
        let tasks: Vec<TaskName> = self.cast.alive().collect();
        for e in self.living() {
            if self.events[e].subject == Subject::Everyone {
                self.allow_for_whole_cpu(e);
                continue;
            }
            for task in tasks.iter().copied() {
                let (activity, stretch) =
                    (self.activity(e, task), self.stretches[self.step][task.index()]);
                let is_new = |world: &mut Self, part: usize| {
                    world.events[e].allowed_for[task.index()][part].replace(stretch.id)
                        != Some(stretch.id)
                };
                let time = Bounds::at_most(self.most_time(stretch.used));
                if activity.is_enabled != Sure::No && is_new(self, 0) {
                    self.events[e].enabled += time;
                }
                if activity.is_enabled != Sure::No
                    && (activity.may_wait || activity.is_eligible == Sure::No)
                {
                    self.events[e].waited += Bounds::ANY;
                }
                if activity.is_eligible != Sure::No && is_new(self, 1) {
                    self.events[e].running += time;
                    let hits = self.other_hits(e, task);
                    self.note_shared_hits(e, hits);
                    self.add_hits(e, task, Bounds::at_most(hits), false);
                }
                self.allow_for_switch_records(e, task);
            }
        }
    }

    fn allow_for_switch_records(&mut self, e: usize, task: TaskName) {
        if self.events[e].has(flag::CONTEXT_SWITCH) && self.is_on(e, task) != Sure::No {
            let switches = self.stretches[self.step][task.index()].used.switches;
            self.expect_record(e, record::SWITCH, Bounds::at_most(2 * switches + 1));
        }
    }
}
