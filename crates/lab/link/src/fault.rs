//! The faults of `--fault`.

use serde::{Deserialize, Serialize};
use std::str::FromStr;
use strum::{IntoStaticStr, VariantArray};

/// A way for a model to misbehave, as real hypervisors have. Nothing in the guest can see the
/// switch.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    /// Core counters count nothing.
    CountsZero,
    /// Core counters count everything twice.
    CountsDouble,
    /// Core counters are 32 bits wide.
    NarrowCounter,
    /// AMD's legacy registers are not the first four core registers.
    SplitAliases,
    /// No overflow interrupt arrives, from a counter or from IBS.
    LostInterrupt,
    /// User and kernel filters have no effect.
    NoPrivilegeFilter,
    /// `rdpmc` always faults, which makes the kernel oops.
    FaultingRdpmc,
    /// Uncore counters in PCI space are four bytes apart rather than eight.
    UncoreStride,
    /// Uncore controls lose their upper half.
    UncoreUpperHalf,
    /// Uncore counters are 32 bits wide.
    UncoreNarrowCounter,
    /// An uncore counter stays enabled when it is told to stop, as if its driver had forgotten it.
    UncoreStuckEnable,
    /// The last general counter counts nothing, as when a hypervisor's own watchdog holds it.
    DeadCounter,
    /// Firmware keeps the second general counter for itself, counting cycles.
    FirmwareCounter,
    /// Once, a counter of user-mode instructions leaps far ahead.
    WildValue,
    /// LBR and BTS miss one branch in five.
    LostBranch,
    /// A PEBS record names the instruction after the one that caused it.
    PebsSkid,
    /// The top-down metrics for retiring and for bad speculation are in each other's place.
    SwappedMetrics,
    /// The small cores of a hybrid processor count nothing.
    DeadSmallCore,
    /// RAPL states a unit of energy that is a thousand times too large.
    EnergyUnit,
}

impl Fault {
    /// Every fault.
    pub const ALL: &[Self] = Self::VARIANTS;

    /// The word on command lines.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl FromStr for Fault {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let names: Vec<&str> = Self::VARIANTS.iter().map(|fault| fault.name()).collect();
        let known = Self::VARIANTS.iter().copied().find(|fault| fault.name() == word);
        known.ok_or_else(|| format!("the faults are {}", names.join(", ")))
    }
}
