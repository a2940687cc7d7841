//! Keeps other tasks off a CPU, and tells when they have had it.

use nix::errno::Errno;
use nix::sys::resource::{Resource, UsageWho, getrusage, setrlimit};
use std::io;
use std::time::Duration;

/// The kernel kills a real-time thread that computes for this long, so that a stuck row cannot take
/// a CPU for good.
const LONGEST_RUN: Duration = Duration::from_secs(15);

fn set_policy(policy: i32, sched_priority: i32) -> io::Result<()> {
    // SAFETY: the kernel's `struct sched_param` is this one integer, which outlives the call.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &raw const sched_priority)
    })?;
    Ok(())
}

/// Gives the calling thread, but not its children, the lowest real-time priority. That needs
/// `CAP_SYS_NICE`.
pub fn run_ahead_of_others() -> io::Result<()> {
    let micros = LONGEST_RUN.as_micros() as _;
    setrlimit(Resource::RLIMIT_RTTIME, micros, micros)?;
    set_policy(libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK, 1)
}

/// Undoes [`run_ahead_of_others`].
pub fn run_like_others() -> io::Result<()> {
    set_policy(libc::SCHED_OTHER | libc::SCHED_RESET_ON_FORK, 0)
}

/// How often the calling thread has been made to leave its CPU.
pub fn preemptions() -> u64 {
    getrusage(UsageWho::RUSAGE_THREAD)
        .map_or(0, |usage| usage.involuntary_context_switches() as u64)
}

/// How long a process has waited for a CPU while it was ready to run, if the kernel keeps that
/// figure.
pub fn time_kept_waiting(pid: i32) -> Option<Duration> {
    let figures = std::fs::read_to_string(format!("/proc/{pid}/schedstat")).ok()?;
    Some(Duration::from_nanos(figures.split(' ').nth(1)?.parse().ok()?))
}
