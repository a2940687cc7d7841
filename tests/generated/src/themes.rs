//! One table for each theme, with one row for each batch of seeds.

use crate::batch::{Batch, batches, may_search};
use harness::prelude::*;
use programs::generate::Theme;
use programs::{Conforms, Findings, watchpoints_can_be_set};

/// Counts and times follow each switch of an event, of its group and of its tasks.
#[pmu_case(may_search)]
#[for_each(batch in batches())]
#[test_case(=> Conforms.within_secs(120))]
fn counting(batch: Batch) -> Result<Findings> {
    batch.run(&Theme::COUNTING)
}

/// Each period gives one sample, which describes its cause.
#[pmu_case(may_search)]
#[for_each(batch in batches())]
#[test_case(=> Conforms.within_secs(120))]
fn sampling(batch: Batch) -> Result<Findings> {
    batch.run(&Theme::SAMPLING)
}

/// Rings that are shared, full, paused, backward or unmapped account for every record.
#[pmu_case(may_search)]
#[for_each(batch in batches())]
#[test_case(=> Conforms.within_secs(120))]
fn rings(batch: Batch) -> Result<Findings> {
    batch.run(&Theme::RINGS)
}

/// Names, mappings, forks, exits and switches reach the events that asked for them.
#[pmu_case(may_search)]
#[for_each(batch in batches())]
#[test_case(=> Conforms.within_secs(120))]
fn side_band(batch: Batch) -> Result<Findings> {
    batch.run(&Theme::SIDE_BAND)
}

/// `poll` and signals tell of each wake-up, and of no other.
#[pmu_case(may_search)]
#[for_each(batch in batches())]
#[test_case(=> Conforms.within_secs(120))]
fn wakeups(batch: Batch) -> Result<Findings> {
    batch.run(&Theme::WAKEUPS)
}

/// Events follow their tasks through forks, threads, execs and exits.
#[pmu_case(may_search)]
#[for_each(batch in batches())]
#[test_case(=> Conforms.within_secs(120))]
fn lives(batch: Batch) -> Result<Findings> {
    batch.run(&Theme::LIVES)
}

/// Watchpoints count, sample and trap through changes of address and of task.
#[pmu_case(may_search, watchpoints_can_be_set)]
#[for_each(batch in batches())]
#[test_case(=> Conforms.within_secs(120))]
fn watchpoints(batch: Batch) -> Result<Findings> {
    batch.run(&Theme::WATCHPOINTS)
}

/// Tracepoints and probes obey their filters and BPF programs.
#[pmu_case(may_search, has_tracepoint(programs::TRACEPOINT))]
#[for_each(batch in batches())]
#[test_case(=> Conforms.within_secs(120))]
fn tracing(batch: Batch) -> Result<Findings> {
    batch.run(&Theme::TRACING)
}

/// Counters count the work of their tasks, whatever else comes and goes.
#[pmu_case(may_search, generic_event(hardware::INSTRUCTIONS))]
#[uses(Pmu)]
#[for_each(batch in batches())]
#[test_case(=> Conforms.within_secs(120))]
fn counters(batch: Batch) -> Result<Findings> {
    batch.run(&Theme::COUNTERS)
}

/// More events than counters take turns, and their times say so.
#[pmu_case(may_search, generic_event(hardware::INSTRUCTIONS))]
#[uses(Pmu)]
#[for_each(batch in batches())]
#[test_case(=> Conforms.within_secs(120))]
fn multiplexing(batch: Batch) -> Result<Findings> {
    batch.run(&Theme::MULTIPLEXING)
}

/// Precise events, branch stacks, IBS, AUX and the uncore leave other events right.
#[pmu_case(may_search, disposable, generic_event(hardware::INSTRUCTIONS))]
#[uses(Pmu)]
#[for_each(batch in batches())]
#[test_case(=> Conforms.within_secs(120))]
fn units(batch: Batch) -> Result<Findings> {
    batch.run(&Theme::UNITS)
}

/// A cgroup's events follow tasks in and out of it.
#[pmu_case(may_search, own_cgroups)]
#[for_each(batch in batches())]
#[test_case(=> Conforms.within_secs(120))]
fn cgroups(batch: Batch) -> Result<Findings> {
    batch.run(&Theme::CGROUPS)
}

/// A task that has dropped its privilege gets what each paranoid level allows.
#[pmu_case(may_search, disposable, root)]
#[for_each(batch in batches())]
#[test_case(=> Conforms.within_secs(120))]
fn privilege(batch: Batch) -> Result<Findings> {
    batch.run(&Theme::PRIVILEGE)
}

/// Tasks' events go on through a CPU's going offline and online.
#[pmu_case(may_search, needs::hotplug)]
#[for_each(batch in batches())]
#[test_case(=> Conforms.within_secs(120))]
fn hotplug(batch: Batch) -> Result<Findings> {
    batch.run(&Theme::HOTPLUG)
}
