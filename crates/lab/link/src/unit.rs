//! The units that a machine's PMU is made of, as its file describes them and as the models are told
//! of them.

use crate::{Boxes, Fault, IntelCore, PciFunction, ReadOnly, Scope};
use serde::{Deserialize, Serialize};

/// The generations of AMD's core counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AmdGeneration {
    /// Four counters.
    Legacy,
    /// Six, of which the legacy four are aliases.
    Core,
    /// Those, with global control and status.
    PerfmonV2,
}

/// What records the branches of an AMD core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AmdBranches {
    /// Zen 3's branch sampling, which holds an overflow's interrupt while it records.
    Brs,
    /// LbrExtV2, which an overflow freezes.
    Lbr,
    /// That of some Zen 4 parts. It cannot be frozen, and by erratum 1452 has false entries.
    LbrWithErrata,
}

/// One modelled piece of hardware.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "unit", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Unit {
    /// AMD's core counters, in each CPU.
    AmdCounters {
        /// Which registers they have.
        generation: AmdGeneration,
        /// Whether they count loads and stores, which slows every access to memory.
        #[serde(default)]
        memory_events: bool,
        #[allow(missing_docs)]
        branches: Option<AmdBranches>,
        /// The reserved bits of the global status that an overflow sets, as with some microcode.
        #[serde(default)]
        stray_status: u64,
        /// How many ops the core can dispatch in a cycle, if it has the events for such slots.
        #[serde(default)]
        slots: u64,
    },
    /// AMD's counters of the L3 cache, the data fabric and two memory controllers, in each package.
    AmdUncore {},
    /// AMD's count of a package's energy, which has a test port: it can be written.
    AmdPackageEnergy {},
    /// AMD's count of each core's energy.
    AmdCoreEnergy {},
    /// Intel's counters, and what shares their registers, in each CPU.
    IntelCounters {
        /// The kinds of core, which the CPUs have by turns.
        cores: Vec<IntelCore>,
    },
    /// Counters that nothing starts or stops, such as those of energy and of C-states.
    FreeRunning {
        /// Who has them.
        scope: Scope,
        #[allow(missing_docs)]
        registers: Vec<ReadOnly>,
    },
    /// Instruction-Based Sampling, in each CPU.
    Ibs {
        /// CPUID 8000_001B EAX.
        capabilities: u32,
    },
    /// Boxes of Intel's uncore that are reached through MSRs, in each package.
    UncoreMsrs(Boxes),
    /// A PCI function of Intel's uncore.
    UncorePci(PciFunction),
}

impl Unit {
    /// Its function, if the uncore's server models it. The QEMU plugin models the other units.
    pub fn pci_function(&self) -> Option<&PciFunction> {
        match self {
            Self::UncorePci(function) => Some(function),
            _ => None,
        }
    }

    /// Whether `fault` changes what this unit does.
    pub fn can_have(&self, fault: Fault) -> bool {
        let is_core = matches!(self, Self::AmdCounters { .. } | Self::IntelCounters { .. });
        let is_msr_box = matches!(self, Self::UncoreMsrs(_));
        let is_pci_box = self.pci_function().is_some_and(|it| !it.boxes.is_empty());
        let is_memory_box = self.pci_function().is_some_and(|it| !it.memory_boxes.is_empty());
        match fault {
            Fault::CountsZero
            | Fault::CountsDouble
            | Fault::NarrowCounter
            | Fault::FaultingRdpmc => is_core,
            Fault::DeadCounter | Fault::FirmwareCounter | Fault::WildValue => is_core,
            Fault::SplitAliases => {
                matches!(self, Self::AmdCounters { generation, .. } if *generation != AmdGeneration::Legacy)
            }
            Fault::LostInterrupt | Fault::NoPrivilegeFilter => {
                is_core || matches!(self, Self::Ibs { .. })
            }
            Fault::UncoreStride => is_pci_box,
            Fault::UncoreUpperHalf | Fault::UncoreStuckEnable => is_pci_box || is_msr_box,
            Fault::UncoreNarrowCounter => {
                is_pci_box || is_msr_box || is_memory_box || *self == Self::AmdUncore {}
            }
            Fault::LostBranch => self.records_branches(),
            Fault::PebsSkid => self.has_debug_store(),
            Fault::SwappedMetrics => self.intel_cores().iter().any(IntelCore::has_metrics),
            Fault::DeadSmallCore => self.intel_cores().len() > 1,
            Fault::EnergyUnit => *self == Self::AmdPackageEnergy {},
        }
    }

    /// Its kinds of Intel core, if it has any.
    pub fn intel_cores(&self) -> &[IntelCore] {
        match self {
            Self::IntelCounters { cores } => cores,
            _ => &[],
        }
    }

    /// What the models cannot be, if this is such a unit.
    pub fn objection(&self) -> Option<&'static str> {
        match self {
            Self::UncoreMsrs(boxes) => boxes.objection(),
            Self::UncorePci(function) => function.objection(),
            _ => self.intel_cores().iter().find_map(IntelCore::objection),
        }
    }

    fn has_debug_store(&self) -> bool {
        self.intel_cores().iter().any(|core| core.pebs_format() != 0)
    }

    fn records_branches(&self) -> bool {
        self.has_debug_store()
            || self.intel_cores().iter().any(|core| core.lbr.is_some())
            || matches!(self, Self::AmdCounters { branches: Some(_), .. })
    }
}

/// What the plugin prints when QEMU does not let several modelled CPUs share one thread.
pub const NO_SHARED_THREAD: &str = "this QEMU does not export qemu_get_cpu and tcg_cflags_set";

/// The file in QEMU's folder that has a line for each event which was enabled and counts nothing:
/// its code, in hexadecimal.
pub const UNCOUNTED_FILE: &str = "uncounted";

/// What the QEMU plugin and the uncore's server are to model. They get this as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PluginSettings {
    /// The units in each CPU and each package.
    pub units: Vec<Unit>,
    /// How many CPUs a package has.
    pub cpus_per_package: u32,
    /// Whether several CPUs take turns on one thread of QEMU's, as they do on the instruction
    /// clock.
    pub shared_thread: bool,
    /// A way to misbehave.
    pub fault: Option<Fault>,
    /// Under the condition `rough`, the seed of its randomness.
    pub rough: Option<u64>,
    /// The models' state is in no snapshot of QEMU's. It is read from this file at the start, if
    /// the file exists, and written to it when QEMU quits.
    pub state_file: Option<String>,
    /// Whether to print each write to a modelled MSR, after [`crate::WRITE_MARK`], on QEMU's
    /// standard output.
    pub trace: bool,
    /// The guest runs other people's programs, so the models count all that they can, however
    /// slowly, and keep the [`UNCOUNTED_FILE`].
    pub is_thorough: bool,
    /// The plugin models nothing, and only prints the writes to this architecture's PMU.
    pub watched: Option<crate::Watched>,
}

impl PluginSettings {
    /// Whether the models must know the instructions of each block.
    pub fn needs_blocks(&self) -> bool {
        self.rough.is_some() || self.is_thorough || self.units.iter().any(Unit::records_branches)
    }

    /// Whether some unit records the time-stamp counter.
    pub fn needs_time_stamps(&self) -> bool {
        self.units.iter().any(Unit::has_debug_store)
    }

    /// Whether some unit counts loads and stores.
    pub fn has_memory_events(&self) -> bool {
        let counts = |unit: &Unit| matches!(unit, Unit::AmdCounters { memory_events: true, .. });
        self.is_thorough || self.units.iter().any(counts)
    }
}
