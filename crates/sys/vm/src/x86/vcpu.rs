//! A vCPU: what the guest does on it, and what the VMM does to it.

use crate::call::named;
use crate::x86::layout;
use crate::x86::machine::Vm;
pub use crate::x86::payload::PMI_VECTOR;
use crate::x86::payload::{DONE_PORT, Loop, Routine};
use anyhow::{Result, bail, ensure};
use event::Errno;
use kvm_bindings::{
    CpuId, Msrs, kvm_lapic_state, kvm_mp_state, kvm_msr_entry, kvm_regs, kvm_vcpu_events,
};
use kvm_ioctls::{VcpuExit, VcpuFd};
use os::trace;
use std::ops::Range;

/// The privilege level at which routines run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ring {
    /// Ring 0.
    #[default]
    Kernel,
    /// Ring 3, with `CR4.PCE` set.
    User,
    /// Ring 3, with it clear.
    UserWithoutPce,
}

/// The interrupts that a vCPU has taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interrupts {
    /// How many.
    pub count: u64,
    /// The vector of the last.
    pub vector: u64,
    /// The turns that the loop had left at the first.
    pub turns_left: u64,
}

/// What a VMM carries to another machine, of all that concerns the PMU.
#[derive(Debug)]
pub struct State {
    apic_base: u64,
    apic: kvm_lapic_state,
    msrs: Vec<(u32, u64)>,
    events: kvm_vcpu_events,
}

/// A vCPU. KVM binds its counters to the thread that runs it, so each needs a thread of its own.
#[derive(Debug)]
pub struct Vcpu {
    /// Its machine.
    pub vm: Vm,
    /// Where its next routines run.
    pub ring: Ring,
    /// An MSR that its interrupt handler writes, and the value.
    pub reload: Option<(u32, u64)>,
    /// What it has taken so far.
    pub interrupts: Interrupts,
    fd: VcpuFd,
    id: u64,
    holds_interrupts: bool,
}

fn edx_eax(registers: kvm_regs) -> u64 {
    registers.rdx << 32 | registers.rax & u64::from(u32::MAX)
}

fn one_msr(index: u32, data: u64) -> Result<Msrs> {
    Ok(Msrs::from_entries(&[kvm_msr_entry { index, data, ..Default::default() }])?)
}

impl Vcpu {
    /// Adds a vCPU to a machine.
    pub fn new(vm: &Vm, id: u64, cpuid: &CpuId) -> Result<Self> {
        ensure!(id < layout::MOST_CPUS, "there is no room for vCPU {id}");
        let fd = named("KVM_CREATE_VCPU", vm.fd.create_vcpu(id))?;
        // Any but the first would wait for a start-up interrupt.
        named("KVM_SET_MP_STATE", fd.set_mp_state(kvm_mp_state::default()))?;
        let (ring, interrupts) = Default::default();
        let vcpu = Self {
            vm: vm.clone(),
            ring,
            reload: None,
            interrupts,
            fd,
            id,
            holds_interrupts: false,
        };
        vcpu.set_cpuid(cpuid)?;
        Ok(vcpu)
    }

    /// `KVM_SET_CPUID2`.
    pub fn set_cpuid(&self, cpuid: &CpuId) -> event::Result<()> {
        trace::other(|| format!("vCPU {}: KVM_SET_CPUID2", self.id));
        named("KVM_SET_CPUID2", self.fd.set_cpuid2(cpuid))
    }

    fn run_until_done(&mut self) -> Result<()> {
        loop {
            match named("KVM_RUN", self.fd.run()) {
                Ok(VcpuExit::IoOut(DONE_PORT, _)) => break,
                Ok(exit) => bail!("the guest stopped with the exit {exit:?}"),
                Err(error) if error.errno == Errno::EINTR => {}
                Err(error) => return Err(error.into()),
            }
        }
        // KVM retires the `out` only in the next KVM_RUN, which must come before the registers are
        // changed.
        self.fd.set_kvm_immediate_exit(1);
        let _ = self.fd.run();
        self.fd.set_kvm_immediate_exit(0);
        Ok(())
    }

    /// Runs a routine, and gives the registers at its end, or nothing if it raised #GP.
    fn call(&mut self, routine: Routine, arguments: kvm_regs) -> Result<Option<kvm_regs>> {
        const X86_EFLAGS_FIXED: u64 = 1 << 1;
        const X86_EFLAGS_IF: u64 = 1 << 9;
        const X86_EFLAGS_IOPL: u64 = 3 << 12;
        let mut special = named("KVM_GET_SREGS", self.fd.get_sregs())?;
        layout::enter_long_mode(
            &mut special,
            self.id,
            self.ring != Ring::Kernel,
            self.ring != Ring::UserWithoutPce,
        );
        named("KVM_SET_SREGS", self.fd.set_sregs(&special))?;
        let (r12, r13) = self.reload.map_or((0, 0), |(msr, value)| (msr.into(), value));
        let Interrupts { count: r9, vector: r10, turns_left: r11 } = self.interrupts;
        let rflags = X86_EFLAGS_FIXED
            | X86_EFLAGS_IOPL
            | if self.holds_interrupts { 0 } else { X86_EFLAGS_IF };
        let (rip, rsp) = (layout::address_of(routine), layout::stack_top(self.id));
        let start =
            kvm_regs { rip, rsp, rflags, rdi: layout::DATA, r9, r10, r11, r12, r13, ..arguments };
        named("KVM_SET_REGS", self.fd.set_regs(&start))?;
        self.run_until_done()?;
        let end = named("KVM_GET_REGS", self.fd.get_regs())?;
        self.interrupts = Interrupts { count: end.r9, vector: end.r10, turns_left: end.r11 };
        Ok((end.r8 == 0).then_some(end))
    }

    /// The guest runs a loop.
    pub fn run(&mut self, kind: Loop, turns: u64) -> Result<()> {
        ensure!(turns > 0, "a loop has at least one turn");
        let end = self.call(Routine::Loop(kind), kvm_regs { rsi: turns, ..Default::default() })?;
        trace::other(|| {
            format!(
                "vCPU {}: {turns} turns of {kind:?} in {:?}; {:?}",
                self.id, self.ring, self.interrupts
            )
        });
        ensure!(end.is_some(), "the guest took a #GP in its loop or its interrupt handler");
        Ok(())
    }

    /// The addresses of a loop's instructions.
    pub fn addresses_of(kind: Loop) -> Range<u64> {
        const LONGEST: u64 = 16;
        let start = layout::address_of(Routine::Loop(kind));
        start..start + LONGEST
    }

    fn read_with(&mut self, routine: Routine, number: u32) -> Result<Option<u64>> {
        let value =
            self.call(routine, kvm_regs { rcx: number.into(), ..Default::default() })?.map(edx_eax);
        let shown = || value.map_or("#GP".into(), |value| format!("{value:#x}"));
        trace::other(|| format!("vCPU {}: {routine:?}({number:#x}) = {}", self.id, shown()));
        Ok(value)
    }

    /// The guest reads an MSR. `None` is a #GP.
    pub fn rdmsr(&mut self, msr: u32) -> Result<Option<u64>> {
        self.read_with(Routine::Rdmsr, msr)
    }

    /// The guest reads a counter. `None` is a #GP.
    pub fn rdpmc(&mut self, number: u32) -> Result<Option<u64>> {
        self.read_with(Routine::Rdpmc, number)
    }

    /// The guest writes an MSR. `false` is a #GP.
    pub fn wrmsr(&mut self, msr: u32, value: u64) -> Result<bool> {
        let arguments =
            kvm_regs { rcx: msr.into(), rax: value, rdx: value >> 32, ..Default::default() };
        let is_written = self.call(Routine::Wrmsr, arguments)?.is_some();
        trace::other(|| {
            format!(
                "vCPU {}: Wrmsr({msr:#x}, {value:#x}){}",
                self.id,
                if is_written { "" } else { " = #GP" }
            )
        });
        Ok(is_written)
    }

    /// The guest asks for a leaf of CPUID, and gets EAX, EBX, ECX and EDX.
    pub fn cpuid(&mut self, leaf: u32) -> Result<[u32; 4]> {
        let Some(end) =
            self.call(Routine::Cpuid, kvm_regs { rax: leaf.into(), ..Default::default() })?
        else {
            bail!("cpuid raised #GP");
        };
        Ok([end.rax, end.rbx, end.rcx, end.rdx].map(|register| register as u32))
    }

    /// The VMM reads an MSR. `None` is KVM's refusal.
    pub fn get_msr(&self, msr: u32) -> Result<Option<u64>> {
        let mut list = one_msr(msr, 0)?;
        let done = named("KVM_GET_MSRS", self.fd.get_msrs(&mut list))?;
        let value = list.as_slice()[..done].first().map(|entry| entry.data);
        trace::other(|| format!("vCPU {}: KVM_GET_MSRS({msr:#x}) = {value:x?}", self.id));
        Ok(value)
    }

    /// The VMM writes an MSR. `false` is KVM's refusal.
    pub fn set_msr(&self, msr: u32, value: u64) -> Result<bool> {
        let done = named("KVM_SET_MSRS", self.fd.set_msrs(&one_msr(msr, value)?))?;
        trace::other(|| format!("vCPU {}: KVM_SET_MSRS({msr:#x}, {value:#x}) = {done}", self.id));
        Ok(done == 1)
    }

    /// While they are held, interrupts and NMIs stay pending.
    pub fn hold_interrupts(&mut self, are_held: bool) -> Result<()> {
        let mut events = named("KVM_GET_VCPU_EVENTS", self.fd.get_vcpu_events())?;
        events.nmi.masked = are_held.into();
        self.holds_interrupts = are_held;
        Ok(named("KVM_SET_VCPU_EVENTS", self.fd.set_vcpu_events(&events))?)
    }

    /// Saves the APIC, what is pending, and these MSRs.
    pub fn save(&self, msrs: &[u32]) -> Result<State> {
        let mut values = Vec::new();
        for msr in msrs {
            let Some(value) = self.get_msr(*msr)? else {
                bail!("KVM refuses to save MSR {msr:#x}")
            };
            values.push((*msr, value));
        }
        Ok(State {
            apic_base: named("KVM_GET_SREGS", self.fd.get_sregs())?.apic_base,
            apic: named("KVM_GET_LAPIC", self.fd.get_lapic())?,
            msrs: values,
            events: named("KVM_GET_VCPU_EVENTS", self.fd.get_vcpu_events())?,
        })
    }

    /// Takes on the state of another vCPU.
    pub fn restore(&mut self, state: &State) -> Result<()> {
        let mut special = named("KVM_GET_SREGS", self.fd.get_sregs())?;
        special.apic_base = state.apic_base;
        named("KVM_SET_SREGS", self.fd.set_sregs(&special))?;
        named("KVM_SET_LAPIC", self.fd.set_lapic(&state.apic))?;
        for (msr, value) in &state.msrs {
            ensure!(
                self.set_msr(*msr, *value)?,
                "KVM refuses to restore {value:#x} to MSR {msr:#x}"
            );
        }
        Ok(named("KVM_SET_VCPU_EVENTS", self.fd.set_vcpu_events(&state.events))?)
    }
}
