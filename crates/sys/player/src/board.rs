//! The memory that a program's tasks share with their conductor, at one address in all of them.

use crate::{Outcome, Signals, Span};
use nix::errno::Errno;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicUsize, Ordering::SeqCst};
use steps::{EventName, Program, Step, TaskName, WORDS};

/// The words that programs load and store have the largest page to themselves.
const WORDS_BYTES: usize = 64 << 10;
const DATA_BYTES: usize = 8 << 20;
pub const MOST_STEPS: usize = Program::MOST_STEPS + TaskName::MOST;
pub const BYTES: usize = WORDS_BYTES + size_of::<Board>();
/// The conductor's bell follows those of the tasks.
pub const CONDUCTOR: usize = TaskName::MOST;
/// How many CPUs a program can name.
pub const CPUS: usize = 4;

/// What is the same for every program. The descriptors survive an exec.
#[derive(Clone, Copy)]
pub struct Fixtures {
    pub board: RawFd,
    pub exe: RawFd,
    /// The folders of the two cgroups.
    pub cgroups: [RawFd; 2],
    /// `cgroup.procs` of those, and then of the one where programs begin.
    pub procs: [RawFd; 3],
    /// The descriptor of `e0`. Those of the other events follow.
    pub first_event: RawFd,
    pub cpus: [i32; CPUS],
    pub page_size: usize,
}

/// What one program needs besides.
#[derive(Clone, Copy)]
pub struct Script {
    pub socket: [RawFd; 2],
    pub fresh_pages: usize,
    /// The events whose rings are written backward, as bits.
    pub backward: u64,
    /// Those of the core PMU. A process that has mapped none may not use `rdpmc`.
    pub counters: u64,
    /// Those that have a tracepoint, and those that have a probe.
    pub tracepoints: u64,
    pub probes: u64,
}

/// Only whoever has the turn writes to the fields that are not atomic.
#[repr(C)]
pub struct Board {
    /// The step whose turn it is.
    pub turn: AtomicUsize,
    /// One futex for each task and the conductor, which is set to wake it.
    pub bells: [AtomicU32; TaskName::MOST + 1],
    pub pids: [AtomicI32; TaskName::MOST],
    pub tids: [AtomicI32; TaskName::MOST],
    /// The errno that has stopped the program.
    pub denied: AtomicI32,
    /// The task that is in an exec.
    pub reborn: AtomicUsize,
    pub pages_used: AtomicUsize,
    pub data_used: AtomicUsize,
    pub fixtures: Fixtures,
    pub script: Script,
    pub signals: [[Signals; EventName::MOST]; TaskName::MOST],
    /// Each step as this machine needs it, with how it went.
    pub slots: [(Step, Outcome); MOST_STEPS],
    pub data: [u8; DATA_BYTES],
}

const BOARD: *mut Board = (WORDS as usize + WORDS_BYTES) as *mut Board;

/// A place on the board, which must be mapped.
macro_rules! on_board {
    ($($place:tt)*) => {
        // SAFETY: a `Stage` or a task has mapped the board, and this only works out an address.
        unsafe { &raw mut (*$crate::board::address()).$($place)* }
    };
}

/// A copy of what is there.
macro_rules! get {
    ($($place:tt)*) => {
        $crate::board::load($crate::board::on_board!($($place)*))
    };
}

/// The atomic that is there.
macro_rules! atomic {
    ($($place:tt)*) => {
        $crate::board::shared($crate::board::on_board!($($place)*))
    };
}

pub(crate) use {atomic, get, on_board};

pub fn address() -> *mut Board {
    BOARD
}

pub fn load<T: Copy>(place: *mut T) -> T {
    // SAFETY: the place is on the board. It was written before the turn came to this task.
    unsafe { place.read() }
}

pub fn store<T: Copy>(place: *mut T, value: T) {
    // SAFETY: the place is on the board, and this task has the turn.
    unsafe { place.write(value) }
}

pub fn shared<T: Sync>(place: *mut T) -> &'static T {
    // SAFETY: the place is an atomic on the board, which stays mapped while anything runs on it.
    unsafe { &*place }
}

/// Maps something at an address that must be free.
pub fn map_at(
    address: u64,
    bytes: usize,
    (protection, flags): (i32, i32),
    fd: RawFd,
    offset: usize,
) -> Result<i64, Errno> {
    let (wanted, flags) = (address as *mut libc::c_void, flags | libc::MAP_FIXED_NOREPLACE);
    // SAFETY: the flag keeps the call from replacing any memory.
    let mapped = unsafe { libc::mmap(wanted, bytes, protection, flags, fd, offset as _) };
    Errno::result(mapped).map(|_| 0)
}

pub fn unmap(address: u64, bytes: usize) {
    // SAFETY: callers name only what they mapped with `map_at`, and nothing refers into it.
    unsafe { libc::munmap(address as *mut _, bytes) };
}

pub fn map(fd: RawFd) -> Result<i64, Errno> {
    map_at(WORDS, BYTES, (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED), fd, 0)
}

/// Room for `bytes` of a transcript's data, which [`keep`] then claims.
pub fn room(bytes: usize) -> Result<*mut u8, Errno> {
    let used = atomic!(data_used).load(SeqCst);
    if used + bytes < DATA_BYTES { Ok(on_board!(data[used])) } else { Err(Errno::ENOMEM) }
}

pub fn keep(len: usize) -> Span {
    Span { start: atomic!(data_used).fetch_add(len.next_multiple_of(8), SeqCst), len }
}

pub fn ring_bell(who: usize) {
    let bell = atomic!(bells[who]);
    bell.store(1, SeqCst);
    // SAFETY: the futex is a word on the board.
    unsafe { libc::syscall(libc::SYS_futex, bell.as_ptr(), libc::FUTEX_WAKE, 1) };
}

/// Whether the bell has rung, after waiting for that for at most `millis`, which is below 1,000.
pub fn await_bell(who: usize, millis: i64) -> bool {
    let (bell, limit) = (atomic!(bells[who]), libc::timespec { tv_sec: 0, tv_nsec: millis << 20 });
    if bell.load(SeqCst) == 0 {
        let limit = if millis == 0 { std::ptr::null() } else { &raw const limit };
        // SAFETY: the futex is a word on the board, and the limit outlives the call.
        unsafe { libc::syscall(libc::SYS_futex, bell.as_ptr(), libc::FUTEX_WAIT, 0, limit) };
    }
    bell.swap(0, SeqCst) == 1
}

pub fn descriptor(event: EventName) -> RawFd {
    get!(fixtures.first_event) + RawFd::from(event.0)
}

/// Makes a system call.
macro_rules! call {
    ($number:ident $(, $argument:expr)*) => {
        // SAFETY: each pointer among the arguments is to memory of the size that the call expects,
        // which outlives it.
        nix::errno::Errno::result(unsafe {
            libc::syscall(libc::$number $(, $argument as libc::c_long)*)
        })
    };
}

pub(crate) use call;
