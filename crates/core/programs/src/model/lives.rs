//! What fork, exec, exit and changes to the machine do to events.

use crate::model::bounds::{Bounds, Sure};
use crate::model::state::Instance;
use crate::model::world::World;
use steps::abi::{flag, record};
use steps::{Action, Subject, TaskName};

impl World<'_> {
    fn inherit(&mut self, child: TaskName, is_thread: bool) {
        let (parent, process) = (self.actor(), self.process());
        self.tasks[child.index()] = self.tasks[parent.index()];
        let own: Vec<usize> = (self.living().into_iter())
            .filter(|e| {
                self.events[*e].is_of_a_task() && self.events[*e].instance(parent).is_some()
            })
            .collect();
        let is_passed_on = |e: &usize| {
            let leader = &self.events[self.events[*e].leader];
            leader.has(flag::INHERIT) && (is_thread || !leader.has(flag::INHERIT_THREAD))
        };
        let passed: Vec<usize> = own.iter().copied().filter(is_passed_on).collect();
        for e in &passed {
            let event = &mut self.events[*e];
            let Some(&Instance { is_enabled, enables_on_exec, .. }) = event.instance(parent) else {
                continue;
            };
            // Nothing says whether a child waits for an exec once another task has made one.
            let is_fresh = event.instances.iter().all(|it| it.enables_on_exec == enables_on_exec)
                && !event.history.has_lost_a_child;
            let enables_on_exec =
                enables_on_exec.or_else(event.has(flag::ENABLE_ON_EXEC)).unless(!is_fresh);
            event.instances.push(Instance { task: Some(child), is_enabled, enables_on_exec });
            event.history.tasks |= 1 << child.0;
            // After a swap of contexts the event itself ends with the child, and then reads again.
            event.has_failed = event.has_failed.min(Sure::Maybe);
            event.history.may_be_swapped |= passed.len() == own.len();
            // The child's copy may begin with the period that the event was opened with.
            event.is_uncertain |= event.periods.len() > 1 && event.has(flag::FREQ);
        }
        for event in self.events.iter_mut().filter(|_| !is_thread) {
            let held = event.holders.iter().find(|(holder, _)| *holder == process);
            event.holders.extend(held.map(|(_, cloexec)| (child, *cloexec)));
        }
    }

    /// Takes an event off the acting task.
    fn remove_instance(&mut self, e: usize, is_exit: bool) {
        let (task, event) = (self.actor(), &self.events[e]);
        if !event.is_of_a_task() || event.instance(task).is_none() {
            return;
        }
        let is_child = Sure::from(event.subject != Subject::Task(task));
        let is_child = if event.history.may_be_swapped { Sure::Maybe } else { is_child };
        if event.has(flag::INHERIT_STAT) {
            let is_counting = self.activity(e, task).is_eligible == Sure::Yes;
            self.expect_record(
                e,
                record::READ,
                Bounds::exactly(1).when(is_child.unless(!is_exit || !is_counting)),
            );
        }
        let event = &mut self.events[e];
        event.history.has_lost_a_child |= is_child != Sure::No;
        event.instances.retain(|instance| instance.task != Some(task));
    }

    /// Drops the acting process's rings, and those of its descriptors that `is_closed` says.
    fn leave_process(&mut self, is_closed: impl Fn(bool) -> bool) {
        let process = self.process();
        for ring in 0..self.rings.len() {
            if self.rings[ring].process == Some(process) {
                self.unmap(ring);
            }
        }
        for event in &mut self.events {
            event.holders.retain(|(holder, cloexec)| *holder != process || !is_closed(*cloexec));
        }
    }

    fn exec(&mut self) {
        let task = self.actor();
        self.leave_process(|cloexec| cloexec);
        for e in self.living() {
            let event = &mut self.events[e];
            let Some(own) = event.instances.iter_mut().find(|it| it.task == Some(task)) else {
                continue;
            };
            own.is_enabled = own.is_enabled.max(own.enables_on_exec);
            // Nothing says whether the flag holds for a second exec.
            own.enables_on_exec = own.enables_on_exec.min(Sure::Maybe);
            if event.has(flag::REMOVE_ON_EXEC) {
                event.history.was_removed_on_exec = true;
                self.remove_instance(e, false);
            }
        }
        self.expect_exec_record();
        let own = &mut self.tasks[task.index()];
        if own.has_dropped {
            own.capabilities = Some(0);
        } else if !self.machine.is_root && own.capabilities != Some(0) {
            own.capabilities = None;
        }
    }

    fn exit(&mut self) {
        let task = self.actor();
        for e in self.living() {
            self.remove_instance(e, true);
            self.events[e].owner.take_if(|owner| *owner == task);
        }
        if self.process() == task {
            self.leave_process(|_| true);
        }
    }

    pub fn change_tasks(&mut self) {
        let process = self.process();
        match *self.action() {
            Action::Fork { child } => self.inherit(child, false),
            Action::Thread { child } => self.inherit(child, true),
            Action::Exec => self.exec(),
            Action::Exit => self.exit(),
            Action::Join { cgroup } => {
                for task in
                    self.cast.alive().filter(|task| self.cast.process(*task) == Some(process))
                {
                    self.tasks[task.index()].cgroup = cgroup;
                }
            }
            Action::Drop { capabilities } => {
                let task = &mut self.tasks[process.index()];
                (task.capabilities, task.has_dropped) = (Some(capabilities), true);
            }
            Action::Sysctl { name, value } => match name.as_str() {
                "perf_event_paranoid" => self.paranoid = value,
                "perf_event_max_stack" => self.max_stack = value.clamp(0, 127) as u16,
                // Any other may change how often the kernel throttles.
                _ => self.sample_rate = 0,
            },
            // Nothing says what becomes of a CPU's own events once it has been offline.
            Action::Offline { cpu } => {
                for event in
                    self.events.iter_mut().filter(|it| it.cpu == Some(cpu) && !it.is_of_a_task())
                {
                    event.is_uncertain = true;
                    event.history.is_group_uneven = true;
                    event.waited += Bounds::ANY;
                }
            }
            _ => {}
        }
    }

    pub fn advance_cast(&mut self) {
        let _ = self.cast.advance(&self.transcript.steps[self.step]);
    }
}
