//! What the PMU says of itself in sysfs.

use crate::support::counters::user_access;
use crate::support::events::*;
use harness::prelude::*;

fn thresholds(host: &Host) -> Gate {
    let has_any = host.core_pmu()?.list("format").iter().any(|name| name.starts_with("threshold"));
    require(has_any, "the kernel lacks arm-threshold", "boot 6.8 or later")
}

/// The fields of an event are where programs that do not read sysfs expect them.
#[pmu_case(pmuv3)]
#[uses(NoEvent)]
#[test_case("event" => "config:0-15")]
#[test_case("long" => "config1:0")]
#[test_case("rdpmc" => "config1:1".needs(user_access))]
#[test_case("threshold_count" => "config1:2".needs(thresholds))]
#[test_case("threshold_compare" => "config1:3-4".needs(thresholds))]
#[test_case("threshold" => "config1:5-16".needs(thresholds))]
fn sysfs_format(name: &'static str) -> Result<String> {
    the_core_pmu()?.read(&format!("format/{name}")).context("the file is missing")
}

fn hexadecimal(file: &str, prefix: &str) -> Result<u64> {
    let text = the_core_pmu()?.read(file).with_context(|| format!("{file} is missing"))?;
    let digits = text.strip_prefix(prefix).with_context(|| format!("{file} holds {text:?}"))?;
    Ok(u64::from_str_radix(digits, 16)?)
}

/// The events that every PMUv3 of a Linux machine has are listed, with the architecture's numbers.
#[pmu_case(pmuv3)]
#[uses(NoEvent)]
#[test_case("cpu_cycles" => Hex(CPU_CYCLES))]
#[test_case("inst_retired" => Hex(INST_RETIRED))]
fn sysfs_alias(name: &'static str) -> Result<Hex> {
    Ok(Hex(hexadecimal(&format!("events/{name}"), "event=0x")?))
}

/// Whether an event that no user of perf can make count is listed.
#[pmu_case(pmuv3)]
#[uses(NoEvent)]
#[whether("the event is listed")]
#[test_case(SW_INCR => false.since("arm-sw-incr-hidden", true))]
#[test_case(CHAIN => false)]
fn sysfs_useless_event(code: u64) -> Result<bool> {
    let number = |name: &String| hexadecimal(&format!("events/{name}"), "event=0x");
    let listed = the_core_pmu()?.list("events").iter().map(number).collect::<Result<Vec<_>>>()?;
    ensure!(listed.contains(&CPU_CYCLES), "not even cycles are listed");
    Ok(listed.contains(&code))
}

/// The capabilities of `PMMIR_EL1` are shown even where they are zero, and the depth of the branch
/// records only where there are some. The result is the files that break this.
#[pmu_case(pmuv3)]
#[uses(NoEvent)]
#[test_case(=> Vec::<&str>::new())]
fn sysfs_capabilities() -> Result<Vec<&'static str>> {
    let (pmu, mut wrong) = (the_core_pmu()?, Vec::new());
    for file in ["caps/slots", "caps/bus_slots", "caps/bus_width"] {
        if pmu.read(file).is_none() {
            wrong.push(file);
        }
    }
    if pmu.read("caps/branches").as_deref() == Some("0") {
        wrong.push("caps/branches");
    }
    Ok(wrong)
}

fn capability(host: &Host, name: &str) -> Gate {
    let is_shown = host.core_pmu()?.read(&format!("caps/{name}")).is_some();
    require(is_shown, format!("the kernel does not show caps/{name}"), "boot 6.8 or later")
}

/// `SLOTS` is the most that `STALL_SLOT` can gain in a cycle, which is the core's width. The field
/// has room for far more.
const MOST_SLOTS: u64 = 32;

/// A capability has a value that its field of `PMMIR_EL1` can stand for.
#[pmu_case(pmuv3, capability(name))]
#[uses(NoEvent)]
#[whether("the value is one that the field can have")]
#[test_case("slots", |slots| slots <= MOST_SLOTS => true; "slots")]
#[test_case("bus_width", |bytes| bytes == 0 || (bytes.is_power_of_two() && (4..=2048).contains(&bytes)) => true; "bus width")]
#[test_case("threshold_max", |most| (most + 1).is_power_of_two() && most <= 0xfff => true; "threshold max")]
fn sysfs_capability(name: &'static str, is_possible: fn(u64) -> bool) -> Result<bool> {
    let value = hexadecimal(&format!("caps/{name}"), "0x")?;
    measured(format!("caps/{name} is {value:#x}"));
    // Only a core that has `PMMIR_EL1` with a width in it counts slots.
    let counts_slots = the_core_pmu()?.read("events/stall_slot").is_some();
    ensure!(
        name != "slots" || value == 0 || counts_slots,
        "the core has {value} slots, but no event stall_slot"
    );
    Ok(is_possible(value))
}
