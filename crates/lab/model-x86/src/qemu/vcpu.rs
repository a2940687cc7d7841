//! What happens when a vCPU reaches an instruction that concerns the PMU.
//!
//! Translated code adds to a few tallies inline. One of them, the alarm, counts instructions. It is
//! preset so that it reaches [`DUE`] when the model next needs attention; only then does a block
//! call into Rust.

use super::at_block::AtBlock;
use super::guest::{self, CR4, RAX, RBX, RCX, RDX, RIP, RSP};
use super::state::State;
use super::svm;
use super::tally::{Begun, DUE, Tally};
use super::vmcb::{SVM_EXIT_RDPMC, SVM_EXIT_UD};
use crate::block::{Block, Code};
use crate::bus::Bus;
use crate::core::Core;
use crate::decode::BranchKind;
use crate::follower::{Diversion, Follower};
use crate::unit::{ByMode, Gp, Interrupt, Leaf, Work, World};
use cpu::msr::*;
use lab_link::{Register, Write};

/// More instructions than any guest will run.
const NEVER: u64 = 1 << 48;

pub const APIC_BASE: u64 = 0xfee0_0000;
const APIC_LVTPC: u64 = APIC_BASE + 0x340;
const LVT_MASKED: u32 = 1 << 16;
const LVT_MODE_AND_VECTOR: u32 = 0x7ff;
/// An x2APIC register that does not exist: QEMU raises #GP for it, whereas it ignores other unknown
/// MSRs.
const FAULTING_MSR: u64 = 0x8ff;
const EFER_SVME: u64 = 1 << 12;
const CR4_USER_RDPMC: u64 = 1 << 8;
const INVALID_OPCODE: u64 = 6;
const GENERAL_PROTECTION: u64 = 13;

/// QEMU has no hook after an instruction, so these edits are made at the next one.
enum Fixup {
    Cpuid {
        leaf: u32,
        subleaf: u32,
    },
    EdxEax(u64),
    Register(usize, u64),
    /// No edit: the plugin learns what `rdtsc` gave.
    TimeStamp,
}

pub struct Vcpu {
    apic_id: u64,
    bus: Bus,
    core: Core,
    alarm_start: u64,
    fixup: Option<Fixup>,
    pub state: State,
    /// Whether to print each write to a modelled MSR.
    is_traced: bool,
    /// The length of each `rdpmc` on its way to the #UD handler. An NMI can nest them.
    rdpmc_lengths: Vec<u64>,
    /// The last `rdpmc` that a virtual machine has begun, and its length.
    guest_rdpmc: Option<(Begun, u64)>,
    follower: Follower,
    /// Whether the next block is the `iretq` that ends an `rdpmc`, which is no branch on a
    /// processor.
    is_leaving_rdpmc: bool,
    /// The plugin interface does not show the TSC. This is the last `rdtsc`, plus one for each
    /// instruction since.
    time_stamp: u64,
}

fn host_world(state: &State) -> World {
    if state.has_svm_on { World::Host } else { World::WithoutSvm }
}

impl Vcpu {
    pub fn new(apic_id: u64, bus: Bus, core: Core, state: State, is_traced: bool) -> Self {
        for (msr, value) in &state.writes {
            bus.write_msr(*msr, *value);
        }
        bus.enter(host_world(&state));
        Self {
            apic_id,
            bus,
            core,
            alarm_start: 0,
            fixup: None,
            state,
            is_traced,
            rdpmc_lengths: vec![],
            guest_rdpmc: None,
            follower: Follower::default(),
            is_leaving_rdpmc: false,
            time_stamp: 0,
        }
    }

    fn extended_lvt(&self, index: usize) -> u32 {
        self.state.extended_lvt[index].unwrap_or(LVT_MASKED)
    }

    fn write_msr(&mut self, msr: u32, value: u64) -> Option<Result<(), Gp>> {
        if msr == MSR_EFER && svm::running().is_none() {
            self.state.has_svm_on = value & EFER_SVME != 0;
            self.bus.enter(host_world(&self.state));
        }
        let answer = self.bus.write_msr(msr, value)?;
        if self.is_traced {
            let cpu = Some(self.apic_id as u32);
            Write { cpu, register: Register::Msr(msr), value }.tell();
        }
        Some(answer.inspect(|()| self.state.note_write(msr, value)))
    }

    /// Hands the tallies to the model.
    fn sync(&mut self, tally: &mut Tally, block: Option<Block>) {
        let user = std::mem::take(&mut tally.user_instructions);
        let instructions = ByMode { kernel: tally.alarm - self.alarm_start - user, user };
        self.alarm_start = tally.alarm;
        tally.begun = Begun::NOTHING;
        let work = self.core.execute(instructions, std::mem::take(&mut tally.branches));
        let work = Work { accesses: std::mem::take(&mut tally.accesses), ..work };
        self.time_stamp += instructions.total();
        let (last_branch, time_stamp) = (self.follower.last_branch, self.time_stamp);
        self.bus
            .advance(&work, &mut AtBlock { core: &mut self.core, block, last_branch, time_stamp });
    }

    /// Tells the model of the branches that led to `block`.
    fn report_branches(&mut self, tally: &Tally, block: Block) {
        let (last_branch, time_stamp) = (self.follower.last_branch, self.time_stamp);
        let mut cpu = AtBlock { core: &mut self.core, block: None, last_branch, time_stamp };
        let has_branched = tally.branches.iter().any(|kind| kind.total() > 0);
        self.follower.arrive(block.start, has_branched, |branch| self.bus.branch(branch, &mut cpu));
    }

    /// Sets the alarm to be due after `instructions` more, without losing those tallied so far.
    fn set_alarm(&mut self, tally: &mut Tally, instructions: u64) {
        let unsynced = tally.alarm - self.alarm_start;
        tally.alarm = DUE - instructions;
        self.alarm_start = tally.alarm - unsynced;
    }

    /// Sets the alarm for whatever is due next. The model must be in sync.
    pub fn arm(&mut self, tally: &mut Tally) {
        let urgent = self.fixup.is_some() || !self.rdpmc_lengths.is_empty();
        let quiet =
            if urgent { 0 } else { self.core.quiet_for(self.bus.quiet_for()).unwrap_or(NEVER) };
        if quiet > 0 {
            self.follower.lose_track();
        }
        self.set_alarm(tally, quiet);
    }

    fn defer(&mut self, tally: &mut Tally, fixup: Fixup) {
        self.fixup = Some(fixup);
        self.set_alarm(tally, 0);
    }

    pub fn apply_fixup(&mut self) {
        match self.fixup.take() {
            None => {}
            Some(Fixup::EdxEax(value)) => guest::set_edx_eax(value),
            Some(Fixup::Register(register, value)) => guest::set(register, value),
            Some(Fixup::TimeStamp) => self.time_stamp = guest::edx_eax(),
            Some(Fixup::Cpuid { leaf, subleaf }) => {
                let [eax, ebx, ecx, edx] =
                    [RAX, RBX, RCX, RDX].map(|register| guest::get(register) as u32);
                let mut answer = Leaf { eax, ebx, ecx, edx };
                self.bus.cpuid(leaf, subleaf, &mut answer);
                for (register, value) in
                    [(RAX, answer.eax), (RBX, answer.ebx), (RCX, answer.ecx), (RDX, answer.edx)]
                {
                    guest::set(register, value.into());
                }
            }
        }
    }

    /// Delivers what an LVT entry asks for, as a message-signalled interrupt to this CPU.
    fn send_msi(&self, lvt: u32) {
        if lvt & LVT_MASKED == 0 {
            guest::write_device(APIC_BASE | self.apic_id << 12, lvt & LVT_MODE_AND_VECTOR);
        }
    }

    fn deliver(&self, interrupt: Interrupt) {
        match interrupt {
            Interrupt::Ibs => self.send_msi(self.extended_lvt(0)),
            Interrupt::Overflow { masks_entry } => {
                let Some(lvt) = guest::read_device(APIC_LVTPC) else { return };
                self.send_msi(lvt);
                if masks_entry {
                    guest::write_device(APIC_LVTPC, lvt | LVT_MASKED);
                }
            }
        }
    }

    /// The start of a block with the alarm due: the only place where `-icount` allows an interrupt
    /// to be raised. Returns the address at which the guest must go on instead, if any.
    pub fn on_alarm(&mut self, tally: &mut Tally, code: Option<&'static Code>) -> Option<u64> {
        let block = code.map(|code| Block { start: guest::get(RIP), code });
        self.apply_fixup();
        if let Some(block) = block {
            self.report_branches(tally, block);
        }
        self.sync(tally, block);
        let detour = self.finish_rdpmc(tally.iretq);
        let ends_rdpmc = std::mem::replace(&mut self.is_leaving_rdpmc, detour.is_some());
        if let Some(block) = block.filter(|_| detour.is_none() && !ends_rdpmc) {
            self.follower.follow(block);
        }
        while let Some(interrupt) = self.core.take_arrived() {
            self.deliver(interrupt);
        }
        self.arm(tally);
        detour
    }

    pub fn on_cpuid(&mut self, tally: &mut Tally) {
        self.defer(
            tally,
            Fixup::Cpuid { leaf: guest::get(RAX) as u32, subleaf: guest::get(RCX) as u32 },
        );
    }

    pub fn on_rdtsc(&mut self, tally: &mut Tally) {
        self.defer(tally, Fixup::TimeStamp);
    }

    pub fn on_diversion(&mut self, diversion: Diversion) {
        // On a processor `rdpmc` raises no exception.
        if !diversion.is_exception || self.rdpmc_lengths.is_empty() {
            self.follower.divert(diversion);
        }
    }

    pub fn on_flush(&mut self, register: usize) {
        self.bus.flush_line(guest::get(register));
    }

    pub fn on_msr(&mut self, tally: &mut Tally, is_write: bool) {
        let rcx = guest::get(RCX);
        if svm::running().is_some_and(|vmrun| vmrun.vmcb.intercepts_msr(rcx as u32, is_write)) {
            return;
        }
        self.sync(tally, None);
        let answer = match is_write {
            true => self.write_msr(rcx as u32, guest::edx_eax()).map(|done| done.map(|()| None)),
            false => self.bus.read_msr(rcx as u32).map(|value| value.map(Some)),
        };
        self.fixup = match answer {
            None => None,
            Some(Ok(value)) => value.map(Fixup::EdxEax),
            Some(Err(Gp)) => {
                guest::set(RCX, FAULTING_MSR);
                Some(Fixup::Register(RCX, rcx))
            }
        };
        self.arm(tally);
    }

    /// QEMU answers `rdpmc` with #UD. Jumping over it from here would spoil the lazily computed
    /// flags, so the exception is allowed to happen, which saves them, and [`Self::finish_rdpmc`]
    /// unwinds it.
    pub fn on_rdpmc(&mut self, tally: &mut Tally, length: u64) {
        let qemu_raises_gp = guest::in_user_mode() && guest::get(CR4) & CR4_USER_RDPMC == 0;
        if !qemu_raises_gp {
            self.rdpmc_lengths.push(length);
            self.set_alarm(tally, 0);
        }
    }

    fn handler(&self, vector: u64) -> Option<u64> {
        let (low, high) = (
            guest::load(self.state.idt + 16 * vector)?,
            guest::load(self.state.idt + 16 * vector + 8)?,
        );
        Some(high << 32 | low >> 48 << 16 | low & 0xffff)
    }

    /// On entry to the #UD handler: completes the `rdpmc` and leaves by `iretq`, or turns the
    /// exception into #GP.
    fn finish_rdpmc(&mut self, iretq: u64) -> Option<u64> {
        if self.rdpmc_lengths.is_empty() || Some(guest::get(RIP)) != self.handler(INVALID_OPCODE) {
            return None;
        }
        let (length, frame) = (self.rdpmc_lengths.pop()?, guest::get(RSP));
        if let Ok(value) = self.bus.rdpmc(guest::get(RCX) as u32) {
            guest::set_edx_eax(value);
            guest::store(frame, guest::load(frame)? + length);
            return Some(iretq);
        }
        const ERROR_CODE: u64 = 0;
        guest::store(frame - 8, ERROR_CODE);
        guest::set(RSP, frame - 8);
        self.handler(GENERAL_PROTECTION)
    }

    pub fn on_vmrun(&mut self, tally: &mut Tally, address: u64) {
        self.sync(tally, None);
        svm::begin(address);
        self.bus.enter(World::Guest);
        self.arm(tally);
        if self.core.charges_vmrun_to_the_guest() {
            tally.alarm += 1;
            tally.branches[BranchKind::Far as usize].kernel += 1;
        }
    }

    pub fn on_guest_rdpmc(&mut self, tally: &mut Tally, length: u64) {
        self.guest_rdpmc = Some((tally.begun, length));
    }

    /// Returns the address of `vmrun` if a processor would not have exited, so that the hypervisor
    /// must not see it.
    pub fn on_vmexit(&mut self, tally: &mut Tally) -> Option<u64> {
        let svm::Vmrun { address: vmrun, vmcb, .. } = svm::running()?;
        // An `rdpmc` that is not intercepted raises QEMU's #UD, which is.
        let last_rdpmc = self.guest_rdpmc.take().filter(|(rdpmc, _)| *rdpmc == tally.begun);
        let unintercepted_length =
            last_rdpmc.filter(|_| vmcb.exit_code() == SVM_EXIT_UD).map(|(_, length)| length);
        // On AMD the #GP for a counter that does not exist comes before the intercept. QEMU exits
        // first.
        let is_rdpmc = unintercepted_length.is_some() || vmcb.exit_code() == SVM_EXIT_RDPMC;
        let raises_gp = is_rdpmc && self.bus.rdpmc(guest::get(RCX) as u32).is_err();
        let retires = unintercepted_length.is_some() && !raises_gp;
        if let Some(address) = vmcb.exiting_instruction().filter(|_| !retires) {
            tally.take_back(address);
        }

        self.sync(tally, None);
        svm::end();
        self.bus.enter(World::Host);
        // An interrupt may have come between an `rdmsr` and the instruction at which its value is
        // put in.
        match self.fixup.take() {
            Some(Fixup::EdxEax(value)) => vmcb.set_edx_eax(value),
            other => self.fixup = other,
        }
        self.arm(tally);

        if raises_gp && vmcb.intercepts_gp() {
            vmcb.exit_with_gp();
            return None;
        }
        if raises_gp {
            vmcb.inject_gp();
        } else {
            vmcb.step_over(unintercepted_length?);
            vmcb.set_edx_eax(self.bus.rdpmc(guest::get(RCX) as u32).ok()?);
        }
        Some(vmrun)
    }

    /// A load of the APIC's error status. QEMU holds each access to an extended LVT entry against
    /// the guest for good, which would keep Linux from waking a CPU again.
    pub fn on_error_status(&mut self, tally: &mut Tally, register: usize, errors: u32) {
        const ILLEGAL_REGISTER: u32 = 0x80;
        self.defer(tally, Fixup::Register(register, (errors & !ILLEGAL_REGISTER).into()));
    }

    /// A 32-bit move between `register` and extended LVT entry `index`; `stored` is the value if it
    /// is a store.
    pub fn on_extended_lvt(
        &mut self,
        tally: &mut Tally,
        index: usize,
        register: usize,
        stored: Option<u32>,
    ) {
        match stored {
            Some(value) => self.state.extended_lvt[index] = Some(value),
            None => self.defer(tally, Fixup::Register(register, self.extended_lvt(index).into())),
        }
    }
}
