//! Settings for a program that is about to be started.

use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Has the kernel kill the program when the thread that starts it ends, however that happens.
pub fn die_with_parent(command: &mut Command) -> &mut Command {
    // SAFETY: `prctl` is a bare system call, which is allowed between fork and exec.
    unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) }
}

/// Starts the program under a resource limit, as a shell's `ulimit` would.
pub fn with_limit(command: &mut Command, resource: Resource, limit: u64) -> &mut Command {
    // SAFETY: `setrlimit` is a bare system call, which is allowed between fork and exec.
    unsafe { command.pre_exec(move || Ok(setrlimit(resource, limit, limit)?)) }
}
