//! What the driver builds on a counter: sampling, reading from user space, and its generic events.

use crate::support::access::{Access, Method, driven};
use crate::support::bank::*;
use crate::support::by_perf::{Placed, core_event, open_group, placeable};
use crate::support::events::*;
use harness::Expect;
use harness::prelude::*;
use ring::Body;
use workload::x86::{less_across_rdpmc, rdpmc};

fn usual_event(counter: Counter) -> Result<Attr> {
    core_event(Kind::usual_for(counter).code(counter.bank)?, true, false)
}

fn counted_nothing<T>(counter: Counter) -> Result<T> {
    Access { method: Method::Perf, counter }.ensure_alive()?;
    bail!(blame("the counter ran but counted nothing"))
}

#[derive(Debug, PartialEq)]
enum Interrupts {
    OnePerPeriod,
    /// Some, but under half. An entry that stays masked lets one through each time that Linux adds
    /// an event.
    FarTooFew,
}

fn one_per_period(host: &Host) -> Expect<Interrupts> {
    match host.cpu.vendor() == Vendor::Amd && host.cpu.is_guest() {
        true => {
            Interrupts::OnePerPeriod.since(harness::fix!("kvm-lvtpc-mask"), Interrupts::FarTooFew)
        }
        false => Interrupts::OnePerPeriod.into_expect(),
    }
}

/// A sampling event gives as many samples as it has counted periods, give or take the last.
#[pmu_case(placeable(counter), pmu_interrupt)]
#[vouches_for(Sampling)]
#[for_each(counter in driven(host))]
#[test_case(=> one_per_period(host))]
fn overflow_interrupt(counter: Counter) -> Result<Interrupts> {
    const PERIODS: u64 = 8;
    let mut placed = Placed::on(counter, usual_event(counter)?.period(N))?;
    let mut count = 0;
    while count < PERIODS * N {
        placed.during(|| workload::spin(10 * N))?;
        if placed.count()? == count {
            return counted_nothing(counter);
        }
        count = placed.count()?;
    }
    let records = placed.ring.drain()?;
    // A throttled event stops until the next tick, and some kernels then start its period afresh.
    allow_for_throttling(&records)?;
    let samples = records.iter().filter(|record| matches!(record.body, Body::Sample(_))).count();
    match (samples as u64, count / N) {
        (samples, periods) if samples.abs_diff(periods) <= 1 => Ok(Interrupts::OnePerPeriod),
        (samples @ 1.., periods) if samples < periods / 2 => Ok(Interrupts::FarTooFew),
        (0, periods) => {
            bail!(blame(&format!("no sample in {periods} periods: the overflow interrupt is lost")))
        }
        (samples, periods) => bail!(blame(&format!("{samples} samples in {periods} periods"))),
    }
}

/// An event without a period counts, and writes no record.
#[pmu_case(placeable(counter))]
#[for_each(counter in driven(host))]
#[test_case(=> Holds)]
fn counting_is_silent(counter: Counter) -> Result<Holds> {
    let placed = Placed::on(counter, usual_event(counter)?.sample(sample::IP))?;
    placed.during(|| workload::spin(N))?;
    if placed.count()? == 0 {
        return counted_nothing(counter);
    }
    ensure!(placed.ring.is_empty(), "the ring holds records");
    Ok(Holds)
}

/// The count as user space works it out: the page's offset plus the counter, read again if the
/// kernel came between.
fn count_by_rdpmc(placed: &Placed) -> Option<u64> {
    loop {
        let page = placed.ring.user_page();
        let unused_bits = 64u32.checked_sub(page.width.into()).filter(|bits| *bits < 64)?;
        let counter = (rdpmc(page.index.checked_sub(1)?) << unused_bits) as i64 >> unused_bits;
        if placed.ring.user_page().lock == page.lock {
            return Some(page.offset.wrapping_add(counter) as u64);
        }
    }
}

/// What `read` returns lies between two readings by `rdpmc`, and the instruction leaves the flags
/// alone.
#[pmu_case(placeable(counter))]
#[vouches_for(Rdpmc)]
#[for_each(counter in driven(host))]
#[test_case(=> Holds)]
fn rdpmc_agrees_with_read(counter: Counter) -> Result<Holds> {
    let placed = Placed::on(counter, usual_event(counter)?)?;
    let (before, read, after) = placed.during(|| {
        workload::spin(N);
        (count_by_rdpmc(&placed), placed.event().count(), count_by_rdpmc(&placed))
    })?;
    let (read, (before, after)) =
        (read?, before.zip(after).ok_or_else(|| counter_taken("the event lost its counter"))?);
    ensure!(
        0 < before && before <= read && read <= after,
        blame(&format!("rdpmc gave {before} and {after} around a read of {read}"))
    );
    let comparisons =
        [(1, 2), (2, 1)].map(|(a, b)| less_across_rdpmc(counter.rdpmc_number(), a, b));
    ensure!(comparisons == [true, false], blame("rdpmc changed the arithmetic flags"));
    Ok(Holds)
}

/// The driver knows as many counters as CPUID advertises: a group can fill them, and no more.
#[pmu_case(own_task)]
#[for_each(bank in driven_banks(host, &[Legacy, Core]))]
#[test_case(=> Refused(EINVAL))]
fn one_event_too_many(bank: Bank) -> Result<Answer> {
    let branches = core_event(Branches.code(bank)?, true, false)?;
    let full = open_group(std::iter::repeat_n(branches, bank.size(host::current()) as usize))
        .context("a full group was refused")?;
    Ok(Answer::of(branches.open_in(&full[0])))
}

fn amd_from(host: &Host, generation: &str, qualifies: fn((u32, u32)) -> bool) -> Gate {
    let is_recent =
        host.cpu.vendor() == Vendor::Amd && host.cpu.family_and_model().is_some_and(qualifies);
    require(is_recent, format!("not an AMD processor from {generation} on"), use_the_lab("zen4"))
}

fn zen2(host: &Host) -> Gate {
    amd_from(host, "Zen 2", |cpu| matches!(cpu, (0x17, 0x30..=0x4f | 0x60..) | (0x19.., _)))
}

fn zen4(host: &Host) -> Gate {
    amd_from(host, "Zen 4", |cpu| matches!(cpu, (0x19, 0x10..=0x1f | 0x60..=0xaf) | (0x1a.., _)))
}

/// From Zen 4 on there is an event for reference cycles.
#[pmu_case(zen4, core_pmu, own_task)]
#[test_case(=> Accepted.since("amd-ref-cycles", Refused(ENOENT)))]
fn generic_reference_cycles() -> Result<Answer> {
    let cycles = Attr::hardware(hardware::CYCLES).with(flag::DISABLED | flag::EXCLUDE_KERNEL);
    open_beside(cycles, cycles.config(hardware::REF_CYCLES), Target::SELF)
}

/// The generic events have the codes of their own generation. Zen 2 changed the stall events.
#[pmu_case(zen2, core_pmu)]
#[uses(NoEvent)]
#[test_case("stalled-cycles-frontend" => "event=0xa9".since("amd-stalled-cycles", "event=0x87,umask=0x02"))]
#[test_case("stalled-cycles-backend" => "absent".since("amd-stalled-cycles", "event=0x87,umask=0x01"))]
#[test_case("ref-cycles" => "event=0x120,umask=0x01".since("amd-ref-cycles", "absent").needs(zen4))]
fn sysfs_alias(name: &'static str) -> Result<String> {
    let pmu = the_core_pmu()?;
    ensure!(pmu.read("events/instructions").is_some(), "the PMU names no events at all");
    Ok(pmu.read(&format!("events/{name}")).unwrap_or("absent".into()))
}
