//! Counts the signals that events send.
//!
//! Those of wake-ups stay blocked until a step asks for them. A handler for one that a page fault
//! sends would make that fault start again.

use crate::Signals;
use crate::board::{self, atomic, call, get, on_board};
use nix::errno::Errno;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::SeqCst;
use steps::{EventName, TaskName};

/// A real-time signal, so that none is merged with another. No C library takes this one.
const WAKEUP: i32 = 40;
const POLL_IN: i32 = 1;
const POLL_HUP: i32 = 6;

/// The start of a `siginfo_t`, on any 64-bit architecture but MIPS.
#[repr(C)]
struct Info {
    number: i32,
    errno: i32,
    code: i32,
    /// `si_band` or `si_addr`.
    first: u64,
    /// `si_fd` or `si_perf_data`.
    second: Second,
}

#[repr(C)]
union Second {
    fd: i32,
    perf_data: u64,
}

fn count(task: usize, event: usize, change: impl FnOnce(&mut Signals)) {
    if event < EventName::MOST {
        let mut signals = get!(signals[task][event]);
        change(&mut signals);
        board::store(on_board!(signals[task][event]), signals);
    }
}

extern "C" fn on_trap(_: i32, info: *const Info, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a whole `siginfo_t`.
    let event = unsafe { (*info).second.perf_data }.wrapping_sub(1) as usize;
    let tid = nix::unistd::gettid().as_raw();
    if let Some(task) = (0..TaskName::MOST).find(|task| atomic!(tids[*task]).load(SeqCst) == tid) {
        count(task, event, |signals| signals.traps += 1);
    }
}

fn set_of(signals: &[i32]) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` fills the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), *signal);
        }
        set.assume_init()
    }
}

/// Sets up a process that has just begun, or has just made an exec.
pub fn prepare() {
    // SAFETY: the handler only counts, and every struct outlives its call.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_trap as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigaction(libc::SIGTRAP, &action, std::ptr::null_mut());
        // The kernel falls back on SIGIO when the queue is full.
        libc::sigprocmask(libc::SIG_SETMASK, &set_of(&[WAKEUP, libc::SIGIO]), std::ptr::null_mut());
    }
}

/// Has the event send its wake-ups to this thread.
pub fn notify(event: EventName) -> Result<i64, Errno> {
    const F_SETSIG: i32 = 10;
    const F_SETOWN_EX: i32 = 15;
    const F_OWNER_TID: i32 = 0;
    let (fd, owner) = (board::descriptor(event), [F_OWNER_TID, nix::unistd::gettid().as_raw()]);
    call!(SYS_fcntl, fd, F_SETOWN_EX, owner.as_ptr())?;
    call!(SYS_fcntl, fd, F_SETSIG, WAKEUP)?;
    call!(SYS_fcntl, fd, libc::F_SETFL, libc::O_ASYNC)
}

/// What the event has sent the task since the last call.
pub fn take(task: TaskName, event: EventName) -> Signals {
    let (wanted, at_once) = (set_of(&[WAKEUP]), libc::timespec { tv_sec: 0, tv_nsec: 0 });
    let mut info = MaybeUninit::<libc::siginfo_t>::uninit();
    // SAFETY: the structs outlive the call.
    while unsafe { libc::sigtimedwait(&wanted, info.as_mut_ptr(), &at_once) } == WAKEUP {
        let info = info.as_ptr().cast::<Info>();
        // SAFETY: the call has filled it.
        let (code, fd) = unsafe { ((*info).code, (*info).second.fd) };
        let sender = fd.wrapping_sub(get!(fixtures.first_event)) as usize;
        count(task.index(), sender, |signals| match code {
            POLL_IN => signals.input += 1,
            POLL_HUP => signals.hangups += 1,
            _ => signals.others += 1,
        });
    }
    let mut taken = Signals::default();
    count(task.index(), event.index(), |signals| taken = std::mem::take(signals));
    taken
}
