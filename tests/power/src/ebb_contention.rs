//! An EBB event needs the PMU to itself: it pushes ordinary events off, and yields to pinned ones.

use crate::support::branching::*;
use crate::support::platform::branches;
use harness::prelude::*;
use nix::poll::PollFlags;
use workload::ebb;
use workload::ebb::Register;

const RUN_INSTRUCTIONS_ON_PMC4: u64 = 0x4_00fa;
const BRANCHES: u64 = 20;

/// What the other event measures.
#[derive(Clone, Copy, PartialEq)]
enum Rival {
    Cpu,
    Task,
}

#[derive(Clone, Copy, PartialEq)]
enum First {
    Ebb,
    Rival,
}

fn rival_attr() -> Attr {
    Attr::raw(RUN_INSTRUCTIONS_ON_PMC4)
        .with(flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV | flag::EXCLUDE_IDLE)
        .read_format(format::TIMES)
}

/// Without this control, an absence from the PMU could be anyone's doing.
fn runs_when_alone(target: Target) -> Result<()> {
    let alone = rival_attr().with(flag::DISABLED).open(target)?;
    alone.during(|| workload::spin(PERIOD.into()))?;
    ensure!(undisturbed_count(&alone)? > 0, "the rival event counts nothing even when alone");
    Ok(())
}

/// A child takes its branches while its parent's event wants the PMU as well.
fn pushes_off(rival: Rival, first: First) -> Result<Holds> {
    let cpu = Target::cpu(pin()?);
    runs_when_alone(if rival == Rival::Cpu { cpu } else { Target::SELF })?;
    let mut child = Peer::start(|link| {
        let early = (first == First::Ebb).then(|| Ebb::start(ebb_cycles())).transpose()?;
        pause(link, 0)?;
        let ebb = early.map_or_else(|| Ebb::start(ebb_cycles()), Ok)?;
        let before = ebb.time_running()?;
        ebb.take_branches(Register::Pmc1, BRANCHES)?;
        pause(link, ebb.time_running()? - before)?;
        pause(link, ebb::taken())
    })?;
    child.hear()?;
    let event = rival_attr().open(if rival == Rival::Cpu { cpu } else { child.target() })?;
    let (held, taken) = (child.step()?, child.step()?);
    event.disable(Scope::One)?;
    let (enabled, running) = event.read()?.times();
    child.finish_cleanly()?;
    ensure!(taken == BRANCHES, "the child took {taken} branches, not {BRANCHES}");
    ensure!(running < enabled, "the rival was never pushed off: it ran for all {enabled} ns");
    // Any brief absence would satisfy that. This holds only if the two were never on the PMU
    // together.
    ensure!(
        held > 0 && running + held <= enabled,
        "of {enabled} ns the rival ran for {running} and the EBB event for {held}"
    );
    Ok(Holds)
}

/// An EBB event keeps a later CPU event off the PMU, and goes on taking branches.
#[pmu_case(branches, system_wide)]
#[test_case(=> Holds)]
fn ebb_vs_cpu_event() -> Result<Holds> {
    pushes_off(Rival::Cpu, First::Ebb)
}

/// An EBB event pushes an earlier CPU event off the PMU, and takes branches.
#[pmu_case(branches, system_wide)]
#[test_case(=> Holds)]
fn cpu_event_vs_ebb() -> Result<Holds> {
    pushes_off(Rival::Cpu, First::Rival)
}

/// An EBB event keeps another event of its task off the PMU, whichever came first.
#[pmu_case(branches)]
#[test_case(First::Ebb => Holds; "ebb first")]
#[test_case(First::Rival => Holds; "task event first")]
fn ebb_and_task_event(first: First) -> Result<Holds> {
    pushes_off(Rival::Task, first)
}

/// A pinned rival, and an EBB event that has been enabled after it.
fn after_pinned(rival: Rival) -> Result<(Event, Event)> {
    let cpu = Target::cpu(pin()?);
    drop(Ebb::start(ebb_cycles()).context("even without a rival")?);
    let pinned = rival_attr().with(flag::PINNED).open(if rival == Rival::Cpu {
        cpu
    } else {
        Target::SELF
    })?;
    let ebb = ebb_cycles().open(Target::SELF)?;
    ebb.enable(Scope::One)?;
    Ok((pinned, ebb))
}

#[derive(Debug, PartialEq)]
enum OnThePmu {
    PinnedEventAlone,
    Both,
}

/// An earlier pinned event keeps the PMU all the time, and the EBB event reads as end of file.
#[pmu_case(branches)]
#[test_case(Rival::Cpu => OnThePmu::PinnedEventAlone.since("power-ebb-constraint", OnThePmu::Both).needs(system_wide))]
#[test_case(Rival::Task => OnThePmu::PinnedEventAlone)]
fn pinned_event_vs_ebb(rival: Rival) -> Result<OnThePmu> {
    let (pinned, ebb) = after_pinned(rival)?;
    workload::spin(PERIOD.into());
    if ebb.try_read()?.is_some() {
        return Ok(OnThePmu::Both);
    }
    let reading = pinned.read()?;
    ensure!(
        reading.count() > 0 && reading.running == reading.enabled,
        "the pinned event was disturbed: {reading:?}"
    );
    Ok(OnThePmu::PinnedEventAlone)
}

/// An EBB event that was refused the PMU polls as an error.
#[pmu_case(branches)]
#[test_case(=> PollFlags::POLLERR.since("pinned-pollerr", PollFlags::POLLHUP))]
fn refused_ebb_pollerr() -> Result<PollFlags> {
    let (_pinned, ebb) = after_pinned(Rival::Task)?;
    ensure!(ebb.try_read()?.is_none(), "the EBB event got the PMU from a pinned event");
    Ok(ebb.poll(PollFlags::POLLIN, 0)?)
}
