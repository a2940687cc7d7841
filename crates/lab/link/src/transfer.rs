//! The messages that move files, and that connect a program in a guest to the user.
//!
//! The serial line is far too slow for files. The guest names a buffer by its physical addresses,
//! and the lab reaches into the guest's memory.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

/// Where a guest with tools has BusyBox.
pub const BUSYBOX: &str = "/bin/busybox";

/// Any bytes, as text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bytes(String);

impl Bytes {
    /// Encodes them.
    pub fn new(bytes: &[u8]) -> Self {
        Self(BASE64_STANDARD.encode(bytes))
    }

    /// The bytes again, unless the text was garbled.
    pub fn decode(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(&self.0).ok()
    }
}

/// A stretch of a guest's memory: its physical address and its length.
pub type Extent = (u64, u64);

/// From the guest's init to the lab, each on a line of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    /// Where there is a list, in JSON, of the buffer's extents.
    Buffer(Vec<Extent>),
    /// Which kernel and modules the guest has.
    Identity(crate::Identity),
    /// The generic and cache events by perf's names, each with its code.
    EventCodes(Vec<(String, u64)>),
    /// Why the request failed.
    Failed(String),
    /// More of a job's standard output.
    Stdout(Bytes),
    /// More of its standard error.
    Stderr(Bytes),
}
