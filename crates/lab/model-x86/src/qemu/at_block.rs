//! What the units see of a vCPU as it starts a block.

use super::guest::{self, EFLAGS, RIP};
use super::svm;
use crate::block::Block;
use crate::core::Core;
use crate::decode::{Transfer, memory_move};
use crate::unit::{Cpu, DataAccess, Instruction, Interrupt, Registers};

pub struct AtBlock<'a> {
    pub core: &'a mut Core,
    /// `None` if only the current instruction is known.
    pub block: Option<Block>,
    /// The last branch instruction, and where the CPU went on.
    pub last_branch: (u64, u64),
    pub time_stamp: u64,
}

fn data_access(transfer: Transfer, base: Option<usize>) -> DataAccess {
    let linear = base.map(guest::get);
    DataAccess { transfer, linear, physical: linear.and_then(guest::physical) }
}

fn instruction_at(rip: u64, next_rip: u64) -> Instruction {
    // A virtual machine's memory is behind nested page tables, which QEMU does not walk for a
    // plugin.
    if svm::running().is_some() {
        return Instruction { rip, next_rip, ..Instruction::default() };
    }
    let code = guest::load(rip).map(u64::to_le_bytes);
    let data = code
        .and_then(|code| memory_move(&code))
        .map(|(transfer, base)| data_access(transfer, base));
    Instruction { rip, next_rip, physical: guest::physical(rip), data }
}

impl AtBlock<'_> {
    /// The block's instruction at the place that `choose` gives for the block's length.
    fn chosen(&mut self, choose: impl FnOnce(&mut Core, usize) -> usize) -> Instruction {
        let Some(block) = self.block else {
            return instruction_at(guest::get(RIP), guest::get(RIP));
        };
        let place = choose(self.core, block.instructions());
        instruction_at(block.address(place), block.address(place + 1))
    }
}

impl Cpu for AtBlock<'_> {
    /// A block is credited as it starts, so this is an instruction of the block in which a count
    /// runs out.
    fn instruction(&mut self) -> Instruction {
        self.chosen(Core::tagged_among)
    }

    fn instruction_before(&mut self, later: u64) -> Instruction {
        self.chosen(|_, length| (length - 1).saturating_sub(later as usize))
    }

    fn last_branch(&mut self) -> Instruction {
        instruction_at(self.last_branch.0, self.last_branch.1)
    }

    fn moves(&mut self) -> Vec<Instruction> {
        let Some(block) = self.block else { return vec![] };
        let describe = |step: &crate::block::Move| Instruction {
            rip: block.address(step.place),
            next_rip: block.address(step.place + 1),
            physical: None,
            data: Some(DataAccess {
                transfer: step.transfer,
                linear: step.base.map(guest::get),
                physical: None,
            }),
        };
        block.code.moves.iter().map(describe).collect()
    }

    fn registers(&mut self) -> Registers {
        Registers {
            flags: guest::get(EFLAGS),
            general: std::array::from_fn(guest::get),
            xmm: std::array::from_fn(guest::xmm),
            time_stamp: self.time_stamp,
        }
    }

    fn load(&mut self, address: u64) -> Option<u64> {
        guest::load(address)
    }

    fn store(&mut self, address: u64, words: &[u64]) {
        (address..).step_by(8).zip(words).for_each(|(address, word)| guest::store(address, *word));
    }

    fn raise(&mut self, interrupt: Interrupt) {
        self.core.raise(interrupt);
    }

    fn stall(&mut self, instructions: u64) {
        self.core.stall(instructions);
    }
}
