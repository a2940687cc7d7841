//! `MSR_PERF_METRICS`, which shares out the slots that the fourth fixed counter has counted.

use lab_link::Fault;

/// Each share is a byte, and the four of the first level add up to this.
const WHOLE: u64 = 0xff;

pub struct Metrics {
    /// The slots in which an op retired. The model shares out the others in fixed proportions.
    pub retiring: u64,
    is_swapped: bool,
}

impl Metrics {
    pub fn new(fault: Option<Fault>) -> Self {
        Self { retiring: 0, is_swapped: fault == Some(Fault::SwappedMetrics) }
    }

    pub fn read(&self, slots: u64) -> u64 {
        let Some(retiring) = (WHOLE * self.retiring + slots / 2).checked_div(slots) else {
            return 0;
        };
        let (retiring, idle) = (retiring.min(WHOLE), WHOLE.saturating_sub(retiring));
        let (bad_speculation, front_end) = (idle / 8, idle / 4);
        let mut first_level =
            [retiring, bad_speculation, front_end, idle - bad_speculation - front_end];
        if self.is_swapped {
            // The back end's share would not do: on a rough core it is about that of retiring.
            first_level.swap(0, 1);
        }
        // Heavy operations, mispredictions, fetch latency and memory are each a part of the share
        // four bytes before.
        let shares = first_level.into_iter().chain(first_level.map(|share| share / 2));
        shares.rev().fold(0, |register, share| register << 8 | share)
    }

    pub fn write(&mut self, value: u64, slots: u64) {
        self.retiring = slots * (value & WHOLE) / WHOLE;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    #[test_case(2250; "rough at its fastest")]
    #[test_case(2625; "rough in between")]
    #[test_case(3000; "rough at its slowest")]
    #[test_case(6000; "ideal")]
    fn the_fault_takes_a_quarter_or_more_from_retiring(slots: u64) {
        let retiring_share =
            |fault| Metrics { retiring: 1000, ..Metrics::new(fault) }.read(slots) & WHOLE;
        assert!(4 * retiring_share(Some(Fault::SwappedMetrics)) <= 3 * retiring_share(None));
    }
}
