//! How tasks, CPUs and debuggers share x86's four debug registers.

use crate::support::rig::*;
use crate::support::watch::*;
use harness::prelude::*;
use nix::sys::ptrace;
use nix::sys::signal::{Signal, raise};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use os::process::Child;

/// Whom a breakpoint is for. `Here` is the row's CPU, and `There` another.
#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Task,
    TaskHere,
    TaskThere,
    OtherTask,
    CpuHere,
    CpuThere,
}
use Holder::*;

/// How many more breakpoints `target` can have.
fn room(target: Target) -> Result<usize> {
    let mut held = Vec::new();
    while held.len() < 8 {
        match idle().open(target) {
            Err(error) if error.errno == ENOSPC => break,
            opened => held.push(opened?),
        }
    }
    Ok(held.len())
}

/// On each CPU, its own breakpoints and those of any one task must fit together. The result is how
/// many more do.
///
/// A CPU's breakpoints take registers from every task of the machine. All four are free again
/// afterwards.
#[pmu_case(disposable, system_wide, x86, watchpoints)]
#[test_case(&[CpuHere], Task => 3)]
#[test_case(&[CpuHere, CpuHere], CpuHere => 2)]
#[test_case(&[CpuHere, Task], TaskHere => 2)]
#[test_case(&[Task, Task, Task], CpuHere => 1)]
#[test_case(&[OtherTask, OtherTask], Task => 4)]
#[test_case(&[OtherTask, OtherTask, Task], CpuHere => 2)]
#[test_case(&[TaskHere, TaskHere], Task => 2)]
#[test_case(&[Task, TaskHere], CpuHere => 2)]
#[test_case(&[TaskHere, Task, TaskHere], CpuHere => 1)]
#[test_case(&[TaskThere, TaskThere], TaskHere => 4.needs(two_cpus))]
#[test_case(&[Task, TaskThere], CpuHere => 3.needs(two_cpus))]
#[test_case(&[CpuThere], CpuHere => 4.needs(two_cpus))]
#[test_case(&[CpuThere, CpuThere, CpuHere], Task => 2.needs(two_cpus))]
fn breakpoint_room(holders: &'static [Holder], asker: Holder) -> Result<usize> {
    let (here, child) = (pin()?, held_child(|| Ok(()))?);
    let target = |holder| -> Result<Target> {
        let cpu = if matches!(holder, TaskThere | CpuThere) { another_cpu(here)? } else { here };
        Ok(match holder {
            Task => Target::SELF,
            TaskHere | TaskThere => Target { pid: 0, cpu: cpu as i32 },
            OtherTask => Target::task(child.pid()),
            CpuHere | CpuThere => Target::cpu(cpu),
        })
    };
    let mut rooms = Vec::new();
    for newest_first in [false, true] {
        let mut held = holders
            .iter()
            .map(|holder| Ok(idle().open(target(*holder)?)?))
            .collect::<Result<Vec<_>>>()?;
        rooms.push(room(target(asker)?)?);
        if newest_first {
            held.reverse();
        }
        drop(held);
        let free = [room(target(CpuHere)?)?, room(target(Task)?)?];
        ensure!(free == [4, 4], "with all closed, the CPU and the task have room for {free:?}");
    }
    ensure!(rooms[0] == rooms[1], "there was room for {rooms:?} in two tries");
    Ok(rooms[0])
}

/// A watchpoint on a CPU sees the task that runs there.
#[pmu_case(disposable, system_wide, user_only_watchpoints)]
#[test_case(=> 3)]
fn watchpoint_on_cpu() -> Result<u64> {
    let pages = present_pages()?;
    let event = watch(breakpoint::WRITE, pages.address(0)).open(Target::cpu(pin()?))?;
    event.during(|| exercise(&pages))?;
    Ok(event.count()?)
}

/// A stopped child, as its debugger sees it.
struct Debuggee {
    child: Child,
    pid: Pid,
}

impl Debuggee {
    /// DR7 with DR0 enabled for writes of eight bytes.
    const WATCH_WRITES: u64 = 1 | 0b01 << 16 | 0b10 << 18;

    /// The child stops with SIGUSR1 when it has done `work`.
    fn new(work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let child = held_child(|| {
            work()?;
            Ok(raise(Signal::SIGUSR1)?)
        })?;
        let pid = stop_with_ptrace(&child)?;
        Ok(Self { child, pid })
    }

    fn set_debug_register(&self, number: usize, value: u64) -> Result<()> {
        /// The offset of `u_debugreg` in x86-64's `struct user`.
        const DEBUG_REGISTERS: usize = 848;
        let offset = DEBUG_REGISTERS + number * size_of::<u64>();
        ptrace::write_user(self.pid, offset as ptrace::AddressType, value as _)
            .with_context(|| format!("setting DR{number}"))
    }

    /// Lets the child work, and counts its traps.
    fn traps(mut self) -> Result<usize> {
        self.child.link.tell(0)?;
        for traps in 0..100 {
            ptrace::cont(self.pid, None)?;
            match waitpid(self.pid, None)? {
                WaitStatus::Stopped(_, Signal::SIGTRAP) => {}
                WaitStatus::Stopped(_, Signal::SIGUSR1) => return Ok(traps),
                other => bail!("the child came to {other:?}"),
            }
        }
        bail!("the child traps without end")
    }
}

/// A debugger's watchpoint is an event too. It can be moved from three writes to five, or switched
/// off.
#[pmu_case(own_task, x86, watchpoints)]
#[uses(NoEvent)]
#[test_case(0, Debuggee::WATCH_WRITES => 3; "set")]
#[test_case(1, Debuggee::WATCH_WRITES => 5; "moved")]
#[test_case(0, 0 => 0; "switched off")]
fn ptrace_watchpoint(page: usize, dr7: u64) -> Result<usize> {
    let pages = present_pages()?;
    let debuggee = Debuggee::new(|| {
        exercise(&pages);
        Ok(())
    })?;
    for (register, value) in
        [(0, pages.address(0)), (7, Debuggee::WATCH_WRITES), (0, pages.address(page)), (7, dr7)]
    {
        debuggee.set_debug_register(register, value)?;
    }
    debuggee.traps()
}

/// A debugger's watchpoint follows its task from one CPU to another. The result is the traps of
/// three writes on each of two.
#[pmu_case(own_task, x86, watchpoints, two_cpus)]
#[uses(NoEvent)]
#[test_case(=> 6)]
fn ptrace_watchpoint_on_two_cpus() -> Result<usize> {
    let (pages, there) = (present_pages()?, another_cpu(pin()?)?);
    let debuggee = Debuggee::new(|| {
        exercise(&pages);
        affinity::pin_to(there)?;
        exercise(&pages);
        Ok(())
    })?;
    debuggee.set_debug_register(0, pages.address(0))?;
    debuggee.set_debug_register(7, Debuggee::WATCH_WRITES)?;
    debuggee.traps()
}

/// A debugger's watchpoint leaves three registers to the task's events.
#[pmu_case(own_task, x86, watchpoints)]
#[test_case(=> 3)]
fn room_beside_debugger() -> Result<usize> {
    let debuggee = Debuggee::new(|| Ok(()))?;
    debuggee.set_debug_register(0, ANYWHERE)?;
    room(Target::task(debuggee.child.pid()))
}
