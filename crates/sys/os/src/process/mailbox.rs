use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::time::TimeSpec;
use std::io;
use std::time::Duration;

/// What came with a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// `si_code`.
    pub code: i32,
    /// `si_addr`, which has a meaning only for faults and traps.
    pub address: u64,
}

/// What an event's SIGTRAP says of the event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct PerfTrap {
    /// `si_perf_data`: the event's `sig_data`.
    pub data: usize,
    /// `si_perf_type`: the event's type.
    pub kind: u32,
}

/// Holds a signal back until it is asked for, so that no handler disturbs a measurement.
///
/// The signal stays blocked afterwards, so use this in a case's own process.
#[derive(Debug)]
pub struct Mailbox(SigSet);

impl Mailbox {
    /// Blocks `signal` in this thread.
    pub fn new(signal: Signal) -> io::Result<Self> {
        let set = SigSet::from(signal);
        set.thread_block()?;
        Ok(Self(set))
    }

    /// The first instance of the signal since the last call, if one comes within `timeout`.
    pub fn take(&self, timeout: Duration) -> io::Result<Option<Delivery>> {
        let Some(info) = self.wait(timeout)? else { return Ok(None) };
        // SAFETY: every member of the union is initialised, and the address is only used as a
        // number.
        Ok(Some(Delivery { code: info.si_code, address: unsafe { info.si_addr() } as u64 }))
    }

    /// Like [`Mailbox::take`], for the fields that only an event's SIGTRAP has.
    pub fn take_perf_trap(&self, timeout: Duration) -> io::Result<Option<PerfTrap>> {
        #[repr(C)]
        struct PerfSiginfo {
            number_errno_and_code: [i32; 3],
            address: usize,
            trap: PerfTrap,
        }
        // SAFETY: the struct is a prefix of `siginfo_t`, and every bit pattern is valid for it.
        Ok(self
            .wait(timeout)?
            .map(|info| unsafe { (&raw const info).cast::<PerfSiginfo>().read() }.trap))
    }

    fn wait(&self, timeout: Duration) -> io::Result<Option<libc::siginfo_t>> {
        // SAFETY: all zeros is a valid `siginfo_t`.
        let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
        // SAFETY: all three pointers outlive the call.
        let taken = unsafe {
            libc::sigtimedwait(self.0.as_ref(), &mut info, TimeSpec::from(timeout).as_ref())
        };
        match Errno::result(taken) {
            Ok(_) => Ok(Some(info)),
            Err(Errno::EAGAIN) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_taken_once() {
        let mailbox = Mailbox::new(Signal::SIGUSR1).unwrap();
        nix::sys::signal::raise(Signal::SIGUSR1).unwrap();
        assert!(mailbox.take(Duration::ZERO).unwrap().is_some());
        assert_eq!(mailbox.take(Duration::ZERO).unwrap(), None);
    }
}
