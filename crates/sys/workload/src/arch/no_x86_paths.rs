//! Stands in for the x86 paths, so that their rows compile everywhere. Their requirements keep them
//! from running.

#![allow(missing_docs)]

use crate::landmarks::{FramedCalls, MarkedLoop, Path};

const FOREIGN: &str = "an x86 row ran on another architecture";

pub fn known_path(_: u64) -> Path {
    unreachable!("{FOREIGN}")
}

pub fn nested_calls(_: u32, _: u64) -> [u64; 3] {
    unreachable!("{FOREIGN}")
}

pub fn marked_loop(_: &mut u64, _: u64) -> MarkedLoop {
    unreachable!("{FOREIGN}")
}

pub fn framed_calls() -> FramedCalls {
    unreachable!("{FOREIGN}")
}
