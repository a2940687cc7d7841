/// The two arrangements of an event code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// ISA 3.0: POWER9, and later processors in its compatibility mode.
    Power9,
    /// ISA 3.1: POWER10 and Power11.
    Power10,
}

/// A run of bits, counted from the least significant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    /// The lowest bit.
    pub shift: u32,
    /// How many.
    pub width: u32,
}

impl Bits {
    /// `width` bits from `shift` up.
    pub const fn at(shift: u32, width: u32) -> Self {
        Self { shift, width }
    }

    /// These bits set.
    pub const fn mask(self) -> u64 {
        ((1 << self.width) - 1) << self.shift
    }

    /// Their value in `word`.
    pub const fn of(self, word: u64) -> u64 {
        (word & self.mask()) >> self.shift
    }

    /// `word` with these bits replaced by `value`.
    pub const fn put(self, word: u64, value: u64) -> u64 {
        word & !self.mask() | value << self.shift & self.mask()
    }
}

/// A monitor mode control register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these are the architecture's names")]
pub enum Mmcr {
    Mmcr0,
    Mmcr1,
    Mmcr2,
    Mmcr3,
    Mmcra,
}

/// A field of an event code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// Selects the event within its unit.
    Pmcxsel,
    /// The event counts marked instructions.
    Marked,
    /// Qualifies radix translation events.
    RadixScope,
    /// How the unit's signals are combined.
    Combine,
    /// The part of the core that signals the event.
    Unit,
    /// The counter, or 0 for any of the first four.
    Pmc,
    /// Qualifies L1 reload events.
    Cache,
    /// What updates the sampled data address.
    SdarMode,
    /// Sampling eligibility, above two bits of sampling mode.
    Sample,
    /// What the threshold counter counts.
    ThreshSel,
    /// When it stops.
    ThreshStop,
    /// When it starts.
    ThreshStart,
    /// What it is compared with.
    ThreshCmp,
    /// Selects the bus of an L2 or L3 event.
    L2l3Sel,
    /// Matches the source of a reload.
    Mmcr3Src,
}

use Field::*;
use Layout::*;

impl Field {
    /// Every field, in the order of the code.
    pub const ALL: [Self; 15] = [
        Pmcxsel,
        Marked,
        RadixScope,
        Combine,
        Unit,
        Pmc,
        Cache,
        SdarMode,
        Sample,
        ThreshSel,
        ThreshStop,
        ThreshStart,
        ThreshCmp,
        L2l3Sel,
        Mmcr3Src,
    ];

    /// The name in sysfs. `mmcr3_src` is four fields there.
    pub fn name(self) -> &'static str {
        match self {
            Pmcxsel => "pmcxsel",
            Marked => "mark",
            RadixScope => "radix_scope",
            Combine => "combine",
            Unit => "unit",
            Pmc => "pmc",
            Cache => "cache_sel",
            SdarMode => "sdar_mode",
            Sample => "sample_mode",
            ThreshSel => "thresh_sel",
            ThreshStop => "thresh_stop",
            ThreshStart => "thresh_start",
            ThreshCmp => "thresh_cmp",
            L2l3Sel => "l2l3_sel",
            Mmcr3Src => "mmcr3_src",
        }
    }

    /// Whether the field is in `config1` rather than `config`.
    pub fn is_in_config1(self, layout: Layout) -> bool {
        (self, layout) == (ThreshCmp, Power10)
    }

    /// Where the field lies in the code; `None` if this layout lacks it.
    pub fn bits(self, layout: Layout) -> Option<Bits> {
        let (shift, width) = match (self, layout) {
            (RadixScope | L2l3Sel | Mmcr3Src, Power9) => return None,
            (Pmcxsel, _) => (0, 8),
            (Marked, _) => (8, 1),
            (RadixScope, Power10) => (9, 1),
            (Combine, _) => (10, 2),
            (Unit, _) => (12, 4),
            (Pmc, _) => (16, 4),
            (Cache, Power9) => (20, 4),
            (Cache, Power10) => (20, 2),
            (SdarMode, Power9) => (50, 2),
            (SdarMode, Power10) => (22, 2),
            (Sample, _) => (24, 5),
            (ThreshSel, _) => (29, 3),
            (ThreshStop, _) => (32, 4),
            (ThreshStart, _) => (36, 4),
            (ThreshCmp, Power9) => (40, 10),
            (ThreshCmp, Power10) => (0, 18),
            (L2l3Sel, Power10) => (40, 5),
            (Mmcr3Src, Power10) => (45, 15),
        };
        Some(Bits::at(shift, width))
    }

    /// Where the field goes for an event on `pmc`, 1 to 4. The counter's number goes nowhere.
    pub fn destination(self, pmc: u32) -> Option<(Mmcr, Bits)> {
        let slot = pmc.checked_sub(1).filter(|slot| *slot < 4)?;
        let (register, shift, width) = match self {
            Pmc => return None,
            Pmcxsel => (Mmcr::Mmcr1, 24 - 8 * slot, 8),
            Combine => (Mmcr::Mmcr1, 38 - 2 * slot, 2),
            Unit => (Mmcr::Mmcr1, 60 - 4 * slot, 4),
            RadixScope => (Mmcr::Mmcr1, 45, 1),
            Cache => (Mmcr::Mmcr1, 46, 2),
            L2l3Sel => (Mmcr::Mmcr2, 3, 5),
            Mmcr3Src => (Mmcr::Mmcr3, 49 - 15 * slot, 15),
            Marked => (Mmcr::Mmcra, 0, 1),
            // Two bits of mode, one unused, three of eligibility.
            Sample => (Mmcr::Mmcra, 1, 6),
            ThreshStop => (Mmcr::Mmcra, 8, 4),
            ThreshStart => (Mmcr::Mmcra, 12, 4),
            ThreshSel => (Mmcr::Mmcra, 16, 3),
            SdarMode => (Mmcr::Mmcra, 42, 2),
            ThreshCmp => (Mmcr::Mmcra, 45, 11),
        };
        Some((register, Bits::at(shift, width)))
    }
}
