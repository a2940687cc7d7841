//! Intel's branch trace store, which writes every taken branch to memory.

use crate::unit::{Branch, Cpu, bit, is_user_address};

const DEBUGCTLMSR_TR: u64 = bit(6);
const DEBUGCTLMSR_BTS: u64 = bit(7);
const DEBUGCTLMSR_BTINT: u64 = bit(8);
const DEBUGCTLMSR_BTS_OFF_OS: u64 = bit(9);
const DEBUGCTLMSR_BTS_OFF_USR: u64 = bit(10);

/// Offsets in `struct debug_store`.
const BTS_BUFFER_BASE: u64 = 0;
const BTS_INDEX: u64 = 8;
const BTS_ABSOLUTE_MAXIMUM: u64 = 16;
const BTS_INTERRUPT_THRESHOLD: u64 = 24;

const RECORD_BYTES: u64 = 24;
const PREDICTED: u64 = bit(4);
/// Microcode writes each record, which takes tens of cycles. So few branches fit into the skid of
/// an interrupt.
const RECORD_TIME: u64 = 30;

pub fn is_on(debugctl: u64) -> bool {
    debugctl & DEBUGCTLMSR_TR != 0 && debugctl & DEBUGCTLMSR_BTS != 0
}

/// Returns whether the buffer has reached its threshold, or `None` if the branch is not stored.
pub fn record(branch: Branch, debugctl: u64, ds_area: u64, cpu: &mut dyn Cpu) -> Option<bool> {
    let off =
        if is_user_address(branch.to) { DEBUGCTLMSR_BTS_OFF_USR } else { DEBUGCTLMSR_BTS_OFF_OS };
    if !is_on(debugctl) || debugctl & off != 0 {
        return None;
    }
    let mut index = cpu.load(ds_area + BTS_INDEX)?;
    if index + RECORD_BYTES > cpu.load(ds_area + BTS_ABSOLUTE_MAXIMUM)? {
        // Only a buffer that does not interrupt is circular.
        index =
            cpu.load(ds_area + BTS_BUFFER_BASE).filter(|_| debugctl & DEBUGCTLMSR_BTINT == 0)?;
    }
    cpu.stall(RECORD_TIME);
    cpu.store(index, &[branch.from, branch.to, PREDICTED]);
    cpu.store(ds_area + BTS_INDEX, &[index + RECORD_BYTES]);
    Some(index + RECORD_BYTES >= cpu.load(ds_area + BTS_INTERRUPT_THRESHOLD)?)
}
