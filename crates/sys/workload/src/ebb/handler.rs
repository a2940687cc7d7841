use crate::ebb::register::{BESCR_GE, Register, mmcr0};
use crate::ppc::{NOP, RFEBB, SP, addi, ld, mfspr, mtspr, std, stdu};
use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, Ordering};

/// A PMU alert causes a branch.
const BESCR_PME: u64 = 1 << 32;
/// A counter overflows when it turns negative.
const OVERFLOW: u64 = 0x8000_0000;

/// What the handler reads and writes. It finds this through TAR, which compilers leave alone.
#[repr(C)]
struct State {
    taken: AtomicU64,
    pmc1: AtomicU64,
    mmcr0: u64,
    bescr: AtomicU64,
}

static STATE: State = State {
    taken: AtomicU64::new(0),
    pmc1: AtomicU64::new(0),
    mmcr0: mmcr0::PMAE,
    bescr: AtomicU64::new(0),
};

/// Who starts the next period after a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rearm {
    /// The handler reloads PMC1, as real programs do.
    InHandler,
    /// The handler touches no PMU register, and the caller calls [`arm`] again.
    ByCaller,
}

/// The hardware enters this between any two instructions with nothing saved. It uses r3 and r4 and
/// nothing else.
const fn handler(rearm: Rearm) -> [u32; 17] {
    /// Steps over the 512 bytes that the interrupted code may be using below its stack pointer.
    const FRAME: i16 = 560;
    const STATE: u32 = 3;
    const VALUE: u32 = 4;
    const fn pmu_write(rearm: Rearm, register: Register) -> u32 {
        if matches!(rearm, Rearm::InHandler) { mtspr(register as u32, VALUE) } else { NOP }
    }
    [
        stdu(SP, -FRAME, SP),
        std(STATE, 32, SP),
        std(VALUE, 40, SP),
        mfspr(STATE, Register::Tar as u32),
        ld(VALUE, offset_of!(State, taken) as i16, STATE),
        addi(VALUE, VALUE, 1),
        std(VALUE, offset_of!(State, taken) as i16, STATE),
        ld(VALUE, offset_of!(State, pmc1) as i16, STATE),
        pmu_write(rearm, Register::Pmc1),
        // BESCR is written whole: QEMU ignores its set and reset aliases.
        ld(VALUE, offset_of!(State, bescr) as i16, STATE),
        mtspr(Register::Bescr as u32, VALUE),
        ld(VALUE, offset_of!(State, mmcr0) as i16, STATE),
        pmu_write(rearm, Register::Mmcr0),
        ld(VALUE, 40, SP),
        ld(STATE, 32, SP),
        addi(SP, SP, FRAME),
        RFEBB,
    ]
}

#[unsafe(link_section = ".text.pmucheck_ebb")]
static HANDLERS: [[u32; 17]; 2] = [handler(Rearm::InHandler), handler(Rearm::ByCaller)];

/// Has this thread take a branch after `period` more events on `counter`, and unfreezes the
/// counters.
///
/// The thread's EBB event must be on the PMU. [`Rearm::InHandler`] serves PMC1 only.
pub fn arm(counter: Register, period: u32, rearm: Rearm) {
    let start = OVERFLOW - u64::from(period).min(OVERFLOW);
    Register::Ebbhr.write(HANDLERS[rearm as usize].as_ptr() as u64);
    Register::Tar.write(&raw const STATE as u64);
    STATE.pmc1.store(start, Ordering::Relaxed);
    STATE.bescr.store(if rearm == Rearm::InHandler { BESCR_PME } else { 0 }, Ordering::Relaxed);
    Register::Mmcr0.write(mmcr0::FC);
    counter.write(start);
    // SAFETY: the handler and its state are in place, and both are static.
    unsafe { Register::Bescr.write_unchecked(BESCR_GE | BESCR_PME) };
    Register::Mmcr0.write(mmcr0::PMAE);
}

/// Turns branches off for this thread.
pub fn disarm() {
    Register::Bescr.write(0);
}

/// How many branches this process has taken.
pub fn taken() -> u64 {
    STATE.taken.load(Ordering::Relaxed)
}
