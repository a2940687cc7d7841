//! x86-64 workloads that tell where their own instructions are, for rows about branch records and
//! precise samples.

use crate::landmarks::{FramedCalls, MarkedLoop, Path};
use std::arch::asm;

/// Runs `turns` of a loop that takes one branch of each near kind. With no turns it only gives
/// their addresses.
#[inline(never)]
pub fn known_path(turns: u64) -> Path {
    let mut path = Path::default();
    // SAFETY: the stores fill `path`, each call returns at once, and only the named registers and
    // the flags are written.
    unsafe {
        asm!(
            ".irp label, 30,20, 20,31, 31,21, 21,32, 32,33, 33,34, 35,30",
            "lea rax, [rip + \\label\\()f]",
            "mov [rdi], rax",
            "add rdi, 8",
            ".endr",
            "lea rax, [rip + 21f]",
            "lea rdi, [rip + 34f]",
            "test rcx, rcx",
            "jz 40f",
            "jmp 30f",
            "20: ret",
            "21: ret",
            "30: call 20b",
            "31: call rax",
            "32: jmp 33f",
            "ud2",
            "33: jmp rdi",
            "ud2",
            "34:",
            ".rept {padding}",
            "nop",
            ".endr",
            "dec rcx",
            "35: jnz 30b",
            "40:",
            padding = const Path::TURN - 8,
            inout("rdi") &raw mut path => _,
            inout("rcx") turns => _,
            out("rax") _,
        );
    }
    path
}

/// Makes three nested calls, the second of them indirect. In the last it sleeps for `nanoseconds`
/// unless that is zero, and then runs `turns` of 32 instructions. Gives the addresses of the calls,
/// the innermost first.
#[inline(never)]
pub fn nested_calls(nanoseconds: u32, turns: u64) -> [u64; 3] {
    const NANOSLEEP: u32 = 35;
    let (timespec, mut calls) = ([0, u64::from(nanoseconds)], [0; 3]);
    // SAFETY: every call returns, the system call only reads `timespec`, and only the named
    // registers are written.
    unsafe {
        asm!(
            "lea r8, [rip + 32f]",
            "lea r9, [rip + 31f]",
            "lea r10, [rip + 30f]",
            // A call that has returned must leave no trace.
            "call 24f",
            "30: call 31f",
            "jmp 40f",
            "31: call r8",
            "ret",
            "32: call 22f",
            "ret",
            "22: cmp qword ptr [rdi + 8], 0",
            "je 23f",
            "syscall",
            "23:",
            ".rept 30",
            "nop",
            ".endr",
            "dec rdx",
            "jnz 23b",
            "24: ret",
            "40:",
            inout("eax") NANOSLEEP => _,
            in("rdi") &timespec,
            in("rsi") 0,
            inout("rdx") turns.max(1) => _,
            out("r8") calls[0],
            out("r9") calls[1],
            out("r10") calls[2],
            out("rcx") _,
            out("r11") _,
        );
    }
    calls
}

/// Runs `turns` of a loop with one load from `word`, one store to it, and one branch, while its
/// registers hold marks.
#[inline(never)]
pub fn marked_loop(word: &mut u64, turns: u64) -> MarkedLoop {
    const MARK: u64 = MarkedLoop::MARK;
    let mut marked = MarkedLoop::default();
    // SAFETY: the only memory touched is `word`, which keeps its value.
    unsafe {
        asm!(
            "movq xmm5, r15",
            // The loop starts a block of its own, so that an emulator sees the marks in its first
            // turn too.
            "jmp 20f",
            "20: mov rax, [rsi]",
            "21: mov [rsi], rax",
            ".rept {padding}",
            "nop",
            ".endr",
            "dec rdi",
            // A core would fuse the two, and might then give either's address.
            "nop",
            "22: jnz 20b",
            "lea rax, [rip + 20b]",
            "lea rsi, [rip + 21b]",
            "lea rdi, [rip + 22b]",
            padding = const MarkedLoop::TURN - 5,
            out("rax") marked.load,
            inout("rsi") &raw mut *word as u64 => marked.store,
            inout("rdi") turns.max(1) => marked.branch,
            in("rcx") MARK + 1,
            in("rdx") MARK + 2,
            in("r8") MARK + 8,
            in("r9") MARK + 9,
            in("r10") MARK + 10,
            in("r11") MARK + 11,
            in("r12") MARK + 12,
            in("r13") MARK + 13,
            in("r14") MARK + 14,
            in("r15") MARK + 15,
            out("xmm5") _,
            options(nostack),
        );
    }
    marked
}

/// Calls a function that calls another, each with a frame, and says where they are.
#[inline(never)]
pub fn framed_calls() -> FramedCalls {
    let mut calls = FramedCalls::default();
    // SAFETY: the stores fill `calls`, each call returns, and the frame pointer is restored.
    unsafe {
        asm!(
            ".irp label, 20, 21, 30, 31, 32",
            "lea rax, [rip + \\label\\()f]",
            "mov [rdi], rax",
            "add rdi, 8",
            ".endr",
            "push rbp",
            "xor ebp, ebp",
            "call 20f",
            "32: pop rbp",
            "jmp 40f",
            "20: push rbp",
            "mov rbp, rsp",
            "call 21f",
            "31: pop rbp",
            "ret",
            "21: push rbp",
            "mov rbp, rsp",
            "30: nop",
            "pop rbp",
            "ret",
            "40:",
            inout("rdi") &raw mut calls => _,
            out("rax") _,
        );
    }
    calls
}
