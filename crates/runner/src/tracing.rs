//! `--trace`.

use os::trace;
use report::text::one_line;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_ON: AtomicBool = AtomicBool::new(false);

/// Has each later row print its steps on standard error.
pub fn start() {
    IS_ON.store(true, Relaxed);
    trace::show(|line| {
        let _ = io::stderr().write_all(format!("    {}\n", one_line(line)).as_bytes());
        await_delivery();
    });
}

/// The lab's models print register writes beside the serial line, so a trace is in order only if
/// the line keeps up.
pub fn await_delivery() {
    if IS_ON.load(Relaxed) {
        let _ = nix::sys::termios::tcdrain(io::stderr());
    }
}
