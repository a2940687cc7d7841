//! Zen 3's branch sampling. An overflow starts it, and its interrupt waits until the buffer is
//! full.

use crate::unit::{Branch, bit};
use cpu::msr::*;
use std::ops::RangeInclusive;

const DEPTH: usize = 16;
/// The fields of `MSR_AMD_DBG_EXTN_CFG`, by the names of `union amd_debug_extn_cfg`.
const BRSMEN: u64 = bit(2);
const VB: u64 = bit(5);
const MSROFF_SHIFT: u32 = 16;
const PMC_SHIFT: u32 = 24;
const TO_ADDRESS: u64 = bit(61) - 1;

#[derive(Default)]
pub struct AmdBrs {
    config: u64,
    /// The source and the target of each branch, the oldest first.
    buffer: [[u64; 2]; DEPTH],
    holds_an_interrupt: bool,
}

impl AmdBrs {
    pub fn msrs() -> [RangeInclusive<u32>; 2] {
        [
            MSR_AMD_DBG_EXTN_CFG..=MSR_AMD_DBG_EXTN_CFG,
            MSR_AMD_SAMP_BR_FROM..=MSR_AMD_SAMP_BR_FROM + 2 * DEPTH as u32 - 1,
        ]
    }

    /// The register, if it is one of [`Self::msrs`].
    pub fn register(&mut self, msr: u32) -> Option<&mut u64> {
        if msr == MSR_AMD_DBG_EXTN_CFG {
            return Some(&mut self.config);
        }
        self.buffer.as_flattened_mut().get_mut(msr.checked_sub(MSR_AMD_SAMP_BR_FROM)? as usize)
    }

    /// Some counters have overflowed. The result is whether their interrupt must wait.
    pub fn holds(&mut self, wrapped: u64) -> bool {
        let own_counter = bit((self.config >> PMC_SHIFT & 7) as u32);
        self.holds_an_interrupt |= self.config & BRSMEN != 0 && wrapped & own_counter != 0;
        self.holds_an_interrupt
    }

    pub fn is_holding(&self) -> bool {
        self.holds_an_interrupt
    }

    /// Whether the interrupt is due now, since the buffer is full or software has stopped it.
    pub fn releases(&mut self) -> bool {
        self.config & BRSMEN == 0 && std::mem::take(&mut self.holds_an_interrupt)
    }

    pub fn record(&mut self, branch: Branch) {
        if !self.holds_an_interrupt || self.config & BRSMEN == 0 {
            return;
        }
        let offset = (self.config >> MSROFF_SHIFT & 0xf) as usize;
        self.buffer[offset] = [branch.from, branch.to & TO_ADDRESS];
        let next = (offset + 1) % DEPTH;
        self.config = self.config & !(0xf << MSROFF_SHIFT) | (next as u64) << MSROFF_SHIFT | VB;
        if next == 0 {
            self.config &= !BRSMEN;
        }
    }
}
