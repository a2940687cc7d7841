//! `PERF_SAMPLE_BRANCH_COUNTERS`: how often a group's events happened between two branches.

use crate::support::*;
use harness::prelude::*;

const LOGGING: u64 = branch::USER | branch::ANY | branch::COUNTERS;

fn logs_events(host: &Host) -> Gate {
    lbr(host)?;
    let counters = host.core_pmu()?.read("caps/branch_counter_nr");
    require(counters.is_some(), "the LBR logs no events here", use_the_lab("graniterapids"))
}

/// An entry has two bits for an event, which stop at 3. The result is what most entries have of
/// the instructions of a loop that has many between its branches.
#[pmu_case(logs_events)]
#[test_case(=> 3)]
fn logged_instructions() -> Result<u64> {
    let samples = samples_of(sampler(LOGGING), || workload::spin(WORK))?;
    let mut logged = Vec::from_iter(samples.into_iter().flat_map(|it| it.branch_counters));
    logged.sort_unstable();
    logged.get(logged.len() / 2).copied().context("no sample has an entry")
}

/// Only the first four counters can log, so a group has no more members that ask for it.
#[pmu_case(logs_events)]
#[test_case(=> 4.since("branch-counters-sibling", 5))]
fn logging_members() -> Result<usize> {
    largest_group(sampler(LOGGING), Target::SELF)
}
