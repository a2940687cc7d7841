//! What the lab, its guests and its models say to each other.
//!
//! The link to a guest is a serial line. Each message is one line of JSON. A job's standard output
//! goes straight onto the line, so that what it wrote has arrived even if the kernel dies next.

mod condition;
mod fault;
mod identity;
mod message;
pub mod nested;
mod processor;
mod transfer;
mod uncore;
mod unit;
mod write;

pub use condition::Condition;
pub use fault::Fault;
pub use identity::{Identity, KERNEL_OPTION, build_ids};
pub use message::{
    BootReport, CATALOGUE_DIRECTORY, Exit, Job, MARK, MODULE_DIRECTORY, MODULE_ORDER, Notice,
    OWN_PROGRAMS, ROOT_TAG, Request,
};
pub use processor::{Counted, IntelCore, Lbr, ReadOnly, Scope};
pub use transfer::{BUSYBOX, Bytes, Extent, Reply};
pub use uncore::{Boxes, MOST_BOX_COUNTERS, PciFunction};
pub use unit::{
    AmdBranches, AmdGeneration, NO_SHARED_THREAD, PluginSettings, UNCOUNTED_FILE, Unit,
};
pub use write::{Register, WRITE_MARK, Watched, Write};

/// What init says on the console if it cannot use the serial line to the lab.
pub const NO_LINK: &str = "the lab needs the serial port";

/// Where a guest has the vendors' lists of events, if it has any.
pub const EVENT_LISTS_DIRECTORY: &str = "/event-lists";
