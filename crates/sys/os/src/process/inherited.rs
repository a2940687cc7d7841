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
    // SAFETY: the one handler that callers give makes only system calls that are safe in a handler.
    let _ = unsafe { signal(number, handler) };
}

/// For a program that runs rows. While SIGCHLD is ignored, no child can be waited for.
pub fn normalise_for_runner() {
    dispose(Signal::SIGCHLD, SigHandler::SigDfl);
    // A write beyond `ulimit -f` then gives an error, which can be reported.
    dispose(Signal::SIGXFSZ, SigHandler::SigIgn);
}

/// For a row's own process: no signal that rows use is blocked or ignored, and each limit is as
/// high as it may be.
pub fn normalise_for_row() {
    normalise_for_runner();
    for number in [Signal::SIGIO, Signal::SIGALRM, Signal::SIGUSR1, Signal::SIGUSR2] {
        dispose(number, SigHandler::SigDfl);
    }
    let _ = SigSet::empty().thread_set_mask();
    for resource in LIMITS {
        let _ = getrlimit(resource).and_then(|(_, hard)| setrlimit(resource, hard, hard));
    }
    super::users::begin_row();
    // The kernel takes a limit of 1 to forbid a dump through a pipe too, which 0 does not.
    let _ =
        setrlimit(Resource::RLIMIT_CORE, 1, 1).or_else(|_| setrlimit(Resource::RLIMIT_CORE, 0, 0));
    // No limit holds back a dump to a socket. The process cannot be undumpable sooner, as nobody
    // could then measure it.
    use Signal::*;
    for number in [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGQUIT, SIGSEGV, SIGSYS, SIGTRAP, SIGXCPU] {
        dispose(number, SigHandler::Handler(die_without_dump));
    }
}

extern "C" fn die_without_dump(number: i32) {
    forbid_core_dumps();
    if let Ok(signal) = Signal::try_from(number) {
        dispose(signal, SigHandler::SigDfl);
        // It is blocked until this handler returns.
        let _ = nix::sys::signal::raise(signal);
    }
}

/// For a process that is about to die of a signal.
pub fn forbid_core_dumps() {
    let _ = nix::sys::prctl::set_dumpable(false);
}

/// Whether the hard limit on `resource` is finite.
pub fn is_limited(resource: Resource) -> bool {
    getrlimit(resource).is_ok_and(|(_, hard)| hard != libc::RLIM_INFINITY)
}

/// Whether the process may map only so much memory.
pub fn has_memory_limit() -> bool {
    is_limited(Resource::RLIMIT_AS) || is_limited(Resource::RLIMIT_DATA)
}
