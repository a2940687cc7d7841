//! Workloads and counter reads that only x86-64 has.

use crate::Pages;
use std::arch::asm;

/// Instructions in one turn of [`reference_loop`].
pub const REFERENCE_TURN: u64 = 10;
/// Bytes in a cache line.
pub const CACHE_LINE: usize = 64;

/// Runs `turns` of ten instructions: a load from the next cache line of `memory`, an add, six
/// no-ops, a decrement and a branch.
pub fn reference_loop(memory: &Pages, turns: u64) {
    assert!(turns > 0 && turns as usize <= memory.bytes() / CACHE_LINE);
    // SAFETY: the assertion keeps every load within `memory`.
    unsafe {
        asm!(
            "2: mov {value}, [{line}]",
            "add {line}, {step}",
            "nop", "nop", "nop", "nop", "nop", "nop",
            "dec {turns}",
            "jnz 2b",
            step = const CACHE_LINE,
            line = inout(reg) memory.address(0) => _,
            value = out(reg) _,
            turns = inout(reg) turns => _,
            options(readonly, nostack),
        );
    }
}

/// Takes the start of `memory` out of every cache.
pub fn flush_first_line(memory: &Pages) {
    // SAFETY: the address is mapped, and flushing changes no contents.
    unsafe {
        asm!("clflush [{}]", "mfence", in(reg) memory.address(0), options(readonly, nostack))
    };
}

/// Loads `word` `turns` times, flushing it from every cache in between. A turn has five
/// instructions.
pub fn load_from_memory(word: &u64, turns: u64) {
    // SAFETY: the only memory touched is `word`, which is not written.
    unsafe {
        asm!(
            "2: mov rax, [rsi]",
            "clflush [rsi]",
            "mfence",
            "dec {turns}",
            "jnz 2b",
            in("rsi") word,
            out("rax") _,
            turns = inout(reg) turns.max(1) => _,
            options(readonly, nostack),
        );
    }
}

/// Runs `turns` of 29 loads of `word`, a flush of it, a fence, a decrement and a branch.
///
/// Whichever op a sampler tags, it is most likely a load that missed.
pub fn mostly_loads(word: &u64, turns: u64) {
    // SAFETY: the only memory touched is `word`, which is not written.
    unsafe {
        asm!(
            "2:",
            ".rept 29",
            "mov rax, [rsi]",
            ".endr",
            "clflush [rsi]",
            "mfence",
            "dec {turns}",
            "jnz 2b",
            in("rsi") word,
            out("rax") _,
            turns = inout(reg) turns.max(1) => _,
            options(readonly, nostack),
        );
    }
}

/// Retires `instructions`, rounded up to turns of 256: too many for a loop buffer, so that they
/// must be fetched.
pub fn long_loop(instructions: u64) {
    // SAFETY: only the named registers and the flags are written.
    unsafe {
        asm!(
            "2:",
            ".rept 254",
            "lea {sum}, [{sum} + {turns}]",
            ".endr",
            "dec {turns}",
            "jnz 2b",
            sum = inout(reg) 0u64 => _,
            turns = inout(reg) instructions.div_ceil(256).max(1) => _,
            options(nomem, nostack),
        );
    }
}

/// Instructions in user mode in one turn of [`system_calls`].
pub const SYSTEM_CALL_TURN: u64 = 4;

/// Calls `getppid` this many times.
pub fn system_calls(calls: u64) {
    const GETPPID: u32 = 110;
    // SAFETY: the call touches no memory, and writes only the named registers.
    unsafe {
        asm!(
            "2: mov eax, {number}",
            "syscall",
            "dec {calls}",
            "jnz 2b",
            number = const GETPPID,
            calls = inout(reg) calls.max(1) => _,
            out("rax") _,
            out("rcx") _,
            out("r11") _,
            options(nomem, nostack),
        );
    }
}

/// Runs a loop that flushes its own code from every cache. A turn has four instructions.
pub fn fetch_from_memory(turns: u64) {
    // SAFETY: flushing needs only read access to the code, and changes no contents.
    unsafe {
        asm!(
            "lea rsi, [rip + 2f]",
            "2: clflush [rsi]",
            "mfence",
            "dec {turns}",
            "jnz 2b",
            out("rsi") _,
            turns = inout(reg) turns.max(1) => _,
            options(readonly, nostack),
        );
    }
}

/// Stores to `word` `turns` times, past the caches. A turn has three instructions.
pub fn store_streaming(word: &mut u64, turns: u64) {
    // SAFETY: the only memory written is `word`, and the fence orders the stores before later
    // accesses.
    unsafe {
        asm!(
            "2: movnti [rsi], rcx",
            "dec rcx",
            "jnz 2b",
            "sfence",
            in("rsi") word,
            inout("rcx") turns.max(1) => _,
            options(nostack),
        );
    }
}

/// Reads a counter. The process dies of SIGSEGV if it has no mapped event, or there is no such
/// counter.
pub fn rdpmc(number: u32) -> u64 {
    let (low, high): (u64, u64);
    // SAFETY: the instruction writes only these two registers.
    unsafe {
        asm!("rdpmc", in("ecx") number, out("rax") low, out("rdx") high, options(nostack, preserves_flags))
    };
    high << 32 | low
}

/// Whether `a < b`, with an `rdpmc` between the comparison and the use of its flags.
pub fn less_across_rdpmc(number: u32, a: u64, b: u64) -> bool {
    let less: u8;
    // SAFETY: only the named registers and the flags are written.
    unsafe {
        asm!(
            // Leaves flags of another kind behind, in a block of its own, for an emulator to mix
            // up.
            "add {a}, 0",
            "jmp 2f",
            "2: cmp {a}, {b}",
            "rdpmc",
            "setb {less}",
            a = inout(reg) a => _,
            b = in(reg) b,
            less = out(reg_byte) less,
            in("ecx") number,
            out("rax") _,
            out("rdx") _,
            options(nostack),
        );
    }
    less == 1
}

/// Reads the time-stamp counter.
pub fn rdtsc() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}
