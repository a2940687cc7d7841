//! Each part of an event's description arrives in its control register.

use crate::support::counter::*;
use crate::support::observe::*;
use crate::support::platform::*;
use cpu::power::Field::{self, *};
use cpu::power::Mmcr::*;
use cpu::power::{Bits, Code};
use harness::prelude::*;

fn attr(code: Code) -> Attr {
    Attr::raw(code.config).config1(code.config1)
}

fn with(code: Code, field: Field, value: u64) -> Result<Code> {
    code.with(field, value).with_context(|| format!("{field:?} cannot hold {value:#x}"))
}

fn in_layout(host: &Host, field: Field) -> Gate {
    require(
        field.bits(layout(host)).is_some(),
        "POWER9's event codes lack the field",
        use_the_lab("power10"),
    )
}

fn arrival(pmc: Counter, field: Field, value: u64) -> Result<Hex> {
    const L2L3_UNIT: u64 = 6;
    let plain = Code::new(layout(host::current()), pmc.event(0));
    let without = match field {
        Sample => with(plain, Marked, 1)?,
        L2l3Sel => with(plain, Unit, L2L3_UNIT)?,
        _ => plain,
    };
    let (register, bits) = field.destination(pmc.0).context("the field has no register")?;
    let observed = |code| beside_leader(attr(code)).map(|registers| bits.of(registers[register]));
    let before = observed(without)?;
    ensure!(before == 0, "{register:?} has {before:#x} there even without the field");
    observed(with(without, field, value)?).map(Hex)
}

/// A field's bits in its register are zero without it, and hold its value with it.
#[pmu_case(observable, in_layout(field))]
#[for_each(pmc in Counter::up_to(4))]
#[test_case(Pmcxsel, 0xcb => Hex(0xcb))]
#[test_case(Marked, 1 => Hex(1))]
#[test_case(RadixScope, 1 => Hex(1))]
#[test_case(Combine, 3 => Hex(3))]
#[test_case(Unit, 0xd => Hex(0xd))]
#[test_case(Cache, 3 => Hex(3))]
#[test_case(Sample, 0x16 => Hex(0x2a))] // The register has a gap between mode and eligibility.
#[test_case(ThreshSel, 7 => Hex(7))]
#[test_case(ThreshStop, 0xb => Hex(0xb))]
#[test_case(ThreshStart, 0xd => Hex(0xd))]
#[test_case(ThreshCmp, 0xe5 => Hex(0xe5))]
#[test_case(L2l3Sel, 0x13 => Hex(0x13))]
#[test_case(Mmcr3Src, 0x5a37 => Hex(0x5a37))]
fn field(pmc: Counter, field: Field, value: u64) -> Result<Hex> {
    arrival(pmc, field, value)
}

/// POWER9's code holds a threshold's exponent and mantissa. Later ones give a plain number, which
/// the driver encodes as eight bits times a power of four, and limits.
#[pmu_case(observable)]
#[test_case(0x3e5 => Hex(0x3e5).needs(isa_3_0))]
#[test_case(256 => Hex(0x140).needs(isa_3_1))]
#[test_case(1000 => Hex(0x1fa).needs(isa_3_1))]
#[test_case(0x3ffff => Hex(0x5ff).needs(isa_3_1))]
fn threshold(value: u64) -> Result<Hex> {
    arrival(Counter(4), ThreshCmp, value)
}

/// The SDAR mode arrives in MMCRA, and is 2 if the code leaves it zero.
#[pmu_case(observable)]
#[for_each(pmc in Counter::up_to(4))]
#[test_case(0 => 2)]
#[test_case(1 => 1)]
fn sdar_mode(pmc: Counter, mode: u64) -> Result<u64> {
    let code = with(Code::new(layout(host::current()), pmc.event(INSTRUCTIONS)), SdarMode, mode)?;
    let (register, bits) = SdarMode.destination(pmc.0).context("the field has no register")?;
    Ok(bits.of(alone(attr(code))?[register]))
}

/// The counter's number picks one byte of MMCR1, and leaves the rest empty. Zero takes the first
/// counter that is free.
#[pmu_case(observable)]
#[test_case(0 => Hex(0x4400_0000))]
#[test_case(1 => Hex(0x4400_0000))]
#[test_case(2 => Hex(0x0044_0000))]
#[test_case(3 => Hex(0x0000_4400))]
#[test_case(4 => Hex(0x0000_0044))]
fn counter_number(pmc: u64) -> Result<Hex> {
    Ok(Hex(beside_leader(Attr::raw(PMC.put(0x44, pmc)))?[Mmcr1]))
}

/// For events in real use, the registers hold exactly what `pmucheck decode` says.
#[pmu_case(observable)]
#[test_case(0x21_c040 => Holds; "data from l2")]
#[test_case(0x4_6880 => Holds; "an l2 event")]
#[test_case(0x35_3404_01e0 => Holds; "memory loads")]
#[test_case(0x13_4000_0001_c040 => Holds.needs(isa_3_1); "data from l3")]
fn decoder_agrees(config: u64) -> Result<Holds> {
    let code = Code::new(layout(host::current()), config);
    ensure_programmed(code.registers(), beside_leader(attr(code))?).map(|()| Holds)
}

/// A counter's bits of MMCR2, each of which freezes it in one state.
const IN_SUPERVISOR: u64 = 1 << 8;
const IN_PROBLEM_STATE: u64 = 1 << 7;
const WHILE_WAITING: u64 = 1 << 3;
const IN_HYPERVISOR: u64 = 1 << 2;

/// An exclude bit sets one freeze bit of MMCR2, for its own counter alone. On bare metal the kernel
/// is the hypervisor.
#[pmu_case(observable)]
#[for_each(pmc in Counter::up_to(6))]
#[test_case(flag::EXCLUDE_USER => Hex(IN_PROBLEM_STATE))]
#[test_case(flag::EXCLUDE_IDLE => Hex(WHILE_WAITING))]
#[test_case(flag::EXCLUDE_KERNEL => Hex(if host.cpu.is_pseries() { IN_SUPERVISOR } else { IN_HYPERVISOR }))]
#[test_case(flag::EXCLUDE_HV => Hex(if host.cpu.is_pseries() { IN_HYPERVISOR } else { 0 }))]
fn freeze_bit(pmc: Counter, exclusion: u64) -> Result<Hex> {
    let (own, mmcr2) = (
        Bits::at(64 - 9 * pmc.0, 9),
        beside_leader(Attr::raw(pmc.event(CYCLES)).with(exclusion))?[Mmcr2],
    );
    ensure!(mmcr2 & !own.mask() == 0, "MMCR2 is {mmcr2:#x}, with bits of another counter");
    Ok(Hex(own.of(mmcr2)))
}

/// Bits of MMCR0, by the architecture's names.
const PMAE: u64 = 1 << 26;
const PMC1CE: u64 = 1 << 15;
const PMCJCE: u64 = 1 << 14;
const PMCCEXT: u64 = 1 << 9;
const C56RUN: u64 = 1 << 8;
const PMAO: u64 = 1 << 7;
const FC56: u64 = 1 << 4;

/// Whether a bit of MMCR0 is set at the interrupt of an event that is alone on its counter.
#[pmu_case(observable)]
#[whether("the bit is set")]
#[test_case(1, PMC1CE => true)]
#[test_case(1, PMCJCE => false)]
#[test_case(1, FC56 => true)]
#[test_case(2, PMC1CE => false)]
#[test_case(2, PMCJCE => true)]
#[test_case(5, PMCJCE => true)]
#[test_case(5, FC56 => false)]
#[test_case(5, PMAO => true)]
#[test_case(5, PMAE => false)]
#[test_case(5, PMCCEXT => true.needs(isa_3_1))]
#[test_case(5, C56RUN => true.needs(power10_driver))]
fn mmcr0(pmc: u32, bit: u64) -> Result<bool> {
    Ok(alone(Attr::raw(Counter(pmc).event(INSTRUCTIONS)))?[Mmcr0] & bit != 0)
}

fn with_branches(filter: u64) -> Attr {
    Attr::raw(INSTRUCTIONS_ON_PMC5).sample(sample::BRANCH_STACK).branch_sample_type(filter)
}

/// A branch filter arrives in MMCRA's filtering mode.
#[pmu_case(observable)]
#[test_case(branch::ANY => 0)]
#[test_case(branch::ANY_CALL => 1)]
#[test_case(branch::IND_CALL => 2.needs(power10_driver))]
#[test_case(branch::COND => 3.needs(power10_driver))]
fn branch_mode(filter: u64) -> Result<u64> {
    Ok(Bits::at(30, 2).of(alone(with_branches(filter))?[Mmcra]))
}

/// Whether MMCRA turns the branch history off, as it should unless an event wants it.
#[pmu_case(observable, isa_3_1)]
#[whether("the branch history is off")]
#[test_case(with_branches(branch::ANY) => false; "wanted")]
#[test_case(Attr::raw(INSTRUCTIONS_ON_PMC5) => true; "unwanted")]
fn branch_history_off(event: Attr) -> Result<bool> {
    const BHRB_DISABLE: u64 = 1 << 37;
    Ok(alone(event)?[Mmcra] & BHRB_DISABLE != 0)
}
