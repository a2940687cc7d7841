//! Turns Ctrl-C and its kin into a flag, so that a run can stop in good order.

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use std::sync::atomic::{AtomicI32, Ordering};

static RECEIVED: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: i32) {
    RECEIVED.store(signal, Ordering::Relaxed);
}

/// Catches SIGINT and SIGTERM, and SIGHUP unless `nohup` has it ignored.
pub fn catch() -> std::io::Result<()> {
    let action = SigAction::new(SigHandler::Handler(note), SaFlags::empty(), SigSet::empty());
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        // SAFETY: the handler does nothing but store to an atomic.
        let previous = unsafe { sigaction(signal, &action) }?;
        if signal == Signal::SIGHUP && matches!(previous.handler(), SigHandler::SigIgn) {
            // SAFETY: this puts back a disposition that runs no code.
            unsafe { sigaction(signal, &previous) }?;
        }
    }
    Ok(())
}

/// The number of the signal that asked this process to stop, if one has.
pub fn received() -> Option<i32> {
    Some(RECEIVED.load(Ordering::Relaxed)).filter(|signal| *signal != 0)
}

/// The status with which shells report a process that such a signal ended.
pub fn exit_status() -> Option<u8> {
    received().map(|signal| 128 + signal as u8)
}
