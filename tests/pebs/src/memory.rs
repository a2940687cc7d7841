//! Precise samples of loads and stores, as `perf mem` takes them.

use crate::support::*;
use harness::prelude::*;
use needs::IntelCore::{self, *};
use workload::x86::load_from_memory;

/// `MEM_INST_RETIRED.ALL_LOADS` and `.ALL_STORES`.
const ALL_LOADS: u64 = 0x81d0;
const ALL_STORES: u64 = 0x82d0;
/// `MEM_TRANS_RETIRED.LOAD_LATENCY` and `.STORE_SAMPLE`, and Gracemont's events for the same.
const LOAD_LATENCY: u64 = 0x01cd;
const STORE_LATENCY: u64 = 0x02cd;
const SMALL_LOAD_LATENCY: u64 = 0x05d0;
const SMALL_STORE_LATENCY: u64 = 0x06d0;
/// Golden Cove needs this event beside that of load latency, or its data source is wrong.
const MEM_LOADS_AUX: u64 = 0x8203;

/// `mem_op` of `union perf_mem_data_src`.
#[derive(Debug, PartialEq)]
enum Operation {
    Load,
    Store,
    /// `PERF_MEM_OP_NA`, as for an event whose records have no valid source.
    Unknown,
    Other(u64),
}
use Operation::*;

fn operation(data_src: Option<u64>) -> Operation {
    match data_src.unwrap_or(0) & 0x1f {
        0x01 => Unknown,
        0x02 => Load,
        0x04 => Store,
        other => Other(other),
    }
}

fn lion_cove(host: &Host) -> Gate {
    intel_core(host, &[LionCove])
}

fn big_core(host: &Host) -> Gate {
    intel_core(host, &[GoldenCove, Haswell, Broadwell, Skylake, IceLake])
}

/// A sample of a load or a store has that instruction's address, and that of its data.
#[pmu_case(pebs, known_core)]
#[test_case(ALL_LOADS => Holds)]
#[test_case(ALL_STORES => Holds)]
fn data_address(code: u64) -> Result<Holds> {
    let mut word = 0;
    let (marked, samples) = sample_loop(precise(code)?.sample(sample::ADDR), &mut word)?;
    let wanted = (
        Some(if code == ALL_LOADS { marked.load } else { marked.store }),
        Some(&raw const word as u64),
    );
    let seen = common(&samples, |sample| (sample.ip, sample.addr))?;
    ensure!(
        seen == wanted,
        "expected the instruction and the data at {wanted:x?}, but saw {seen:x?}"
    );
    Ok(Holds)
}

/// The data source tells a load from a store.
#[pmu_case(pebs)]
#[test_case(ALL_LOADS => Load.needs(big_core))]
#[test_case(ALL_STORES => Store.needs(big_core))]
#[test_case(ALL_LOADS => Unknown.since("pebs-lnc-data-source", Load).needs(lion_cove); "lion cove loads")]
#[test_case(STORE_LATENCY => Store.needs(golden_cove))]
#[test_case(SMALL_STORE_LATENCY => Store.since("pebs-small-core-stores", Load).needs(gracemont))]
fn memory_operation(code: u64) -> Result<Operation> {
    let (_, samples) = sample_loop(precise(code)?.sample(sample::DATA_SRC), &mut 0)?;
    common(&samples, |sample| operation(sample.data_src))
}

fn latency_event(threshold: u64) -> Result<Attr> {
    let is_small = matches!(IntelCore::of(host::current()), Some(Gracemont | Crestmont | Skymont));
    let attr = precise(if is_small { SMALL_LOAD_LATENCY } else { LOAD_LATENCY })?;
    Ok(attr.config1(threshold).sample(sample::ADDR | sample::DATA_SRC))
}

fn auxiliary_event() -> Result<Attr> {
    Ok(at_level(precise(MEM_LOADS_AUX)?.period(0), 0))
}

/// Whether a data source says that memory served a load, be it local or remote.
fn is_from_ram(data_src: u64) -> bool {
    /// `PERF_MEM_LVL_LOC_RAM`, `_REM_RAM1` and `_REM_RAM2`.
    const RAM_LEVELS: u64 = 0x380 << 5;
    const PERF_MEM_LVLNUM_RAM: u64 = 0xd;
    data_src & RAM_LEVELS != 0 || data_src >> 33 & 0xf == PERF_MEM_LVLNUM_RAM
}

/// Of loads that hit and loads that miss every cache, only those over the threshold are sampled.
/// Each has its latency for a weight, and most come from RAM.
#[pmu_case(pebs, known_core)]
#[test_case(sample::WEIGHT => Holds)]
#[test_case(sample::WEIGHT_STRUCT => Holds.needs(golden_cove))]
fn load_latency(weight: u64) -> Result<Holds> {
    const THRESHOLD: u64 = 64;
    // The hardware times only some loads.
    const MISSES: u64 = 20_000;
    pin()?;
    let word = Box::new(0);
    let attr = latency_event(THRESHOLD)?.period(131).sample(weight);
    let has_auxiliary = the_core_pmu()?.read("events/mem-loads-aux").is_some();
    let leader = (has_auxiliary || golden_cove(host::current()).is_ok())
        .then(|| Ok::<_, Error>(auxiliary_event()?.open(Target::SELF)?))
        .transpose()?;
    let event = match &leader {
        Some(leader) => attr.without(flag::DISABLED).open_in(leader)?,
        None => attr.open(Target::SELF)?,
    };
    let samples = samples_in_group(leader.as_ref().unwrap_or(&event), &event, || {
        run_loop(TURNS);
        load_from_memory(&word, MISSES);
    })?;
    // The struct has the cache's latency in its lower half, and the whole instruction's above that.
    let latencies = |sample: &ring::Sample| {
        sample.weight.map_or((0, 0), |full| (full & 0xffff_ffff, full >> 32 & 0xffff))
    };
    // The threshold applies to a load's whole time, so one that waits and then hits may have a
    // small cache latency.
    let missed: Vec<_> =
        samples.iter().filter(|sample| sample.addr == Some(&raw const *word as u64)).collect();
    let quick = missed.iter().filter(|sample| latencies(sample).0 <= THRESHOLD).count();
    ensure!(
        2 * quick < missed.len(),
        "{quick} of {} misses took no more than the threshold",
        missed.len()
    );
    // Only the struct tells the whole time.
    let below = samples
        .iter()
        .map(latencies)
        .find(|(cache, whole)| *whole > 0 && *cache.max(whole) < THRESHOLD);
    ensure!(
        below.is_none(),
        "a sample has the latencies {below:?}, with a threshold of {THRESHOLD}"
    );
    let from_ram = missed.iter().filter(|sample| {
        operation(sample.data_src) == Load && sample.data_src.is_some_and(is_from_ram)
    });
    ensure!(
        2 * from_ram.count() > missed.len(),
        "of {} samples of the flushed word, most are not loads from RAM",
        missed.len()
    );
    let has_both = missed.iter().all(|sample| latencies(sample).1 > 0);
    ensure!(
        has_both == (weight == sample::WEIGHT_STRUCT),
        "the instruction's latency is missing, or is where it should not be"
    );
    Ok(Holds)
}

/// On Golden Cove, load latency with a data source is refused outside a group that has the
/// auxiliary event.
#[pmu_case(basic_pebs, golden_cove)]
#[test_case(None => Refused(ENODATA); "alone")]
#[test_case(Some(0x003c) => Refused(ENODATA); "beside cycles")]
fn latency_without_auxiliary_event(leader: Option<u64>) -> Result<Answer> {
    let (attr, auxiliary) = (latency_event(64)?, auxiliary_event()?);
    let (right_leader, wrong_leader) = (
        auxiliary.open(Target::SELF)?,
        leader.map(|code| auxiliary.config(code).open(Target::SELF)).transpose()?,
    );
    Answer::beside(attr.open_in(&right_leader), || match &wrong_leader {
        Some(leader) => attr.open_in(leader),
        None => attr.open(Target::SELF),
    })
}
