//! Undoes what a process inherits from whatever started it, where that would change what rows see.

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};

/// The limits that a row can run into.
pub const LIMITS: [Resource; 9] = [
    Resource::RLIMIT_AS,
    Resource::RLIMIT_CPU,
    Resource::RLIMIT_DATA,
    Resource::RLIMIT_FSIZE,
    Resource::RLIMIT_MEMLOCK,
    Resource::RLIMIT_NOFILE,
    Resource::RLIMIT_NPROC,
    Resource::RLIMIT_SIGPENDING,
    Resource::RLIMIT_RTPRIO,
];

fn dispose(number: Signal, handler: SigHandler) {
    // SAFETY: callers give only `SigDfl` and `SigIgn`, which run no code.
    let _ = unsafe { signal(number, handler) };
}

/// For a program that runs rows. While SIGCHLD is ignored, no child can be waited for.
pub fn normalise_for_runner() {
    dispose(Signal::SIGCHLD, SigHandler::SigDfl);
    // A write beyond `ulimit -f` then gives an error, which can be reported.
    dispose(Signal::SIGXFSZ, SigHandler::SigIgn);
}

/// For a row's own process: no signal that rows use is blocked or ignored, and each limit is as high as it may be.
pub fn normalise_for_row() {
    normalise_for_runner();
    for number in [Signal::SIGIO, Signal::SIGTRAP, Signal::SIGILL, Signal::SIGALRM, Signal::SIGUSR1, Signal::SIGUSR2] {
        dispose(number, SigHandler::SigDfl);
    }
    let _ = SigSet::empty().thread_set_mask();
    for resource in LIMITS {
        let _ = getrlimit(resource).and_then(|(_, hard)| setrlimit(resource, hard, hard));
    }
    forbid_core_dumps();
}

/// A process that is meant to die of a signal should leave no file behind.
pub fn forbid_core_dumps() {
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
}

/// Whether the hard limit on `resource` is finite.
pub fn is_limited(resource: Resource) -> bool {
    getrlimit(resource).is_ok_and(|(_, hard)| hard != libc::RLIM_INFINITY)
}

/// Whether the process may map only so much memory.
pub fn has_memory_limit() -> bool {
    is_limited(Resource::RLIMIT_AS) || is_limited(Resource::RLIMIT_DATA)
}
