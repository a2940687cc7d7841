//! x86 model-specific registers through `/dev/cpu/N/msr`.
//!
//! Every write taints the kernel. Writes go through [`SavedMsrs`], which puts the registers back
//! however its process ends.

mod device;
mod error;
mod saved;

pub use device::Msr;
pub use error::Error;
pub use saved::{Restore, SavedMsrs};
