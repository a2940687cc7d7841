//! How the CPUs that have one of AMD's uncore units in common share its counters.

use crate::support::amd::*;
use harness::prelude::*;

/// An uncore counter belongs to no task and no mode, and has no interrupt.
#[pmu_case(amd_uncore(L3))]
#[test_case(|attr| attr, true => Refused(EINVAL); "for a task")]
#[test_case(|attr| attr.with(flag::EXCLUDE_KERNEL), false => Refused(EINVAL); "for user mode")]
#[test_case(|attr| attr.period(1000), false => Refused(EOPNOTSUPP); "sampling")]
fn amd_request(change: fn(Attr) -> Attr, is_for_task: bool) -> Result<Answer> {
    let (attr, target) = (L3.event()?, L3.pin()?);
    Answer::beside(attr.open(target), || {
        change(attr).open(if is_for_task { Target::SELF } else { target })
    })
}

/// A group that has more events than the unit has counters is refused, as it could never run.
#[pmu_case(amd_uncore(unit))]
#[test_case(L3, 6 => Refused(EINVAL).since("amd-uncore-group", Accepted))]
#[test_case(Fabric, 16 => Refused(EINVAL).since("amd-uncore-group", Accepted))]
#[test_case(MemoryController, 4 => Refused(EINVAL).since("amd-uncore-group", Accepted))]
fn amd_one_too_many(unit: Unit, counters: usize) -> Result<Answer> {
    let attr = unit.event()?;
    let leader = attr.with(flag::DISABLED).open(unit.pin()?)?;
    let _siblings = (1..counters).map(|_| attr.open_in(&leader)).collect::<Result<Vec<_>, _>>()?;
    Ok(Answer::of(attr.open_in(&leader)))
}

/// The online CPUs that have the same L3 as `cpu`.
fn sharing_l3_with(host: &Host, cpu: usize) -> Vec<usize> {
    let list = host.read(&format!("sys/devices/system/cpu/cpu{cpu}/cache/index3/shared_cpu_list"));
    list.and_then(|list| affinity::parse_list(&list)).unwrap_or_default()
}

/// The CPUs of the second L3, with its owner first.
fn second_l3(host: &Host) -> Option<Vec<usize>> {
    let owner = *host.pmu("amd_l3")?.cpus("cpumask")?.get(1)?;
    let others = sharing_l3_with(host, owner).into_iter().filter(|cpu| *cpu != owner);
    let cpus: Vec<usize> = [owner].into_iter().chain(others).collect();
    let usable = host.usable_cpus();
    (cpus.len() >= 3 && cpus.iter().all(|cpu| usable.contains(cpu))).then_some(cpus)
}

fn two_l3s(host: &Host) -> Gate {
    amd_uncore(host, L3)?;
    require(
        second_l3(host).is_some(),
        "there is no second L3 with three usable CPUs",
        use_the_lab("zen4-uncore"),
    )
}

fn cpus_of_second_l3() -> Result<Vec<usize>> {
    second_l3(host::current()).context("the second L3 has gone")
}

/// The cpumask has one CPU for each L3.
#[pmu_case(registered(L3))]
#[uses(NoEvent)]
#[test_case(=> Holds)]
fn sysfs_amd_cpumask() -> Result<Holds> {
    let (host, owners) = (host::current(), L3.cpumask()?);
    for cpu in host.usable_cpus() {
        let own: Vec<usize> =
            sharing_l3_with(host, cpu).into_iter().filter(|other| owners.contains(other)).collect();
        ensure!(own.len() == 1, "of the CPUs that share an L3 with {cpu}, the cpumask has {own:?}");
    }
    Ok(Holds)
}

/// An event counts the misses of every CPU of its L3, through whichever it was opened.
#[pmu_case(two_l3s)]
#[test_case(=> MISSES / 2..)]
fn amd_l3_of_sibling() -> Result<u64> {
    let cpus = cpus_of_second_l3()?;
    let event = L3.event()?.open(Target::cpu(cpus[1]))?;
    move_to(cpus[2])?;
    miss(&Box::new(0));
    undisturbed_count(&event)
}

/// The CPUs of an L3 have six counters between them, and those of another L3 their own. With the
/// second L3's all pinned, the result is whether one more event runs through another of its CPUs,
/// and through one of the first L3.
#[pmu_case(two_l3s, disposable)]
#[whether("one more event runs on the full L3, and on the other")]
#[test_case(=> (false, true))]
fn amd_shared_counters() -> Result<(bool, bool)> {
    let (cpus, attr) = (cpus_of_second_l3()?, L3.event()?.with(flag::PINNED));
    let held = (0..6).map(|_| attr.open(Target::cpu(cpus[1]))).collect::<Result<Vec<_>, _>>()?;
    held.iter().try_for_each(|event| undisturbed_count(event).map(drop))?;
    let runs_on =
        |cpu: usize| attr.open(Target::cpu(cpu))?.try_read().map(|reading| reading.is_some());
    Ok((runs_on(cpus[2])?, runs_on(L3.cpumask()?[0])?))
}

/// When the CPU in the cpumask goes offline, its events move to another of the same L3, and keep
/// their counts.
#[pmu_case(two_l3s, hotplug)]
#[test_case(=> Holds)]
fn amd_owner_offline() -> Result<Holds> {
    let (cpus, word) = (cpus_of_second_l3()?, Box::new(0));
    move_to(cpus[2])?;
    let event = L3.event()?.open(Target::cpu(cpus[0]))?;
    miss(&word);
    let before = undisturbed_count(&event)?;
    let _offline = offline(cpus[0])?;
    miss(&word);
    let (after, owners) = (event.count()?, L3.cpumask()?);
    ensure!(
        before >= MISSES / 2 && after >= before + MISSES / 2,
        "the count went from {before} to {after}"
    );
    let heirs: Vec<&usize> = owners.iter().filter(|cpu| cpus.contains(cpu)).collect();
    ensure!(
        heirs.len() == 1 && *heirs[0] != cpus[0],
        "CPU {} is offline, and the cpumask has {owners:?}",
        cpus[0]
    );
    Ok(Holds)
}

/// When any other CPU goes offline, the cpumask stays as it is. The result is whether it does.
///
/// A kernel without the fix keeps a second CPU in the mask until the driver is reloaded.
#[pmu_case(two_l3s, hotplug)]
#[whether("the cpumask stays as it is")]
#[test_case(=> true.since("amd-uncore-non-owner", false))]
fn uncore_of_amd_keeps_its_owner() -> Result<bool> {
    let mut cpus = cpus_of_second_l3()?;
    move_to(L3.cpumask()?[0])?;
    cpus.sort_unstable();
    // The driver's first choice for an heir is the lowest CPU, so that one must not be the owner.
    if L3.cpumask()?.contains(&cpus[0]) {
        drop(offline(cpus[0])?);
    }
    let before = L3.cpumask()?;
    let bystander = cpus[1..]
        .iter()
        .find(|cpu| !before.contains(cpu))
        .context("every CPU is in the cpumask")?;
    let _offline = offline(*bystander)?;
    Ok(L3.cpumask()? == before)
}
