//! Reads Arm's counters from user mode, and in the lab the registers that only a kernel may.

/// The number of `PMCCNTR_EL0` among the counters.
pub const CYCLE_COUNTER: u32 = 31;

/// Reads counter `number`. Without the kernel's leave, that raises SIGILL.
///
/// # Panics
///
/// If there can be no such counter, and on any architecture but AArch64.
#[cfg(target_arch = "aarch64")]
pub fn read_counter(number: u32) -> u64 {
    // The counter is part of the instruction. `PMSELR_EL0` could choose it instead, but a context
    // switch may clear that.
    macro_rules! read_one_of {
        ($($n:literal)*) => {{
            let value;
            // SAFETY: the instruction changes only its own register, or else raises SIGILL.
            unsafe {
                match number {
                    $($n => std::arch::asm!("isb", concat!("mrs {}, pmevcntr", $n, "_el0"), out(reg) value),)*
                    CYCLE_COUNTER => std::arch::asm!("isb", "mrs {}, pmccntr_el0", out(reg) value),
                    _ => panic!("there is no counter {number}"),
                }
            }
            value
        }};
    }
    os::trace::other(|| format!("reads counter {number} with mrs"));
    read_one_of!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30)
}

/// Stands in for that, so that Arm's rows compile everywhere. Their requirements keep them from
/// running.
#[cfg(not(target_arch = "aarch64"))]
pub fn read_counter(_: u32) -> u64 {
    unreachable!("an Arm row ran on another architecture")
}

/// What the kernel last wrote to a register of this CPU's PMU. Only the lab's plugin answers.
#[cfg(target_arch = "aarch64")]
pub fn last_written(register: cpu::arm::Register) -> Option<u64> {
    let (value, mut key): (u64, u64);
    key = u64::from_be_bytes(*b"pmucheck");
    // SAFETY: the instruction does nothing, and the plugin changes only x1 and x2 in front of it.
    unsafe {
        std::arch::asm!(
            "eor xzr, x0, x1",
            in("x0") u64::from(register.0),
            out("x1") value,
            inout("x2") key,
            options(nostack),
        );
    }
    (key == 0).then_some(value)
}

/// Nothing answers on another architecture.
#[cfg(not(target_arch = "aarch64"))]
pub fn last_written(_: cpu::arm::Register) -> Option<u64> {
    None
}
