//! What is true of a machine, but cannot be found out by looking at it.

use serde::Deserialize;
use std::collections::BTreeSet;

/// The lab gives a guest its properties on the kernel's command line, after this.
pub(crate) const OPTION: &str = "pmucheck.properties=";

/// Something that a lab machine declares of itself. The user of a real machine can claim the first
/// two.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Property {
    /// Rows may change its settings, unload its drivers, and crash it.
    Disposable,
    /// Rows may take a minute or more.
    Slow,
    /// Every sweep tries all its points, which takes an hour. No machine has this by itself.
    WholeSweeps,
    /// Its uncore devices, or its counters of energy, have the model's test port.
    TestPort,
    /// Its counters of C-states gain while it works, each at a pace of its own.
    RunningResidency,
    /// Every box of its uncore has a clock that runs, since no channel or link is unused.
    UncoreClocks,
    /// Its PCI bus belongs to the second of two packages, whose CPUs are 2 and 3.
    BusOnSecondPackage,
    /// It has no caches and no branch predictor, so their events count nothing.
    NoCaches,
    /// An overflow interrupt comes at once, and an instruction always takes one cycle.
    NoSkid,
    /// Its clock follows its own instructions, and no hypervisor delays its timers.
    PunctualTimers,
    /// Nothing uses its PMUs unseen: no firmware, no hypervisor, and no process that a row cannot
    /// find.
    NoOtherUser,
    /// It is emulated by QEMU, with the errata of QEMU's POWER processors.
    QemuPowerErrata,
    /// It is emulated by QEMU, with the errata of QEMU's Arm processors.
    QemuArmErrata,
}

impl Property {
    /// The word for the kernel's command line that gives a guest these properties.
    pub fn kernel_option(properties: impl IntoIterator<Item = Self>) -> String {
        let names: Vec<String> =
            properties.into_iter().map(|property| property.to_string()).collect();
        format!("{OPTION}{}", names.join(","))
    }
}

/// A capture may come from a later release, so unknown names are passed over.
pub(crate) fn parse_list(names: &str) -> BTreeSet<Property> {
    names.split(',').filter_map(|name| name.parse().ok()).collect()
}

/// The properties of a lab guest whose capture has only its name, as those of release 0.1.0 do.
pub(crate) fn implied_by_name(machine: &str) -> BTreeSet<Property> {
    let particular = match machine {
        "snowridge-timer" => "test-port,slow",
        "snowridge-2s" => "test-port,bus-on-second-package",
        "snowridge" | "snowridge-nommconf" => "test-port",
        "power9" | "power10" | "power11" => "qemu-power-errata",
        _ => "",
    };
    parse_list(&format!("disposable,no-caches,no-skid,{particular}"))
}

#[cfg(test)]
mod tests {
    use super::Property::*;
    use super::*;

    #[test]
    fn properties_survive_the_command_line_and_unknown_ones_are_passed_over() {
        let option = Property::kernel_option([TestPort, Disposable]) + ",from-the-future";
        assert_eq!(parse_list(option.strip_prefix(OPTION).unwrap()), [Disposable, TestPort].into());
    }
}
