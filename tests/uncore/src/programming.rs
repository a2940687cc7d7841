//! What the driver leaves in the registers. These rows hold on a real machine whose box is
//! otherwise unused.

use crate::support::registers::*;
use crate::support::unit::*;
use harness::prelude::*;

/// The bits of the first control that come from the event, of those in `config`.
fn programmed(unit: Unit, registers: &Registers, config: u64) -> Result<u64> {
    let _event = unit.open(config)?;
    let control = registers.controls()?[0];
    ensure!(control & ENABLE != 0, "the first control is {control:#x}, which is not enabled");
    Ok(control & !ENABLE)
}

/// Four events fill the four controls, each with its own selector and the enable bit. Closing
/// clears only that bit.
#[pmu_case(readable(unit))]
#[for_each(unit in EVERY_UNIT)]
#[test_case(=> Holds)]
fn controls(unit: Unit) -> Result<Holds> {
    let registers = Registers::of_idle(unit)?;
    let expect = |when: &str, enable: u64| {
        let (seen, wanted): (Vec<u64>, Vec<u64>) = (
            registers.controls()?,
            (0..COUNTERS).map(|index| unit.selector(index) | enable).collect(),
        );
        ensure!(seen == wanted, "{when} the controls are {seen:x?}, not {wanted:x?}");
        Ok(Holds)
    };
    unit.fill().and_then(|_events| expect("while counting", ENABLE))?;
    expect("after closing", 0)
}

/// The first CPU of a die sets its MMIO boxes up, without waiting for a second.
#[pmu_case(reachable(Imc), idle(Imc), one_cpu)]
#[whether("the box is set up")]
#[test_case(=> true.since("uncore-box-ref", false))]
fn imc_with_one_cpu() -> Result<bool> {
    is_programmed(Imc)
}

/// The upper half of the config reaches the upper half of the control.
#[pmu_case(readable(unit))]
#[test_case(Pcie3, 0x7ff5_0000_0237 => Hex(0x7ff5_0000_0237); "pcie3")]
#[test_case(Iio, 0x7_fff5_0000_0237 => Hex(0x7_fff5_0000_0237); "iio")]
#[test_case(Cha, 0x3c8_17fe_0000_0237 => Hex(0x3c8_17fe_0000_0237); "cha")]
#[test_case(M2m, 0xab_0000_0237 => Hex(0xab_0000_0237).since("snr-m2m-umask", Hex(0x237)); "m2m")]
fn upper_half(unit: Unit, config: u64) -> Result<Hex> {
    programmed(unit, &Registers::of_idle(unit)?, config).map(Hex)
}

/// Of the 64 bits of the config, tried one by one, those of the format reach the control. The rest
/// are dropped without an error.
#[pmu_case(readable(unit))]
#[test_case(Pcie3 => Hex(0x7fff_ff84_ffff))]
#[test_case(Iio => Hex(0x7_ffff_ff84_ffff))]
#[test_case(Cha => Hex(0x3ff_ffff_ff8c_ffff))]
#[test_case(Imc => Hex(0xff84_ffff))]
#[test_case(M2m => Hex(0xff_ff84_ffff).since("snr-m2m-umask", Hex(0xff84_ffff)))]
fn event_mask(unit: Unit) -> Result<Hex> {
    let registers = Registers::of_idle(unit)?;
    (0..64).map(|bit| 1 << bit).try_fold(Hex(0), |reached, bit| {
        let control = programmed(unit, &registers, bit)?;
        ensure!(control & !bit == 0, "config {bit:#x} gave the control {control:#x}");
        Ok(Hex(reached.0 | control))
    })
}

/// Whether the box is frozen while it counts, and afterwards. The driver freezes it only to
/// reprogram it.
#[pmu_case(readable(unit))]
#[for_each(unit in EVERY_UNIT)]
#[whether("the box is frozen while it counts, and afterwards")]
#[test_case(=> (false, false))]
fn frozen(unit: Unit) -> Result<(bool, bool)> {
    let registers = Registers::of_idle(unit)?;
    let is_frozen = || registers.box_control().map(|control| control & FREEZE != 0);
    let counting = unit.open(unit.selector(0)).and_then(|_event| {
        ensure!(registers.controls()?[0] & ENABLE != 0, "the event is not in the first control");
        is_frozen()
    })?;
    Ok((counting, is_frozen()?))
}

/// Each counter counts the box's clock, and its register moves by just what the event reports.
///
/// The codes are those of Intel's published event list, which has none for PCIe3.
#[pmu_case(readable(unit))]
#[test_case(M2m, 0x00 => Holds; "m2m")]
#[test_case(Imc, 0x00 => Holds; "imc")]
#[test_case(Cha, 0x00 => Holds; "cha")]
#[test_case(Iio, 0x01 => Holds; "iio")]
fn clock_ticks(unit: Unit, clock: u64) -> Result<Holds> {
    let registers = Registers::of_idle(unit)?;
    let before = registers.counters()?;
    let events = (0..COUNTERS).map(|_| unit.open(clock)).collect::<Result<Vec<_>>>()?;
    workload::spin(1_000_000);
    events.iter().try_for_each(|event| event.disable(Scope::One))?;
    let (counts, moved) = (
        events.iter().map(undisturbed_count).collect::<Result<Vec<_>>>()?,
        registers.moved_since(&before)?,
    );
    ensure!(
        !counts.contains(&0) && counts == moved,
        "the events report {counts:?}, and the counters moved by {moved:?}"
    );
    Ok(Holds)
}
