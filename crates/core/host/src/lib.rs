//! One snapshot of a machine: its kernel, processor, PMUs and permissions.
//!
//! A snapshot comes from the live machine or from a capture, in which any file may be missing.

mod access;
mod capture;
mod core_pmu;
mod files;
mod format;
pub mod path;
mod permission;
mod platform;
mod pmu;
mod probes;
mod property;
mod sandbox;
mod snapshot;
mod unmet;

pub use access::Access;
pub use format::Format;
pub use pmu::Pmu;
pub use probes::Probes;
pub use property::Property;
pub use snapshot::{Consent, Host, current};
pub use unmet::{Gate, Remedy, Unmet};
