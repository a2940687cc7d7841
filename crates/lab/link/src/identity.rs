//! How a guest proves which kernel and modules it has.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The word on a guest's command line that the checksum of its kernel and modules follows.
pub const KERNEL_OPTION: &str = "pmucheck.kernel=";

/// What a guest's kernel says of itself at the moment of asking.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Identity {
    /// `/proc/cmdline`.
    pub command_line: String,
    /// The build id in `/sys/kernel/notes`.
    pub build_id: Option<String>,
    /// That of each loaded module that shows one.
    pub modules: BTreeMap<String, String>,
}

/// The `NT_GNU_BUILD_ID` notes anywhere in some bytes, in hexadecimal.
pub fn build_ids(bytes: &[u8]) -> Vec<String> {
    const LENGTH: usize = 20;
    const HEADER: &[u8] = b"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0";
    let notes = memchr::memmem::find_iter(bytes, HEADER)
        .filter_map(|at| bytes[at + HEADER.len()..].get(..LENGTH));
    notes.map(|id| id.iter().map(|byte| format!("{byte:02x}")).collect()).collect()
}
