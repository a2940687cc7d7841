//! Events on a CPU that goes offline and comes back.

use crate::support::hardware::*;
use crate::support::rig::*;
use harness::prelude::*;
use ring::Ring;
use workload::spin;

const FAULTS: usize = 5;

/// Pins the row, and names another CPU.
fn spare() -> Result<usize> {
    pin()?;
    spare_cpu(host::current()).context("no CPU can go offline")
}

/// An offline CPU takes no events.
#[pmu_case(hotplug)]
#[test_case(=> Refused(ENODEV))]
fn open_on_offline_cpu() -> Result<Answer> {
    let cpu = spare()?;
    let while_online = dummy().open(Target::cpu(cpu)).map(drop);
    let _offline = offline(cpu)?;
    Answer::beside(while_online, || dummy().open(Target::cpu(cpu)))
}

/// An event of a CPU that goes offline keeps its count, and does not count again when the CPU is
/// back.
#[pmu_case(hotplug)]
#[test_case(faults().without(flag::DISABLED) => Holds; "software")]
#[test_case(cycles() => Holds.needs(counts_cycles); "hardware")]
fn event_of_offline_cpu(attr: Attr) -> Result<Holds> {
    let cpu = spare()?;
    let event = for_cpu(attr, cpu).open(Target::cpu(cpu))?;
    affinity::visit(cpu, || touch_fresh_pages(FAULTS))??;
    let before = event.count()?;
    let while_offline = offline(cpu).and_then(|_offline| Ok(event.count()?))?;
    affinity::visit(cpu, || touch_fresh_pages(FAULTS))??;
    let counts = [before, while_offline, event.count()?];
    if before == 0 && attr.kind != kind::SOFTWARE {
        return Err(counter_taken("the event never ran"));
    }
    ensure!(
        counts[0] > 0 && counts[0] <= counts[1] && counts[1] == counts[2],
        "the counts were {counts:?}"
    );
    Ok(Holds)
}

/// A task's software event counts on a CPU that was offline when it was opened.
#[pmu_case(hotplug)]
#[test_case(=> 5)]
fn software_event_on_late_cpu() -> Result<u64> {
    let cpu = spare()?;
    let event = offline(cpu).and_then(|_offline| Ok(faults().open(Target::SELF)?))?;
    affinity::pin_to(cpu)?;
    // This comes first, since `fault` opens another software event, which sets the CPU up for this
    // one too.
    event.during(|| touch_fresh_pages(FAULTS))??;
    let at_first = event.count()?;
    ensure!(at_first >= FAULTS as u64, "{FAULTS} faults were counted as {at_first}");
    fault(&event, FAULTS)?;
    Ok(event.count()? - at_first)
}

/// A CPU that has come back counts and interrupts, though it went with a sampling event on it.
#[pmu_case(hotplug, counts_cycles, pmu_interrupt)]
#[test_case(=> 2..)]
fn sampling_on_revived_cpu() -> Result<u64> {
    let sampling = for_cpu(cycles(), spare()?).period(10 * PERIOD);
    let _left_running = sampling.without(USER_ONLY).open(Target::cpu(spare()?))?;
    let event = sampling.open(Target::cpu(pin_to_revived_cpu()?))?;
    let mut ring = Ring::map(&event)?;
    spin(WORK);
    while undisturbed_count(&event)? < 50 * PERIOD {
        spin(WORK);
    }
    Ok(ring.samples()?.len() as u64)
}
