//! AMD's RAPL counters of the energy that a package and a core have used.

use crate::support::amd::move_to;
use cpu::msr::*;
use harness::prelude::*;
use host::Property;
use msr_dev::{Msr, Restore, SavedMsrs};
use std::time::{Duration, Instant};

/// An event counts in joules divided by two to this power, whatever the hardware's unit.
const EVENT_UNITS: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Domain {
    Package,
    Core,
}
use Domain::*;

impl Domain {
    fn pmu_name(self) -> &'static str {
        if self == Package { "power" } else { "power_core" }
    }

    fn pmu(self) -> Result<&'static Pmu> {
        host::current().pmu(self.pmu_name()).context("the PMU has gone")
    }

    fn event(self) -> Result<Attr> {
        Ok(self.pmu()?.event(if self == Package { 2 } else { 1 }).read_format(format::TIMES))
    }

    fn register(self) -> u32 {
        if self == Package { MSR_AMD_PKG_ENERGY_STATUS } else { MSR_AMD_CORE_ENERGY_STATUS }
    }
}

fn registered(host: &Host, domain: Domain) -> Gate {
    require(
        host.cpu.vendor() == Vendor::Amd,
        "the row is for AMD's RAPL",
        use_the_lab("zen4-uncore"),
    )?;
    host.sysfs()?;
    let remedy = Remedy::in_the_lab(
        Lack::Other,
        "modprobe rapl, on bare metal; or",
        "--machine zen4-uncore",
    );
    require(
        host.pmu(domain.pmu_name()).is_some(),
        format!("the kernel registered no {}", domain.pmu_name()),
        remedy,
    )?;
    require(!host.is_guest(), "a hypervisor passes on no energy", use_the_lab("zen4-uncore"))
}

fn rapl(host: &Host, domain: Domain) -> Gate {
    registered(host, domain)?;
    system_wide(host)
}

/// The counters advance about once a millisecond.
fn work() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(20) {
        workload::spin(1_000_000);
    }
}

/// A busy package or core draws a power that some processor could. The result is in milliwatts.
#[pmu_case(rapl(domain))]
#[test_case(Package => 1_000..=1_500_000)]
#[test_case(Core => 50..=50_000)]
fn plausible_power(domain: Domain) -> Result<u64> {
    let event = domain.event()?.with(flag::DISABLED).open(Target::cpu(pin()?))?;
    event.during(work)?;
    let joules = undisturbed_count(&event)? as f64 / (1u64 << EVENT_UNITS) as f64;
    let seconds = event.read()?.times().0 as f64 / 1e9;
    Ok((1000.0 * joules / seconds) as u64)
}

/// What the event of `domain` on `cpu` gains of some work lies between what its register gains
/// within and around that.
fn ensure_follows_register(domain: Domain, event: &Event, cpu: usize) -> Result<()> {
    let msr = Msr::open(cpu)?;
    let hardware_units = msr.read(MSR_AMD_RAPL_POWER_UNIT)? >> 8 & 0x1f;
    let read = || msr.read(domain.register()).map(|value| value as u32);
    let (outer_start, before, inner_start) = (read()?, event.count()?, read()?);
    work();
    let (inner_end, after, outer_end) = (read()?, event.count()?, read()?);
    let bounds = u64::from(inner_end.wrapping_sub(inner_start))
        ..=u64::from(outer_end.wrapping_sub(outer_start));
    let gain = after.wrapping_sub(before) >> (EVENT_UNITS - hardware_units);
    ensure!(
        gain > 0 && bounds.contains(&gain),
        "the event gained {gain} units, and the register {bounds:?}"
    );
    Ok(())
}

/// An event is its own package's or core's register, in the driver's unit. The row runs on the last
/// CPU.
#[pmu_case(rapl(domain), msr_reads)]
#[test_case(Package => Holds)]
#[test_case(Core => Holds)]
fn energy_is_the_registers(domain: Domain) -> Result<Holds> {
    let cpu = *host::current().usable_cpus().last().context("no CPU is usable")?;
    move_to(cpu)?;
    ensure_follows_register(domain, &domain.event()?.open(Target::cpu(cpu))?, cpu).map(|()| Holds)
}

fn writable_counter(host: &Host) -> Gate {
    require(
        host.has(Property::TestPort),
        "only a model's counter of energy can be written",
        use_the_lab("zen4-uncore"),
    )
}

/// The register has 32 bits, and its wrap is no gap in the count.
#[pmu_case(rapl(Package), writable_counter, msr_writes)]
#[test_case(=> Holds)]
fn energy_wrap() -> Result<Holds> {
    const JUST_BELOW_THE_WRAP: u64 = (1 << 32) - 10_000;
    let cpu = pin()?;
    let saved = SavedMsrs::take(cpu, &[Restore::Plain(MSR_AMD_PKG_ENERGY_STATUS)])?;
    let event = Package.event()?.with(flag::DISABLED).open(Target::cpu(cpu))?;
    saved.write(MSR_AMD_PKG_ENERGY_STATUS, JUST_BELOW_THE_WRAP)?;
    event.during(|| ensure_follows_register(Package, &event, cpu))??;
    ensure!(
        saved.read(MSR_AMD_PKG_ENERGY_STATUS)? < JUST_BELOW_THE_WRAP,
        "the register has not wrapped"
    );
    Ok(Holds)
}

/// The CPUs of the second package, with the one in the cpumask first.
fn second_package(host: &Host) -> Option<Vec<usize>> {
    let owner = *host.pmu("power")?.cpus("cpumask")?.get(1)?;
    let list =
        host.read(&format!("sys/devices/system/cpu/cpu{owner}/topology/package_cpus_list"))?;
    let sibling = affinity::parse_list(&list)?
        .into_iter()
        .find(|cpu| *cpu != owner && host.usable_cpus().contains(cpu))?;
    Some(vec![owner, sibling])
}

fn two_packages(host: &Host) -> Gate {
    require(
        second_package(host).is_some(),
        "there is no second package with two CPUs",
        use_the_lab("zen4-uncore"),
    )
}

/// When the CPU in the cpumask goes offline, its event goes on counting the same package.
#[pmu_case(rapl(Package), two_packages, hotplug, msr_reads)]
#[test_case(=> Holds)]
fn energy_after_hotplug() -> Result<Holds> {
    let cpus = second_package(host::current()).context("the second package has gone")?;
    move_to(cpus[1])?;
    let event = Package.event()?.open(Target::cpu(cpus[0]))?;
    let _offline = offline(cpus[0])?;
    ensure_follows_register(Package, &event, cpus[1]).map(|()| Holds)
}

/// Energy is only counted, and only of the domains that the processor has.
#[pmu_case(rapl(Package))]
#[test_case(|attr| attr.period(1000) => Refused(EINVAL); "sampling")]
#[test_case(|attr| attr.config(0) => Refused(EINVAL); "no domain")]
#[test_case(|attr| attr.config(3) => Refused(EINVAL); "ram")]
#[test_case(|attr| attr.config(0x102) => Refused(EINVAL); "reserved bit")]
fn energy_request(change: fn(Attr) -> Attr) -> Result<Answer> {
    open_beside(Package.event()?, change(Package.event()?), Target::cpu(pin()?))
}

/// The scale of an event turns its count into joules.
#[pmu_case(registered(domain))]
#[uses(NoEvent)]
#[test_case(Package, "energy-pkg" => "event=0x02 in 2.3283064365386962890625e-10 Joules")]
#[test_case(Core, "energy-core" => "event=0x01 in 2.3283064365386962890625e-10 Joules")]
fn sysfs_energy_event(domain: Domain, name: &'static str) -> Result<String> {
    let pmu = domain.pmu()?;
    let [event, scale, unit] = ["", ".scale", ".unit"]
        .map(|suffix| pmu.read(&format!("events/{name}{suffix}")).unwrap_or("absent".into()));
    Ok(format!("{event} in {scale} {unit}"))
}
