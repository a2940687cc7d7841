//! `perf_event_open` and its ioctls.
//!
//! Nothing here adds a default or corrects a value: the kernel is sent exactly what a row says.

#![allow(unsafe_code)]

pub mod bpf;
pub mod cache;
mod event;
mod names;
mod reading;

pub use event::{Event, Open, Scope, Target, switch_own_events};
pub use names::named_events;
pub use nix::errno::Errno;
pub use reading::{Cursor, Reading, Truncated, Value};
pub use steps::{Attr, abi};

/// A system call that the kernel refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{call} gave {errno:?}")]
pub struct Error {
    /// The call's name, for messages.
    pub call: &'static str,
    /// The kernel's answer.
    pub errno: Errno,
}

/// The result of a system call.
pub type Result<T> = std::result::Result<T, Error>;
