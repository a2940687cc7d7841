//! A perf event's ring buffer and the records in it.
//!
//! The ring is mapped once. Records are copied out before they are parsed, so one that wraps needs
//! no special case.

#![allow(unsafe_code)]

mod aux_area;
mod body;
mod mapping;
mod record;
mod sample;

pub use aux_area::AuxArea;
pub use body::{Body, Ids, Mapping, Record};
pub use mapping::{Mode, OVER_THE_LOCK_LIMIT, Ring, UserPage, UserTimes};
pub use os::page_size;
pub use sample::{Branch, Sample};

/// The kernel wrote something that is not a sequence of records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// A record is shorter than its header or its fields say.
    #[error("a record in the ring is shorter than its layout requires")]
    Truncated,
    /// A sample is longer than its fields.
    #[error("a sample has {0} bytes after its last field")]
    Excess(usize),
    /// The head is further from the tail than the ring is long.
    #[error("the ring claims to hold {0} bytes, more than its size")]
    Overrun(u64),
}

impl From<event::Truncated> for Malformed {
    fn from(_: event::Truncated) -> Self {
        Self::Truncated
    }
}
