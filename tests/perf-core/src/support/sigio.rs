//! The signal that an event sends with O_ASYNC.

use harness::prelude::*;
use nix::sys::signal::Signal;
use os::process::Mailbox;
use std::time::Duration;

/// Milliseconds to wait for a wake-up that is due. It comes from an interrupt, so load does not
/// delay it.
pub const DUE: u16 = 1000;

/// The `si_code` of a SIGIO.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sigio {
    PollIn,
    PollHup,
    Other(i32),
    NoSignal,
}
pub use Sigio::*;

/// The first signal that `event` sends because of `work`.
pub fn first_sigio(event: &Event, work: impl FnOnce() -> Result<()>) -> Result<Sigio> {
    const POLL_IN: i32 = 1;
    const POLL_HUP: i32 = 6;
    let mailbox = Mailbox::new(Signal::SIGIO)?;
    event.signal_wakeups()?;
    work()?;
    Ok(match mailbox.take(Duration::from_millis(DUE.into()))?.map(|delivery| delivery.code) {
        Some(POLL_IN) => PollIn,
        Some(POLL_HUP) => PollHup,
        Some(code) => Other(code),
        None => NoSignal,
    })
}
