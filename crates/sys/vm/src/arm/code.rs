//! The guest's code. All of it is in memory before the guest first runs, since nothing keeps its
//! caches coherent later.
//!
//! A routine has its argument and its result in X0. It ends with a store to the address in X1, and
//! an exception with one to that in X2. Neither is memory, so both return to the host.

use cpu::arm::{self as register, Register};
use std::ops::Range;

pub const MEMORY_BYTES: usize = 64 << 10;
pub const DONE: u64 = 0x10_0000;
pub const FAULTED: u64 = DONE + 8;

const STR_XZR_AT_X1: u32 = 0xf900_003f;
const STR_XZR_AT_X2: u32 = 0xf900_005f;
const SUBS_X0_1: u32 = 0xf100_0400;
const BNE_BACK_ONE: u32 = 0x54ff_ffe1;
const ISB: u32 = 0xd503_3fdf;

/// The exception vectors come first, at address 0.
const VECTOR_WORDS: usize = 512;
const ROUTINE_WORDS: usize = 3;
const WORD: usize = size_of::<u32>();

/// The addresses of the loop's two instructions.
pub const LOOP_ADDRESSES: Range<u64> =
    (VECTOR_WORDS * WORD) as u64..((VECTOR_WORDS + 2) * WORD) as u64;

/// Something that the guest can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routine {
    Loop,
    Mrs(Register),
    Msr(Register),
}

impl Routine {
    fn all() -> impl Iterator<Item = Self> {
        let accesses =
            register::all().flat_map(|(register, _)| [Self::Mrs(register), Self::Msr(register)]);
        [Self::Loop].into_iter().chain(accesses)
    }

    fn words(self) -> [u32; ROUTINE_WORDS] {
        match self {
            Self::Loop => [SUBS_X0_1, BNE_BACK_ONE, STR_XZR_AT_X1],
            Self::Mrs(Register(fields)) => {
                [ISB, 0xd520_0000 | u32::from(fields) << 5, STR_XZR_AT_X1]
            }
            Self::Msr(Register(fields)) => {
                [0xd500_0000 | u32::from(fields) << 5, ISB, STR_XZR_AT_X1]
            }
        }
    }

    pub fn address(self) -> u64 {
        let before = Self::all().take_while(|routine| *routine != self).count();
        ((VECTOR_WORDS + before * ROUTINE_WORDS) * WORD) as u64
    }
}

/// The start of the guest's memory.
pub fn image() -> Vec<u8> {
    let words =
        [STR_XZR_AT_X2; VECTOR_WORDS].into_iter().chain(Routine::all().flat_map(Routine::words));
    words.flat_map(u32::to_le_bytes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn word_in_image(routine: Routine, number: usize) -> u32 {
        let at = routine.address() as usize + number * WORD;
        u32::from_le_bytes(image()[at..at + WORD].try_into().unwrap())
    }

    #[test]
    fn routines_have_the_words_that_an_assembler_gives() {
        assert_eq!(word_in_image(Routine::Mrs(register::PMCCNTR_EL0), 1), 0xd53b_9d00);
        assert_eq!(word_in_image(Routine::Msr(register::PMINTENSET_EL1), 0), 0xd518_9e20);
        assert_eq!(word_in_image(Routine::Mrs(register::pmevcntr(30)), 1), 0xd53b_ebc0);
    }
}
