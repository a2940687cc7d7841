//! What the calls on events change.

use crate::model::bounds::{Bounds, Sure};
use crate::model::state::{Event, History, Instance, LastLook, Listener, Ring};
use crate::model::world::World;
use crate::source::Source;
use player::Detail;
use steps::abi::flag;
use steps::{Action, Subject, TaskName};

impl World<'_> {
    fn open(&mut self, id: u64) {
        let Action::Open {
            event: name,
            request,
            subject,
            cpu,
            leader,
            cloexec,
            fd_output,
            no_group,
        } = *self.action()
        else {
            return;
        };
        let subject =
            if subject == Subject::Caller { Subject::Task(self.actor()) } else { subject };
        let task = if let Subject::Task(task) = subject { Some(task) } else { None };
        let (e, attr, source) = (self.events.len(), request.attr, Source::of(&request));
        let named = leader.and_then(|name| self.find(name));
        let leader = named.filter(|_| !no_group).unwrap_or(e);
        self.events.push(Event {
            name,
            request,
            source,
            id,
            subject,
            cpu,
            owner: Some(self.actor()),
            leader,
            holders: vec![(self.process(), cloexec)],
            is_alive: true,
            instances: vec![Instance {
                task,
                is_enabled: (!attr.has(flag::DISABLED)).into(),
                enables_on_exec: attr.has(flag::ENABLE_ON_EXEC).into(),
            }],
            // On the host, an event that leaves the host out may count anything or nothing.
            is_uncertain: attr.has(flag::EXCLUDE_HOST)
                || cpu.is_some() && cpu == self.cast.offline(),
            needs_hardware: false,
            has_failed: Sure::No,
            filter: None,
            bpf: None,
            history: History { tasks: task.map_or(0, |task| 1 << task.0), ..History::default() },
            count: Bounds::ZERO,
            count_unless_waiting: 0,
            most_ever: 0,
            enabled: Bounds::ZERO,
            running: Bounds::ZERO,
            waited: Bounds::ZERO,
            allowed_for: [[None; 2]; TaskName::MOST],
            ring: None,
            periods: vec![attr.period],
            epoch: Default::default(),
            earlier_overflows: Bounds::ZERO,
            refresh: None,
            listener: None,
            traps: [Bounds::ZERO; TaskName::MOST],
        });
        self.join_group(e);
        if let Some(output) = named.filter(|_| fd_output) {
            self.redirect(e, self.events[output].ring);
        }
    }

    fn join_group(&mut self, e: usize) {
        let (leader, members) = (self.events[e].leader, self.group(e));
        let is_first_hardware = self.events[e].source.is_hardware()
            && members.iter().all(|other| *other == e || !self.events[*other].source.is_hardware());
        let needs_hardware = is_first_hardware || self.events[leader].needs_hardware;
        // Each clock has a PMU of its own.
        let pmu = |event: &Event| {
            (
                event.request.pmu,
                event.attr().kind,
                (event.source == Source::Clock).then_some(event.attr().config),
            )
        };
        self.events[e].history.has_joined_other_pmu =
            !needs_hardware && pmu(&self.events[e]) != pmu(&self.events[leader]);
        // Children that are already there do not get the new member.
        let is_uneven = self.events[leader].has_had_children()
            || members.iter().any(|other| {
                let differs = self.events[*other].attr().flags ^ self.events[e].attr().flags;
                differs & (flag::INHERIT_THREAD | flag::REMOVE_ON_EXEC) != 0
            });
        for member in members {
            let event = &mut self.events[member];
            event.needs_hardware = needs_hardware;
            event.history.is_group_uneven |= is_uneven;
            event.is_uncertain |= is_uneven;
            // Nothing says what becomes of a software group's state when it moves to another PMU.
            if is_first_hardware && member != e {
                let at_first = !event.has(flag::DISABLED);
                for instance in &mut event.instances {
                    instance.is_enabled = instance.is_enabled.or_else(at_first);
                }
                event.waited += Bounds::ANY;
            }
        }
    }

    /// Ends the events that have no descriptor and no mapping left, and says if there were any.
    pub fn release_events(&mut self) -> bool {
        let living = self.living().len();
        for e in self.living() {
            let is_mapped = self.rings.iter().any(|ring| ring.owner == e && ring.process.is_some());
            if !self.events[e].holders.is_empty() || is_mapped || self.socket.contains(&e) {
                continue;
            }
            self.redirect(e, None);
            let (members, leader) = (self.group(e), &self.events[e]);
            let was_running = !leader.is_uncertain
                && leader.has_failed == Sure::No
                && !leader.needs_hardware
                && leader.instances.iter().all(|instance| instance.is_enabled == Sure::Yes);
            if leader.leader == e {
                // Each sibling goes on alone. If the leader held it back, nothing says from when.
                for sibling in members.into_iter().filter(|member| *member != e) {
                    self.events[sibling].leader = sibling;
                    self.events[sibling].history.has_lost_its_leader = true;
                    if !was_running {
                        let sibling = &mut self.events[sibling];
                        sibling.is_uncertain = true;
                        sibling.enabled += Bounds::ANY;
                        sibling.running += Bounds::ANY;
                        sibling.waited += Bounds::ANY;
                    }
                }
            }
            self.events[e].is_alive = false;
        }
        self.living().len() < living
    }

    /// Has the event write to another ring from now on.
    pub fn redirect(&mut self, e: usize, ring: Option<usize>) {
        self.end_epoch(e);
        self.events[e].ring = ring;
        if let Some(writers) = ring.map(|ring| &mut self.rings[ring].writers) {
            writers.extend((!writers.contains(&e)).then_some(e));
        }
    }

    fn map(&mut self, e: usize, pages: u32, is_read_only: bool) {
        let (event, size) = (&self.events[e], u64::from(pages) * self.machine.page_size);
        let asked = if event.has(flag::WATERMARK) { event.attr().wakeup.into() } else { 0 };
        let mut ring = Ring {
            owner: e,
            process: Some(self.process()),
            size,
            watermark: if asked == 0 { size / 2 } else { size.min(asked) },
            is_read_only,
            is_loose: size == 0,
            last_poll: LastLook { written: Some([0, 0]), samples: Bounds::ZERO },
            ..Ring::default()
        };
        if let Some(earlier) = event.ring {
            // Two readers share the records, and the model does not follow that.
            self.rings[earlier].is_loose = true;
            ring.is_loose = true;
            return self.rings.push(ring);
        }
        self.rings.push(ring);
        self.redirect(e, Some(self.rings.len() - 1));
    }

    /// Events that were redirected to a ring lose it with its last mapping.
    pub fn unmap(&mut self, ring: usize) {
        self.rings[ring].process = None;
        for e in self.living() {
            if self.events[e].ring == Some(ring) {
                self.redirect(e, None);
            }
        }
    }

    pub fn switch(&mut self, e: usize, is_enabled: Sure) {
        for member in self.events.iter_mut().filter(|member| member.leader == e) {
            member.history.was_enabled_later |= is_enabled != Sure::No;
        }
        self.events[e].history.was_enabled_later |= is_enabled != Sure::No;
        let event = &mut self.events[e];
        for instance in &mut event.instances {
            instance.is_enabled = is_enabled;
        }
        if is_enabled == Sure::Yes {
            event.has_failed = Sure::No;
        } else if is_enabled == Sure::Maybe {
            event.has_failed = event.has_failed.min(Sure::Maybe);
        }
    }

    /// A pinned event that finds no counter stops, until it is enabled again. Any other waits, and
    /// nothing says how soon it gets a counter that has come free.
    pub fn note_crowding(&mut self) {
        let is_crowded = self.is_crowded();
        for event in self
            .events
            .iter_mut()
            .filter(|it| is_crowded && it.needs_hardware && it.may_be_enabled())
        {
            event.history.has_been_crowded = true;
            event.has_failed = event.has_failed.max(Sure::Maybe.and(event.has(flag::PINNED)));
        }
    }

    fn reset(&mut self, e: usize) {
        let event = &mut self.events[e];
        // Nothing says whether the counts of children that have exited go too.
        let kept = if event.history.has_lost_a_child { event.most_ever } else { 0 };
        (event.count, event.count_unless_waiting) = (Bounds::at_most(kept), 0);
        event.allowed_for = [[None; 2]; TaskName::MOST];
    }

    fn prctl(&mut self, enable: bool) {
        for e in self.living() {
            let event = &self.events[e];
            if event.owner != Some(self.actor()) {
                continue;
            }
            // The manual page says that it leaves siblings alone, and the kernel does not.
            let is_unchanged = event.instances.iter().all(|it| it.is_enabled == enable.into());
            let is_plain =
                (event.leader == e || is_unchanged) && !event.history.was_removed_on_exec;
            self.switch(e, if is_plain { enable.into() } else { Sure::Maybe });
        }
    }

    fn change_event(&mut self, e: usize) {
        let (process, task) = (self.process(), self.actor());
        let scope = |world: &Self, group| if group { world.group(e) } else { vec![e] };
        // What an exec has removed may or may not still be in its group.
        if let Action::Enable { group: true, .. }
        | Action::Disable { group: true, .. }
        | Action::Reset { group: true, .. } = self.action()
        {
            for member in self.group(e) {
                let event = &mut self.events[member];
                event.is_uncertain |= event.history.was_removed_on_exec;
            }
        }
        match *self.action() {
            Action::Close { .. } => self.events[e].holders.retain(|(holder, _)| *holder != process),
            Action::Dup { .. } => self.hold(e, process),
            Action::Send { .. } => self.socket.push_back(e),
            Action::Enable { group, .. } => {
                scope(self, group).into_iter().for_each(|it| self.switch(it, Sure::Yes))
            }
            Action::Disable { group, .. } => {
                scope(self, group).into_iter().for_each(|it| self.switch(it, Sure::No))
            }
            Action::Reset { group, .. } => {
                for member in scope(self, group) {
                    let before = self.events[member].count.most;
                    self.reset(member);
                    if group && self.events[member].history.was_removed_on_exec {
                        self.events[member].count += Bounds::at_most(before);
                    }
                }
            }
            Action::Refresh { overflows, .. } => self.refresh(e, overflows),
            Action::Period { period, .. } => self.change_period(e, period),
            Action::SetOutput { to, .. } => {
                self.redirect(e, to.and_then(|name| self.events[self.find(name)?].ring));
            }
            Action::Pause { resume, .. } => {
                if let Some(ring) = self.events[e].ring.map(|ring| &mut self.rings[ring]) {
                    (ring.is_paused, ring.was_paused) = (!resume, ring.was_paused || !resume);
                }
            }
            Action::Filter { argument, .. } => self.events[e].filter = Some(argument),
            Action::Modify { request, .. } => {
                let event = &mut self.events[e];
                (event.request, event.source) = (request, Source::of(&request));
                event.history.was_modified_with_children |= event.has_had_children();
                self.switch(e, (!request.attr.has(flag::DISABLED)).into());
            }
            Action::Attach { returns, .. } => {
                self.end_epoch(e);
                self.events[e].bpf = Some(returns);
                // Nothing says whether children that are already there get the program.
                self.events[e].is_uncertain |=
                    self.events[e].has_had_children() || self.events[e].refresh.is_some();
            }
            Action::Map { pages, read_only, .. } => self.map(e, pages, read_only),
            // The kernel disables an event whose AUX area is full.
            Action::MapAux { .. } => self.events[e].is_uncertain = true,
            Action::Notify { .. } => {
                let written = match self.outcome().detail {
                    Detail::Signalled { written, .. } => written,
                    _ => None,
                };
                let (ring, overflows) = (self.events[e].ring, self.overflows(e));
                let samples = ring.map_or(Bounds::ANY, |ring| self.samples_due(ring, e));
                let last_look = LastLook { written, samples };
                // Signals that an earlier listener has not taken are not followed.
                let is_first = self.events[e].listener.is_none();
                let (overflows, hangups) =
                    if is_first { (overflows, Bounds::ZERO) } else { (Bounds::ANY, Bounds::ANY) };
                self.events[e].listener =
                    Some(Listener { task, ring, last_look, overflows, hangups });
            }
            _ => {}
        }
    }

    /// Gives a process a descriptor that survives an exec.
    fn hold(&mut self, e: usize, process: TaskName) {
        self.events[e].holders.retain(|(holder, _)| *holder != process);
        self.events[e].holders.push((process, false));
    }

    /// Follows what the kernel answered, even where a rule says that it should have answered
    /// otherwise.
    pub fn apply_change(&mut self) {
        let (action, outcome) = (self.action(), self.outcome());
        let held = action.event().and_then(|name| self.held(name));
        if outcome.answer.is_err() {
            // A change that fails may have been made in part.
            if let (Action::Modify { .. }, Some(e)) = (action, held) {
                (self.events[e].is_uncertain, self.events[e].source) = (true, Source::Other);
            }
            return;
        }
        match (*action, outcome.detail, held) {
            (Action::Open { .. }, Detail::Opened { id }, _) => self.open(id),
            (Action::Unmap { event }, _, _) => {
                self.mapped(event).into_iter().for_each(|ring| self.unmap(ring))
            }
            (Action::Receive, _, _) => {
                if let Some(e) = self.socket.pop_front() {
                    self.hold(e, self.process());
                }
            }
            (Action::Prctl { enable }, _, _) => self.prctl(enable),
            (_, _, Some(e)) => self.change_event(e),
            _ => self.change_tasks(),
        }
    }
}
