//! How an Intel core tells software what it has.

use crate::unit::Leaf;
use lab_link::{IntelCore, Lbr};

const FEATURES: u32 = 1;
const STRUCTURED_FEATURES: u32 = 7;
const ARCH_PERFMON: u32 = 0xa;
const NATIVE_MODEL: u32 = 0x1a;
const ARCH_LBR: u32 = 0x1c;
const ARCH_PERFMON_EXT_LEAF: u32 = 0x23;
pub const LEAVES: [u32; 6] =
    [FEATURES, STRUCTURED_FEATURES, ARCH_PERFMON, NATIVE_MODEL, ARCH_LBR, ARCH_PERFMON_EXT_LEAF];

fn arch_perfmon(core: &IntelCore) -> Leaf {
    /// LLC references, LLC misses and branch misses: the model has no caches and no predictor.
    const ABSENT_EVENTS: u32 = 1 << 3 | 1 << 4 | 1 << 6;
    const NO_ANY_THREAD: u32 = 1 << 15;
    let IntelCore { version, width, .. } = *core;
    let [general, fixed] =
        core.common_counters.unwrap_or([core.general_counters, core.fixed_counters]);
    // The eighth is the slots, which the fourth fixed counter counts.
    let known_events = if fixed & 8 != 0 { 8 } else { 7 };
    Leaf {
        eax: known_events << 24 | width << 16 | general.trailing_ones() << 8 | version,
        ebx: ABSENT_EVENTS,
        ecx: if version >= 5 { fixed } else { 0 },
        edx: width << 5 | fixed.trailing_ones() | if version >= 5 { NO_ANY_THREAD } else { 0 },
    }
}

/// Only the first two subleaves are there: no auto counter reload, and no architectural PEBS.
fn extended_perfmon(core: &IntelCore, features: u32, subleaf: u32) -> Leaf {
    match subleaf {
        0 => Leaf { eax: 0b11, ebx: features, ecx: 0, edx: 0 },
        1 => Leaf { eax: core.general_counters, ebx: core.fixed_counters, ecx: 0, edx: 0 },
        _ => Leaf::default(),
    }
}

/// Amends the answer for one of [`LEAVES`].
pub fn amend(core: &IntelCore, leaf: u32, subleaf: u32, answer: &mut Leaf) {
    const DTES64_AND_DSCPL: u32 = 1 << 2 | 1 << 4;
    const PDCM: u32 = 1 << 15;
    const DS: u32 = 1 << 21;
    const HYBRID_CPU: u32 = 1 << 15;
    const HAS_ARCH_LBR: u32 = 1 << 19;
    const ARCH_PERFMON_EXT: u32 = 1 << 8;
    const DEPTHS_8_16_32: u32 = 0b1011;
    let has_extended_leaf = core.extended_features.is_some();
    match (leaf, core.lbr, core.extended_features) {
        (FEATURES, ..) if core.pebs_format() != 0 => {
            answer.ecx |= PDCM | DTES64_AND_DSCPL;
            answer.edx |= DS;
        }
        (FEATURES, ..) => answer.ecx |= PDCM,
        (STRUCTURED_FEATURES, lbr, _) if subleaf == 0 => {
            answer.eax = answer.eax.max(has_extended_leaf.into());
            answer.edx |= if core.native_model.is_some() { HYBRID_CPU } else { 0 };
            if let Some(Lbr::Architectural { .. }) = lbr {
                answer.edx |= HAS_ARCH_LBR;
            }
        }
        (STRUCTURED_FEATURES, _, Some(_)) if subleaf == 1 => answer.eax |= ARCH_PERFMON_EXT,
        (ARCH_PERFMON, ..) => *answer = arch_perfmon(core),
        (NATIVE_MODEL, ..) => answer.eax |= core.native_model.unwrap_or(0),
        (ARCH_LBR, ..) if core.withholds_lbr => {}
        // It filters by privilege and kind, and keeps call stacks. Its records have the prediction
        // and the cycles.
        (ARCH_LBR, Some(Lbr::Architectural { has_types, logged_counters }), _) => {
            let ecx = 0b11 | u32::from(has_types) << 2 | logged_counters << 16;
            *answer = Leaf { eax: DEPTHS_8_16_32, ebx: 0b111, ecx, edx: 0 };
        }
        (ARCH_PERFMON_EXT_LEAF, _, Some(features)) => {
            *answer = extended_perfmon(core, features, subleaf);
        }
        _ => {}
    }
}
