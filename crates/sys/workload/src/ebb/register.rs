use crate::ppc::{ARG0, BLR, call, mfspr, mtspr};

/// The bits of MMCR0 that user space can read and write.
pub mod mmcr0 {
    /// All counters are frozen.
    pub const FC: u64 = 0x8000_0000;
    /// An overflow raises an alert.
    pub const PMAE: u64 = 0x0400_0000;
    /// An alert has occurred.
    pub const PMAO: u64 = 0x80;
}

/// A special-purpose register, by its user-mode number.
///
/// The PMU's registers raise SIGILL unless an EBB event of this thread is on the PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these are the architecture's names")]
pub enum Register {
    Mmcr2 = 769,
    Pmc1 = 771,
    Pmc2 = 772,
    Pmc3 = 773,
    Pmc4 = 774,
    Pmc5 = 775,
    Pmc6 = 776,
    Mmcr0 = 779,
    Mmcr1 = 782,
    Ebbhr = 804,
    Ebbrr = 805,
    Bescr = 806,
    Tar = 815,
}

const FIRST: u32 = Register::Mmcr2 as u32;
const COUNT: usize = (Register::Tar as u32 - FIRST + 1) as usize;

/// A reader and a writer for every number in the range, since the number is part of the
/// instruction.
#[unsafe(link_section = ".text.pmucheck_spr")]
static ACCESSORS: [[[u32; 2]; 2]; COUNT] = {
    let mut code = [[[BLR; 2]; 2]; COUNT];
    let mut i = 0;
    while i < COUNT {
        code[i] = [[mfspr(ARG0, FIRST + i as u32), BLR], [mtspr(FIRST + i as u32, ARG0), BLR]];
        i += 1;
    }
    code
};

/// The bit of BESCR by which branches are enabled at all.
pub(crate) const BESCR_GE: u64 = 1 << 63;

impl Register {
    /// PMC1 to PMC6.
    pub const COUNTERS: [Self; 6] =
        [Self::Pmc1, Self::Pmc2, Self::Pmc3, Self::Pmc4, Self::Pmc5, Self::Pmc6];

    /// Reads the register.
    pub fn read(self) -> u64 {
        // SAFETY: the code is in the text section and changes only the result register.
        unsafe { call(&ACCESSORS[(self as u32 - FIRST) as usize][0], 0) }
    }

    /// Writes the register. A write to one that steers branches first turns them off.
    ///
    /// # Panics
    /// If the value would enable branches: only [`crate::ebb::arm`] does that, with a handler in
    /// place.
    pub fn write(self, value: u64) {
        if matches!(self, Self::Ebbhr | Self::Ebbrr | Self::Tar) {
            Self::Bescr.write(0);
        }
        assert!(self != Self::Bescr || value & BESCR_GE == 0);
        // SAFETY: branches are off, or this register has no say in where they go.
        unsafe { self.write_unchecked(value) }
    }

    /// # Safety
    /// While branches are enabled, EBBHR and TAR must name a handler and its state.
    pub(crate) unsafe fn write_unchecked(self, value: u64) {
        // SAFETY: the code is in the text section; the caller vouches for the value.
        unsafe { call(&ACCESSORS[(self as u32 - FIRST) as usize][1], value) };
    }
}
