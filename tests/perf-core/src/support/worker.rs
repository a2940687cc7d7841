//! A child that stays alive, and does one piece of work each time that it is asked.

use crate::support::rig::TIMEOUT;
use harness::prelude::*;
use os::process::Child;

pub struct Worker(Child);

impl Worker {
    /// Forks, and waits until the child is ready. `work` is given the number that comes with each
    /// request.
    pub fn start(mut work: impl FnMut(usize) -> Result<()>) -> Result<Self> {
        let mut child = Child::fork(TIMEOUT, |link| {
            let mut complaint = String::new();
            while link.send(complaint.as_bytes()).is_ok() {
                let Ok(number) = link.hear() else { break };
                complaint =
                    work(number as usize).err().map(|error| to_relay(&error)).unwrap_or_default();
            }
            0
        })?;
        child.link.receive()?;
        Ok(Self(child))
    }

    pub fn pid(&self) -> i32 {
        self.0.pid()
    }

    /// Has the child work once, and waits for it.
    pub fn ask(&mut self, number: usize) -> Result<()> {
        self.0.link.tell(number as u64)?;
        let complaint = self.0.link.receive()?;
        if complaint.is_empty() { Ok(()) } else { Err(relayed(&complaint)) }
    }

    /// Has the child exit, and waits for it.
    pub fn dismiss(mut self) -> Result<()> {
        self.0.finish()?;
        Ok(())
    }
}
