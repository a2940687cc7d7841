//! A guest's memory, and the registers that put a vCPU into 64-bit mode on it.

use crate::x86::payload::{CODE, NMI_VECTOR, PMI_VECTOR, Routine};
use anyhow::Result;
use kvm_bindings::{kvm_dtable, kvm_segment, kvm_sregs};
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};

const PAGE: u64 = 0x1000;
const PML4: u64 = PAGE;
const PUD: u64 = 2 * PAGE;
const PMD: u64 = 3 * PAGE;
const GDT: u64 = 4 * PAGE;
const IDT: u64 = 5 * PAGE;
const TEXT: u64 = 6 * PAGE;
pub const DATA: u64 = 7 * PAGE;
/// From here on each vCPU has a page, which begins with its task state segment and ends with its
/// stack.
const PER_CPU: u64 = 8 * PAGE;
pub const MOST_CPUS: u64 = 8;
pub const SIZE: usize = (PER_CPU + MOST_CPUS * PAGE) as usize;

/// Nothing, then code and data for ring 0, then those for ring 3.
const DESCRIPTORS: [u64; 5] =
    [0, 0x00af_9b00_0000_ffff, 0x00cf_9300_0000_ffff, 0x00af_fb00_0000_ffff, 0x00cf_f300_0000_ffff];
const KERNEL_CS: u16 = 1 << 3;
const USER_CS: u16 = 3 << 3 | 3;

pub fn address_of(routine: Routine) -> u64 {
    TEXT + routine.offset()
}

fn task_state(cpu: u64) -> u64 {
    PER_CPU + cpu * PAGE
}

pub fn stack_top(cpu: u64) -> u64 {
    task_state(cpu) + PAGE
}

/// Writes the page tables, the descriptor tables and the code.
pub fn fill(memory: &GuestMemoryMmap) -> Result<()> {
    const PRESENT_WRITABLE_USER: u64 = 0b111;
    const PAGE_PSE: u64 = 1 << 7;
    const GP_VECTOR: u8 = 13;
    const INTERRUPT_GATE: u64 = 0x8e << 40;
    const TSS_SP0: u64 = 4;
    let put = |address: u64, word: u64| memory.write_obj(word, GuestAddress(address));
    put(PML4, PUD | PRESENT_WRITABLE_USER)?;
    put(PUD, PMD | PRESENT_WRITABLE_USER)?;
    put(PMD, PAGE_PSE | PRESENT_WRITABLE_USER)?;
    memory.write_obj(DESCRIPTORS, GuestAddress(GDT))?;
    for (vector, handler) in
        [(GP_VECTOR, Routine::OnGp), (NMI_VECTOR, Routine::OnNmi), (PMI_VECTOR, Routine::OnPmi)]
    {
        put(
            IDT + 16 * u64::from(vector),
            INTERRUPT_GATE | u64::from(KERNEL_CS) << 16 | address_of(handler),
        )?;
    }
    for cpu in 0..MOST_CPUS {
        put(task_state(cpu) + TSS_SP0, stack_top(cpu))?;
    }
    Ok(memory.write_slice(&CODE, GuestAddress(TEXT))?)
}

/// Changes `registers` to 64-bit mode, in ring 3 or ring 0.
pub fn enter_long_mode(
    registers: &mut kvm_sregs,
    cpu: u64,
    is_user: bool,
    allows_user_rdpmc: bool,
) {
    const CR0_PE_ET_NE_PG: u64 = 0x8000_0031;
    const X86_CR4_PAE: u64 = 1 << 5;
    const X86_CR4_PCE: u64 = 1 << 8;
    const EFER_LME_LMA: u64 = 0x500;
    const CODE_TYPE: u8 = 11;
    const DATA_TYPE: u8 = 3;
    const BUSY_TSS_TYPE: u8 = 11;
    let (selector, dpl) = if is_user { (USER_CS, 3) } else { (KERNEL_CS, 0) };
    let flat = kvm_segment { limit: u32::MAX, present: 1, s: 1, g: 1, dpl, ..Default::default() };
    registers.cs = kvm_segment { selector, type_: CODE_TYPE, l: 1, ..flat };
    registers.ss = kvm_segment { selector: selector + 8, type_: DATA_TYPE, db: 1, ..flat };
    registers.tr = kvm_segment {
        base: task_state(cpu),
        limit: 0x67,
        type_: BUSY_TSS_TYPE,
        present: 1,
        ..Default::default()
    };
    registers.gdt =
        kvm_dtable { base: GDT, limit: size_of_val(&DESCRIPTORS) as u16 - 1, ..Default::default() };
    registers.idt = kvm_dtable { base: IDT, limit: PAGE as u16 - 1, ..Default::default() };
    registers.cr0 = CR0_PE_ET_NE_PG;
    registers.cr3 = PML4;
    registers.cr4 = if allows_user_rdpmc { X86_CR4_PAE | X86_CR4_PCE } else { X86_CR4_PAE };
    registers.efer |= EFER_LME_LMA;
}
