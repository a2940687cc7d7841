//! The few words that translated code writes for each vCPU, without calling into Rust.

use crate::decode::BranchKind;
use crate::unit::{Accesses, Branches};

/// The alarm is preset so that it reaches this when the model next needs attention.
pub const DUE: u64 = 1 << 62;

#[repr(C)]
pub struct Tally {
    /// Counts every instruction.
    pub alarm: u64,
    pub user_instructions: u64,
    pub branches: Branches,
    pub accesses: Accesses,
    /// The address of the last `iretq` that the kernel ran.
    pub iretq: u64,
    /// In a virtual machine, the instruction that began last.
    pub begun: Begun,
}

/// An instruction's address and how it was tallied, packed so that one inline store can write them.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Begun(pub u64);

impl Begun {
    /// Nothing has begun since the model last took the tallies.
    pub const NOTHING: Self = Self(u64::MAX);
    const IS_USER: u64 = 1 << 0;
    /// These have one more than the number of a branch's kind.
    const BRANCH: u64 = 0b111 << 1;
    const FLAG_BITS: u32 = 4;

    pub fn new(address: u64, is_user: bool, branch: Option<BranchKind>) -> Self {
        let flags = u64::from(is_user) | branch.map_or(0, |kind| kind as u64 + 1) << 1;
        // A translation runs wherever its page is mapped, so only the place within the page is
        // known.
        Self((address & 0xfff) << Self::FLAG_BITS | flags)
    }
}

impl Tally {
    /// Takes back the instruction at `address`, which began but did not retire.
    pub fn take_back(&mut self, address: u64) {
        if self.begun == Begun::NOTHING || self.begun.0 >> Begun::FLAG_BITS != address & 0xfff {
            return;
        }
        let is_user = self.begun.0 & Begun::IS_USER != 0;
        self.alarm -= 1;
        self.user_instructions -= u64::from(is_user);
        if let Some(kind) = ((self.begun.0 & Begun::BRANCH) >> 1).checked_sub(1) {
            let branches = &mut self.branches[kind as usize];
            *(if is_user { &mut branches.user } else { &mut branches.kernel }) -= 1;
        }
    }
}
