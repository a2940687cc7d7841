//! Events of a task that is running on another CPU, where the kernel must interrupt it to act on
//! them.

use crate::support::hardware::*;
use crate::support::rig::*;
use crate::support::time::{MS, sleep};
use harness::prelude::*;
use os::process::Child;
use std::time::Instant;

fn task_clock() -> Attr {
    tracker(0).config(software::TASK_CLOCK).read_format(format::TIMES)
}

/// A child that works on another CPU, and never leaves it of its own accord.
struct Runner {
    child: Child,
    clock: Event,
}

impl Runner {
    fn start() -> Result<Self> {
        let work = || loop {
            workload::spin(WORK)
        };
        let mut child = affinity::visit(another_cpu(pin()?)?, || held_child(work))??;
        let clock = task_clock().open(Target::task(child.pid()))?;
        child.link.tell(0)?;
        let runner = Self { child, clock };
        runner.let_work().map(|()| runner)
    }

    /// Waits until the child has run for another millisecond.
    fn let_work(&self) -> Result<()> {
        let (before, start) = (self.clock.count()?, Instant::now());
        while self.clock.count()? < before + MS {
            ensure!(start.elapsed() < TIMEOUT / 2, "the child's task-clock stands still");
            sleep(MS / 2);
        }
        Ok(())
    }
}

/// Opening, reading and switching an event take effect at once. The result is whether its count
/// then moves.
#[pmu_case(own_task, two_cpus)]
#[whether("the count moves")]
#[test_case(task_clock(), |_| Ok(()) => true; "opened")]
#[test_case(task_clock().with(flag::DISABLED), |event| event.enable(Scope::One) => true; "enabled")]
#[test_case(task_clock(), |event| event.disable(Scope::One) => false; "disabled")]
#[test_case(cycles().with(flag::PINNED), |_| Ok(()) => true.needs(counts_cycles); "counter")]
fn running_elsewhere(attr: Attr, action: fn(&Event) -> event::Result<()>) -> Result<bool> {
    let runner = Runner::start()?;
    let event = for_cpu(attr, another_cpu(pin()?)?).open(Target::task(runner.child.pid()))?;
    runner.let_work()?;
    action(&event)?;
    let count = || {
        event
            .try_read()?
            .map(|reading| reading.count())
            .ok_or_else(|| counter_taken("the event failed"))
    };
    let before = count()?;
    runner.let_work()?;
    Ok(count()? > before)
}
