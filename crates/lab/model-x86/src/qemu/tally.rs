//! The few words that translated code writes for each vCPU, without calling into Rust.

use crate::unit::{Accesses, ByMode};

/// The alarm is preset so that it reaches this when the model next needs attention.
pub const DUE: u64 = 1 << 62;

#[repr(C)]
pub struct Tally {
    /// Counts every instruction.
    pub alarm: u64,
    pub user_instructions: u64,
    pub branches: ByMode,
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
    const IS_BRANCH: u64 = 1 << 1;
    const FLAG_BITS: u32 = 2;

    pub fn new(address: u64, is_user: bool, is_branch: bool) -> Self {
        let flags = Self::IS_USER * u64::from(is_user) + Self::IS_BRANCH * u64::from(is_branch);
        // A translation runs wherever its page is mapped, so only the place within the page is
        // known.
        Self((address & 0xfff) << Self::FLAG_BITS | flags)
    }
}

impl Tally {
    /// Takes back the instruction at `address`, which began but did not retire.
    pub fn take_back(&mut self, address: u64) {
        let (is_user, is_branch) =
            (self.begun.0 & Begun::IS_USER != 0, self.begun.0 & Begun::IS_BRANCH != 0);
        if self.begun == Begun::NOTHING || self.begun != Begun::new(address, is_user, is_branch) {
            return;
        }
        self.alarm -= 1;
        self.user_instructions -= u64::from(is_user);
        let branches = if is_user { &mut self.branches.user } else { &mut self.branches.kernel };
        *branches -= u64::from(is_branch);
    }
}
