//! A write to one of a PMU's registers, as the plugin or the uncore's server reports it.

use serde::{Deserialize, Serialize};
use std::fmt;

/// Begins a line of the plugin's.
pub const WRITE_MARK: char = '\u{1f}';

/// A register, by the number that its architecture's instruction has for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Register {
    /// One of x86's.
    Msr(u32),
    /// One of POWER's.
    Spr(u32),
    /// One of Arm's: `op0`, `op1`, `CRn`, `CRm` and `op2`, as they lie in `msr`.
    System(u32),
    /// A dword of an uncore box, by its offset in PCI configuration space.
    Pci(u32),
    /// One by its offset in its function's memory.
    Mmio(u32),
}

/// One write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Write {
    /// A PCI function cannot tell which CPU writes to it.
    pub cpu: Option<u32>,
    pub register: Register,
    pub value: u64,
}

/// The plugin's line.
impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{WRITE_MARK}{}", serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl Write {
    /// Reads that line.
    pub fn parse(line: &str) -> Option<Self> {
        serde_json::from_str(line.strip_prefix(WRITE_MARK)?).ok()
    }
}

/// An architecture whose PMU is QEMU's own, so that the plugin only watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Watched {
    Power,
    Arm,
}
