//! What the machine, or its user, has declared.

use crate::needs::gate::{require, use_the_lab};
use cpuinfo::Vendor;
use host::{Gate, Host, Property, Remedy};
use report::Lack;
use std::ops::RangeInclusive;

/// The row may change the whole machine's settings, or crash a kernel that has a defect.
pub fn disposable(host: &Host) -> Gate {
    let remedy = "use `cargo xtask lab`, or on a machine that may crash pass --disposable or set \
                  PMUCHECK_DISPOSABLE=1";
    require(
        host.has(Property::Disposable),
        "the row disturbs the whole machine",
        Remedy::outside_the_lab(Lack::Other, remedy),
    )
}

/// The row may take a minute or more.
pub fn slow(host: &Host) -> Gate {
    require(
        host.has(Property::Slow),
        "the row takes a minute or more",
        "pass --slow, or set PMUCHECK_SLOW=1",
    )
}

/// Interrupts come exactly when they are due, as they do only on a model.
pub fn no_skid(host: &Host) -> Gate {
    require(
        host.has(Property::NoSkid),
        "the row needs interrupts without skid",
        use_the_lab("zen4"),
    )
}

/// The `exact` bounds where interrupts have no skid and the PMU no other user, and else the `wide` ones.
pub fn exact_or(
    host: &Host,
    exact: RangeInclusive<u64>,
    wide: RangeInclusive<u64>,
) -> RangeInclusive<u64> {
    if host.has(Property::NoSkid) && host.has(Property::NoOtherUser) { exact } else { wide }
}

/// The same for a result that goes by time, which is exact only where timers are punctual too.
pub fn punctual_or(
    host: &Host,
    exact: RangeInclusive<u64>,
    wide: RangeInclusive<u64>,
) -> RangeInclusive<u64> {
    if host.has(Property::PunctualTimers) { exact_or(host, exact, wide) } else { wide }
}

/// Events of the caches and of the branch predictor count something.
pub fn caches(host: &Host) -> Gate {
    let cause = "the lab's model has no caches and no branch predictor to count";
    require(!host.has(Property::NoCaches), cause, "run on real hardware")
}

/// Whether the processor is one of QEMU's emulated POWER processors.
pub fn is_emulated_power(host: &Host) -> bool {
    // Guests under KVM name QEMU as well, but only emulation fixes the clock at 1 GHz.
    let looks_emulated = host.cpu.is_run_by_qemu() && host.cpu.clock() == Some("1000.000000MHz");
    host.cpu.vendor() == Vendor::Power && (host.has(Property::QemuPowerErrata) || looks_emulated)
}

/// The row needs what QEMU's POWER processors get wrong, in the way that `erratum` says.
pub fn without_qemu_power_erratum(host: &Host, erratum: &str) -> Gate {
    require(!is_emulated_power(host), format!("QEMU {erratum}"), "run on POWER hardware")
}

/// The row needs what QEMU's Arm processors get wrong, in the way that `erratum` says.
pub fn without_qemu_arm_erratum(host: &Host, erratum: &str) -> Gate {
    require(!host.has(Property::QemuArmErrata), format!("QEMU {erratum}"), "run on Arm hardware")
}

/// A counter counts the work of its own CPU alone.
pub fn private_counters(host: &Host) -> Gate {
    let has_one_cpu = host.read(host::path::ONLINE).as_deref() == Some("0");
    let is_shared = host.has(Property::QemuArmErrata) && !has_one_cpu;
    require(
        !is_shared,
        "QEMU lets an Arm CPU count the instructions of the others",
        use_the_lab("neoverse-n2"),
    )
}

/// The kernel was booted with `pmucheck.provoke`, which asks for rows that spoil the rest of a run
/// in the way that `harm` says.
pub fn provoked(host: &Host, harm: &str) -> Gate {
    disposable(host)?;
    let is_asked_for = host.command_line.contains("pmucheck.provoke");
    require(
        is_asked_for,
        harm,
        Remedy::in_the_lab(Lack::Other, "run it alone", "ID --append pmucheck.provoke"),
    )
}
