//! The fields that the driver works out for a sample, held against the registers in the same
//! sample.

use crate::support::raw::{self, Raw};
use crate::support::sampling::{prepare, samples_of};
use crate::support::unit::*;
use harness::prelude::*;
use ring::Sample;
use workload::x86::{long_loop, mostly_loads, reference_loop, store_streaming};

/// Bits of OpData3.
const STORE: u64 = 1 << 1;
const L1_TLB_MISS: u64 = 1 << 2;
const CACHE_MISS: u64 = 1 << 7;
const UNCACHED_OR_LOCKED: u64 = 1 << 14 | 1 << 15;
const L2_MISS: u64 = 1 << 20;
/// In OpData2: the source, with its high bits and the bit for a remote node.
const SOURCE: u64 = 0b1101_0111;
const LOCAL_DRAM: u64 = 3;

/// The fields of `union perf_mem_data_src` that the rows know the right value of.
#[derive(Debug, PartialEq)]
struct Source {
    operation: u64,
    level: Hex,
    lock: u64,
    tlb: Hex,
}

impl Source {
    fn of(word: u64) -> Self {
        Self {
            operation: word & 0x1f,
            level: Hex(word >> 5 & 0x3fff),
            lock: word >> 24 & 3,
            tlb: Hex(word >> 26 & 0x7f),
        }
    }

    /// An access that is not locked, and hits the first TLB.
    const fn plain(operation: u64, level: u64) -> Self {
        const NOT_LOCKED: u64 = 1;
        const L1_TLB_HIT: u64 = 0x0a;
        Self { operation, level: Hex(level), lock: NOT_LOCKED, tlb: Hex(L1_TLB_HIT) }
    }
}

/// `PERF_MEM_OP_LOAD` and `_STORE`.
const OF_LOAD: u64 = 0x02;
const OF_STORE: u64 = 0x04;
/// `PERF_MEM_LVL_HIT` with `_L1`, and with `_LOC_RAM`.
const L1_HIT: u64 = 0x0a;
const RAM_HIT: u64 = 0x82;

#[derive(Clone, Copy, PartialEq)]
enum Access {
    LoadThatHits,
    LoadFromMemory,
    StoreThatHits,
}
use Access::*;

impl Access {
    /// Whether the registers tell of such an access, with nothing else of note about it.
    fn is_in(self, raw: &Raw) -> bool {
        let (data3, valid) = (raw.word(raw::OP_DATA3), raw::LINEAR_VALID | raw::PHYSICAL_VALID);
        let is_plain = data3 & (valid | L1_TLB_MISS | UNCACHED_OR_LOCKED) == valid;
        let is_from_memory = data3 & (CACHE_MISS | L2_MISS) == CACHE_MISS | L2_MISS
            && raw.word(raw::OP_DATA2) & SOURCE == LOCAL_DRAM;
        is_plain
            && match self {
                LoadThatHits => raw.is_load() && data3 & CACHE_MISS == 0,
                LoadFromMemory => raw.is_load() && is_from_memory && !is_misreported(data3),
                StoreThatHits => !raw.is_load() && data3 & (STORE | CACHE_MISS) == STORE,
            }
    }

    /// A sample of such an access in user mode.
    fn sample(self, fields: u64) -> Result<(Sample, Raw)> {
        let (mut word, memory) = (Box::new(0), workload::Pages::new(1)?);
        let work = || match self {
            LoadThatHits => (0..64).for_each(|_| reference_loop(&memory, 64)),
            LoadFromMemory => mostly_loads(&word, 64),
            StoreThatHits => (0..64).for_each(|_| {
                store_streaming(&mut word, 32);
                memory.touch(0..1);
            }),
        };
        let attr = Op.event()?.period(0x4fd0).sample(sample::RAW | fields);
        for sample in samples_of(attr, prepare(Op)?, 128, work)? {
            let raw = Raw::of(&sample)?;
            if sample.in_user_mode() && self.is_in(&raw) {
                return Ok((sample, raw));
            }
        }
        Err(unlucky("the hardware tagged no access of the kind"))
    }
}

/// Erratum 1293: for a prefetch, or a miss that another has started, Zen 3 gives no valid source.
fn is_misreported(data3: u64) -> bool {
    const NO_MAB_OR_PREFETCH: u64 = 1 << 16 | 1 << 21;
    data3 & NO_MAB_OR_PREFETCH != 0
}

/// The driver decodes samples. Only a sample can show that, which `describes_load` does.
fn decodes(host: &Host) -> Gate {
    raw::safe_to_record(host, Op)?;
    let is_recent = host.version.is_none_or(|version| (version.major, version.minor) >= (6, 1));
    require(is_recent, "the driver does not decode IBS samples", "boot 6.1 or later")
}

fn zen4_sources(host: &Host) -> Gate {
    has(host, ZEN4)
}

fn older_sources(host: &Host) -> Gate {
    lacks(host, ZEN4)
}

/// The data source tells the operation, where the data was found, and how its address was
/// translated.
#[pmu_case(ibs(Op), system_wide, decodes)]
#[test_case(LoadThatHits => Source::plain(OF_LOAD, L1_HIT))]
#[test_case(StoreThatHits => Source::plain(OF_STORE, L1_HIT))]
#[test_case(LoadFromMemory => Source::plain(OF_LOAD, RAM_HIT).needs(zen4_sources))]
#[test_case(LoadFromMemory => Source::plain(OF_LOAD, RAM_HIT).needs(older_sources); "load from memory before zen4")]
fn data_source(access: Access) -> Result<Source> {
    Ok(Source::of(access.sample(sample::DATA_SRC)?.0.data_src.unwrap_or(0)))
}

/// Both addresses are those in the registers, and the weight is the latency of a load that missed,
/// and else zero.
#[pmu_case(ibs(Op), system_wide, decodes)]
#[test_case(LoadFromMemory, sample::WEIGHT => Holds)]
#[test_case(LoadFromMemory, sample::WEIGHT_STRUCT => Holds)]
#[test_case(StoreThatHits, sample::WEIGHT => Holds)]
fn addresses_and_weight(access: Access, layout: u64) -> Result<Holds> {
    let (sample, raw) = access.sample(sample::ADDR | sample::PHYS_ADDR | layout)?;
    let (latency, tag_to_retire) =
        (raw.word(raw::OP_DATA3) >> 32 & 0xffff, raw.word(raw::OP_DATA) >> 16 & 0xffff);
    let weight = match (access, layout) {
        (LoadFromMemory, sample::WEIGHT) => latency,
        (LoadFromMemory, _) => latency | tag_to_retire << 32,
        _ => 0,
    };
    let wanted = [raw.word(raw::DATA_LINEAR), raw.word(raw::DATA_PHYSICAL), weight].map(Some);
    let seen = [sample.addr, sample.phys_addr, sample.weight];
    ensure!(seen == wanted, "expected the addresses and weight {wanted:x?}, but saw {seen:x?}");
    Ok(Holds)
}

/// The driver reads the registers that a field needs, even if nothing else asks for them. The
/// result is whether any sample of a loop of loads has that field right.
#[pmu_case(ibs(Op), system_wide, decodes)]
#[whether("a sample has the field right")]
#[test_case(sample::ADDR => true)]
#[test_case(sample::DATA_SRC => true)]
fn decoded_alone(field: u64) -> Result<bool> {
    let memory = workload::Pages::new(1)?;
    let attr = Op.event()?.period(0x4fd0).sample(field);
    let samples =
        samples_of(attr, prepare(Op)?, 128, || (0..64).for_each(|_| reference_loop(&memory, 64)))?;
    let is_right = |sample: &Sample| {
        sample.addr.is_some_and(|at| memory.contains(at))
            || sample.data_src.map(Source::of) == Some(Source::plain(OF_LOAD, L1_HIT))
    };
    Ok(samples.iter().any(is_right))
}

/// The bits of `config` are those of the control register. The result is the register's own at a
/// sample.
#[pmu_case(ibs(unit), system_wide, raw::safe_to_record(unit))]
#[test_case(Fetch, 0 => Hex(0))]
#[test_case(Fetch, 1 << 57 => Hex(1 << 57); "fetch rand_en")]
#[test_case(Op, 0 => Hex(0))]
#[test_case(Op, 1 << 19 => Hex(1 << 19).needs(|host| has(host, OP_COUNTING)); "op cnt_ctl")]
fn control_bits(unit: Unit, config: u64) -> Result<Hex> {
    let options: u64 = if unit == Fetch { 1 << 57 | 1 << 59 } else { 1 << 16 | 1 << 19 | 1 << 63 };
    let samples =
        samples_of(unit.calm()?.config(config).sample(sample::RAW), prepare(unit)?, 2, || {
            long_loop(CALM_PERIOD)
        })?;
    Ok(Hex(Raw::of(&samples[1])?.word(raw::CONTROL) & options))
}

/// A sample can carry the task's registers, its stack and its call chain.
#[pmu_case(ibs(Op), system_wide)]
#[test_case(=> Holds)]
fn interrupted_state() -> Result<Holds> {
    const STACK_POINTER: u64 = 1 << 7;
    const USER_CONTEXT: u64 = -512i64 as u64;
    let fields = sample::TID | sample::REGS_USER | sample::STACK_USER | sample::CALLCHAIN;
    let attr = Op
        .calm()?
        .sample(fields)
        .regs_user(STACK_POINTER)
        .stack_user(64)
        .with(flag::EXCLUDE_CALLCHAIN_KERNEL);
    let near_the_stack = &raw const attr as u64;
    let mut samples = samples_of(attr.max_stack(1), prepare(Op)?, 16, || long_loop(CALM_PERIOD))?;
    samples.retain(|sample| sample.task.is_some_and(|(pid, _)| pid == std::process::id()));
    let sample = samples.last().ok_or_else(|| unlucky("every sample was of another task"))?;
    let is_on_stack = matches!(sample.regs_user.as_deref(), Some([stack]) if stack.abs_diff(near_the_stack) < 1 << 20);
    let has_dump = sample.stack_user.as_ref().is_some_and(|dump| dump.len() == 64);
    ensure!(
        is_on_stack
            && has_dump
            && matches!(sample.callchain.as_deref(), Some([USER_CONTEXT, 1..=u64::MAX])),
        "saw {sample:x?}"
    );
    Ok(Holds)
}

/// A call chain starts where the interrupt came, which goes with the stack, and not at the tagged
/// op.
///
/// The result is whether that differs from the sample's address in any sample.
#[pmu_case(ibs(Op), system_wide)]
#[whether("a chain starts elsewhere than at the tagged op")]
#[test_case(=> true.since("ibs-callchain-regs", false))]
fn callchain_of_interrupt() -> Result<bool> {
    let attr = Op.event()?.period(0x4fd0).sample(sample::IP | sample::CALLCHAIN).max_stack(1);
    let samples = samples_of(attr, prepare(Op)?, 64, || workload::enter_kernel(20))?;
    Ok(samples
        .iter()
        .any(|sample| matches!(sample.callchain.as_deref(), Some([_, first, ..]) if Some(*first) != sample.ip)))
}
