//! A small KVM virtual machine, for testing the PMU that KVM gives it.
//!
//! It has no operating system. The host sets a vCPU's registers and starts it at one of a few
//! routines, each of which ends by returning to the host. So a row reads as a list of what the
//! guest does.

#![allow(unsafe_code)]

pub mod arm;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod call;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod memory;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "x86_64")]
pub use {memory::give_memory, x86::*};
