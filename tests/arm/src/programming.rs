//! What the driver writes to the PMU's registers, as the lab's plugin sees it.

use crate::support::counters::*;
use crate::support::events::*;
use cpu::arm::*;
use harness::prelude::*;
use workload::arm::{CYCLE_COUNTER, last_written};

/// The filter of `PMEVTYPER<n>_EL0` and `PMCCFILTR_EL0`, by the names of its bits.
const P: u64 = 1 << 31;
const U: u64 = 1 << 30;
const NSH: u64 = 1 << 27;

/// A kind of counter, by an event that the driver puts there.
#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[repr(u64)]
enum Counter {
    Event = INST_RETIRED,
    Cycle = CPU_CYCLES,
}

/// The row can see the writes, and they are all for its own events.
fn watched(host: &Host) -> Gate {
    counting(host)?;
    kernel_access(host)?;
    let is_answered = host.is_live && last_written(PMCR_EL0).is_some();
    require(is_answered, "only the lab shows a row these registers", use_the_lab("neoverse-n2"))?;
    whole_pmu(host)?;
    unshared_pmu(host)
}

fn written(register: Register) -> Result<u64> {
    last_written(register).context("the lab does not answer")
}

/// Opens an event of this CPU's, which no context switch programs again. Also gives its counter.
fn started(attr: Attr) -> Result<(Event, u32)> {
    let event = attr.with(flag::PINNED).open(Target::cpu(pin()?))?;
    let enabled = written(PMCNTENSET_EL0)?;
    ensure!(enabled.count_ones() == 1, "PMCNTENSET_EL0 was given {enabled:#x}");
    Ok((event, enabled.trailing_zeros()))
}

fn event_type(attr: Attr) -> Result<u64> {
    let (_event, counter) = started(attr)?;
    written(if counter == CYCLE_COUNTER { PMCCFILTR_EL0 } else { pmevtyper(counter as u16) })
}

/// With VHE the kernel runs at EL2, and EL1 is its guests'. The lab's cores all have VHE.
fn with_vhe(host: &Host, wanted: bool) -> Gate {
    let has_vhe = !host.command_line.contains("nvhe");
    let (level, machine) = if has_vhe { (2, "neoverse-n1") } else { (1, "neoverse-n2") };
    require(has_vhe == wanted, format!("the kernel runs at EL{level}"), use_the_lab(machine))
}

fn filter(counter: Counter, excluded: u64) -> Result<Hex> {
    let attr = pmu_event(counter as u64).without(USER_ONLY).with(excluded);
    Ok(Hex(event_type(attr)? & !0xffff))
}

/// The attr's exclusions become the filter of an event counter, and of the cycle counter.
#[pmu_case(watched, with_vhe(true))]
#[for_each(counter in [Counter::Event, Counter::Cycle])]
#[test_case(0 => Hex(NSH); "nothing")]
#[test_case(flag::EXCLUDE_USER => Hex(NSH | U); "user")]
#[test_case(flag::EXCLUDE_KERNEL => Hex(P); "kernel")]
#[test_case(flag::EXCLUDE_HV => Hex(NSH); "hv")]
#[test_case(flag::EXCLUDE_GUEST => Hex(NSH | P); "guest")]
#[test_case(flag::EXCLUDE_HOST => Hex(U); "host")]
fn written_filter_at_el2(counter: Counter, excluded: u64) -> Result<Hex> {
    filter(counter, excluded)
}

/// Without VHE, EL2 is the hypervisor's, and KVM switches a counter for its guests.
#[pmu_case(watched, with_vhe(false))]
#[for_each(counter in [Counter::Event, Counter::Cycle])]
#[test_case(0 => Hex(NSH); "nothing")]
#[test_case(flag::EXCLUDE_USER => Hex(NSH | U); "user")]
#[test_case(flag::EXCLUDE_KERNEL => Hex(NSH | P); "kernel")]
#[test_case(flag::EXCLUDE_HV => Hex(0); "hv")]
#[test_case(flag::EXCLUDE_GUEST => Hex(NSH); "guest")]
fn written_filter_at_el1(counter: Counter, excluded: u64) -> Result<Hex> {
    filter(counter, excluded)
}

/// A generic event has the architecture's number for it, and a raw one its own.
#[pmu_case(watched)]
#[test_case(Attr::hardware(hardware::INSTRUCTIONS) => Hex(0x08); "instructions")]
#[test_case(Attr::hardware(hardware::STALLED_FRONTEND) => Hex(0x23); "front end")]
#[test_case(Attr::hardware(hardware::STALLED_BACKEND) => Hex(0x24); "back end")]
#[test_case(Attr::raw(0xffff) => Hex(0xffff); "widest")]
#[test_case(Attr::raw(0xc8_0008) => Hex(0x08); "bits beyond the field")]
fn written_event(attr: Attr) -> Result<Hex> {
    Ok(Hex(event_type(attr)? & 0xff_ffff))
}

/// A counter starts a period short of its overflow. One of 32 bits is given at most half of its
/// range, so that a late interrupt loses nothing.
#[pmu_case(watched, may_interrupt)]
#[for_each(counter in [Counter::Event, Counter::Cycle])]
#[test_case(0 => Hex(0x7fff_ffff); "counting")]
#[test_case(0x123_4567 => Hex(0x123_4567))]
#[test_case(0x7fff_ffff => Hex(0x7fff_ffff))]
#[test_case(0x1_0000_0001 => Hex(0x7fff_ffff))]
fn written_start(counter: Counter, period: u64) -> Result<Hex> {
    let (_event, number) = started(pmu_event(counter as u64).period(period))?;
    let register = if number == CYCLE_COUNTER { PMCCNTR_EL0 } else { pmevcntr(number as u16) };
    Ok(Hex(u64::from((written(register)? as u32).wrapping_neg())))
}

/// Each counter in turn gets its own bit in a register that switches it or its interrupt on or off.
#[pmu_case(watched)]
#[whether("each counter got its own bit")]
#[test_case(PMINTENSET_EL1, PMINTENCLR_EL1 => true; "interrupts")]
#[test_case(PMCNTENSET_EL0, PMCNTENCLR_EL0 => true; "counters")]
#[test_case(PMCNTENSET_EL0, PMOVSCLR_EL0 => true; "stale overflows")]
fn written_switches(on: Register, off: Register) -> Result<bool> {
    let mut events = Vec::new();
    for _ in 0..event_counters()? {
        let (event, counter) = started(pmu_event(INST_RETIRED))?;
        ensure!(written(on)? == 1 << counter, "counter {counter} began with {:#x}", written(on)?);
        events.push((event, counter));
    }
    for (event, counter) in events {
        drop(event);
        ensure!(written(off)? == 1 << counter, "counter {counter} ended with {:#x}", written(off)?);
    }
    Ok(true)
}
