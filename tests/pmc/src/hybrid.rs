//! Processors with two kinds of core, each with a PMU of its own. The other tables run once on each
//! kind.

use crate::support::bank::intel;
use crate::support::events::{N, retired};
use harness::prelude::*;

/// `PERF_PMU_TYPE_SHIFT`.
const PMU_TYPE_SHIFT: u32 = 32;

/// A kind of core, and one of its CPUs.
struct Kind {
    pmu: &'static Pmu,
    cpu: usize,
}

fn two_kinds(host: &Host) -> Gate {
    intel(host)?;
    require(
        !host.other_kinds_of_core().is_empty(),
        "the row needs two kinds of core",
        use_the_lab("alderlake"),
    )
}

/// The big kind and the small one. The row is pinned to the first.
fn kinds() -> Result<(Kind, Kind)> {
    let (pmu, cpu) =
        *host::current().other_kinds_of_core().first().context("there is no other kind of core")?;
    Ok((Kind { pmu: the_core_pmu()?, cpu: pin()? }, Kind { pmu, cpu }))
}

fn in_user_mode(attr: Attr) -> Attr {
    attr.with(flag::EXCLUDE_KERNEL | flag::EXCLUDE_GUEST).read_format(format::TIMES)
}

impl Kind {
    /// The generic event, with the PMU in the upper half of its config.
    fn instructions(&self) -> Attr {
        in_user_mode(Attr::hardware(
            u64::from(self.pmu.kind) << PMU_TYPE_SHIFT | hardware::INSTRUCTIONS,
        ))
    }
}

/// Runs N instructions on the big core, three times as many on the small one, and N on the big one
/// again.
fn migrate(small: &Kind) -> Result<()> {
    workload::spin(N);
    affinity::visit(small.cpu, || workload::spin(3 * N))?;
    workload::spin(N);
    Ok(())
}

/// What an event that was enabled all the time counted on its own kind of core.
fn count_of_part(event: &Event) -> Result<u64> {
    let reading = event.try_read()?.ok_or_else(|| counter_taken("the event lost its counter"))?;
    let (enabled, running) = reading.times();
    ensure!(
        (1..enabled).contains(&running),
        "the event ran for {running} of {enabled} ns, on one of two kinds of core"
    );
    Ok(reading.count())
}

/// A task's event counts only while the task is on its kind of core. The result is the small core's
/// count.
#[pmu_case(two_kinds)]
#[test_case(=> retired(host, 3 * N, 33 * N / 10))]
fn migrating_task() -> Result<u64> {
    let (_, small) = kinds()?;
    let event = small.instructions().with(flag::PINNED).open(Target::SELF)?;
    migrate(&small)?;
    count_of_part(&event)
}

/// An event that names no PMU is the big core's.
#[pmu_case(two_kinds)]
#[test_case(Attr::hardware(hardware::INSTRUCTIONS) => retired(host, 2 * N, 22 * N / 10); "generic")]
#[test_case(Attr::raw(0xc0) => retired(host, 2 * N, 22 * N / 10); "raw")]
fn event_of_no_kind(attr: Attr) -> Result<u64> {
    let (_, small) = kinds()?;
    let event = in_user_mode(attr).with(flag::PINNED).open(Target::SELF)?;
    migrate(&small)?;
    count_of_part(&event)
}

/// A group runs on one core at a time, so it cannot have events of both kinds, even under a
/// software leader.
#[pmu_case(two_kinds)]
#[test_case(false => Refused(EINVAL).since("hybrid-group", Accepted); "hardware leader")]
#[test_case(true => Refused(EINVAL).since("hybrid-group", Accepted); "software leader")]
fn group_across_kinds(has_software_leader: bool) -> Result<Answer> {
    let (big, small) = kinds()?;
    let first = if has_software_leader {
        in_user_mode(Attr::software(software::DUMMY))
    } else {
        big.instructions()
    };
    let leader = first.with(flag::DISABLED).open(Target::SELF)?;
    let _twin = big.instructions().open_in(&leader).context("the valid twin was refused")?;
    Ok(Answer::of(small.instructions().open_in(&leader)))
}

/// A CPU has no event of the other kind's PMU.
#[pmu_case(two_kinds)]
#[test_case(=> Refused(ENOENT))]
fn event_on_other_kind() -> Result<Answer> {
    let (big, small) = kinds()?;
    let on = |cpu: usize| small.instructions().open(Target { pid: 0, cpu: cpu as i32 });
    Answer::beside(on(small.cpu), || on(big.cpu))
}

/// The upper half of a generic event's config must name a core PMU.
#[pmu_case(two_kinds)]
#[test_case(=> Refused(ENOENT))]
fn extended_type_of_no_core() -> Result<Answer> {
    let twin = kinds()?.1.instructions();
    open_beside(
        twin,
        twin.config(u64::from(kind::BREAKPOINT) << PMU_TYPE_SHIFT | hardware::INSTRUCTIONS),
        Target::SELF,
    )
}

/// Each online CPU is in the `cpus` file of exactly one core PMU.
#[pmu_case(two_kinds)]
#[uses(NoEvent)]
#[test_case(=> Holds)]
fn sysfs_cpus_of_each_kind() -> Result<Holds> {
    let host = host::current();
    let mut listed: Vec<usize> =
        host.core_pmus().iter().flat_map(|pmu| pmu.cpus("cpus").unwrap_or_default()).collect();
    listed.sort_unstable();
    let online = host.read(host::path::ONLINE).and_then(|list| affinity::parse_list(&list));
    ensure!(
        online.as_ref() == Some(&listed),
        "the PMUs list {listed:?}, and {online:?} are online"
    );
    Ok(Holds)
}

/// A small core that goes offline leaves its PMU's `cpus`, and counts again once it is back.
#[pmu_case(two_kinds, hotplug)]
#[test_case(=> retired(host, 3 * N, 33 * N / 10))]
fn small_core_after_hotplug() -> Result<u64> {
    let (_, small) = kinds()?;
    let offline = offline(small.cpu)?;
    ensure!(
        !small.pmu.cpus("cpus").unwrap_or_default().contains(&small.cpu),
        "the PMU still lists the CPU"
    );
    drop(offline);
    let event = small.instructions().with(flag::PINNED).open(Target::SELF)?;
    migrate(&small)?;
    count_of_part(&event)
}
