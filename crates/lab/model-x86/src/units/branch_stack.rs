//! What the branch recorders of both vendors have in common.

use crate::decode::BranchKind;
use crate::unit::{Branch, bit, is_user_address};
use lab_link::Fault;

pub const DEBUGCTLMSR_FREEZE_LBRS_ON_PMI: u64 = bit(11);
pub const GLOBAL_STATUS_LBRS_FROZEN: u64 = bit(58);

/// The registers of one record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    pub from: u64,
    pub to: u64,
    pub info: u64,
}

/// A ring of records.
pub struct Stack {
    pub slots: Vec<Entry>,
    /// The slot of the newest.
    pub top: usize,
}

impl Stack {
    pub fn new(depth: usize) -> Self {
        Self { slots: vec![Entry::default(); depth], top: 0 }
    }

    /// The record that has `newer` newer ones.
    pub fn nth(&mut self, newer: usize) -> &mut Entry {
        let depth = self.slots.len();
        &mut self.slots[(self.top + depth - newer % depth) % depth]
    }

    pub fn push(&mut self, entry: Entry) {
        self.top = (self.top + 1) % self.slots.len();
        self.slots[self.top] = entry;
    }

    pub fn pop(&mut self) {
        self.slots[self.top] = Entry::default();
        self.top = (self.top + self.slots.len() - 1) % self.slots.len();
    }
}

/// Whether `MSR_LBR_SELECT` or `MSR_AMD64_LBR_SELECT` leaves a branch out. Its privilege is that of
/// its target.
pub fn is_suppressed(select: u64, branch: Branch) -> bool {
    let privilege_bit = u32::from(is_user_address(branch.to));
    let kind_bit = match branch.kind {
        BranchKind::Conditional => 2,
        BranchKind::Call => 3,
        BranchKind::IndirectCall => 4,
        BranchKind::Return => 5,
        BranchKind::IndirectJump => 6,
        BranchKind::Jump => 7,
        BranchKind::Far => 8,
    };
    select & (bit(privilege_bit) | bit(kind_bit)) != 0
}

/// [`Fault::LostBranch`].
pub struct Loser {
    is_on: bool,
    branches: u64,
}

impl Loser {
    pub fn new(fault: Option<Fault>) -> Self {
        Self { is_on: fault == Some(Fault::LostBranch), branches: 0 }
    }

    pub fn loses_next(&mut self) -> bool {
        self.branches += 1;
        self.is_on && self.branches % 5 == 0
    }
}
