//! Which calls succeed.

use crate::model::state::Event;
use crate::model::world::World;
use crate::source::Source;
use crate::{Check, Place, Rule, Wanted};
use nix::errno::Errno::{self, *};
use os::process::privilege::{CAP_PERFMON, CAP_SYS_ADMIN};
use steps::abi::{branch, flag, format, sample};
use steps::{Action, Attr, Request, Subject};

/// What the documents say of one call.
#[derive(Default)]
struct Prospect {
    /// It must fail, with one of these.
    errors: Vec<Errno>,
    /// It may fail, with any errno.
    is_open: bool,
}

impl Prospect {
    fn refuse(&mut self, errno: Errno, condition: bool) {
        self.errors.extend(condition.then_some(errno));
    }

    fn leave_open(&mut self, condition: bool) {
        self.is_open |= condition;
    }
}

fn clock(attr: &Attr) -> Option<i32> {
    attr.has(flag::USE_CLOCKID).then_some(attr.clockid)
}

/// The combinations that `perf_event_open(2)` calls invalid.
fn contradicts_itself(attr: &Attr) -> bool {
    attr.has(flag::INHERIT_THREAD) && !attr.has(flag::INHERIT)
        || attr.has(flag::SIGTRAP) && !attr.has(flag::REMOVE_ON_EXEC)
        || attr.has(flag::ENABLE_ON_EXEC) && attr.has(flag::REMOVE_ON_EXEC)
        || attr.samples(sample::WEIGHT) && attr.samples(sample::WEIGHT_STRUCT)
        || attr.has(flag::INHERIT) && attr.samples(sample::READ) && !attr.samples(sample::TID)
}

pub fn wants_kernel_chain(attr: &Attr) -> bool {
    attr.samples(sample::CALLCHAIN) && !attr.has(flag::EXCLUDE_CALLCHAIN_KERNEL)
}

impl World<'_> {
    fn judge_permission(&self, request: &Request, subject: Subject, call: &mut Prospect) {
        let (attr, task) = (&request.attr, self.tasks[self.actor().index()]);
        let wants_kernel = !attr.has(flag::EXCLUDE_KERNEL)
            || attr.has(flag::TEXT_POKE)
            || attr.samples(sample::PHYS_ADDR)
            || wants_kernel_chain(attr)
            || attr.samples(sample::BRANCH_STACK) && attr.branch_sample_type & branch::KERNEL != 0;
        call.leave_open(wants_kernel && !self.machine.has_kernel_access);
        let Some(capabilities) = task.capabilities else { return call.leave_open(true) };
        if capabilities & CAP_SYS_ADMIN == 0 {
            // Debian's level 3 refuses everything, and probes and tracepoints ask for more.
            call.leave_open(self.paranoid > 2 || Source::of(request).is_tracing());
            let is_on_other = matches!(subject, Subject::Task(other) if other != self.actor());
            call.leave_open(is_on_other && self.tasks.iter().any(|task| task.has_dropped));
        }
        if capabilities & (CAP_SYS_ADMIN | CAP_PERFMON) == 0 {
            call.refuse(EACCES, wants_kernel && self.paranoid > 1);
            call.refuse(EACCES, !matches!(subject, Subject::Task(_)) && self.paranoid > 0);
            call.refuse(EACCES, attr.has(flag::NAMESPACES));
        }
    }

    fn judge_group(
        &self,
        new: &Request,
        subject: Subject,
        cpu: Option<u16>,
        e: usize,
        call: &mut Prospect,
    ) {
        let (leader, attr) = (&self.events[e], &new.attr);
        let is_of_a_task = matches!(subject, Subject::Task(_));
        let is_own_original = |event: &Event| matches!(event.subject, Subject::Task(task) if event.instance(task).is_some());
        if leader.history.may_be_swapped || leader.is_of_a_task() && !is_own_original(leader) {
            return call.leave_open(true);
        }
        call.refuse(EINVAL, leader.leader != e || leader.cpu != cpu);
        call.refuse(EINVAL, clock(leader.attr()) != clock(attr));
        call.refuse(EINVAL, attr.has(flag::PINNED | flag::EXCLUSIVE));
        call.refuse(EINVAL, is_of_a_task && leader.has(flag::INHERIT) != attr.has(flag::INHERIT));
        call.refuse(EINVAL, (is_of_a_task || leader.is_of_a_task()) && leader.subject != subject);
        call.leave_open(leader.subject != subject);
        let sources = self.group(e).into_iter().map(|member| self.events[member].source);
        let hardware: Vec<_> =
            sources.chain([Source::of(new)]).filter(|it| it.is_hardware()).collect();
        call.leave_open(
            hardware.len() > self.machine.counters || hardware.contains(&Source::Other),
        );
        // A group stays with the PMU of a hardware member that has left it.
        call.leave_open(
            leader.needs_hardware && self.events.iter().any(|it| it.source == Source::Other),
        );
    }

    fn judge_open(&self, call: &mut Prospect) {
        let Action::Open { request, subject, cpu, leader, fd_output, no_group, .. } =
            *self.action()
        else {
            return;
        };
        let (attr, source, machine) = (&request.attr, Source::of(&request), self.machine);
        let subject =
            if subject == Subject::Caller { Subject::Task(self.actor()) } else { subject };
        let is_of_a_task = matches!(subject, Subject::Task(_));
        call.refuse(EINVAL, contradicts_itself(attr));
        call.refuse(EINVAL, !is_of_a_task && (cpu.is_none() || attr.has(flag::SIGTRAP)));
        call.leave_open(!machine.knows(attr) || source == Source::Other || fd_output);
        call.leave_open(cpu.is_some() && cpu == self.cast.offline());
        call.leave_open(
            attr.has(flag::FREQ) && (attr.period > self.sample_rate || !machine.keeps_sample_rate),
        );
        call.leave_open(attr.has(flag::FREQ) && source == Source::Clock && attr.period == 0);
        call.leave_open(attr.samples(sample::CALLCHAIN) && attr.max_stack > self.max_stack);
        call.leave_open(attr.samples(sample::BRANCH_STACK) || attr.has(flag::AUX_OUTPUT));
        call.leave_open(
            attr.samples(sample::REGS_INTR) && (machine.is_locked_down || attr.regs_intr == 0),
        );
        call.leave_open(attr.samples(sample::REGS_USER) && attr.regs_user == 0);
        // Only the two monotonic clocks may be read in an NMI.
        let is_software = !source.is_hardware() && !source.is_watchpoint() && !source.is_tracing();
        call.leave_open(!is_software && !matches!(clock(attr), None | Some(1 | 4)));
        let others = flag::EXCLUDE_IDLE | flag::EXCLUDE_HOST | flag::EXCLUDE_GUEST;
        call.leave_open(
            source.is_hardware() && (attr.has(others) || (1..1000).contains(&attr.period)),
        );
        call.leave_open(source.is_tracing() && machine.is_locked_down);
        let watching = self.events.iter().filter(|it| it.is_alive && it.source.is_watchpoint());
        call.leave_open(
            source.is_watchpoint()
                && (watching.count() >= machine.watchpoints || !machine.is_alone),
        );
        self.judge_permission(&request, subject, call);
        match leader.map(|name| self.held(name)) {
            Some(None) => call.refuse(EBADF, true),
            Some(Some(e)) if no_group => call.leave_open(
                self.events[e].instances.is_empty() || self.events[e].history.may_be_swapped,
            ),
            Some(Some(e)) => self.judge_group(&request, subject, cpu, e, call),
            None => {}
        }
    }

    fn judge_output(&self, e: usize, to: Option<usize>, call: &mut Prospect) {
        let event = &self.events[e];
        call.refuse(
            EINVAL,
            self.rings.iter().any(|ring| ring.owner == e && ring.process.is_some()),
        );
        if let Some(target) = to.map(|to| &self.events[to]) {
            call.refuse(EINVAL, to == Some(e) || target.ring.is_none() || target.cpu != event.cpu);
            call.refuse(EINVAL, event.cpu.is_none() && target.subject != event.subject);
            call.refuse(EINVAL, clock(target.attr()) != clock(event.attr()));
            call.refuse(
                EINVAL,
                target.has(flag::WRITE_BACKWARD) != event.has(flag::WRITE_BACKWARD),
            );
            call.leave_open(event.source == Source::Other);
        }
    }

    fn judge_call(&self, e: usize, call: &mut Prospect) {
        let event = &self.events[e];
        match *self.action() {
            Action::Refresh { .. } => {
                call.refuse(EINVAL, event.has(flag::INHERIT) || !event.is_sampling())
            }
            Action::Period { period, .. } => {
                call.refuse(EINVAL, !event.is_sampling() || period == 0);
                call.leave_open(event.has(flag::FREQ) || period >> 63 == 1);
                call.leave_open(
                    event.source == Source::Other || event.source.is_counter() && period < 1000,
                );
            }
            Action::SetOutput { to, .. } => match to.map(|name| self.held(name)) {
                Some(None) => call.refuse(EBADF, true),
                to => self.judge_output(e, to.flatten(), call),
            },
            Action::Pause { .. } => {
                call.refuse(EINVAL, event.ring.is_none_or(|ring| self.rings[ring].size == 0));
            }
            Action::Filter { .. } => {
                call.refuse(EINVAL, !event.source.is_tracing() && !event.source.is_hardware());
                call.leave_open(event.source != Source::Tracepoint || event.filter.is_some());
            }
            Action::Modify { request, .. } => {
                let Attr { bp_type, config1, config2, .. } = request.attr;
                let allowed =
                    Attr { bp_type, config1, config2, ..*event.attr() }.with(flag::DISABLED);
                call.leave_open(request.attr.with(flag::DISABLED) != allowed);
                call.leave_open(event.has_had_children() && event.periods.len() > 1);
                call.leave_open(
                    !event.source.is_watchpoint() || !Source::of(&request).is_watchpoint(),
                );
                call.leave_open(
                    event.has(flag::ENABLE_ON_EXEC) || self.max_stack != self.machine.max_stack,
                );
            }
            Action::Attach { .. } => {
                call.refuse(EEXIST, event.bpf.is_some());
                call.leave_open(event.source.is_watchpoint() || event.source == Source::Other);
            }
            Action::Query { .. } => {
                call.leave_open(event.source != Source::Tracepoint);
                call.leave_open(self.tasks[self.actor().index()].has_dropped);
            }
            Action::Map { pages, .. } => {
                call.refuse(EINVAL, event.cpu.is_none() && event.has(flag::INHERIT));
                call.refuse(EINVAL, pages != 0 && !pages.is_power_of_two());
                // The limit on locked memory is shared with the user's other programs.
                call.leave_open(event.ring.is_some() || self.outcome().answer == Err(EPERM));
            }
            Action::Read { .. } if event.attr().read_format & format::GROUP != 0 => {
                call.leave_open(self.members_read(e).is_none());
            }
            _ => {}
        }
    }

    pub fn check_answer(&mut self) {
        let (mut call, action, answer) =
            (Prospect::default(), self.action(), self.outcome().answer);
        let held = action.event().and_then(|name| self.held(name));
        match (action, held) {
            (Action::Open { .. }, _) => self.judge_open(&mut call),
            (Action::MapAux { .. } | Action::Unmap { .. } | Action::Drain { .. }, _)
            | (Action::Page { .. } | Action::Poll { .. } | Action::Signals { .. }, _)
            | (Action::Await { .. } | Action::Send { .. }, _) => return,
            (_, Some(e)) => self.judge_call(e, &mut call),
            (_, None) if action.event().is_some() => call.refuse(EBADF, true),
            (Action::Prctl { .. }, _) => {}
            _ => return,
        }
        let is_shortage = matches!(answer, Err(EMFILE | ENFILE))
            || answer == Err(ENOMEM) && !self.machine.is_model;
        // That a descriptor is bad says nothing of perf.
        let is_void = answer == Err(EBADF) && call.errors.contains(&EBADF);
        if is_shortage || is_void || call.is_open && (answer.is_err() || call.errors.is_empty()) {
            return;
        }
        let is_about_permission = call.errors.contains(&EACCES) || answer == Err(EACCES);
        let mut errnos: Vec<i32> = call.errors.iter().map(|errno| *errno as i32).collect();
        errnos.extend(errnos.is_empty().then_some(0));
        errnos.sort();
        errnos.dedup();
        let (seen, wanted) = (answer.err().map_or(0, |errno| errno as u64), Wanted::Errno(errnos));
        let rule = if is_about_permission { Rule::Permission } else { Rule::Answer };
        let check =
            Check { step: self.step, what: "the answer".into(), place: Place::Errno, wanted };
        self.report(rule, held, check, seen);
    }
}
