//! What pmucheck needs of the operating system, other than perf events.

#![allow(unsafe_code)]

pub mod kernel_log;
pub mod memory;
pub mod mmio;
pub mod process;
pub mod trace;

use nix::unistd::{SysconfVar, sysconf};

/// The size of a page of memory.
pub fn page_size() -> usize {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().expect("Linux always reports a page size")
        as usize
}
