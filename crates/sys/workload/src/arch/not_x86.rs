//! Stands in for the x86 workloads, so that x86 rows compile everywhere. Their requirements keep
//! them from running.

#![allow(missing_docs)]

use crate::Pages;

pub const REFERENCE_TURN: u64 = 10;
pub const SYSTEM_CALL_TURN: u64 = 4;
pub const CACHE_LINE: usize = 64;

fn foreign() -> ! {
    unreachable!("an x86 row ran on another architecture")
}

pub fn reference_loop(_: &Pages, _: u64) {
    foreign()
}

pub fn load_from_memory(_: &u64, _: u64) {
    foreign()
}

pub fn fetch_from_memory(_: u64) {
    foreign()
}

pub fn store_streaming(_: &mut u64, _: u64) {
    foreign()
}

pub fn rdpmc(_: u32) -> u64 {
    foreign()
}

pub fn less_across_rdpmc(_: u32, _: u64, _: u64) -> bool {
    foreign()
}

pub fn rdtsc() -> u64 {
    foreign()
}

pub fn mostly_loads(_: &u64, _: u64) {
    foreign()
}

pub fn long_loop(_: u64) {
    foreign()
}

pub fn system_calls(_: u64) {
    foreign()
}

pub fn flush_first_line(_: &Pages) {
    foreign()
}
