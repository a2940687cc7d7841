//! AMD's LbrExtV2.

use super::branch_stack::{DEBUGCTLMSR_FREEZE_LBRS_ON_PMI, Entry, Stack, is_suppressed};
use crate::unit::{Branch, bit};
use cpu::msr::*;
use std::ops::RangeInclusive;

pub const DEPTH: u32 = 16;
const DBG_EXTN_CFG_LBRV2EN: u64 = bit(6);
/// A source keeps the address in all bits but the top one, which says that the branch was
/// mispredicted.
const FROM_ADDRESS: u64 = bit(63) - 1;
const TO_ADDRESS: u64 = bit(61) - 1;
/// The branch has retired, and was on the right path when it was speculated.
const VALID_AND_SPECULATED: u64 = bit(63) | bit(62);

/// By erratum 1452, an entry with this bit is no branch that the program took.
const ERRONEOUS: u64 = bit(61);

pub struct AmdLbr {
    has_errata: bool,
    recorded: u64,
    stack: Stack,
    select: u64,
    extension_config: u64,
    debugctl: u64,
}

impl AmdLbr {
    pub fn new(has_errata: bool) -> Self {
        Self {
            has_errata,
            recorded: 0,
            stack: Stack::new(DEPTH as usize),
            select: 0,
            extension_config: 0,
            debugctl: 0,
        }
    }

    pub fn msrs() -> [RangeInclusive<u32>; 3] {
        [
            MSR_IA32_DEBUGCTLMSR..=MSR_IA32_DEBUGCTLMSR,
            MSR_AMD64_LBR_SELECT..=MSR_AMD_DBG_EXTN_CFG,
            MSR_AMD_SAMP_BR_FROM..=MSR_AMD_SAMP_BR_FROM + 2 * DEPTH - 1,
        ]
    }

    /// The register, if it is one of [`Self::msrs`].
    pub fn register(&mut self, msr: u32) -> Option<&mut u64> {
        match msr {
            MSR_IA32_DEBUGCTLMSR => Some(&mut self.debugctl),
            MSR_AMD64_LBR_SELECT => Some(&mut self.select),
            MSR_AMD_DBG_EXTN_CFG => Some(&mut self.extension_config),
            _ => {
                let offset =
                    msr.checked_sub(MSR_AMD_SAMP_BR_FROM).filter(|offset| *offset < 2 * DEPTH)?;
                let entry = self.stack.nth(offset as usize / 2);
                Some(if offset % 2 == 0 { &mut entry.from } else { &mut entry.to })
            }
        }
    }

    pub fn is_on(&self) -> bool {
        self.extension_config & DBG_EXTN_CFG_LBRV2EN != 0
    }

    pub fn can_freeze(&self) -> bool {
        !self.has_errata
    }

    pub fn freezes_on_interrupt(&self) -> bool {
        self.can_freeze() && self.debugctl & DEBUGCTLMSR_FREEZE_LBRS_ON_PMI != 0
    }

    pub fn record(&mut self, branch: Branch) {
        if self.is_on() && !is_suppressed(self.select, branch) {
            let to = branch.to & TO_ADDRESS | VALID_AND_SPECULATED;
            self.stack.push(Entry { from: branch.from & FROM_ADDRESS, to, info: 0 });
            self.recorded += 1;
            if self.has_errata && self.recorded % 5 == 0 {
                let (from, to) = (branch.from & FROM_ADDRESS, to | ERRONEOUS);
                self.stack.push(Entry { from, to, info: 0 });
            }
        }
    }
}
