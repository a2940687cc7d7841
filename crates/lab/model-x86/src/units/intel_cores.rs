//! What each kind of Intel core has, and how it tells software so.

use super::counters::{Source, WIDTH};
use crate::unit::{Leaf, bit};
use lab_link::IntelCore;

const FEATURES: u32 = 1;
const STRUCTURED_FEATURES: u32 = 7;
const ARCH_PERFMON: u32 = 0xa;
const NATIVE_MODEL: u32 = 0x1a;
const ARCH_LBR: u32 = 0x1c;
pub const LEAVES: [u32; 5] = [FEATURES, STRUCTURED_FEATURES, ARCH_PERFMON, NATIVE_MODEL, ARCH_LBR];

pub const CYCLES: u64 = 0x003c;

/// The two generations of branch records and PEBS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recorders {
    /// The model-specific LBR with sixteen entries, and PEBS records of format 2.
    Basic,
    /// The architectural LBR, and PEBS records of format 4.
    Adaptive,
}

/// `enum intel_cpu_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoreType {
    Atom = 0x20,
    Core = 0x40,
}

#[derive(Clone, Copy, Debug)]
pub struct Design {
    pub version: u32,
    pub general_counters: u32,
    pub fixed_counters: u32,
    pub recorders: Option<Recorders>,
    pub has_metrics: bool,
    pub hidden_capabilities: u64,
    /// Set in a hybrid processor.
    pub core_type: Option<CoreType>,
}

const PLAIN: Design = Design {
    version: 5,
    general_counters: 4,
    fixed_counters: 3,
    recorders: None,
    has_metrics: false,
    hidden_capabilities: 0,
    core_type: None,
};
const HASWELL: Design = Design { version: 3, recorders: Some(Recorders::Basic), ..PLAIN };
const GOLDEN_COVE: Design = Design {
    general_counters: 8,
    fixed_counters: 4,
    recorders: Some(Recorders::Adaptive),
    has_metrics: true,
    ..PLAIN
};
const GRACEMONT: Design = Design {
    general_counters: 6,
    recorders: Some(Recorders::Adaptive),
    core_type: Some(CoreType::Atom),
    ..PLAIN
};

pub fn design_of(core: IntelCore, cpu: u32) -> Design {
    match core {
        IntelCore::Haswell => HASWELL,
        IntelCore::GoldenCove => GOLDEN_COVE,
        IntelCore::Hybrid if cpu % 2 == 0 => {
            Design { core_type: Some(CoreType::Core), ..GOLDEN_COVE }
        }
        IntelCore::Hybrid => GRACEMONT,
        IntelCore::Plain => PLAIN,
    }
}

impl Design {
    /// In CPUID, every core of Alder Lake describes only what both kinds have.
    fn as_described(self) -> Self {
        if self.core_type.is_some() { GRACEMONT } else { self }
    }

    pub fn is_adaptive(self) -> bool {
        self.recorders == Some(Recorders::Adaptive)
    }

    /// What a general counter counts with this event and unit mask.
    pub fn source(self, select: u64) -> Option<Source> {
        let is_atom = self.core_type == Some(CoreType::Atom);
        Some(match select & 0xffff {
            CYCLES => Source::Cycles,
            0x013c => Source::ReferenceCycles,
            0x00c0 => Source::Instructions,
            0x00c4 => Source::Branches,
            _ if self.recorders.is_none() => return None,
            // INST_RETIRED.PREC_DIST, UOPS_RETIRED.ALL and BR_INST_RETIRED.ALL_BRANCHES_PEBS.
            0x01c0 | 0x01c2 if !self.is_adaptive() => Source::Instructions,
            0x04c4 if !self.is_adaptive() => Source::Branches,
            0x01a4 if self.has_metrics => Source::Slots,
            0x81d0 => Source::Loads,
            0x82d0 => Source::Stores,
            0x05d0 if is_atom => Source::SlowLoads,
            0x06d0 if is_atom => Source::Stores,
            0x01cd if !is_atom => Source::SlowLoads,
            0x02cd if self.has_metrics => Source::Stores,
            _ => return None,
        })
    }

    /// `MSR_IA32_PERF_CAPABILITIES`.
    pub fn capabilities(self) -> u64 {
        const LBR_FORMAT_EIP_FLAGS2: u64 = 4;
        const LBR_FORMAT_ARCHITECTURAL: u64 = 0x3f;
        const PEBS_TRAP_AND_REGISTERS: u64 = bit(6) | bit(7);
        const PEBS_FORMAT_SHIFT: u32 = 8;
        const FULL_WIDTH_WRITES: u64 = bit(13);
        const PEBS_BASELINE: u64 = bit(14);
        const PERF_METRICS: u64 = bit(15);
        let recorders = match self.recorders {
            None => 0,
            Some(Recorders::Basic) => {
                LBR_FORMAT_EIP_FLAGS2 | PEBS_TRAP_AND_REGISTERS | 2 << PEBS_FORMAT_SHIFT
            }
            Some(Recorders::Adaptive) => {
                LBR_FORMAT_ARCHITECTURAL
                    | PEBS_TRAP_AND_REGISTERS
                    | 4 << PEBS_FORMAT_SHIFT
                    | PEBS_BASELINE
            }
        };
        (FULL_WIDTH_WRITES | recorders | if self.has_metrics { PERF_METRICS } else { 0 })
            & !self.hidden_capabilities
    }

    fn arch_perfmon(self) -> Leaf {
        /// LLC references, LLC misses and branch misses: the model has no caches and no predictor.
        const ABSENT_EVENTS: u32 = 1 << 3 | 1 << 4 | 1 << 6;
        const NO_ANY_THREAD: u32 = 1 << 15;
        let Self { version, general_counters, fixed_counters, has_metrics, .. } =
            self.as_described();
        let known_events = if has_metrics { 8 } else { 7 };
        Leaf {
            eax: known_events << 24 | WIDTH << 16 | general_counters << 8 | version,
            ebx: ABSENT_EVENTS,
            ecx: if version >= 5 { (1 << fixed_counters) - 1 } else { 0 },
            edx: WIDTH << 5 | fixed_counters | if version >= 5 { NO_ANY_THREAD } else { 0 },
        }
    }

    /// Amends the answer for one of [`LEAVES`].
    pub fn cpuid(self, leaf: u32, subleaf: u32, answer: &mut Leaf) {
        const DTES64_AND_DSCPL: u32 = 1 << 2 | 1 << 4;
        const PDCM: u32 = 1 << 15;
        const DS: u32 = 1 << 21;
        const HYBRID_CPU: u32 = 1 << 15;
        const HAS_ARCH_LBR: u32 = 1 << 19;
        const DEPTHS_8_16_32: u32 = 0b1011;
        match leaf {
            FEATURES if self.recorders.is_some() => {
                answer.ecx |= PDCM | DTES64_AND_DSCPL;
                answer.edx |= DS;
            }
            FEATURES => answer.ecx |= PDCM,
            STRUCTURED_FEATURES if subleaf == 0 && self.is_adaptive() => {
                answer.edx |= HAS_ARCH_LBR | self.core_type.map_or(0, |_| HYBRID_CPU)
            }
            ARCH_PERFMON => *answer = self.arch_perfmon(),
            NATIVE_MODEL => {
                answer.eax |= self.core_type.map_or(0, |core_type| (core_type as u32) << 24 | 1)
            }
            // It filters by privilege and kind, and keeps call stacks. Its records have the
            // prediction, cycles and kind.
            ARCH_LBR if self.is_adaptive() => {
                *answer = Leaf { eax: DEPTHS_8_16_32, ebx: 0b111, ecx: 0b111, edx: 0 }
            }
            _ => {}
        }
    }
}
