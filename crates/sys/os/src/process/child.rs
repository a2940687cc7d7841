use crate::process::{interrupt, threads};
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid, setpgid};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

/// Why a message did not come.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The other process closed its end, most likely by dying.
    #[error("the other process ended early")]
    Gone,
    /// The deadline passed.
    #[error("the other process did not answer within {0:?}")]
    Silent(Duration),
    /// This process was asked to stop.
    #[error("interrupted")]
    Interrupted,
    /// A system call failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// One end of the channel between a parent and its child. Every wait on it has a deadline.
#[derive(Debug)]
pub struct Link {
    socket: UnixStream,
    timeout: Duration,
}

impl Link {
    /// Sends one message.
    pub fn send(&mut self, message: &[u8]) -> Result<(), Error> {
        Ok(self.socket.write_all(&[&(message.len() as u32).to_ne_bytes(), message].concat())?)
    }

    /// Waits for one message.
    pub fn receive(&mut self) -> Result<Vec<u8>, Error> {
        let (mut len, mut left) = ([0; 4], self.timeout);
        self.fill(&mut len, &mut left)?;
        let mut message = vec![0; u32::from_ne_bytes(len) as usize];
        self.fill(&mut message, &mut left)?;
        Ok(message)
    }

    /// Sends a number, or just says that a step is done.
    pub fn tell(&mut self, number: u64) -> Result<(), Error> {
        self.send(&number.to_ne_bytes())
    }

    /// Waits for the other side's [`Link::tell`].
    pub fn hear(&mut self) -> Result<u64, Error> {
        let bytes =
            self.receive()?.try_into().map_err(|_| io::Error::from(ErrorKind::InvalidData))?;
        Ok(u64::from_ne_bytes(bytes))
    }

    fn fill(&mut self, mut buffer: &mut [u8], left: &mut Duration) -> Result<(), Error> {
        // Time in which this process was stopped or frozen must not count, so no one wait is
        // charged more than a part.
        const PARTS: u32 = 4;
        while !buffer.is_empty() {
            if left.is_zero() {
                return Err(Error::Silent(self.timeout));
            }
            let (start, wait) = (Instant::now(), (self.timeout / PARTS).min(*left));
            self.socket.set_read_timeout(Some(wait))?;
            let answer = self.socket.read(buffer);
            *left -= start.elapsed().min(wait);
            match answer {
                Ok(0) => return Err(Error::Gone),
                Ok(len) => buffer = &mut buffer[len..],
                Err(error) => match error.kind() {
                    ErrorKind::Interrupted if interrupt::received().is_some() => {
                        return Err(Error::Interrupted);
                    }
                    ErrorKind::Interrupted | ErrorKind::WouldBlock => {}
                    ErrorKind::ConnectionReset => return Err(Error::Gone),
                    _ => return Err(error.into()),
                },
            }
        }
        Ok(())
    }

    /// Waits, for as long as it takes, until the other side is done or dead.
    pub fn wait_for_close(&mut self) {
        let _ = self.socket.set_read_timeout(None);
        let _ = io::copy(&mut self.socket, &mut io::sink());
    }
}

/// How a child ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With this status. A panic gives 101.
    Exited(i32),
    /// By this signal.
    Killed(Signal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Helper,
    GroupLeader,
    Survivor,
}

/// A forked copy of this process. Unless it is a survivor, it dies with its parent or when dropped.
#[derive(Debug)]
pub struct Child {
    /// The parent's end of the channel.
    pub link: Link,
    pid: Pid,
    role: Role,
    ending: Option<Ending>,
}

impl Child {
    /// Runs `body` in a child. Each wait, on either side, lasts at most `timeout`.
    ///
    /// This fails in a process that has other threads at work.
    pub fn fork(timeout: Duration, body: impl FnOnce(&mut Link) -> i32) -> io::Result<Self> {
        Self::start(Role::Helper, timeout, body)
    }

    /// Like [`Child::fork`], in a new process group, all of which ends with the child.
    pub fn fork_group(timeout: Duration, body: impl FnOnce(&mut Link) -> i32) -> io::Result<Self> {
        Self::start(Role::GroupLeader, timeout, body)
    }

    /// Like [`Child::fork`], for clean-up work: the child outlives its parent and the parent's
    /// process group.
    pub fn fork_survivor(
        timeout: Duration,
        body: impl FnOnce(&mut Link) -> i32,
    ) -> io::Result<Self> {
        Self::start(Role::Survivor, timeout, body)
    }

    fn start(
        role: Role,
        timeout: Duration,
        body: impl FnOnce(&mut Link) -> i32,
    ) -> io::Result<Self> {
        threads::ensure_alone()?;
        let (ours, theirs) = UnixStream::pair()?;
        let parent = getpid();
        // SAFETY: no other thread is at work, so the child inherits no lock that is held.
        let pid = match unsafe { fork() }? {
            ForkResult::Parent { child } => child,
            ForkResult::Child => {
                drop(ours);
                let orphaned = role != Role::Survivor
                    && (prctl::set_pdeathsig(Signal::SIGKILL).is_err() || getppid() != parent);
                let mut link = Link { socket: theirs, timeout };
                if role != Role::Helper {
                    let _ = setpgid(Pid::from_raw(0), Pid::from_raw(0));
                }
                let status = if orphaned {
                    1
                } else {
                    catch_unwind(AssertUnwindSafe(|| body(&mut link))).unwrap_or(101)
                };
                // SAFETY: `_exit` ends the process without flushing buffers that belong to the
                // parent.
                unsafe { libc::_exit(status) }
            }
        };
        if role != Role::Helper {
            // Both sides do this, so that it holds whichever runs first.
            let _ = setpgid(pid, pid);
        }
        Ok(Self { link: Link { socket: ours, timeout }, pid, role, ending: None })
    }

    /// The child's process id.
    pub fn pid(&self) -> i32 {
        self.pid.as_raw()
    }

    /// Tells the child that no more messages will come, and waits for it to end.
    pub fn finish(&mut self) -> Result<Ending, Error> {
        let _ = self.link.socket.shutdown(Shutdown::Write);
        loop {
            match self.link.receive() {
                Ok(_) | Err(Error::Interrupted) => {}
                Err(Error::Gone) => return self.reap(),
                Err(error) => return Err(error),
            }
        }
    }

    /// Ends the child now, and says how it ended: it may have been dead already.
    pub fn kill(&mut self) -> Result<Ending, Error> {
        if self.ending.is_none() {
            let _ = if self.role == Role::GroupLeader {
                killpg(self.pid, Signal::SIGKILL)
            } else {
                kill(self.pid, Signal::SIGKILL)
            };
        }
        // Survivors hold the channel open until they have cleaned up, so this waits for them too.
        const CLEAN_UP: Duration = Duration::from_secs(5);
        self.link.timeout = CLEAN_UP;
        self.finish()
    }

    fn reap(&mut self) -> Result<Ending, Error> {
        // The channel closes a moment before the child can be reaped, and earlier if it runs
        // another program.
        const EAGER_TRIES: u32 = 64;
        let deadline = Instant::now() + self.link.timeout;
        let mut tries = 0;
        loop {
            if let Some(ending) = self.ending {
                return Ok(ending);
            }
            match waitpid(self.pid, Some(WaitPidFlag::WNOHANG)).map_err(io::Error::from)? {
                WaitStatus::Exited(_, status) => self.ending = Some(Ending::Exited(status)),
                WaitStatus::Signaled(_, signal, _) => self.ending = Some(Ending::Killed(signal)),
                _ if Instant::now() > deadline => return Err(Error::Silent(self.link.timeout)),
                _ if tries < EAGER_TRIES => std::thread::yield_now(),
                _ => std::thread::sleep(Duration::from_micros(200)),
            }
            tries += 1;
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.ending.is_none() {
            let _ = if self.role == Role::Survivor { self.finish() } else { self.kill() };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serial_test::serial;

    const SHORT: Duration = Duration::from_millis(100);
    const LONG: Duration = Duration::from_secs(30);

    fn hang(_: &mut Link) -> i32 {
        loop {
            nix::unistd::pause();
        }
    }

    #[test]
    #[serial]
    fn messages_go_both_ways() {
        let mut child =
            Child::fork(LONG, |link| link.hear().and_then(|n| link.tell(n + 1)).map_or(1, |()| 7))
                .unwrap();
        child.link.tell(41).unwrap();
        assert_eq!((child.link.hear().unwrap(), child.finish().unwrap()), (42, Ending::Exited(7)));
    }

    #[test]
    #[serial]
    fn a_dead_child_is_noticed() {
        let mut child =
            Child::fork(LONG, |_| kill(getpid(), Signal::SIGTERM).map_or(1, |()| 0)).unwrap();
        assert!(matches!(child.link.hear(), Err(Error::Gone)));
        assert_eq!(child.kill().unwrap(), Ending::Killed(Signal::SIGTERM));
    }

    #[test]
    #[serial]
    fn a_hung_child_costs_only_the_deadline() {
        let mut child = Child::fork(SHORT, hang).unwrap();
        assert!(matches!(child.link.hear(), Err(Error::Silent(SHORT))));
        assert!(matches!(child.finish(), Err(Error::Silent(SHORT))));
        assert_eq!(child.kill().unwrap(), Ending::Killed(Signal::SIGKILL));
    }

    #[test]
    #[serial]
    fn killing_a_group_waits_for_its_survivor() {
        let (mut evidence, mut witness) = UnixStream::pair().unwrap();
        let mut child = Child::fork_group(LONG, |link| {
            let _survivor = Child::fork_survivor(LONG, |link| {
                link.wait_for_close();
                std::thread::sleep(SHORT);
                witness.write(b"x").map_or(1, |_| 0)
            });
            link.tell(0).map_or(1, |()| hang(link))
        })
        .unwrap();
        child.link.hear().unwrap();
        child.kill().unwrap();
        evidence.set_nonblocking(true).unwrap();
        assert_eq!(evidence.read(&mut [0]).unwrap(), 1);
    }
}

#[cfg(test)]
mod suspension {
    use super::*;

    /// As when a shell stops a run with Ctrl-Z, and the row ends meanwhile.
    #[test]
    fn a_waiter_that_was_stopped_for_longer_than_its_timeout_still_gets_the_answer() {
        const TIMEOUT: Duration = Duration::from_millis(400);
        let mut waiter = Child::fork(Duration::from_secs(30), |_| {
            let answer = |link: &mut Link| {
                let _ = kill(getppid(), Signal::SIGSTOP);
                std::thread::sleep(2 * TIMEOUT);
                let sent = link.tell(7);
                let _ = kill(getppid(), Signal::SIGCONT);
                sent.is_err().into()
            };
            Child::fork(TIMEOUT, answer).unwrap().link.hear().unwrap() as i32
        });
        assert_eq!(waiter.as_mut().unwrap().finish().unwrap(), Ending::Exited(7));
    }
}
