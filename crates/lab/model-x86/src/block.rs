//! What is known of a block of code from its translation.

use crate::decode::{BranchKind, Transfer, branch_kind, memory_move};

/// A plain move to or from memory.
#[derive(Clone, Copy, Debug)]
pub struct Move {
    /// Its place among the block's instructions.
    pub place: usize,
    pub transfer: Transfer,
    /// The register that holds its address, if that is all there is to the address.
    pub base: Option<usize>,
}

/// Instructions that run one after another. Only the last can be a branch.
///
/// It has no address: QEMU runs one translation wherever the same page of code is mapped.
#[derive(Debug, Default)]
pub struct Code {
    /// Where each instruction ends, in bytes from the start of the first. There is at least one.
    ends: Vec<u16>,
    pub branch: Option<BranchKind>,
    pub moves: Vec<Move>,
}

impl Code {
    pub fn append(&mut self, bytes: &[u8]) {
        let place = self.ends.len();
        self.moves.extend(memory_move(bytes).map(|(transfer, base)| Move {
            place,
            transfer,
            base,
        }));
        self.ends.push(self.ends.last().unwrap_or(&0) + bytes.len() as u16);
        self.branch = branch_kind(bytes);
    }
}

/// Such code, at the address at which it is running.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub start: u64,
    pub code: &'static Code,
}

impl Block {
    pub fn instructions(self) -> usize {
        self.code.ends.len()
    }

    /// The address of the instruction at `place`. One more place gives the address after the block.
    pub fn address(self, place: usize) -> u64 {
        self.start
            .wrapping_add(place.checked_sub(1).map_or(0, |before| self.code.ends[before].into()))
    }

    pub fn last(self) -> u64 {
        self.address(self.instructions() - 1)
    }

    pub fn end(self) -> u64 {
        self.address(self.instructions())
    }
}
