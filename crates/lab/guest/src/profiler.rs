//! The other profiler of the condition `contended`.

use anyhow::{Result, ensure};
use event::Open;
use event::abi::{flag, hardware};
use event::{Attr, Event, Target};
use host::Host;

const PERIOD: u64 = 0x80_0000;
/// Any event will do to hold a counter of an uncore box.
const UNCORE_EVENT: u64 = 0x1;

/// Opens its events. Some are pinned, and so keep their counter, while the others give way or take
/// turns.
pub fn start(host: &Host) -> Result<Vec<Event>> {
    let mut on_each_cpu = Vec::new();
    if host.core_pmu().is_ok() {
        on_each_cpu.push(Attr::hardware(hardware::CYCLES).with(flag::PINNED));
        on_each_cpu.push(Attr::hardware(hardware::INSTRUCTIONS));
    }
    on_each_cpu
        .extend(host.pmu("ibs_fetch").map(|pmu| pmu.event(0).period(PERIOD).with(flag::PINNED)));
    on_each_cpu.extend(host.pmu("ibs_op").map(|pmu| pmu.event(0).period(PERIOD)));

    let mut events = Vec::new();
    for cpu in host.usable_cpus() {
        for attr in &on_each_cpu {
            events.push(attr.open(Target::cpu(cpu))?);
        }
    }
    if let Some(pmu) = host.pmu("uncore_pcie3") {
        let cpus = pmu.cpus("cpumask").unwrap_or_default();
        events.extend(cpus.into_iter().find_map(|cpu| {
            pmu.event(UNCORE_EVENT).with(flag::PINNED).open(Target::cpu(cpu)).ok()
        }));
    }
    ensure!(!events.is_empty(), "there is no PMU to hold");
    Ok(events)
}
