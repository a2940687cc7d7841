//! Intel's top-down metrics, which share out the slots of the fourth fixed counter.

use crate::support::by_perf::{core_event, open_group};
use harness::prelude::*;
use needs::IntelCore::{GoldenCove, IceLake};
use std::time::Duration;

const SLOTS: u64 = 0x0400;
/// `INTEL_TD_METRIC_RETIRING`. Bad speculation, the front end and the back end follow, and then a
/// part of each of the four.
const RETIRING: u64 = 0x8000;
const NEXT_METRIC: u64 = 0x100;
const INSTRUCTIONS: u64 = 4_000_000;

fn has_metrics(host: &Host) -> Gate {
    intel_core(host, &[GoldenCove, IceLake])?;
    own_task(host)?;
    require(
        !host.is_guest(),
        "a hypervisor offers no top-down metrics",
        use_the_lab("sapphirerapids"),
    )
}

fn second_level(host: &Host) -> Gate {
    intel_core(host, &[GoldenCove])
}

fn user_event(code: u64) -> Result<Attr> {
    core_event(code, true, false)
}

/// What comes between the two halves of the work.
#[derive(Clone, Copy, Debug)]
enum Between {
    Nothing,
    /// A read, which resets both registers.
    Read,
    /// A context switch, which saves and restores them.
    Sleep,
    /// A switch to a task that uses the same registers.
    AnotherTask,
}
use Between::*;

/// The slots of a loop of no-ops, followed by so many metrics.
fn measure(metrics: u64, between: Between) -> Result<Vec<u64>> {
    pin()?;
    let codes =
        [SLOTS].into_iter().chain((0..metrics).map(|number| RETIRING + number * NEXT_METRIC));
    let group = open_group(codes.map(user_event).collect::<Result<Vec<_>>>()?)?;
    group[0].during(|| -> Result<()> {
        workload::spin(INSTRUCTIONS / 2);
        match between {
            Nothing => {}
            Read => _ = group[0].count()?,
            Sleep => std::thread::sleep(Duration::from_millis(1)),
            AnotherTask => measure_on_another_thread()?,
        }
        workload::spin(INSTRUCTIONS / 2);
        Ok(())
    })??;
    group.iter().map(undisturbed_count).collect()
}

/// Leaves another task's slots and metrics in the registers of this CPU.
fn measure_on_another_thread() -> Result<()> {
    let thread = std::thread::Builder::new().spawn(|| measure(1, Nothing).map(drop))?;
    thread.join().ok().context("the thread panicked")?
}

/// A no-op retires in one slot. The result is the retiring slots, as a percentage of the
/// instructions.
#[pmu_case(has_metrics)]
#[test_case(Nothing => exact_or(host, 99..=101, 90..=110))]
#[test_case(Read => exact_or(host, 99..=101, 90..=110))]
#[test_case(Sleep => exact_or(host, 99..=101, 90..=110))]
#[test_case(AnotherTask => exact_or(host, 99..=101, 90..=110))]
fn retiring_slots(between: Between) -> Result<u64> {
    Ok(100 * measure(1, between)?[1] / INSTRUCTIONS)
}

/// The four metrics of the first level add up to the slots. The result is their percentage.
#[pmu_case(has_metrics)]
#[test_case(=> exact_or(host, 99..=100, 97..=103))]
fn first_level() -> Result<u64> {
    let counts = measure(4, Sleep)?;
    (100 * counts[1..].iter().sum::<u64>()).checked_div(counts[0]).context("no slot was counted")
}

/// Each metric of the second level is a part of its metric of the first.
#[pmu_case(has_metrics, second_level)]
#[test_case(=> Holds)]
fn second_level_within_first() -> Result<Holds> {
    let counts = measure(8, Nothing)?;
    // Each share is rounded to a byte.
    let (rounding, wholes, parts) = (counts[0] / 100, &counts[1..5], &counts[5..]);
    let are_parts = parts.iter().zip(wholes).all(|(part, whole)| *part <= whole + rounding);
    ensure!(
        counts[0] > 0 && are_parts && parts != wholes,
        "of {} slots, {wholes:?} have the parts {parts:?}",
        counts[0]
    );
    Ok(Holds)
}

/// A metric is only counted, takes no modifier, and belongs in a group whose leader counts slots.
#[pmu_case(has_metrics)]
#[test_case(0x003c, 0, |metric| metric => Refused(EINVAL); "led by cycles")]
#[test_case(SLOTS, 1 << 30, |metric| metric => Refused(EINVAL).needs(pmu_interrupt); "led by sampled slots")]
#[test_case(SLOTS, 0, |metric| metric.period(1 << 30) => Refused(EINVAL); "sampled")]
#[test_case(SLOTS, 0, |metric| metric.config(RETIRING | 1 << 24) => Refused(EINVAL); "with a counter mask")]
#[test_case(SLOTS, 0, |metric| metric.config1(1) => Refused(EINVAL); "with config1")]
fn metric_request(leader: u64, leaders_period: u64, change: fn(Attr) -> Attr) -> Result<Answer> {
    let (leader, metric) = (user_event(leader)?.period(leaders_period), user_event(RETIRING)?);
    Answer::beside(open_group([user_event(SLOTS)?, metric]), || {
        open_group([leader, change(metric)])
    })
}

/// A metric cannot count without its slots. The result is whether it can still be read once its
/// leader is closed.
#[pmu_case(has_metrics)]
#[whether("the metric can still be read")]
#[test_case(=> false)]
fn metric_without_its_leader() -> Result<bool> {
    pin()?;
    let mut group = open_group([user_event(SLOTS)?, user_event(RETIRING)?])?;
    group[0].during(|| workload::spin(INSTRUCTIONS))?;
    ensure!(undisturbed_count(&group[1])? > 0, "the metric counted nothing");
    drop(group.remove(0));
    Ok(group[0].try_read()?.is_some())
}
