//! The records of Intel's precise event-based sampling, and the buffer that they go into.

use super::branch_stack::Entry;
use super::counters::{FIRST_FIXED, bits};
use crate::unit::{Cpu, Instruction, Registers, bit};

/// Offsets in `struct debug_store`.
const PEBS_INDEX: u64 = 40;
const PEBS_ABSOLUTE_MAXIMUM: u64 = 48;
const PEBS_INTERRUPT_THRESHOLD: u64 = 56;
const PEBS_EVENT_RESET: u64 = 64;
/// The fixed counters' reset values follow those of this many general ones, before format 5.
const MAX_PEBS_EVENTS_FMT4: usize = 8;
const MAX_PEBS_EVENTS: usize = 32;

const PEBS_DATACFG_MEMINFO: u64 = bit(0);
const PEBS_DATACFG_GP: u64 = bit(1);
const PEBS_DATACFG_XMMS: u64 = bit(2);
const PEBS_DATACFG_LBRS: u64 = bit(3);
const PEBS_DATACFG_CNTR: u64 = bit(4);
const PEBS_DATACFG_METRICS: u64 = bit(5);
const PEBS_DATACFG_LBR_SHIFT: u32 = 24;
const PEBS_DATACFG_CNTR_SHIFT: u32 = 32;
const PEBS_DATACFG_FIX_SHIFT: u32 = 48;

/// Where an access was served from, and how many cycles it took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Service {
    data_source: u64,
    pub latency: u64,
}

pub const FROM_L1: Service = Service { data_source: 0x1, latency: 5 };
pub fn from_local_ram(data_source: u64) -> Service {
    Service { data_source, latency: 240 }
}

/// The event that a record is about.
#[derive(Clone, Copy, Debug)]
pub struct Cause {
    pub counter: usize,
    pub instruction: Instruction,
    /// Set for the events of loads and stores.
    pub service: Option<Service>,
}

impl Cause {
    fn data_address(&self) -> u64 {
        self.service.and(self.instruction.data).and_then(|data| data.linear).unwrap_or(0)
    }
}

/// `struct pebs_record_hsw`, or in format 3 `struct pebs_record_skl`.
pub fn basic_record(cause: Cause, registers: &Registers, format: u64) -> Vec<u64> {
    const NO_TRANSACTION: u64 = 0;
    let [ax, cx, dx, bx, sp, bp, si, di, numbered @ ..] = registers.general;
    let Service { data_source, latency } = cause.service.unwrap_or_default();
    let mut words =
        vec![registers.flags, cause.instruction.next_rip, ax, bx, cx, dx, si, di, bp, sp];
    words.extend(numbered);
    words.extend([1 << cause.counter, cause.data_address(), data_source, latency]);
    words.extend([cause.instruction.rip, NO_TRANSACTION]);
    words.extend((format == 3).then_some(registers.time_stamp));
    words
}

/// How many branches a record has with this `MSR_PEBS_DATA_CFG`.
pub fn branches_wanted(data_config: u64) -> usize {
    if data_config & PEBS_DATACFG_LBRS == 0 {
        0
    } else {
        (data_config >> PEBS_DATACFG_LBR_SHIFT & 0xff) as usize + 1
    }
}

/// `struct pebs_cntr_header` and the values that follow it, in format 6. `value_of` gives that of
/// a counter, and `metrics` are the slots and `MSR_PERF_METRICS`.
pub fn snapshot(data_config: u64, value_of: impl Fn(usize) -> u64, metrics: [u64; 2]) -> Vec<u64> {
    const INTEL_CNTR_METRICS: u64 = 3;
    let (has_counters, has_metrics) =
        (data_config & PEBS_DATACFG_CNTR != 0, data_config & PEBS_DATACFG_METRICS != 0);
    if !has_counters && !has_metrics {
        return vec![];
    }
    let general = data_config >> PEBS_DATACFG_CNTR_SHIFT & 0xffff;
    let fixed = data_config >> PEBS_DATACFG_FIX_SHIFT & 0xff;
    let counters = if has_counters { general | fixed << FIRST_FIXED } else { 0 };
    let mut words = vec![counters, if has_metrics { INTEL_CNTR_METRICS } else { 0 }];
    words.extend(bits(counters).map(value_of));
    words.extend(metrics.into_iter().filter(|_| has_metrics));
    words
}

/// `struct pebs_basic`, followed by the groups that `data_config` asks for.
pub fn adaptive_record(
    cause: Cause,
    registers: &Registers,
    data_config: u64,
    splits_latency: bool,
    branches: &[Entry],
    snapshot: &[u64],
) -> Vec<u64> {
    /// What an instruction takes beyond its access to the cache.
    const DISPATCH_CYCLES: u64 = 2;
    const NO_TRANSACTION: u64 = 0;
    let mut words = vec![
        data_config & 0xffff_ffff,
        cause.instruction.rip,
        1 << cause.counter,
        registers.time_stamp,
    ];
    if data_config & PEBS_DATACFG_MEMINFO != 0 {
        let Service { data_source, latency } = cause.service.unwrap_or_default();
        let is_split = splits_latency && cause.service.is_some();
        let latencies =
            if is_split { latency << 32 | (latency + DISPATCH_CYCLES) } else { latency };
        words.extend([cause.data_address(), data_source, latencies, NO_TRANSACTION]);
    }
    if data_config & PEBS_DATACFG_GP != 0 {
        words.extend([registers.flags, cause.instruction.next_rip]);
        words.extend(registers.general);
    }
    if data_config & PEBS_DATACFG_XMMS != 0 {
        words.extend(registers.xmm.iter().flat_map(|xmm| [*xmm as u64, (xmm >> 64) as u64]));
    }
    words.extend(branches.iter().flat_map(|entry| [entry.from, entry.to, entry.info]));
    words.extend(snapshot);
    words[0] |= (8 * words.len() as u64) << 48;
    words
}

/// Appends a record if there is room for it. Returns whether the buffer has reached its threshold.
pub fn append(record: &[u64], ds_area: u64, cpu: &mut dyn Cpu) -> Option<bool> {
    let index = cpu.load(ds_area + PEBS_INDEX)?;
    let end = index + 8 * record.len() as u64;
    if end > cpu.load(ds_area + PEBS_ABSOLUTE_MAXIMUM)? {
        return Some(true);
    }
    cpu.store(index, record);
    cpu.store(ds_area + PEBS_INDEX, &[end]);
    Some(end >= cpu.load(ds_area + PEBS_INTERRUPT_THRESHOLD)?)
}

/// What a counter starts from after its record.
pub fn reset_value(counter: usize, format: u64, ds_area: u64, cpu: &mut dyn Cpu) -> u64 {
    let first_fixed = if format < 5 { MAX_PEBS_EVENTS_FMT4 } else { MAX_PEBS_EVENTS };
    let place = counter.checked_sub(FIRST_FIXED).map_or(counter, |fixed| first_fixed + fixed);
    cpu.load(ds_area + PEBS_EVENT_RESET + 8 * place as u64).unwrap_or(0)
}
