//! Exact counts and the order of writes, which need the model's test port.

use crate::support::port::*;
use crate::support::registers::*;
use crate::support::unit::*;
use harness::prelude::*;
use std::time::Duration;

/// One for each counter; two do not fit in 32 bits.
const AMOUNTS: [u64; COUNTERS] = [1, 1000, 1 << 33, 0x1234_5678_9abc];

fn with_port(unit: Unit) -> Result<(Port, Event, u64)> {
    Ok((Port::of(unit)?, unit.open(unit.selector(0))?, unit.selector(0)))
}

/// Each of four events counts exactly what happens for its own selector, and each counter is where
/// the layout says.
#[pmu_case(test_port(unit))]
#[for_each(unit in [Pcie3, M2m, Imc])]
#[test_case(=> Holds)]
fn exact_counts(unit: Unit) -> Result<Holds> {
    let (port, registers) = (Port::of(unit)?, Registers::of_idle(unit)?);
    let (events, before) = (unit.fill()?, registers.counters()?);
    AMOUNTS
        .iter()
        .enumerate()
        .try_for_each(|(index, amount)| port.inject(unit.selector(index), *amount))?;
    let counts = events.iter().map(undisturbed_count).collect::<Result<Vec<_>>>()?;
    ensure!(
        counts == AMOUNTS,
        "of {AMOUNTS:x?} events, {counts:x?} were counted: is a counter's stride, width or \
         control wrong?"
    );
    let moved = registers.moved_since(&before)?;
    ensure!(
        moved == AMOUNTS,
        "the counters moved by {moved:x?}, not {AMOUNTS:x?}: is their stride wrong?"
    );
    Ok(Holds)
}

/// Of 3 events while enabled, 50 while disabled and 4 afterwards, only the first and the last
/// count.
#[pmu_case(test_port(unit))]
#[for_each(unit in [Pcie3, M2m, Imc])]
#[test_case(=> 7)]
fn nothing_while_disabled(unit: Unit) -> Result<u64> {
    let (port, event, selector) = with_port(unit)?;
    port.inject(selector, 3)?;
    event.disable(Scope::One)?;
    port.inject(selector, 50)?;
    event.during(|| port.inject(selector, 4))??;
    Ok(event.count()?)
}

/// A counter that starts 100 short of 2^48 counts 250 events as 250, and then holds 150.
#[pmu_case(test_port(unit))]
#[for_each(unit in [Pcie3, M2m])]
#[test_case(=> (250, 150))]
fn wrap(unit: Unit) -> Result<(u64, u64)> {
    let registers = Registers::of_idle(unit)?;
    Port::of(unit)?.write(unit.layout().counters, WRAP - 100)?;
    let (port, event, selector) = with_port(unit)?;
    port.inject(selector, 250)?;
    Ok((event.count()?, registers.counters()?[0]))
}

/// An event that is read now and then counts on beyond 48 bits.
#[pmu_case(test_port(unit))]
#[for_each(unit in [Pcie3, M2m, Imc])]
#[test_case(=> Hex(5 * WRAP / 2))]
fn beyond_48_bits(unit: Unit) -> Result<Hex> {
    let (port, event, selector) = with_port(unit)?;
    (0..5).try_fold(Hex(0), |_, _| {
        port.inject(selector, WRAP / 2).and_then(|()| Ok(Hex(event.count()?)))
    })
}

/// The driver's timer reads each counter once a minute, so a wrap that nobody reads is not lost.
#[pmu_case(test_port(Pcie3), slow)]
#[test_case(=> Hex(3 * WRAP / 2).within_secs(90))]
fn timer_catches_wrap() -> Result<Hex> {
    let (port, event, selector) = with_port(Pcie3)?;
    port.inject(selector, 3 * WRAP / 4)?;
    std::thread::sleep(Duration::from_secs(61));
    port.inject(selector, 3 * WRAP / 4)?;
    Ok(Hex(event.count()?))
}

/// A carry between the two halves of a read must not distort the count. The result is this read and
/// the next.
#[pmu_case(test_port(Pcie3))]
#[test_case(=> [Hex(0x20), Hex(0x20)].since("uncore-torn-read", [Hex(1 << 32), Hex(WRAP + 0x20)]))]
fn torn_read() -> Result<[Hex; 2]> {
    Port::of(Pcie3)?.write(Pcie3.layout().counters, 0xffff_fff0)?;
    let (port, event, selector) = with_port(Pcie3)?;
    port.inject_between_halves(selector, 0x20)?;
    Ok([Hex(event.count()?), Hex(event.count()?)])
}

const FREEZING: (Hex, Hex) = (Hex(0x4e0), Hex(FREEZE));
const THAWING: (Hex, Hex) = (Hex(0x4e0), Hex(0));

/// The driver changes a control only while the box is frozen: both halves to start an event, the
/// low one to stop it.
#[pmu_case(test_port(Pcie3))]
#[test_case(false, |event| Ok(event.enable(Scope::One)?) => vec![FREEZING, (Hex(0x508), Hex(0x40_0237)), (Hex(0x50c), Hex(0x7010)), THAWING]; "enable")]
#[test_case(true, |event| Ok(event.disable(Scope::One)?) => vec![FREEZING, (Hex(0x508), Hex(0x237)), THAWING]; "disable")]
#[test_case(true, |event| Ok(event.count().map(drop)?) => vec![]; "read")]
fn pcie3_writes(enabled: bool, act: fn(&Event) -> Result<()>) -> Result<Vec<(Hex, Hex)>> {
    let (port, (attr, target)) = (Port::of(Pcie3)?, Pcie3.event(0x7010_0000_0237)?);
    let event = attr.with(flag::DISABLED).open(target)?;
    if enabled {
        ensure!(
            !port.writes_during(|| Ok(event.enable(Scope::One)?))?.is_empty(),
            "enabling the event wrote nothing"
        );
    }
    let mut writes = port.writes_during(|| act(&event))?;
    // The core may freeze and thaw more than once around one change.
    while let Some(idle) = writes.windows(2).position(|pair| pair == [FREEZING, THAWING]) {
        writes.drain(idle..idle + 2);
    }
    Ok(writes)
}
