//! What a machine's file says of an Intel core, and of registers that count by themselves.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What the model can count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Counted {
    Cycles,
    ReferenceCycles,
    /// An instruction is one op, so this stands for those too.
    Instructions,
    Branches,
    ConditionalBranches,
    TakenConditionalBranches,
    TakenBranches,
    Calls,
    Returns,
    FarBranches,
    Slots,
    Loads,
    /// Those that take longer than `MSR_PEBS_LD_LAT_THRESHOLD`.
    SlowLoads,
    Stores,
}

/// Where a core keeps its last branch records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Lbr {
    /// In `MSR_LBR_NHM_FROM` and `_TO`.
    ModelSpecific {
        /// How many records there are.
        depth: u32,
        /// Each has an `MSR_LBR_INFO_0` too.
        has_info: bool,
    },
    /// In the 32 records of the architectural LBR.
    Architectural {
        /// A record has its branch's type.
        has_types: bool,
        /// The general counters whose events a record can log, as a mask.
        logged_counters: u32,
    },
}

/// One kind of Intel core. A set of counters is a mask.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IntelCore {
    /// That of architectural performance monitoring.
    pub version: u32,
    #[allow(missing_docs)]
    pub general_counters: u32,
    #[allow(missing_docs)]
    pub fixed_counters: u32,
    /// How many bits each has.
    pub width: u32,
    /// The general and fixed ones in CPUID leaf 0xA, if that tells only of what all kinds of core
    /// have.
    pub common_counters: Option<[u32; 2]>,
    /// Of its architectural LBR it has only the flag in CPUID leaf 7.
    #[serde(default)]
    pub withholds_lbr: bool,
    /// EBX of CPUID leaf 0x23, if the core has that leaf.
    pub extended_features: Option<u32>,
    /// EAX of CPUID leaf 0x1A, in a hybrid processor.
    pub native_model: Option<u32>,
    /// `MSR_IA32_PERF_CAPABILITIES`. With a format of PEBS records, the core has a debug store.
    pub capabilities: u64,
    /// A PEBS record has a load's latency in two parts.
    #[serde(default)]
    pub splits_latency: bool,
    /// The data source that such a record has for local memory.
    #[serde(default)]
    pub memory_source: u64,
    #[allow(missing_docs)]
    pub lbr: Option<Lbr>,
    /// The first and last of each range of MSRs that only hold what is written. Any other MSR of a
    /// PMU's that the model does not serve raises #GP.
    pub plain_registers: Vec<[u32; 2]>,
    /// The codes of what is counted, each with its unit mask in the second byte.
    pub events: BTreeMap<Counted, Vec<u32>>,
}

impl IntelCore {
    /// The format of its PEBS records, or zero if the model writes none.
    pub fn pebs_format(&self) -> u64 {
        self.capabilities >> 8 & 0xf
    }

    /// `PERF_CAP_METRICS`.
    pub fn has_metrics(&self) -> bool {
        self.capabilities >> 15 & 1 == 1
    }

    /// What the model cannot be, if this is such a core.
    pub fn objection(&self) -> Option<&'static str> {
        let depth = match self.lbr {
            Some(Lbr::ModelSpecific { depth, .. }) => depth,
            _ => 32,
        };
        let codes = Vec::from_iter(self.events.values().flatten());
        let objections = [
            (!(2..=6).contains(&self.version), "the version must be from 2 to 6"),
            (!(1..=0x3ff).contains(&self.general_counters), "there are 1 to 10 general counters"),
            (self.fixed_counters > 0x7f, "there are at most 7 fixed counters"),
            (!(32..=48).contains(&self.width), "a counter has 32 to 48 bits"),
            (matches!(self.pebs_format(), 1 | 7..), "the formats of PEBS records are 2 to 6"),
            (self.has_metrics() && self.fixed_counters & 8 == 0, "metrics need fixed counter 3"),
            (!(1..=32).contains(&depth), "the LBR has 1 to 32 records"),
            (self.plain_registers.iter().any(|[first, last]| first > last), "a range is empty"),
            ((1..codes.len()).any(|n| codes[..n].contains(&codes[n])), "two events share a code"),
        ];
        objections.into_iter().find(|(holds, _)| *holds).map(|(_, objection)| objection)
    }
}

/// Who has an instance of a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Scope {
    Cpu,
    Package,
}

/// An MSR that cannot be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadOnly {
    #[allow(missing_docs)]
    pub msr: u32,
    /// Its value at the start.
    #[serde(default)]
    pub value: u64,
    /// It gains one for so many instructions, unless this is zero.
    #[serde(default)]
    pub every: u64,
}
