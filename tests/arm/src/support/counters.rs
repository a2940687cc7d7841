//! How many counters the PMU has, and of what kind. Sysfs does not say, so the driver is asked.

use crate::support::events::*;
use harness::prelude::*;

/// The largest group of `member` that the driver accepts behind `leader`, with the answer to one
/// more.
pub fn fill(leader: &Event, member: Attr) -> Result<(Vec<Event>, Errno)> {
    const MORE_THAN_ANY_PMU_HAS: usize = 40;
    let mut members = Vec::new();
    while members.len() < MORE_THAN_ANY_PMU_HAS {
        match member.open_in(leader) {
            Ok(event) => members.push(event),
            Err(error) if is_short_of_resources(error.errno) => return Err(error.into()),
            Err(error) => return Ok((members, error.errno)),
        }
    }
    bail!("the driver accepts a group of {MORE_THAN_ANY_PMU_HAS}")
}

/// A leader that needs no counter. The driver passes over disabled events when it checks a group,
/// and this one never runs.
pub fn idle_leader() -> Result<Event> {
    Ok(pmu_event(SW_INCR).with(flag::DISABLED).open(Target::SELF)?)
}

/// How many of these events can run at once.
pub fn capacity(member: Attr) -> Result<u64> {
    Ok(fill(&idle_leader()?, member)?.0.len() as u64)
}

/// `PMCR_EL0.N`. No fixed counter takes the event that is tried.
pub fn event_counters() -> Result<u64> {
    let counters = capacity(pmu_event(SW_INCR))?;
    ensure!(counters > 0, "the driver accepts no group at all");
    Ok(counters)
}

/// The PMU has at least so many event counters. A hypervisor may give its guest as few as it likes.
pub fn has_counters(host: &Host, wanted: u64) -> Gate {
    let has_fewer =
        host.is_live && capacity(pmu_event(SW_INCR)).is_ok_and(|counters| counters < wanted);
    require(
        !has_fewer,
        format!("the PMU has fewer than {wanted} event counters"),
        use_the_lab("neoverse-n2"),
    )
}

/// The kernel can let a task read its own counters.
pub fn user_access(host: &Host) -> Gate {
    require(
        host.core_pmu()?.format("rdpmc").is_some(),
        "the kernel lacks user access",
        "boot 5.17 or later",
    )
}

/// Only with PMUv3p5 can a task read a long event on an event counter, so the driver's answer to
/// that tells the version.
fn is_pmuv3p5(host: &Host) -> Option<bool> {
    let probe = pmu_event(SW_INCR).config1(LONG | RDPMC).with(flag::DISABLED);
    host.is_live.then(|| Answer::of(probe.open(Target::SELF)) != Refused(EOPNOTSUPP))
}

/// Event counters have 64 bits.
pub fn long_counters(host: &Host) -> Gate {
    user_access(host)?;
    require(
        is_pmuv3p5(host) != Some(false),
        "the PMU is older than PMUv3p5",
        use_the_lab("neoverse-n2"),
    )
}

/// They have 32, so a long event takes two.
pub fn short_counters(host: &Host) -> Gate {
    user_access(host)?;
    require(
        is_pmuv3p5(host) != Some(true),
        "the PMU has the 64-bit counters of PMUv3p5",
        use_the_lab("neoverse-n1"),
    )
}

/// Event counters have 32 bits, as told by a long event's taking two.
///
/// [`short_counters`] asks whether `rdpmc` is refused for a long event, so it cannot guard the row
/// that checks that refusal.
pub fn paired_counters(host: &Host) -> Gate {
    user_access(host)?;
    let takes_one =
        || Ok::<_, Error>(capacity(pmu_event(SW_INCR).config1(LONG))? == event_counters()?);
    let is_paired = !host.is_live || !takes_one().unwrap_or(false);
    require(is_paired, "the PMU has the 64-bit counters of PMUv3p5", use_the_lab("neoverse-n1"))
}

/// A long event can count on event counters, be that on one or on two.
pub fn long_events(host: &Host) -> Gate {
    has_counters(host, 3)?;
    long_counters(host).or_else(|_| without_qemu_arm_erratum(host, "has no CHAIN event"))
}

/// The driver uses `PMCCNTR_EL0`, as it does unless that would count something else than
/// `CPU_CYCLES`.
pub fn cycle_counter(host: &Host) -> Gate {
    const NVIDIA_OLYMPUS: (u8, u16) = (0x4e, 0x010);
    let lab = use_the_lab("neoverse-n2");
    require(
        host.has_smt() == Some(false),
        "the core has several threads, or may have",
        lab.clone(),
    )?;
    let is_olympus =
        host.midr().is_some_and(|midr| (midr.implementer, midr.part) == NVIDIA_OLYMPUS);
    require(!is_olympus, "the driver avoids this core's cycle counter", lab)
}

/// The core has several threads, whose cycles `PMCCNTR_EL0` counts together.
pub fn smt(host: &Host) -> Gate {
    require(host.has_smt() == Some(true), "the core has one thread", use_the_lab("neoverse-n2-smt"))
}
