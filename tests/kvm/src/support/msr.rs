//! A guest's registers and their bits, by the kernel's names.

pub use cpu::msr::*;

pub use cpu::msr::{
    MSR_AMD64_PERF_CNTR_GLOBAL_CTL as GLOBAL_CTL,
    MSR_AMD64_PERF_CNTR_GLOBAL_STATUS as GLOBAL_STATUS,
    MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_CLR as GLOBAL_STATUS_CLR,
    MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_SET as GLOBAL_STATUS_SET,
};

/// Bits of a select register: `ARCH_PERFMON_EVENTSEL_` and the name.
pub const USR: u64 = 1 << 16;
pub const OS: u64 = 1 << 17;
pub const INT: u64 = 1 << 20;
pub const ENABLE: u64 = 1 << 22;
/// These two are `AMD64_EVENTSEL_` and the name.
pub const GUESTONLY: u64 = 1 << 40;
pub const HOSTONLY: u64 = 1 << 41;
/// Enabled in both rings.
pub const ON: u64 = ENABLE | USR | OS;

/// Events, laid out as in a select register.
pub const CYCLES: u64 = 0x76;
pub const INSTRUCTIONS: u64 = 0xc0;
pub const BRANCHES: u64 = 0xc2;
/// `ls_dispatch`, with two of its unit masks.
pub const LOADS: u64 = 0x0129;
pub const STORES: u64 = 0x0229;
/// Bits 35:32 hold bits 11:8 of the event.
pub const EVENT_BIT_8: u64 = 1 << 32;

pub const COUNTER_MASK: u64 = (1 << 48) - 1;

/// The value from which a counter overflows after `events`.
pub fn short_of_overflow(events: u64) -> u64 {
    events.wrapping_neg() & COUNTER_MASK
}

/// A counter, by the bank of MSRs through which it is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Legacy(u32),
    Core(u32),
}

pub use Counter::*;

/// Where any counter will do. Every AMD processor has these three.
pub const FIRST: Counter = Legacy(0);
pub const SECOND: Counter = Legacy(1);
pub const THIRD: Counter = Legacy(2);

impl Counter {
    pub fn index(self) -> u32 {
        let (Legacy(index) | Core(index)) = self;
        index
    }

    pub fn select(self) -> u32 {
        match self {
            Legacy(index) => MSR_K7_EVNTSEL0 + index,
            Core(index) => MSR_F15H_PERF_CTL + 2 * index,
        }
    }

    pub fn count(self) -> u32 {
        match self {
            Legacy(index) => MSR_K7_PERFCTR0 + index,
            Core(index) => MSR_F15H_PERF_CTR + 2 * index,
        }
    }
}

/// Whether an MSR is one of AMD's core PMU.
pub fn is_of_the_pmu(msr: u32) -> bool {
    [(MSR_K7_EVNTSEL0, 8), (MSR_F15H_PERF_CTL, 12), (GLOBAL_STATUS, 4)]
        .iter()
        .any(|(first, count)| (*first..first + count).contains(&msr))
}
