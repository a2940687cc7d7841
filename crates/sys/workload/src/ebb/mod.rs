//! POWER's event-based branches: the handler, and the registers that user space can see.
//!
//! The crate compiles everywhere and panics if called on anything but ppc64le. Rows that need two
//! processes use `pmucheck-process`, where every wait has a deadline.

mod handler;
mod register;

pub use handler::{Rearm, arm, disarm, taken};
pub use register::{Register, mmcr0};

/// Bit 63 of an event code, which asks for branches instead of interrupts.
pub const EVENT_BIT: u64 = 1 << 63;
