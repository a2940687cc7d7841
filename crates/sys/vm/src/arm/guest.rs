//! What the guest does, and what the VMM does to it.

use crate::arm::code::{self, Routine};
use crate::arm::machine::Vcpu;
use anyhow::{Result, ensure};
use cpu::arm::{Register, SCTLR_EL1, VBAR_EL1};
use os::trace;

/// `KVM_REG_ARM64 | KVM_REG_SIZE_U64`, with `KVM_REG_ARM_CORE` and with `KVM_REG_ARM64_SYSREG`.
const CORE_REGISTER: u64 = 0x6030_0000_0010_0000;
const SYSTEM_REGISTER: u64 = 0x6030_0000_0013_0000;

/// The id of the nth word of `struct user_pt_regs`.
const fn core(n: u64) -> u64 {
    CORE_REGISTER | (2 * n)
}

const PC: u64 = core(32);
const PSTATE: u64 = core(33);

/// The exception level at which routines run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// The guest's user mode.
    El0,
    /// Its kernel.
    El1,
}

/// An attribute of the group `KVM_ARM_VCPU_PMU_V3_CTRL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// `INIT`, after which no attribute can be set. A guest that is about to run gets it by itself.
    Init,
    /// `FILTER`: the first event, the number of events, and the action.
    Filter(u16, u16, u8),
    /// `SET_PMU`, with the type of a PMU of the host's.
    SetPmu(u32),
    /// `SET_NR_COUNTERS`.
    SetCounters(u32),
}

/// A virtual machine with one vCPU.
#[derive(Debug)]
pub struct Guest {
    /// Where its next routines run.
    pub level: Level,
    machine: Vcpu,
    needs_init: bool,
}

impl Guest {
    /// A new machine. On a processor with several kinds of core, the thread must stay on the kind
    /// that it is on now.
    pub fn new(with_pmu: bool) -> Result<Self> {
        /// Without it, a guest whose MMU is off fetches each instruction from memory.
        const SCTLR_ELX_I: u64 = 1 << 12;
        trace::other(|| {
            format!("KVM_CREATE_VM, {} a PMU", if with_pmu { "with" } else { "without" })
        });
        let machine = Vcpu::new(code::MEMORY_BYTES, &code::image(), with_pmu)?;
        let guest = Self { level: Level::El1, machine, needs_init: with_pmu };
        guest.set(SCTLR_EL1, guest.get(SCTLR_EL1)? | SCTLR_ELX_I)?;
        guest.set(VBAR_EL1, 0)?;
        Ok(guest)
    }

    /// The VMM sets an attribute of the PMU.
    pub fn control(&mut self, control: Control) -> event::Result<()> {
        let (attr, argument) = match control {
            Control::Init => (1, 0),
            Control::Filter(base, events, action) => {
                (2, u64::from(base) | u64::from(events) << 16 | u64::from(action) << 32)
            }
            Control::SetPmu(kind) => (3, kind.into()),
            Control::SetCounters(counters) => (4, counters.into()),
        };
        let result = self.machine.control(attr, argument);
        trace::other(|| format!("KVM_SET_DEVICE_ATTR({control:x?}): {result:?}"));
        self.needs_init &= control != Control::Init;
        result
    }

    /// The VMM reads a register.
    pub fn get(&self, register: Register) -> event::Result<u64> {
        let result = self.machine.get(SYSTEM_REGISTER | u64::from(register.0));
        trace::other(|| format!("KVM_GET_ONE_REG({register:?}) = {result:x?}"));
        result
    }

    /// The VMM writes a register.
    pub fn set(&self, register: Register, value: u64) -> event::Result<()> {
        let result = self.machine.set(SYSTEM_REGISTER | u64::from(register.0), value);
        trace::other(|| format!("KVM_SET_ONE_REG({register:?}, {value:#x}): {result:?}"));
        result
    }

    /// Runs a routine, and gives its result, or nothing if it took an exception.
    fn call(&mut self, routine: Routine, argument: u64) -> Result<Option<u64>> {
        const PSR_MODE_EL1H: u64 = 0x5;
        const DAIF_MASK: u64 = 0x3c0;
        if self.needs_init {
            self.control(Control::Init)?;
        }
        let pstate = DAIF_MASK | if self.level == Level::El1 { PSR_MODE_EL1H } else { 0 };
        let arguments = [(core(0), argument), (core(1), code::DONE), (core(2), code::FAULTED)];
        for (id, value) in arguments.into_iter().chain([(PC, routine.address()), (PSTATE, pstate)])
        {
            self.machine.set(id, value)?;
        }
        let result =
            if self.machine.run()? == code::DONE { Some(self.machine.get(core(0))?) } else { None };
        let shown = || result.map_or("an exception".into(), |value| format!("{value:#x}"));
        trace::other(|| {
            format!("at {:?}, {routine:?} with {argument:#x} gives {}", self.level, shown())
        });
        Ok(result)
    }

    /// The guest runs a loop of two instructions.
    pub fn run(&mut self, turns: u64) -> Result<()> {
        ensure!(turns > 0, "a loop has at least one turn");
        ensure!(
            self.call(Routine::Loop, turns)?.is_some(),
            "the guest took an exception in its loop"
        );
        Ok(())
    }

    /// The guest reads a register. `None` is an exception.
    pub fn mrs(&mut self, register: Register) -> Result<Option<u64>> {
        self.call(Routine::Mrs(register), 0)
    }

    /// The guest writes a register. `false` is an exception.
    pub fn msr(&mut self, register: Register, value: u64) -> Result<bool> {
        Ok(self.call(Routine::Msr(register), value)?.is_some())
    }

    /// Whether the PMU asks for an interrupt. KVM tells only when the guest has run, so it runs a
    /// little.
    pub fn overflow_line(&mut self) -> Result<bool> {
        self.run(1)?;
        Ok(self.machine.overflow_line())
    }
}
