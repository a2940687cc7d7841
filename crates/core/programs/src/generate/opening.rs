//! Opens events, and gives them rings.

use crate::generate::draft::{Draft, Opened};
use crate::generate::theme::Feature::*;
use crate::source::Source;
use steps::abi::flag;
use steps::{Action, Attr, EventName, Pmu, Request, Subject};

/// The flags in which the members of a group agree.
const OF_A_GROUP: u64 = flag::INHERIT | flag::INHERIT_THREAD | flag::REMOVE_ON_EXEC;

impl Draft<'_> {
    fn draw_target(&mut self, is_uncore: bool) -> (Subject, Option<u16>) {
        let cpu =
            Some(if self.maybe(Migration, 40) && self.cast.offline().is_none() { 1 } else { 0 });
        let tasks: Vec<_> = self.cast.alive().collect();
        match () {
            _ if is_uncore => (Subject::Everyone, Some(0)),
            _ if self.maybe(Cgroups, 65) => (Subject::Cgroup(self.rng.u8(..2)), cpu),
            _ if self.maybe(WholeCpu, 30) => (Subject::Everyone, cpu),
            _ => {
                let task = self.pick(&tasks).filter(|_| self.maybe(OtherTasks, 60));
                (Subject::Task(task.unwrap_or(self.actor)), cpu.filter(|_| self.chance(30)))
            }
        }
    }

    /// The flags about children and execs.
    fn draw_fate(&mut self, source: Source) -> u64 {
        let mut flags = 0;
        // See `inherited-probe`: the C library would report the failure of a thread as a shortage.
        let may_inherit = source != Source::Probe || !self.has(Threads);
        if may_inherit && (self.maybe(Fork, 70) || self.maybe(Threads, 70)) {
            flags |= flag::INHERIT | self.some_bits(&[flag::INHERIT_STAT], 30);
            flags |= if self.maybe(Threads, 30) { flag::INHERIT_THREAD } else { 0 };
        }
        if self.maybe(Traps, 60) && source.is_watchpoint() {
            flags |= flag::SIGTRAP | flag::REMOVE_ON_EXEC;
        } else if self.maybe(Exec, 55) {
            flags |= self.one_of([flag::ENABLE_ON_EXEC | flag::DISABLED, flag::REMOVE_ON_EXEC]);
        }
        flags
    }

    /// A leader that the event can join.
    fn draw_leader(&mut self, request: &Request) -> Option<Opened> {
        let (source, machine, events) = (Source::of(request), self.machine, self.events.clone());
        let has_room = |leader: &Opened| {
            let is_member = |it: &&Opened| it.name == leader.name || it.leader == Some(leader.name);
            let hardware: Vec<_> =
                events.iter().filter(is_member).filter(|it| it.source.is_hardware()).collect();
            let is_same_pmu = hardware.iter().all(|it| it.request.pmu == request.pmu);
            // A group that is throttled takes its members with it.
            let is_steady = !leader.request.attr.has(flag::FREQ);
            is_steady
                && (!source.is_hardware()
                    || is_same_pmu && hardware.len() < machine.counters.max(2))
        };
        let has_threads = self.has(Threads);
        let is_apart = |request: &Request| {
            matches!(request.pmu, Pmu::Named(_))
                || has_threads && Source::of(request) == Source::Probe
        };
        let offline = self.cast.offline();
        self.held(|it| {
            it.leader.is_none()
                && !it.is_settled
                && has_room(it)
                && (offline.is_none() || it.cpu != offline)
                && (it.request.pmu == request.pmu || !is_apart(request) && !is_apart(&it.request))
        })
    }

    pub fn open(&mut self) -> Option<()> {
        let most = if self.has(Crowd) { 14 } else { 7 };
        let most = most + 3 * self.dropped.len();
        if self.living().count() >= most || self.events.len() == EventName::MOST {
            return None;
        }
        let mut request = self.draw_source()?;
        let (source, name) = (Source::of(&request), EventName(self.events.len() as u8));
        let mut attr = self.draw_attr(request).with(self.some_bits(&[flag::DISABLED], 30));
        let leader = self.draw_leader(&request).filter(|_| self.maybe(Groups, 55));
        let (subject, mut cpu) = match &leader {
            Some(leader) => (leader.subject, leader.cpu),
            None => self.draw_target(self.machine.uncore_events.contains(&request)),
        };
        // See `cgroup-idle-context`, whose warning would end the batch.
        if self.has(Cgroups) && subject == Subject::Everyone {
            attr = attr.without(flag::DISABLED);
        }
        if matches!(subject, Subject::Task(_)) {
            attr.flags |= self.draw_fate(source);
        }
        let wants_ring = attr.period != 0
            || attr.has(
                flag::COMM
                    | flag::TASK
                    | flag::MMAP
                    | flag::MMAP_DATA
                    | flag::CONTEXT_SWITCH
                    | flag::INHERIT_STAT,
            )
            || self.chance(if source.is_hardware() { 35 } else { 10 });
        if let Some(leader) = &leader {
            attr = attr.without(OF_A_GROUP).with(leader.request.attr.flags & OF_A_GROUP);
            attr = attr.without(if attr.has(flag::REMOVE_ON_EXEC) {
                flag::ENABLE_ON_EXEC
            } else {
                flag::SIGTRAP
            });
        } else {
            cpu = cpu.or((wants_ring && attr.has(flag::INHERIT)).then_some(0));
            attr = self.draw_leaders_own(attr, source);
        }
        attr = self.as_known(attr);
        if attr.has(flag::SIGTRAP) {
            attr = attr.sig_data(u64::from(name.0) + 1).period(attr.period.max(1));
        }
        request.attr = attr;

        let (process, cloexec) =
            (self.process(), self.chance(if self.has(Exec) { 15 } else { 50 }));
        let output = self
            .ring_for(subject, cpu)
            .filter(|_| leader.is_none() && wants_ring && self.maybe(SharedRings, 15));
        let is_own = subject == Subject::Task(self.actor) && self.chance(80);
        self.push(Action::Open {
            event: name,
            request,
            subject: if is_own { Subject::Caller } else { subject },
            cpu,
            leader: leader.as_ref().map(|leader| leader.name).or(output),
            cloexec,
            fd_output: output.is_some(),
            no_group: output.is_some(),
        })?;
        self.events.push(Opened {
            name,
            request,
            source: Source::of(&request),
            subject,
            cpu,
            leader: leader.map(|leader| leader.name),
            holders: vec![(process, cloexec)],
            mapped_by: None,
            is_redirected: output.is_some(),
            is_settled: false,
            listener: None,
        });
        if wants_ring && output.is_none() {
            self.give_ring(name);
        }
        Some(())
    }

    /// What only an event without a leader may have.
    fn draw_leaders_own(&mut self, mut attr: Attr, source: Source) -> Attr {
        if self.maybe(Priorities, 35) && source.is_hardware() || self.chance(4) {
            attr.flags |= self.one_of([
                flag::PINNED,
                flag::PINNED,
                flag::EXCLUSIVE,
                flag::PINNED | flag::EXCLUSIVE,
            ]);
        }
        let may_vary = matches!(
            source,
            Source::Faults | Source::Instructions | Source::Cycles | Source::Clock
        );
        if self.maybe(Frequency, 30) && attr.period != 0 && may_vary {
            attr = attr.frequency(self.one_of([100, 1000, 4000]));
        }
        attr
    }

    /// An event whose ring one with this target may share.
    fn ring_for(&mut self, subject: Subject, cpu: Option<u16>) -> Option<EventName> {
        let fits = |it: &Opened| {
            it.mapped_by.is_some()
                && it.cpu == cpu
                && (cpu.is_some() || it.subject == subject)
                && !it.is_settled
                && it.source != Source::Other
        };
        self.held(fits).map(|owner| owner.name)
    }

    pub fn give_ring(&mut self, event: EventName) -> Option<()> {
        let own = self.event(event).clone();
        if own.request.attr.has(flag::INHERIT) && own.cpu.is_none() && self.chance(90) {
            return None;
        }
        let shared = self
            .ring_for(own.subject, own.cpu)
            .filter(|_| own.source != Source::Other && self.maybe(SharedRings, 70));
        if shared.is_some() {
            self.event(event).is_redirected = true;
            return self.push(Action::SetOutput { event, to: shared });
        }
        let sizes = if self.has(RingModes) {
            [1, 1, 1, 1, 1, 1, 2, 2, 4, 0]
        } else {
            [1, 2, 4, 4, 4, 8, 8, 8, 8, 8]
        };
        let pages = self.one_of(sizes).min(
            (32 << 10) / self.machine.page_size as u32
                + u32::from(self.machine.page_size > 32 << 10),
        );
        let read_only =
            self.maybe(RingModes, if self.common.has(flag::WRITE_BACKWARD) { 70 } else { 15 });
        self.push(Action::Map { event, pages, read_only })?;
        self.event(event).mapped_by = Some(self.process());
        if matches!(own.request.pmu, Pmu::Named(_)) && own.request.attr.period == 0 && !read_only {
            self.push(Action::MapAux { event, pages: 4 })?;
        }
        if self.maybe(Signals, 70) {
            self.event(event).listener = Some(self.actor);
            self.push(Action::Notify { event })?;
        }
        Some(())
    }
}
