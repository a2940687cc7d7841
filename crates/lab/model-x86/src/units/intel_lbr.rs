//! Intel's last branch records: the model-specific ones, and the architectural ones.

use super::branch_stack::{Entry, Stack, is_suppressed};
use crate::decode::BranchKind;
use crate::unit::{Branch, Gp, bit, is_user_address};
use cpu::msr::*;
use lab_link::Lbr;
use std::ops::RangeInclusive;

pub const DEBUGCTLMSR_LBR: u64 = bit(0);
const LBR_CALL_STACK: u64 = bit(9);
const LBR_FROM_FLAG_MISPRED: u64 = bit(63);
const ARCH_LBR_CTL_LBREN: u64 = bit(0);
const ARCH_LBR_KERNEL: u64 = bit(1);
const ARCH_LBR_USER: u64 = bit(2);
const ARCH_LBR_CALL_STACK: u64 = bit(3);
const LBR_INFO_CYC_CNT_VALID: u64 = bit(60);
const LBR_INFO_BR_TYPE_OFFSET: u32 = 56;

const LBR_INFO_BR_CNTR_OFFSET: usize = 32;
const GREATEST_DEPTH: u32 = 32;

pub struct IntelLbr {
    design: Lbr,
    is_architectural: bool,
    stack: Stack,
    /// `MSR_ARCH_LBR_CTL` or `MSR_LBR_SELECT`.
    control: u64,
    /// Since the last record.
    pub cycles: u64,
    /// The events since then of each counter that logs them.
    pub events: [u64; 4],
}

/// A kind's bit in `MSR_ARCH_LBR_CTL`, and its number in a record.
fn architectural_codes(kind: BranchKind) -> (u64, u64) {
    match kind {
        BranchKind::Conditional => (bit(16), 0),
        BranchKind::Jump => (bit(17), 2),
        BranchKind::IndirectJump => (bit(18), 1),
        BranchKind::Call => (bit(19), 4),
        BranchKind::IndirectCall => (bit(20), 3),
        BranchKind::Return => (bit(21), 5),
        BranchKind::Far => (bit(22), 8),
    }
}

impl IntelLbr {
    pub fn new(design: Lbr) -> Self {
        let (is_architectural, depth) = match design {
            Lbr::ModelSpecific { depth, .. } => (false, depth),
            Lbr::Architectural { .. } => (true, GREATEST_DEPTH),
        };
        let stack = Stack::new(depth as usize);
        Self { design, is_architectural, stack, control: 0, cycles: 0, events: [0; 4] }
    }

    /// The counters whose events a record can log.
    pub fn logged_counters(&self) -> u64 {
        match self.design {
            Lbr::Architectural { logged_counters, .. } => u64::from(logged_counters) & 0xf,
            Lbr::ModelSpecific { .. } => 0,
        }
    }

    pub fn msrs(&self) -> Vec<RangeInclusive<u32>> {
        let (controls, mut banks, depth) = match self.design {
            Lbr::Architectural { .. } => (
                MSR_ARCH_LBR_CTL..=MSR_ARCH_LBR_DEPTH,
                vec![MSR_ARCH_LBR_FROM_0, MSR_ARCH_LBR_TO_0, MSR_ARCH_LBR_INFO_0],
                GREATEST_DEPTH,
            ),
            Lbr::ModelSpecific { depth, .. } => {
                (MSR_LBR_SELECT..=MSR_LBR_TOS, vec![MSR_LBR_NHM_FROM, MSR_LBR_NHM_TO], depth)
            }
        };
        if let Lbr::ModelSpecific { has_info: true, .. } = self.design {
            banks.push(MSR_LBR_INFO_0);
        }
        banks.iter().map(|first| *first..=first + depth - 1).chain([controls]).collect()
    }

    /// Architectural entries are numbered from the newest, and the others by their slot.
    fn entry_register(&mut self, msr: u32) -> Result<&mut u64, Gp> {
        let (first, number) = (msr & !0x3f, msr as usize & 0x3f);
        if number >= self.stack.slots.len() {
            return Err(Gp);
        }
        let entry = if self.is_architectural {
            self.stack.nth(number)
        } else {
            &mut self.stack.slots[number]
        };
        match first {
            MSR_ARCH_LBR_FROM_0 | MSR_LBR_NHM_FROM => Ok(&mut entry.from),
            MSR_ARCH_LBR_TO_0 | MSR_LBR_NHM_TO => Ok(&mut entry.to),
            _ => Ok(&mut entry.info),
        }
    }

    /// `msr` must be one of [`Self::msrs`].
    pub fn read_msr(&mut self, msr: u32) -> Result<u64, Gp> {
        match msr {
            MSR_LBR_SELECT | MSR_ARCH_LBR_CTL => Ok(self.control),
            MSR_LBR_TOS => Ok(self.stack.top as u64),
            MSR_ARCH_LBR_DEPTH => Ok(self.stack.slots.len() as u64),
            _ => self.entry_register(msr).copied(),
        }
    }

    pub fn write_msr(&mut self, msr: u32, value: u64) -> Result<(), Gp> {
        match (msr, value) {
            (MSR_LBR_SELECT | MSR_ARCH_LBR_CTL, _) => self.control = value,
            (MSR_LBR_TOS, _) => self.stack.top = value as usize % self.stack.slots.len(),
            // Setting the depth clears every entry.
            (MSR_ARCH_LBR_DEPTH, 8 | 16 | 32) => self.stack = Stack::new(value as usize),
            (MSR_ARCH_LBR_DEPTH, _) => return Err(Gp),
            _ => *self.entry_register(msr)? = value,
        }
        Ok(())
    }

    pub fn is_on(&self, debugctl: u64) -> bool {
        if self.is_architectural {
            self.control & ARCH_LBR_CTL_LBREN != 0
        } else {
            debugctl & DEBUGCTLMSR_LBR != 0
        }
    }

    /// The newest `count` entries, as a PEBS record has them.
    pub fn newest(&mut self, count: usize) -> Vec<Entry> {
        (0..count).map(|newer| *self.stack.nth(newer)).collect()
    }

    /// A branch that comes from a privilege level which is not recorded keeps its source to itself.
    fn architectural_entry(&self, branch: Branch) -> Option<Entry> {
        let is_wanted = |address| {
            self.control & if is_user_address(address) { ARCH_LBR_USER } else { ARCH_LBR_KERNEL }
                != 0
        };
        let (control_bit, number) = architectural_codes(branch.kind);
        let from = if is_wanted(branch.from) { branch.from } else { u64::MAX };
        let mut info = LBR_INFO_CYC_CNT_VALID | self.cycles.min(0xffff);
        if let Lbr::Architectural { has_types: true, .. } = self.design {
            info |= number << LBR_INFO_BR_TYPE_OFFSET;
        }
        for (counter, events) in self.events.into_iter().enumerate() {
            info |= events.min(3) << (LBR_INFO_BR_CNTR_OFFSET + 2 * counter);
        }
        (is_wanted(branch.to) && self.control & control_bit != 0).then_some(Entry {
            from,
            to: branch.to,
            info,
        })
    }

    /// Without a register for them, the flags are in the top of the source.
    fn model_specific_entry(&self, branch: Branch) -> Option<Entry> {
        let Branch { from, to, .. } = branch;
        let entry = match self.design {
            Lbr::ModelSpecific { has_info: true, .. } => {
                Entry { from, to, info: self.cycles.min(0xffff) }
            }
            _ => Entry { from: from & !LBR_FROM_FLAG_MISPRED, to, info: 0 },
        };
        (!is_suppressed(self.control, branch)).then_some(entry)
    }

    pub fn record(&mut self, branch: Branch) {
        let (entry, call_stack) = match self.is_architectural {
            true => (self.architectural_entry(branch), ARCH_LBR_CALL_STACK),
            false => (self.model_specific_entry(branch), LBR_CALL_STACK),
        };
        let Some(entry) = entry else { return };
        (self.cycles, self.events) = (0, [0; 4]);
        if self.control & call_stack != 0 && branch.kind == BranchKind::Return {
            self.stack.pop();
        } else {
            self.stack.push(entry);
        }
    }
}
