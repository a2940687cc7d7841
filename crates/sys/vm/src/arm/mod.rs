//! A machine for Arm hosts, with one vCPU and no interrupt controller.

mod code;
mod guest;
#[cfg_attr(not(target_arch = "aarch64"), path = "foreign.rs")]
mod machine;

pub use code::LOOP_ADDRESSES;
pub use guest::{Control, Guest, Level};
pub use machine::has_pmu;
