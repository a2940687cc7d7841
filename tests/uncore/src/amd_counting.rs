//! What AMD's uncore counters count, and how the driver reads them.

use crate::support::amd::*;
use cpu::msr::*;
use harness::prelude::*;
use msr_dev::{Restore, SavedMsrs};
use workload::spin;

/// Events that together see a miss wherever its line is, each with the CPU to open it on.
fn events_for_any_line(unit: Unit, cpu: usize) -> Result<Vec<(Attr, usize)>> {
    let attr = unit.event()?;
    Ok(match unit {
        L3 => vec![(attr, cpu)],
        Fabric => (0..12).map(|channel| (attr.config(read_beats(channel)), cpu)).collect(),
        MemoryController => {
            let controllers =
                host::current().pmus.iter().filter(|pmu| pmu.name.starts_with("amd_umc_"));
            let on_its_cpu = |pmu: &Pmu| {
                Some((
                    Attr { kind: pmu.kind, ..attr.config(MEMORY_READS) },
                    *pmu.cpus("cpumask")?.first()?,
                ))
            };
            controllers.filter_map(on_its_cpu).collect()
        }
    })
}

/// Each event, with what it counts of misses on `word`, the busiest last.
fn count_misses(unit: Unit, word: &u64) -> Result<Vec<(u64, Attr)>> {
    let wanted = events_for_any_line(unit, unit.pin()?.cpu as usize)?;
    let events = wanted
        .iter()
        .map(|(attr, cpu)| attr.open(Target::cpu(*cpu)))
        .collect::<Result<Vec<_>, _>>()?;
    miss(word);
    let mut counts = events
        .iter()
        .map(|event| Ok((undisturbed_count(event)?, *event.attr())))
        .collect::<Result<Vec<_>>>()?;
    counts.sort_by_key(|(count, _)| *count);
    Ok(counts)
}

/// A load of a flushed line misses the L3, crosses the fabric, and is read from memory. Other cores
/// only add to that.
#[pmu_case(amd_uncore(unit))]
#[test_case(L3 => MISSES / 2..)]
#[test_case(Fabric => MISSES / 2..)]
#[test_case(MemoryController => MISSES / 2..)]
fn amd_misses(unit: Unit) -> Result<u64> {
    unit.pin()?;
    Ok(count_misses(unit, &Box::new(0))?.iter().map(|(count, _)| count).sum())
}

/// Each counter counts, and is read by its own number. The result is how many of a full group agree
/// with its leader.
#[pmu_case(amd_uncore(unit))]
#[test_case(L3, 6 => 6)]
#[test_case(Fabric, 16 => 16)]
#[test_case(MemoryController, 4 => 4)]
fn amd_every_counter(unit: Unit, counters: usize) -> Result<usize> {
    let (target, word) = (unit.pin()?, Box::new(0));
    let attr = if unit == Fabric {
        count_misses(unit, &word)?.pop().context("no channel")?.1
    } else {
        unit.event()?
    };
    let leader = attr.with(flag::DISABLED).open(target)?;
    let siblings = (1..counters).map(|_| attr.open_in(&leader)).collect::<Result<Vec<_>, _>>()?;
    // The counters start one after another, so the work must be long beside that.
    leader.during(|| (miss(&word), spin(10_000_000)))?;
    let first = undisturbed_count(&leader)?;
    ensure!(first >= MISSES / 2, "the leader counted only {first}");
    let counts = siblings.iter().map(undisturbed_count).collect::<Result<Vec<_>>>()?;
    Ok(1 + counts.iter().filter(|count| count.abs_diff(first) <= first / 4).count())
}

/// An event that is disabled keeps its count, and goes on from there.
#[pmu_case(amd_uncore(unit))]
#[test_case(L3 => Holds)]
#[test_case(MemoryController => Holds)]
fn amd_disabled(unit: Unit) -> Result<Holds> {
    let (target, word) = (unit.pin()?, Box::new(0));
    let event = unit.event()?.with(flag::DISABLED).open(target)?;
    event.during(|| miss(&word))?;
    let first = undisturbed_count(&event)?;
    // Another event takes the counter meanwhile, and leaves its own count there.
    unit.event()?.with(flag::DISABLED).open(target)?.during(|| (0..4).for_each(|_| miss(&word)))?;
    let between = event.count()?;
    event.during(|| miss(&word))?;
    let second = undisturbed_count(&event)?;
    ensure!(
        first >= MISSES / 2 && between == first && second >= first + MISSES / 2,
        "it read {first}, {between} and {second}"
    );
    Ok(Holds)
}

/// What an event gains of `work`, once its counter has been put just below its maximum and it has
/// been read.
fn gain_near_maximum(unit: Unit, first_counter: u32, work: impl FnOnce()) -> Result<u64> {
    let target = unit.pin()?;
    let saved = SavedMsrs::take(target.cpu as usize, &[Restore::Plain(first_counter)])?;
    let event = unit.event()?.open(target)?;
    if saved.read(first_counter - 1)? == 0 {
        return Err(counter_taken("the event is not on the first counter"));
    }
    saved.write(first_counter, (1 << 48) - if unit == L3 { 1000 } else { 1_000_000 })?;
    let before = undisturbed_count(&event)?;
    work();
    Ok(undisturbed_count(&event)?.wrapping_sub(before))
}

/// An L3 counter has 48 bits, and its wrap is no gap in the count.
#[pmu_case(amd_uncore(L3), disposable, msr_writes)]
#[test_case(=> MISSES / 2..=1 << 31)]
fn amd_l3_wrap() -> Result<u64> {
    gain_near_maximum(L3, MSR_F16H_L2I_PERF_CTR, || miss(&0))
}

/// A memory controller's counter stops at its maximum, so the driver resets one that is past half
/// way.
#[pmu_case(amd_uncore(MemoryController), disposable, msr_writes)]
#[test_case(=> (2_000_000..=1 << 31).since("amd-umc-saturation", 0..=1_000_000))]
fn amd_umc_saturation() -> Result<u64> {
    // The memory's clock goes by time, however wide the core is.
    let work = || {
        let start = std::time::Instant::now();
        while start.elapsed().as_millis() < 40 {
            spin(1_000_000);
        }
    };
    gain_near_maximum(MemoryController, MSR_F19H_UMC_PERF_CTR, work)
}

/// The driver tells where the fields of each unit's events are.
#[pmu_case(registered(unit))]
#[uses(NoEvent)]
#[test_case(L3, "event" => "config:0-7")]
#[test_case(L3, "threadmask" => "config:56-57")]
#[test_case(L3, "enallcores" => "config:47")]
#[test_case(Fabric, "event" => "config:0-7,32-37".since("amd-fabric-perfmon-v2", "config:0-7,32-35,59-60"))]
#[test_case(Fabric, "umask" => "config:8-15,24-27".since("amd-fabric-perfmon-v2", "config:8-15"))]
#[test_case(MemoryController, "rdwrmask" => "config:8-9")]
fn sysfs_amd_format(unit: Unit, field: &'static str) -> Result<String> {
    Ok(unit.pmu()?.read(&format!("format/{field}")).unwrap_or("absent".into()))
}
