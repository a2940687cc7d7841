//! The six counters, and the two events that every one of the first four can count.

use crate::support::observe::{CYCLES_ON_PMC6, INSTRUCTIONS_ON_PMC5, PMC};
use std::fmt;

/// A counter, numbered from 1.
#[derive(Clone, Copy)]
pub struct Counter(pub u32);

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "pmc{}", self.0)
    }
}

impl Counter {
    pub fn up_to(last: u32) -> impl Iterator<Item = Self> {
        (1..=last).map(Self)
    }

    /// The code of the event with this selector on this counter. The fixed counters have one event
    /// each.
    pub fn event(self, selector: u64) -> u64 {
        match self.0 {
            5 => INSTRUCTIONS_ON_PMC5,
            6 => CYCLES_ON_PMC6,
            programmable => PMC.put(selector, programmable.into()),
        }
    }
}

pub const INSTRUCTIONS: u64 = 0x02;
pub const CYCLES: u64 = 0x1e;
