//! The requirements and small rigs that suites share.
//!
//! A requirement is a `fn(&Host, ..) -> Gate`. It runs before a row does, and when unmet gives the
//! cause and a remedy.

mod access;
mod cgroup;
mod disturbance;
mod gate;
mod groups;
mod hotplug;
mod intel;
mod kernel;
mod kvm;
mod processor;
mod properties;
mod sysctl;
mod tracing;
mod witness;

pub use access::*;
pub use cgroup::*;
pub use disturbance::*;
pub use gate::*;
pub use groups::*;
pub use hotplug::*;
pub use intel::*;
pub use kernel::*;
pub use kvm::*;
pub use processor::*;
pub use properties::*;
pub use sysctl::*;
pub use tracing::*;
pub use witness::*;
