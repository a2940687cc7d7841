//! What a unit is, and the little that it sees of a CPU.

use crate::decode::{BranchKind, Transfer};
use std::ops::RangeInclusive;

pub const fn bit(n: u32) -> u64 {
    1 << n
}

/// Amounts in kernel mode and in user mode.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct ByMode {
    pub kernel: u64,
    pub user: u64,
}

impl ByMode {
    pub fn total(self) -> u64 {
        self.kernel + self.user
    }

    pub fn plus(self, other: Self) -> Self {
        Self { kernel: self.kernel + other.kernel, user: self.user + other.user }
    }
}

/// What a CPU has done.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub instructions: ByMode,
    pub branches: Branches,
    pub cycles: ByMode,
    pub ops: u64,
    pub fetches: u64,
    pub accesses: Accesses,
}

/// The branches of each [`BranchKind`], by its number.
pub type Branches = [ByMode; BranchKind::Far as usize + 1];

/// Loads, stores, and loads whose instruction stores to the same place.
pub type Accesses = [ByMode; 3];
pub const LOADS: usize = 0;
pub const STORES: usize = 1;
pub const LOAD_OP_STORES: usize = 2;

/// Whose code a CPU runs, as AMD's secure virtual machine has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum World {
    /// `EFER.SVME` is clear.
    #[default]
    WithoutSvm,
    Host,
    Guest,
}

/// An access raises a general-protection fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gp;

/// The answer of CPUID.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Leaf {
    pub eax: u32,
    pub ebx: u32,
    pub ecx: u32,
    pub edx: u32,
}

/// The memory operand of an instruction.
#[derive(Clone, Copy, Debug)]
pub struct DataAccess {
    pub transfer: Transfer,
    pub linear: Option<u64>,
    pub physical: Option<u64>,
}

/// An instruction that is being executed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Instruction {
    pub rip: u64,
    /// The address of the one after it.
    pub next_rip: u64,
    pub physical: Option<u64>,
    pub data: Option<DataAccess>,
}

/// Whether code at this address runs in user mode, as it does in every 64-bit system.
pub fn is_user_address(address: u64) -> bool {
    address >> 63 == 0
}

/// A taken branch.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub from: u64,
    pub to: u64,
    pub kind: BranchKind,
}

/// A CPU's registers, as they are at the start of a block.
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    pub flags: u64,
    /// In the order of their encoding: `rax`, `rcx`, `rdx`, `rbx` and so on.
    pub general: [u64; 16],
    pub xmm: [u128; 16],
    pub time_stamp: u64,
}

/// An interrupt, by the entry of the local APIC that delivers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupt {
    /// `APIC_LVTPC`. Intel's processors mask the entry as they deliver it.
    Overflow { masks_entry: bool },
    /// `APIC_EILVTn(0)`.
    Ibs,
}

/// The CPU that a unit is accounting for.
pub trait Cpu {
    /// One of the instructions that it has reached.
    fn instruction(&mut self) -> Instruction;

    /// The instruction of the current block that has `later` more after it.
    fn instruction_before(&mut self, later: u64) -> Instruction;

    /// The last branch instruction before the current block, whether or not it was taken.
    fn last_branch(&mut self) -> Instruction;

    /// The current block's plain moves to and from memory.
    fn moves(&mut self) -> Vec<Instruction>;

    fn registers(&mut self) -> Registers;

    /// Reads a word at a linear address.
    fn load(&mut self, address: u64) -> Option<u64>;

    /// Writes words at a linear address.
    fn store(&mut self, address: u64, words: &[u64]);

    /// Has it take an interrupt.
    fn raise(&mut self, interrupt: Interrupt);
    /// Keeps it busy for as long as so many instructions take. Interrupts that are on their way
    /// travel on meanwhile.
    fn stall(&mut self, _instructions: u64) {}
}

/// A piece of hardware on the bus. It knows nothing of the other units.
pub trait Unit: Send {
    /// The MSRs that it claims. No two units on a bus may claim the same one.
    fn msrs(&self) -> Vec<RangeInclusive<u32>>;

    /// Reads one of those.
    fn read_msr(&mut self, msr: u32) -> Result<u64, Gp>;

    /// Writes one of those.
    fn write_msr(&mut self, msr: u32, value: u64) -> Result<(), Gp>;

    /// The CPUID leaves that it claims. Units may share a leaf, each with its own bits.
    fn cpuid_leaves(&self) -> Vec<u32> {
        vec![]
    }

    /// Amends QEMU's answer for one of those.
    fn cpuid(&self, _leaf: u32, _subleaf: u32, _answer: &mut Leaf) {}

    /// The counter that `rdpmc` reads with this number, if the unit has it.
    fn rdpmc(&self, _number: u32) -> Option<u64> {
        None
    }

    /// Accounts for what `cpu` has done since the last call.
    fn advance(&mut self, work: &Work, cpu: &mut dyn Cpu);

    /// The CPU has taken a branch. A unit hears of every one only while [`Unit::quiet_for`] gives
    /// zero.
    fn branch(&mut self, _branch: Branch, _cpu: &mut dyn Cpu) {}

    /// The fewest events, of whichever kind it counts, after which it may raise an interrupt;
    /// `None` if it cannot.
    ///
    /// With zero it is called for every block, which makes the guest several times slower.
    fn quiet_for(&self) -> Option<u64> {
        None
    }

    /// The CPU goes over to `world`. All its work so far has been accounted for.
    fn enter(&mut self, _world: World) {}

    /// The cache line at `address` leaves every cache.
    fn flush_line(&mut self, _address: u64) {}
}
