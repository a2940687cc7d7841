//! The counters that never stop, and that any number of events can share.

use crate::support::unit::*;
use harness::prelude::*;

const PMU: &str = "uncore_iio_free_running_0";
/// The stack's clock.
const IOCLK: u64 = 0x10ff;

fn free_running(host: &Host) -> Gate {
    driver(host)?;
    require(
        host.pmu(PMU).is_some(),
        format!("the driver registered no {PMU}"),
        "check that firmware does not hide it",
    )?;
    system_wide(host)
}

fn event(config: u64) -> Result<(Attr, Target)> {
    let pmu = host::current().pmu(PMU).context("the PMU has gone")?;
    // Reloading the driver may give the PMU a new type.
    let kind = pmu.read("type").context("the PMU has gone")?.parse()?;
    let cpu = pmu
        .cpus("cpumask")
        .and_then(|cpus| cpus.first().copied())
        .context("the cpumask is empty")?;
    Ok((Attr::new(kind, config).read_format(format::TIMES), Target::cpu(cpu)))
}

/// An event counts only what the counter gains while it is enabled, so one that lies within another
/// counts less.
#[pmu_case(free_running)]
#[test_case(=> Holds)]
fn free_running_clock() -> Result<Holds> {
    let ((attr, target), work) = (event(IOCLK)?, || workload::spin(1_000_000));
    let (outer, inner) = (attr.open(target)?, attr.with(flag::DISABLED).open(target)?);
    work();
    let before = undisturbed_count(&outer)?;
    inner.during(work)?;
    let (within, counted) = (outer.count()? - before, inner.count()?);
    work();
    ensure!(
        before > 0 && (1..=within).contains(&counted),
        "the events counted {counted} within {within}"
    );
    ensure!(inner.count()? == counted, "the event went on counting once it was disabled");
    Ok(Holds)
}

/// A free-running counter is never short, so a group of any size runs. The result is how many
/// members counted.
#[pmu_case(free_running)]
#[test_case(=> 12)]
fn free_running_group() -> Result<usize> {
    let (attr, target) = event(IOCLK)?;
    let leader = attr.with(flag::DISABLED).read_format(format::GROUP).open(target)?;
    let _siblings = (1..12).map(|_| attr.open_in(&leader)).collect::<Result<Vec<_>, _>>()?;
    leader.during(|| workload::spin(1_000_000))?;
    Ok(leader.read()?.values.iter().filter(|value| value.count > 0).count())
}

/// The unit mask names a type of counter and one of that type: one clock, and eight of bandwidth.
#[pmu_case(free_running)]
#[test_case(0x11ff => Refused(EINVAL); "second clock")]
#[test_case(0x27ff => Accepted; "last bandwidth counter")]
#[test_case(0x28ff => Refused(EINVAL); "ninth bandwidth counter")]
#[test_case(0x30ff => Refused(EINVAL); "third type")]
fn free_running_event(config: u64) -> Result<Answer> {
    let (attr, target) = event(IOCLK)?;
    open_beside(attr, attr.config(config), target)
}
