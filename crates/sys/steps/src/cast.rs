//! Which tasks there are at each point of a program. That does not depend on the kernel's answers.

use crate::{Action, Step, Subject, TaskName};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Life {
    Unborn,
    Alive { process: TaskName, cpu: u16 },
    Dead,
}

/// The tasks of a program, as far as it has got.
#[derive(Clone, Debug)]
pub struct Cast {
    lives: [Life; TaskName::MOST],
    offline: Option<u16>,
}

impl Default for Cast {
    fn default() -> Self {
        let mut lives = [Life::Unborn; TaskName::MOST];
        lives[0] = Life::Alive { process: TaskName(0), cpu: 0 };
        Self { lives, offline: None }
    }
}

impl Cast {
    /// The living tasks.
    pub fn alive(&self) -> impl DoubleEndedIterator<Item = TaskName> {
        (0..TaskName::MOST as u8).map(TaskName).filter(|task| self.process(*task).is_some())
    }

    /// The first thread of a living task's process.
    pub fn process(&self, task: TaskName) -> Option<TaskName> {
        match self.lives[task.index()] {
            Life::Alive { process, .. } => Some(process),
            _ => None,
        }
    }

    /// The CPU that a living task is pinned to.
    pub fn cpu(&self, task: TaskName) -> Option<u16> {
        match self.lives[task.index()] {
            Life::Alive { cpu, .. } => Some(cpu),
            _ => None,
        }
    }

    /// The CPU that is offline.
    pub fn offline(&self) -> Option<u16> {
        self.offline
    }

    /// The lowest name that no task has had.
    pub fn unborn(&self) -> Option<TaskName> {
        self.lives.iter().position(|life| *life == Life::Unborn).map(|index| TaskName(index as u8))
    }

    fn has_other_threads(&self, task: TaskName) -> bool {
        self.alive().any(|other| other != task && self.process(other) == self.process(task))
    }

    /// Takes a step, or says why it cannot be taken.
    pub fn advance(&mut self, Step { task, action }: &Step) -> Result<(), &'static str> {
        let Life::Alive { process, cpu } = self.lives[task.index()] else {
            return Err("its task has not begun, or has ended");
        };
        match *action {
            Action::Open { subject: Subject::Task(other), .. } if self.process(other).is_none() => {
                return Err("the task that it measures has not begun, or has ended");
            }
            Action::Fork { child } | Action::Thread { child } => {
                if self.lives[child.index()] != Life::Unborn {
                    return Err("another task has had the child's name");
                }
                let process = if matches!(action, Action::Fork { .. }) { child } else { process };
                self.lives[child.index()] = Life::Alive { process, cpu };
            }
            Action::Exec | Action::Drop { .. } if self.has_other_threads(*task) => {
                return Err("its process has other threads");
            }
            Action::Exit if process == *task && self.has_other_threads(*task) => {
                return Err("the first thread of a process must be the last to exit");
            }
            Action::Exit => self.lives[task.index()] = Life::Dead,
            Action::Move { cpu } if self.offline == Some(cpu) => return Err("the CPU is offline"),
            Action::Move { cpu } => self.lives[task.index()] = Life::Alive { process, cpu },
            Action::Offline { cpu } => {
                let is_in_use = cpu == 0 || self.alive().any(|task| self.cpu(task) == Some(cpu));
                if is_in_use || self.offline.is_some() {
                    return Err("a task is on that CPU, or another CPU is offline");
                }
                self.offline = Some(cpu);
            }
            Action::Online { cpu } if self.offline != Some(cpu) => return Err("the CPU is online"),
            Action::Online { .. } => self.offline = None,
            _ => {}
        }
        Ok(())
    }
}
