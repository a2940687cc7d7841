//! An EBB event and the branches that it causes: what the EBB tables are written with.

use crate::support::counter::{CYCLES, Counter};
use harness::prelude::*;
use os::process::{Child, Ending, Link};
use std::time::{Duration, Instant};
use workload::ebb;
use workload::ebb::{Rearm, Register};

/// Cycles from one branch to the next.
pub const PERIOD: u32 = 1_000_000;
/// How long either process waits for the other.
const TIMEOUT: Duration = Duration::from_secs(8);

/// What every EBB event must be: a task's own, pinned and exclusive.
pub fn ebb_attr(code: u64) -> Attr {
    let excluded = flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV | flag::EXCLUDE_IDLE;
    Attr::raw(code | ebb::EVENT_BIT)
        .with(flag::DISABLED | flag::PINNED | flag::EXCLUSIVE | excluded)
        .read_format(format::TIMES)
}

/// Cycles on PMC1.
pub fn ebb_cycles() -> Attr {
    ebb_attr(Counter(1).event(CYCLES))
}

/// An EBB event as a member of a group: only a leader is pinned and exclusive.
pub fn member(pmc: Counter) -> Attr {
    ebb_attr(pmc.event(CYCLES)).without(flag::DISABLED | flag::PINNED | flag::EXCLUSIVE)
}

/// Enables an EBB event. One that cannot get the PMU still opens, and only reading tells; touching
/// a counter then would be fatal.
pub fn take_the_pmu(event: &Event) -> Result<bool> {
    event.enable(Scope::One)?;
    Ok(event.try_read()?.is_some())
}

/// Arms `counter`, and spins until this thread has taken the branch.
pub fn await_branch(counter: Register) -> Result<()> {
    const OVERDUE: Duration = Duration::from_secs(1);
    let (before, start) = (ebb::taken(), Instant::now());
    ebb::arm(counter, PERIOD, Rearm::ByCaller);
    while ebb::taken() == before {
        ensure!(
            start.elapsed() < OVERDUE,
            "no branch came in {OVERDUE:?}, after {before} that did"
        );
        workload::spin(10_000);
    }
    // QEMU keeps a pending branch for the CPU, and the next task to run with branches enabled uses
    // it up.
    ebb::disarm();
    Ok(())
}

/// An EBB event of this thread that has the PMU.
pub struct Ebb(pub Event);

impl Ebb {
    pub fn start(attr: Attr) -> Result<Self> {
        let event = attr.open(Target::SELF)?;
        if take_the_pmu(&event)? {
            Ok(Self(event))
        } else {
            Err(counter_taken("the EBB event did not get the PMU"))
        }
    }

    /// Has the kernel program the PMU afresh. QEMU also interrupts the kernel on an EBB overflow,
    /// which costs the thread its access to the registers until then.
    pub fn restart(&self) -> Result<()> {
        self.0.disable(Scope::One)?;
        ensure!(take_the_pmu(&self.0)?, "the EBB event lost the PMU");
        Ok(())
    }

    pub fn take_branches(&self, counter: Register, count: u64) -> Result<()> {
        (0..count).try_for_each(|_| await_branch(counter).and_then(|()| self.restart()))
    }

    /// Nanoseconds on the PMU so far.
    pub fn time_running(&self) -> Result<u64> {
        Ok(self.0.read()?.times().1)
    }
}

/// A second process, which cannot make the row hang.
pub struct Peer(Child);

impl Peer {
    /// Forks. An error in `body` is sent to the parent, which gets it from its next wait.
    pub fn start(body: impl FnOnce(&mut Link) -> Result<()>) -> Result<Self> {
        let report = |link: &mut Link| {
            body(link).map_or_else(
                |error| {
                    link.send(to_relay(&error.context("the child failed")).as_bytes())
                        .map_or(2, |()| 1)
                },
                |()| 0,
            )
        };
        Ok(Self(Child::fork(TIMEOUT, report)?))
    }

    pub fn target(&self) -> Target {
        Target::task(self.0.pid())
    }

    /// Waits for the child's next number.
    pub fn hear(&mut self) -> Result<u64> {
        match self.0.link.receive() {
            Ok(message) => {
                message.try_into().map(u64::from_ne_bytes).map_err(|text| relayed(&text))
            }
            Err(error) => bail!("{error}: the child ended as {:?}", self.0.kill()?),
        }
    }

    /// Lets the child take its next step, and waits for the number that it then sends.
    pub fn step(&mut self) -> Result<u64> {
        // If the child has gone, the wait says how.
        let _ = self.0.link.tell(0);
        self.hear()
    }

    /// Lets the child go on to its end.
    pub fn finish(mut self) -> Result<Ending> {
        let _ = self.0.link.tell(0);
        Ok(self.0.finish()?)
    }

    pub fn finish_cleanly(self) -> Result<()> {
        let ending = self.finish()?;
        ensure!(ending == Ending::Exited(0), "the child ended as {ending:?}");
        Ok(())
    }
}

/// In the child: sends a number, and waits until the parent lets it go on.
pub fn pause(link: &mut Link, number: u64) -> Result<()> {
    link.tell(number)?;
    Ok(link.hear().map(drop)?)
}
