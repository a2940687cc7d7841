//! Branches really arrive, at the right thread, from the right counter.

use crate::support::branching::*;
use crate::support::counter::{CYCLES, Counter, INSTRUCTIONS};
use crate::support::platform::*;
use harness::prelude::*;
use workload::ebb;
use workload::ebb::Register::{self, *};
use workload::ebb::{Rearm, mmcr0};

/// Enough instructions for several periods of cycles, on a core that completes eight in one.
const SEVERAL_PERIODS: u64 = 32 * PERIOD as u64;
/// Enough for a counter to move.
const A_WHILE: u64 = 100_000;

/// Each counter that can count cycles gives one branch per period. The result is how many were
/// taken of ten.
#[pmu_case(branches)]
#[test_case(1 => 10; "pmc1")]
#[test_case(2 => 10.needs(native); "pmc2")]
#[test_case(3 => 10.needs(native); "pmc3")]
#[test_case(4 => 10.needs(native); "pmc4")]
#[test_case(6 => 10.needs(native); "pmc6")]
fn ebb_delivery(pmc: u32) -> Result<u64> {
    Ebb::start(ebb_attr(Counter(pmc).event(CYCLES)))?
        .take_branches(Register::COUNTERS[pmc as usize - 1], 10)?;
    Ok(ebb::taken())
}

/// A handler that reloads the counter itself gets a branch for each period of instructions, give or
/// take the last.
#[pmu_case(
    branches,
    without_qemu_power_erratum(
        "interrupts the kernel on an EBB overflow, and loses branches caused by instruction counts"
    )
)]
#[test_case(=> 31..=33)]
fn ebb_rearmed_by_handler() -> Result<u64> {
    let _ebb = Ebb::start(ebb_attr(Counter(1).event(INSTRUCTIONS)))?;
    ebb::arm(Pmc1, PERIOD, Rearm::InHandler);
    workload::spin(32 * u64::from(PERIOD));
    ebb::disarm();
    Ok(ebb::taken())
}

/// An overflow with branches turned off does no harm: no branch is taken, and later ones still
/// come.
#[pmu_case(branches)]
#[test_case(=> (0, 1))]
fn ebb_overflow_while_off() -> Result<(u64, u64)> {
    let ebb = Ebb::start(ebb_cycles())?;
    ebb::arm(Pmc1, PERIOD, Rearm::ByCaller);
    ebb::disarm();
    workload::spin(SEVERAL_PERIODS);
    let while_off = ebb::taken();
    ebb.restart().and_then(|()| ebb.take_branches(Pmc1, 1))?;
    Ok((while_off, ebb::taken()))
}

/// Which of the six counters move while `mmcr0` is in force.
fn moving(mmcr0: u64) -> [bool; 6] {
    Mmcr0.write(mmcr0::FC);
    Register::COUNTERS.iter().for_each(|counter| counter.write(0));
    Mmcr0.write(mmcr0);
    workload::spin(A_WHILE);
    Register::COUNTERS.map(|counter| counter.read() != 0)
}

/// The counters of a group all count, and the thread can freeze them. Unused ones stand still: PMC5
/// and PMC6 would otherwise overflow behind its back.
#[pmu_case(branches, native)]
#[whether("each of PMC1 to PMC6 counts")]
#[test_case(1, 0 => [true, false, false, false, false, false]; "one event")]
#[test_case(4, 0 => [true, true, true, true, false, false]; "four events")]
#[test_case(4, mmcr0::FC => [false; 6]; "frozen")]
fn ebb_counters_moving(events: u32, mmcr0: u64) -> Result<[bool; 6]> {
    let leader = ebb_cycles().open(Target::SELF)?;
    let _members = (2..=events)
        .map(|pmc| member(Counter(pmc)).open_in(&leader))
        .collect::<Result<Vec<_>, _>>()?;
    if !take_the_pmu(&leader)? {
        return Err(counter_taken("the EBB group did not get the PMU"));
    }
    ensure!(moving(0)[0], "PMC1 does not count even when it is not frozen");
    let seen = moving(mmcr0);
    Ebb(leader).take_branches(Register::COUNTERS[events as usize - 1], 1)?;
    Ok(seen)
}

/// A parent can give its child an EBB event. The child takes branches only if it arms them itself.
#[pmu_case(branches)]
#[test_case(true => 3; "willing")]
#[test_case(false => 0; "unaware")]
fn ebb_on_child(arms: bool) -> Result<u64> {
    pin()?;
    drop(Ebb::start(ebb_cycles()).context("even in the parent")?);
    const ROUNDS: u64 = 3;
    pin()?;
    let mut child = Peer::start(|link| {
        pause(link, 0)?;
        for _ in 0..ROUNDS {
            if arms {
                await_branch(Pmc1)?
            } else {
                workload::spin(PERIOD.into())
            }
            pause(link, ebb::taken())?;
        }
        Ok(())
    })?;
    child.hear()?;
    let event = ebb_cycles().open(child.target())?;
    event.enable(Scope::One)?;
    // Each step switches tasks, which programs the PMU afresh.
    let taken = (0..ROUNDS).try_fold(0, |_, _| child.step())?;
    ensure!(event.read()?.running > Some(0), "the event was never on the PMU");
    child.finish_cleanly()?;
    Ok(taken)
}

/// Processes on one CPU each get their own branches, and no other's. The result is how many each
/// took.
#[pmu_case(branches)]
#[test_case(=> vec![4, 8, 12])]
fn ebb_in_several_processes() -> Result<Vec<u64>> {
    const ROUNDS: u64 = 4;
    pin()?;
    let start = |each_round| {
        let mut child = Peer::start(|link| {
            let ebb = Ebb::start(ebb_cycles())?;
            loop {
                pause(link, ebb::taken())?;
                ebb.take_branches(Pmc1, each_round)?;
            }
        })?;
        child.hear().map(|_| child)
    };
    let mut children = (1..=3).map(start).collect::<Result<Vec<_>>>()?;
    (0..ROUNDS).try_fold(vec![], |_, _| children.iter_mut().map(Peer::step).collect())
}
