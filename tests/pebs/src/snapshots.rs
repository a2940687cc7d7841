//! Records of format 6, which have the values of a group's counters.

use crate::support::*;
use harness::prelude::*;
use needs::IntelCore::{LionCove, Skymont};

/// A precise leader that reads its group has one period more in each sample than in the one before.
/// The result is what a member that counts the same branches gains from one to the next.
#[pmu_case(pebs, intel_core(&[LionCove, Skymont]))]
#[test_case(=> exact_or(host, PERIOD..=PERIOD + 1, PERIOD - 8..=PERIOD + 8))]
fn counter_snapshot() -> Result<u64> {
    pin()?;
    let attr = branches()?.sample(sample::READ).read_format(format::GROUP | format::TIMES);
    let leader = attr.open(Target::SELF)?;
    let _member = at_level(branches()?, 0).period(0).without(flag::DISABLED).open_in(&leader)?;
    let mut marked = Default::default();
    let samples = samples_in_group(&leader, &leader, || marked = run_loop(TURNS))?;
    let mut counts = Vec::new();
    for sample in within(marked, samples)? {
        let values = sample.reading.context("a sample has no reading")?.values;
        ensure!(values.len() == 2, "a sample has {} counts", values.len());
        counts.push(values[1].count);
    }
    let mut gains = Vec::from_iter(counts.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])));
    gains.sort_unstable();
    Ok(gains[gains.len() / 2])
}
