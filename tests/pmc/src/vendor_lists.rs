//! The driver against the vendor's own list of the processor's events, with a row for each.

use crate::support::by_perf::{full_group, general_counters_of, open_group};
use crate::support::event_list::{Listed, events};
use harness::prelude::*;
use msr_dev::Msr;
use needs::IntelCore::{self, Broadwell, Crestmont, Haswell, Skylake};
use report::event_lists::VARIABLE;

fn lists(host: &Host) -> Gate {
    x86(host)?;
    core_pmu(host)?;
    require(
        std::env::var_os(VARIABLE).is_some_and(|lists| !lists.is_empty()),
        "the vendors' lists of events are not at hand",
        format!("set {VARIABLE} to the source tree of this kernel"),
    )?;
    known_to_the_kernel(host)?;
    let has_events = events(host).map_or(true, |events| !events.is_empty());
    require(has_events, "the lists have no events for this core", "use a newer tree's")
}

/// The list can be read. The result is how many events it has for this core.
#[pmu_case(lists)]
#[uses(NoEvent)]
#[test_case(=> 1..)]
fn vendor_list() -> Result<u64> {
    Ok(events(host::current())?.len() as u64)
}

fn can_be_asked(host: &Host, event: Listed) -> Gate {
    own_task(host)?;
    known_to_the_kernel(host)?;
    if event.is_for_both_threads() {
        system_wide(host)?;
    }
    require(
        !event.is_only_precise() || host.cpu.has_flag("pebs"),
        "the event needs PEBS, which the processor does not offer",
        use_the_lab("sapphirerapids"),
    )?;
    require(
        !host.is_guest() || event.counters() == 0,
        "a hypervisor may offer fewer counters and registers",
        use_the_lab("all"),
    )
}

/// Where the driver and a list disagree, and it is not plain that the driver is wrong: the cores,
/// the start of the events' names, and the reason.
const EXCEPTIONS: [(&[IntelCore], &str, &str); 2] = [
    (
        &[Haswell, Broadwell],
        "MEM_TRANS_RETIRED.LOAD_LATENCY",
        "the list keeps this event to counter 3, and the driver's table for PEBS gives it all four",
    ),
    (
        &[Skylake],
        "INST_RETIRED.TOTAL_CYCLES_PS",
        "the driver takes this event with a counter mask of 16, and the list has 10",
    ),
];

fn is_no_exception(host: &Host, event: Listed) -> Gate {
    for (cores, name, reason) in EXCEPTIONS {
        let is_here = IntelCore::of(host).is_some_and(|core| cores.contains(&core));
        require(!is_here || !event.event_name.starts_with(name), reason, "ask the vendor")?;
    }
    Ok(())
}

/// The event counts user mode. If it must be precise, its period is too long to end.
fn attr_of(event: &Listed) -> Result<Attr> {
    let attr = event.attr(the_core_pmu()?)?.read_format(format::TIMES);
    let attr = attr.with(flag::EXCLUDE_KERNEL | flag::EXCLUDE_GUEST);
    Ok(if event.is_only_precise() { attr.period(1 << 30).with(flag::precise_ip(1)) } else { attr })
}

/// The driver takes the event, and puts it on just those general counters that the list allows.
#[pmu_case(can_be_asked(event.clone()), is_no_exception(event), rdpmc_is_on, whole_pmu)]
#[for_each(event in events(host).unwrap_or_default())]
#[test_case(=> Holds)]
fn vendor_event(event: Listed) -> Result<Holds> {
    pin()?;
    let used = general_counters_of(&full_group(attr_of(&event)?)?)?;
    ensure!(used != 0, "the event got no general counter");
    let mut allowed = event.counters();
    // Without its sibling, a thread of the older cores has four counters that no list knows of.
    if allowed == event.listed_counters || allowed == 0 {
        allowed |= used & !event.listed_counters;
    }
    ensure!(
        used == allowed,
        "the driver uses the counters {used:#x}, and the list has {allowed:#x}"
    );
    Ok(Holds)
}

fn with_extra_registers(host: &Host) -> Vec<Listed> {
    let mut events = events(host).unwrap_or_default();
    events.retain(|event| event.extra().is_ok_and(|(registers, _)| !registers.is_empty()));
    events
}

/// While the event runs, one of the registers that the list names has the list's value.
#[pmu_case(can_be_asked(event), msr_reads)]
#[for_each(event in with_extra_registers(host))]
#[test_case(=> Holds)]
fn vendor_register(event: Listed) -> Result<Holds> {
    let (msr, (registers, value)) = (Msr::open(pin()?)?, event.extra()?);
    let group = open_group([attr_of(&event)?])?;
    let read = || registers.iter().map(|register| msr.read(*register)).collect();
    let seen: Result<Vec<u64>, _> = group[0].during(read)?;
    let seen = seen?;
    undisturbed_count(&group[0])?;
    ensure!(seen.contains(&value), "MSRs {registers:x?} have {seen:x?}, and the list {value:#x}");
    Ok(Holds)
}

/// The PMU has the alias, and the list has an event with one of these ends to its name.
fn alias_is_listed(host: &Host, alias: &str, names: &[&str]) -> Gate {
    lists(host)?;
    let has_alias = host.core_pmu().is_ok_and(|pmu| pmu.alias(alias).is_some());
    let cause = "the PMU or its list has no such event";
    require(has_alias && named(host, names).is_some(), cause, use_the_lab("sierraforest"))?;
    let is_hybrid = host.pmus.iter().any(|pmu| pmu.name == "cpu_core");
    let is_low_power = host.core_pmu().is_ok_and(|pmu| pmu.name == "cpu_lowpower");
    let is_inherited = is_low_power || is_hybrid && IntelCore::of(host) == Some(Crestmont);
    require(
        !is_inherited || alias != "topdown-retiring",
        "beside big cores, the driver gives Crestmont the retired ops that Gracemont's list has",
        "ask the vendor",
    )
}

/// The event with the first of these ends that the list has.
fn named(host: &Host, ends: &[&str]) -> Option<Listed> {
    let events = events(host).ok()?;
    ends.iter().find_map(|end| events.iter().find(|it| it.event_name.ends_with(end))).cloned()
}

/// An alias in sysfs has the code of the list's event.
#[pmu_case(alias_is_listed(alias, names))]
#[uses(NoEvent)]
#[test_case("mem-loads", &[".LOAD_LATENCY_GT_4"] => Holds; "loads")]
#[test_case("mem-stores", &[".STORE_SAMPLE", ".STORE_LATENCY", "_RETIRED.ALL_STORES"] => Holds; "stores")]
#[test_case("topdown-retiring", &["TOPDOWN_RETIRING.ALL_P", "TOPDOWN_RETIRING.ALL"] => Holds; "retiring")]
#[test_case("topdown-bad-spec", &["TOPDOWN_BAD_SPECULATION.ALL_P", "TOPDOWN_BAD_SPECULATION.ALL"] => Holds; "bad speculation")]
#[test_case("topdown-fe-bound", &["TOPDOWN_FE_BOUND.ALL_P", "TOPDOWN_FE_BOUND.ALL"] => Holds; "front end")]
#[test_case("topdown-be-bound", &["TOPDOWN_BE_BOUND.ALL_P", "TOPDOWN_BE_BOUND.ALL"] => Holds; "back end")]
fn vendor_alias(alias: &'static str, names: &'static [&'static str]) -> Result<Holds> {
    let (pmu, listed) = (the_core_pmu()?, named(host::current(), names).context("no event")?);
    let (own, vendors) = (pmu.alias(alias).context("no alias")?.config, listed.attr(pmu)?.config);
    ensure!(own == vendors, "the alias is {own:#x}, and {} is {vendors:#x}", listed.event_name);
    Ok(Holds)
}
