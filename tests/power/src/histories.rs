//! What becomes of an event while others join it, leave it or push it aside.

use crate::support::counter::*;
use crate::support::observe::*;
use crate::support::platform::*;
use cpu::power::Mmcr::Mmcr1;
use harness::prelude::*;
use ring::Ring;
use std::time::Duration;

const WORK: u64 = 20 * PERIOD;

/// The row's events are the only ones on the PMU.
fn own_pmu(host: &Host) -> Gate {
    native(host)?;
    may_interrupt(host)?;
    whole_pmu(host)?;
    unshared_pmu(host)
}

/// A running event of the row's own.
fn running(code: u64) -> Attr {
    Attr::raw(code).with(flag::EXCLUDE_KERNEL).read_format(format::TIMES)
}

/// An event that can have any counter moves on for each that needs its own, and its first page says
/// where it is. It loses neither counts nor samples by that. The result is its counters in turn.
#[pmu_case(own_pmu)]
#[test_case(0 => vec![1, 2, 3, 4, 1]; "counting")]
#[test_case(3 * PERIOD => vec![1, 2, 3, 4, 1]; "sampling")]
fn pushed_aside(period: u64) -> Result<Vec<u32>> {
    let event = running(INSTRUCTIONS).period(period).open(Target::SELF)?;
    let (mut ring, mut others, mut counters) = (Ring::map(&event)?, Vec::new(), Vec::new());
    for pmc in [0, 1, 2, 3, 6].map(Counter) {
        if pmc.0 == 6 {
            others.clear();
        }
        others.extend(
            (pmc.0 > 0).then(|| running(pmc.event(CYCLES)).open(Target::SELF)).transpose()?,
        );
        let before = undisturbed_count(&event)?;
        workload::spin(WORK);
        let gain = undisturbed_count(&event)? - before;
        ensure!((WORK..WORK + WORK / 10).contains(&gain), "{WORK} were counted as {gain}");
        counters.push(ring.user_page().index);
    }
    event.disable(Scope::One)?;
    ensure!(ring.user_page().index == 0, "a disabled event still names a counter");
    let (count, samples) = (event.count()?, ring.samples()?.len() as u64);
    let periods = count.checked_div(period).unwrap_or(0);
    ensure!(samples.abs_diff(periods) <= period.min(1), "{periods} periods have {samples} samples");
    ensure!(count < 6 * WORK, "{} instructions were counted as {count}", 5 * WORK);
    Ok(counters)
}

/// An event that leaves takes its selector out of MMCR1, and no other's. The result is the four
/// selectors.
#[pmu_case(observable, own_pmu)]
#[test_case(1 => Hex(0x0042_4344))]
#[test_case(2 => Hex(0x4100_4344))]
#[test_case(3 => Hex(0x4142_0044))]
#[test_case(4 => Hex(0x4142_4300))]
fn selectors_after_leaving(leaving: u32) -> Result<Hex> {
    let cpu = Target::cpu(pin()?);
    let attr = observer(sampling(INSTRUCTIONS_ON_PMC5))?.without(flag::EXCLUSIVE | flag::DISABLED);
    let leader = attr.open(cpu)?;
    let open = |pmc: Counter| Attr::raw(pmc.event(0x40 + u64::from(pmc.0))).open(cpu);
    let mut others = Counter::up_to(4).map(open).collect::<Result<Vec<_>, _>>()?;
    drop(others.remove(leaving as usize - 1));
    let mut ring = Ring::map(&leader)?;
    workload::spin(3 * PERIOD);
    Ok(Hex(registers_in(ring.samples()?)?[Mmcr1] & 0xffff_ffff))
}

/// An event that disagrees with a pinned one waits, and has the PMU once that has gone. The pinned
/// one counts on meanwhile.
#[pmu_case(own_pmu)]
#[whether("the event ran beside the pinned one, and after it")]
#[test_case(0x2_001e, false => (true, true); "other counter")]
#[test_case(0x1_001e, false => (false, true); "same counter")]
#[test_case(0x1_001e, true => (false, true); "same counter in a group")]
#[test_case(0x12_001e, false => (false, true); "other cache qualifier")]
fn beside_pinned(code: u64, is_a_member: bool) -> Result<(bool, bool)> {
    let pinned = running(INSTRUCTIONS_ON_PMC1).with(flag::PINNED).open(Target::SELF)?;
    let first = if is_a_member { CYCLES_ON_PMC6 } else { code };
    let leader = running(first).with(flag::DISABLED).open(Target::SELF)?;
    let member = is_a_member.then(|| running(code).open_in(&leader)).transpose()?;
    let counts = || -> Result<bool> {
        leader.during(|| workload::spin(WORK))?;
        Ok(member.as_ref().unwrap_or(&leader).count()? > 0)
    };
    let beside = counts()?;
    let count = undisturbed_count(&pinned)?;
    ensure!((WORK..2 * WORK).contains(&count), "the pinned event counted {WORK} as {count}");
    drop(pinned);
    Ok((beside, counts()?))
}

fn steady_clock(host: &Host) -> Gate {
    let cause = "only QEMU counts one cycle in each nanosecond, even while it is idle";
    require(is_emulated_power(host), cause, use_the_lab("power10"))
}

/// A counter has 31 bits, and the driver makes a longer count or period of several. The result is
/// the samples of 2.6 billion cycles.
#[pmu_case(own_pmu, system_wide, steady_clock)]
#[test_case(0 => 0; "counting")]
#[test_case(0x7fff_ffff => 1)]
#[test_case(0x9000_0000 => 1)]
#[test_case(0xb000_0000 => 0)]
fn beyond_31_bits(period: u64) -> Result<usize> {
    let attr = Attr::raw(CYCLES_ON_PMC6).period(period).read_format(format::TIMES);
    let event = attr.with(flag::DISABLED).open(Target::cpu(pin()?))?;
    let mut ring = Ring::map(&event)?;
    // An overflow freezes the counters until its interrupt, for which QEMU wakes no idle CPU.
    let start = std::time::Instant::now();
    event.during(|| {
        while start.elapsed() < Duration::from_millis(2600) {
            std::thread::sleep(Duration::from_millis(5));
        }
    })?;
    let (count, (_, running)) = (event.count()?, event.read()?.times());
    ensure!(count.abs_diff(running) < running / 100, "{running} ns have {count} cycles");
    Ok(ring.samples()?.len())
}
