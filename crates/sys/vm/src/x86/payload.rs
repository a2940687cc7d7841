//! All the code that a guest runs.
//!
//! | Register | Holds |
//! |---|---|
//! | `rsi` | The turns that a loop has left |
//! | `rdi` | The address of a word for it to load or store |
//! | `r8` | Set by a #GP |
//! | `r9`, `r10`, `r11` | The interrupts taken, the vector of the last, and `rsi` at the first |
//! | `r12`, `r13` | Unless zero, an MSR that the interrupt handler writes, and the value |

use std::arch::global_asm;

/// The port that a routine writes to when it is done.
pub const DONE_PORT: u16 = 0x10;
/// The vector of a PMI that is not an NMI.
pub const PMI_VECTOR: u8 = 0xf6;
pub const NMI_VECTOR: u8 = 2;
/// Each routine has a slot of this many bytes, in the order of [`Routine`].
const SLOT: usize = 32;
const SIZE: usize = 16 * SLOT;

global_asm!(
    ".pushsection .rodata",
    ".balign {slot}",
    ".globl pmucheck_vm_payload",
    "pmucheck_vm_payload:",
    // The loops.
    "2: dec rsi; jnz 2b; out {done}, al; .balign {slot}",
    "2: xor eax, eax; cpuid; dec rsi; jnz 2b; out {done}, al; .balign {slot}",
    "2: mov rax, [rdi]; dec rsi; jnz 2b; out {done}, al; .balign {slot}",
    "2: mov [rdi], rax; dec rsi; jnz 2b; out {done}, al; .balign {slot}",
    // Single instructions.
    "rdmsr; out {done}, al; .balign {slot}",
    "wrmsr; out {done}, al; .balign {slot}",
    "rdpmc; out {done}, al; .balign {slot}",
    "cpuid; out {done}, al; .balign {slot}",
    // A #GP ends the routine. The host sets the stack pointer and the privilege level afresh for
    // the next.
    "mov r8d, 1; out {done}, al; .balign {slot}",
    // The two ways for a PMI to arrive.
    "mov r10d, {nmi}; jmp 3f; .balign {slot}",
    "mov r10d, {pmi}",
    "3: push rax; push rcx; push rdx",
    "test r9, r9; cmovz r11, rsi; inc r9",
    "test r12, r12; jz 4f",
    "mov rcx, r12; mov rax, r13; mov rdx, r13; shr rdx, 32; wrmsr",
    "4: cmp r10d, {nmi}; je 5f",
    "mov ecx, {x2apic_eoi}; xor eax, eax; xor edx, edx; wrmsr",
    "5: pop rdx; pop rcx; pop rax; iretq",
    ".org pmucheck_vm_payload + {size}",
    ".popsection",
    slot = const SLOT,
    size = const SIZE,
    done = const DONE_PORT,
    nmi = const NMI_VECTOR,
    pmi = const PMI_VECTOR,
    x2apic_eoi = const 0x80b,
);

// SAFETY: the assembly above defines the symbol, in read-only memory and padded to this size.
unsafe extern "C" {
    #[link_name = "pmucheck_vm_payload"]
    pub safe static CODE: [u8; SIZE];
}

/// A loop whose every turn ends with a decrement and a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loop {
    /// Those two instructions alone.
    Plain,
    /// Four instructions, of which the second is a `cpuid`, which KVM emulates.
    Emulated,
    /// Three, with a load.
    Loads,
    /// Three, with a store.
    Stores,
}

/// A place at which the guest starts.
#[derive(Clone, Copy, Debug)]
pub enum Routine {
    Loop(Loop),
    Rdmsr,
    Wrmsr,
    Rdpmc,
    Cpuid,
    OnGp,
    OnNmi,
    OnPmi,
}

impl Routine {
    /// Its offset in [`CODE`].
    pub fn offset(self) -> u64 {
        let slot = match self {
            Self::Loop(kind) => kind as usize,
            Self::Rdmsr => 4,
            Self::Wrmsr => 5,
            Self::Rdpmc => 6,
            Self::Cpuid => 7,
            Self::OnGp => 8,
            Self::OnNmi => 9,
            Self::OnPmi => 10,
        };
        (slot * SLOT) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_routine_is_in_its_slot() {
        let first_bytes = [
            (Routine::Loop(Loop::Plain), [0x48, 0xff]),
            (Routine::Loop(Loop::Emulated), [0x31, 0xc0]),
            (Routine::Loop(Loop::Loads), [0x48, 0x8b]),
            (Routine::Loop(Loop::Stores), [0x48, 0x89]),
            (Routine::Rdmsr, [0x0f, 0x32]),
            (Routine::Wrmsr, [0x0f, 0x30]),
            (Routine::Rdpmc, [0x0f, 0x33]),
            (Routine::Cpuid, [0x0f, 0xa2]),
            (Routine::OnGp, [0x41, 0xb8]),
            (Routine::OnNmi, [0x41, 0xba]),
            (Routine::OnPmi, [0x41, 0xba]),
        ];
        for (routine, bytes) in first_bytes {
            assert_eq!(CODE[routine.offset() as usize..][..2], bytes, "{routine:?}");
        }
    }
}
