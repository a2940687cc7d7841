//! Works out a CPU's branches from the blocks that it starts, and from its interrupts and
//! exceptions.

use crate::block::Block;
use crate::decode::BranchKind;
use crate::unit::Branch;

/// An interrupt or an exception.
#[derive(Clone, Copy, Debug)]
pub struct Diversion {
    /// For an interrupt, the instruction that would have come next. For an exception, the one that
    /// caused it.
    pub from: u64,
    pub handler: u64,
    pub is_exception: bool,
}

#[derive(Default)]
pub struct Follower {
    /// The block that is running, if the next one is sure to be seen.
    running: Option<Block>,
    diversions: Vec<Diversion>,
    /// The last branch instruction, taken or not, and where the CPU went on.
    pub last_branch: (u64, u64),
}

impl Follower {
    /// The CPU starts `block`, and will report the next too.
    pub fn follow(&mut self, block: Block) {
        self.running = Some(block);
    }

    /// Blocks will run unseen.
    pub fn lose_track(&mut self) {
        self.running = None;
        self.diversions.clear();
    }

    pub fn divert(&mut self, diversion: Diversion) {
        if self.running.is_some() {
            self.diversions.push(diversion);
        }
    }

    /// Gives `record` the taken branches that led to the block at `start`.
    ///
    /// QEMU may leave a block half way and start another there, so `reached_branch` says whether it
    /// got to the end.
    pub fn arrive(&mut self, start: u64, reached_branch: bool, mut record: impl FnMut(Branch)) {
        let Some(block) = self.running.take() else { return };
        let first = self.diversions.first();
        let has_faulted =
            first.is_some_and(|diversion| diversion.is_exception && diversion.from == block.last());
        if let Some(kind) = block.code.branch.filter(|_| reached_branch && !has_faulted) {
            let (from, to) = (block.last(), first.map_or(start, |diversion| diversion.from));
            self.last_branch = (from, to);
            if kind != BranchKind::Conditional || to != block.end() {
                record(Branch { from, to, kind });
            }
        }
        for Diversion { from, handler, .. } in self.diversions.drain(..) {
            record(Branch { from, to: handler, kind: BranchKind::Far });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    const HANDLER: u64 = 0x900;
    const JNZ: &[u8] = &[0x75, 0x10];
    const CALL: &[u8] = &[0xff, 0xd0];

    fn diversion(from: u64, is_exception: bool) -> Option<Diversion> {
        Some(Diversion { from, handler: HANDLER, is_exception })
    }

    /// The block is a no-op at 0x100 and a branch at 0x101.
    #[test_case(JNZ, true, None, 0x113 => vec![(0x101, 0x113)]; "taken")]
    #[test_case(JNZ, true, None, 0x103 => vec![]; "not taken")]
    #[test_case(JNZ, false, None, 0x101 => vec![]; "left half way")]
    #[test_case(JNZ, true, diversion(0x113, false), HANDLER => vec![(0x101, 0x113), (0x113, HANDLER)]; "interrupted")]
    #[test_case(CALL, true, diversion(0x101, true), HANDLER => vec![(0x101, HANDLER)]; "a call that faults")]
    fn branches(
        branch: &[u8],
        reached: bool,
        diversion: Option<Diversion>,
        next: u64,
    ) -> Vec<(u64, u64)> {
        let (mut code, mut follower, mut seen) =
            (crate::block::Code::default(), Follower::default(), Vec::new());
        code.append(&[0x90]);
        code.append(branch);
        follower.follow(Block { start: 0x100, code: Box::leak(Box::new(code)) });
        diversion.into_iter().for_each(|diversion| follower.divert(diversion));
        follower.arrive(next, reached, |branch| seen.push((branch.from, branch.to)));
        seen
    }
}
