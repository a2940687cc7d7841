//! The other tasks of a path: a thread to switch to, a child that execs or exits, and a guest.

use harness::prelude::*;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use os::process::{Child, Ending, Mailbox};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::thread::JoinHandle;
use std::time::Duration;

pub const TIMEOUT: Duration = Duration::from_secs(10);

/// Whether this thread has had a SIGTRAP since it last looked.
pub fn take_trap() -> Result<bool> {
    Ok(Mailbox::new(Signal::SIGTRAP)?.take(Duration::ZERO)?.is_some())
}

/// A thread on the row's CPU, which answers each call.
pub struct Partner {
    /// Unlike a channel, a socket takes the same way through the kernel each time.
    link: UnixStream,
    thread: JoinHandle<Result<bool>>,
}

impl Partner {
    pub fn start() -> Result<Self> {
        let (link, mut other_end) = UnixStream::pair()?;
        let thread = std::thread::Builder::new().stack_size(64 << 10).spawn(move || {
            while other_end.read_exact(&mut [0]).is_ok() && other_end.write_all(&[0]).is_ok() {}
            take_trap()
        })?;
        let partner = Self { link, thread };
        partner.switch().map(|()| partner)
    }

    /// Goes to the thread and back.
    pub fn switch(&self) -> Result<()> {
        (&self.link).write_all(&[0])?;
        Ok((&self.link).read_exact(&mut [0])?)
    }

    /// Ends the thread, and says whether it had a SIGTRAP.
    pub fn finish(self) -> Result<bool> {
        drop(self.link);
        self.thread.join().ok().context("the thread panicked")?
    }
}

/// A child that waits for its events, runs up to its path, and takes it.
pub struct Victim {
    child: Child,
    execs: bool,
}

impl Victim {
    pub fn start(execs: bool, lead: u64) -> Result<Self> {
        let mut child = Child::fork(TIMEOUT, |link| {
            // The first round takes a new task's page faults, which would use up the points.
            for _ in 0..2 {
                if link.tell(0).is_err() || link.hear().is_err() {
                    return 1;
                }
                workload::spin(lead);
            }
            let program = c"/proc/self/exe";
            i32::from(execs && nix::unistd::execv(program, &[program]).is_err())
        })?;
        child.link.hear()?;
        child.link.tell(0)?;
        child.link.hear()?;
        if execs {
            // The new program is stopped before its first instruction.
            ptrace::seize(Pid::from_raw(child.pid()), Options::PTRACE_O_TRACEEXEC)?;
        }
        Ok(Self { child, execs })
    }

    pub fn pid(&self) -> i32 {
        self.child.pid()
    }

    pub fn run(&mut self) -> Result<()> {
        self.child.link.tell(0)?;
        if self.execs {
            let stop = waitpid(Pid::from_raw(self.pid()), None)?;
            ensure!(matches!(stop, WaitStatus::PtraceEvent(..)), "the exec ended as {stop:?}");
        } else {
            let ending = self.child.finish()?;
            ensure!(ending == Ending::Exited(0), "the child ended as {ending:?}");
        }
        Ok(())
    }
}

/// Makes a guest, and gives what enters and leaves it.
#[cfg(target_arch = "x86_64")]
pub fn guest() -> Result<Box<dyn FnMut() -> Result<()>>> {
    let mut vcpu = vm::Vcpu::new(&vm::Vm::new()?, 0, &vm::offered_cpuid()?)?;
    vcpu.run(vm::Loop::Plain, 1)?;
    Ok(Box::new(move || vcpu.run(vm::Loop::Plain, 1)))
}

#[cfg(not(target_arch = "x86_64"))]
pub fn guest() -> Result<Box<dyn FnMut() -> Result<()>>> {
    bail!("only x86's guests are swept")
}
