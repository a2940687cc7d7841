//! `perf_event_open` and its ioctls.
//!
//! Nothing here adds a default or corrects a value: the kernel is sent exactly what a row says.

#![allow(unsafe_code)]

pub mod abi;
mod attr;
pub mod bpf;
pub mod cache;
mod describe;
mod event;
mod reading;

pub use attr::Attr;
pub use describe::outcome;
pub use event::{Event, Scope, Target, switch_own_events};
pub use nix::errno::Errno;
pub use reading::{Cursor, Reading, Truncated, Value};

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
