//! The PCIe3 PMU shares its device with the port driver, and outlives or follows changes to the
//! machine.
//!
//! Rows that change the machine need a disposable one, and put it back.

use crate::support::module::{load, may_reload, unload};
use crate::support::port::*;
use crate::support::registers::Registers;
use crate::support::unit::*;
use harness::prelude::*;
use std::fs;
use std::path::PathBuf;

const PORT_DRIVER: &str = "/sys/bus/pci/drivers/pcieport";

fn root_port() -> Result<PathBuf> {
    Pcie3.function(host::current()).context("the root port has gone")
}

fn owner() -> Result<String> {
    let driver = fs::read_link(root_port()?.join("driver")).unwrap_or_default();
    Ok(driver.file_name().unwrap_or("nobody".as_ref()).to_string_lossy().into_owned())
}

/// Whether a new event counts.
fn counts() -> Result<bool> {
    let (port, event) = (Port::of(Pcie3)?, Pcie3.open(Pcie3.selector(0))?);
    port.inject(Pcie3.selector(0), 3)?;
    Ok(event.count()? == 3)
}

/// The uncore driver uses the root port without binding to it. The result is the driver that owns
/// it while an event runs.
#[pmu_case(usable(Pcie3))]
#[test_case(=> "pcieport")]
fn pcie3_beside_port_driver() -> Result<String> {
    let event = Pcie3.open(Pcie3.selector(0))?;
    let owner = owner()?;
    undisturbed_count(&event)?;
    Ok(owner)
}

/// The PMU still counts once the port driver has let go of the device.
#[pmu_case(test_port(Pcie3), disposable)]
#[whether("the PMU still counts; first comes the device's driver")]
#[test_case(=> ("nobody".to_owned(), true))]
fn pcie3_after_unbind() -> Result<(String, bool)> {
    let address = root_port()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    fs::write(format!("{PORT_DRIVER}/unbind"), &address)?;
    let seen = owner().and_then(|owner| Ok((owner, counts()?)));
    fs::write(format!("{PORT_DRIVER}/bind"), &address)?;
    seen
}

fn reloadable(host: &Host) -> Gate {
    test_port(host, Pcie3)?;
    may_reload(host)
}

/// The driver cannot be unloaded while an event is open, and takes its PMU with it afterwards.
#[pmu_case(reloadable)]
#[whether("the PMU is there afterwards; first comes the answer while an event is open")]
#[test_case(=> (Err(EAGAIN), false))]
fn pcie3_unload() -> Result<(nix::Result<()>, bool)> {
    let while_open = Pcie3.open(Pcie3.selector(0)).map(|_event| unload())?;
    while_open.or_else(|_| unload()).context("unloading with no event open")?;
    let still_registered = Pcie3.is_registered();
    load()?;
    Ok((while_open, still_registered))
}

/// An event that the driver refuses does not keep it loaded. The result is the module's count of
/// users.
#[pmu_case(reloadable)]
#[test_case(=> "0")]
fn pcie3_users_after_refusal() -> Result<String> {
    let (attr, target) = Pcie3.event(Pcie3.selector(0))?;
    drop(attr.open(target)?);
    ensure!(attr.period(1000).open(target).is_err(), "a sampling event was accepted");
    host::current().read("sys/module/intel_uncore/refcnt").context("the module has gone")
}

/// Loading the driver resets the box, with one write and nothing else. The result is that write.
#[pmu_case(reloadable)]
#[test_case(=> vec![(Hex(0x4e0), Hex(3))])]
fn pcie3_reset_at_load() -> Result<Vec<(Hex, Hex)>> {
    ensure!(counts()?, "the box did not count beforehand");
    unload()?;
    let writes = Port::of(Pcie3)?.writes_during(load)?;
    let registers = Registers::of_idle(Pcie3)?;
    let contents = [registers.controls()?, registers.counters()?].concat();
    ensure!(
        contents.iter().all(|register| *register == 0),
        "the controls and counters are {contents:x?}"
    );
    Ok(writes)
}

/// The PMU goes with its device, and is back once the device is and the driver has been reloaded.
#[pmu_case(reloadable)]
#[whether("the PMU is there without its device, and counts once that is back")]
#[test_case(=> (false, true))]
fn pcie3_device_removal() -> Result<(bool, bool)> {
    fs::write(root_port()?.join("remove"), "1")?;
    let while_removed = Pcie3.is_registered();
    fs::write("/sys/bus/pci/rescan", "1")?;
    unload()?;
    load()?;
    Ok((while_removed, counts()?))
}

/// The CPUs of the package that has the PCI bus on the two-socket machine.
const SECOND_PACKAGE: [usize; 2] = [2, 3];

fn two_sockets(host: &Host) -> Gate {
    let cause = "the row is for a machine whose PCI bus belongs to its second package";
    require(host.has(host::Property::BusOnSecondPackage), cause, use_the_lab("snowridge-2s"))
}

/// The cpumask names one CPU of each package that has the box, and none of the others.
#[pmu_case(present(Pcie3), two_sockets)]
#[uses(NoEvent)]
#[test_case(=> 1.since("uncore-cpumask", 2))]
fn sysfs_pcie3_cpumask() -> Result<usize> {
    let cpus = Pcie3.pmu()?.cpus("cpumask").context("there is no cpumask")?;
    ensure!(cpus.iter().any(|cpu| SECOND_PACKAGE.contains(cpu)), "the cpumask is {cpus:?}");
    Ok(cpus.len())
}

/// An event may name any CPU of a package that has the box.
#[pmu_case(usable(Pcie3), two_sockets)]
#[test_case(3 => Accepted)]
#[test_case(0 => Refused(EINVAL))]
fn pcie3_on_cpu(cpu: usize) -> Result<Answer> {
    let (attr, _) = Pcie3.event(Pcie3.selector(0))?;
    Answer::beside(attr.open(Target::cpu(SECOND_PACKAGE[0])), || attr.open(Target::cpu(cpu)))
}

/// When its CPU goes offline, an event moves to another of the package and keeps its count: 10
/// before, 5 after.
#[pmu_case(test_port(Pcie3), disposable, two_sockets)]
#[test_case(=> 15)]
fn pcie3_cpu_offline() -> Result<u64> {
    let (port, (attr, target)) = (Port::of(Pcie3)?, Pcie3.event(Pcie3.selector(0))?);
    let event = attr.open(target)?;
    port.inject(attr.config, 10)?;
    let _offline = offline(target.cpu.try_into()?)?;
    port.inject(attr.config, 5)?;
    Ok(event.count()?)
}

/// An event lives on the CPU of the cpumask, whichever it names, and so outlives that other CPU.
#[pmu_case(test_port(Pcie3), disposable, two_sockets)]
#[test_case(=> 5)]
fn pcie3_named_cpu_offline() -> Result<u64> {
    let (port, (attr, target)) = (Port::of(Pcie3)?, Pcie3.event(Pcie3.selector(0))?);
    let other = SECOND_PACKAGE
        .into_iter()
        .find(|cpu| *cpu as i32 != target.cpu)
        .context("there is no other CPU")?;
    let event = attr.open(Target::cpu(other))?;
    let _offline = offline(other)?;
    port.inject(attr.config, 5)?;
    Ok(event.count()?)
}

/// The events of a box in MSRs move too. The result is whether its clock is still counted.
#[pmu_case(usable(Cha), disposable, two_sockets)]
#[whether("the box's clock is still counted")]
#[test_case(=> true)]
fn cha_cpu_offline() -> Result<bool> {
    const CLOCK_TICKS: u64 = 0x00;
    let event = Attr::new(Cha.pmu()?.kind, CLOCK_TICKS).open(Target::cpu(SECOND_PACKAGE[0]))?;
    let collectors = Cha.pmu()?.cpus("cpumask").context("there is no cpumask")?;
    let collector = collectors
        .into_iter()
        .find(|cpu| SECOND_PACKAGE.contains(cpu))
        .context("the package has no box")?;
    let _offline = offline(collector)?;
    let before = event.count()?;
    workload::spin(100_000);
    Ok(event.count()? > before)
}

/// Every event of a box moves when its CPU goes offline, whatever else is on that CPU. The result
/// is what each counts after.
#[pmu_case(test_port(Pcie3), disposable, two_sockets)]
#[test_case(=> vec![5, 5, 5].since("migrate-every-event", vec![0, 5, 5]))]
fn pcie3_group_cpu_offline() -> Result<Vec<u64>> {
    let (port, (attr, target)) = (Port::of(Pcie3)?, Pcie3.event(Pcie3.selector(0))?);
    let leader = attr.open(target)?;
    let sibling = attr.open_in(&leader)?;
    let other = attr.open(target)?;
    let _offline = offline(target.cpu as usize)?;
    port.inject(attr.config, 5)?;
    [other, sibling, leader].iter().map(|event| Ok(event.count()?)).collect()
}

/// An event whose device is removed can only be closed.
#[pmu_case(reloadable, revokes_events)]
#[test_case(=> Refused(ENODEV))]
fn pcie3_removal_while_open() -> Result<Answer> {
    let event = Pcie3.open(Pcie3.selector(0))?;
    let before = event.enable(Scope::One);
    fs::write(root_port()?.join("remove"), "1")?;
    let answer = Answer::beside(before, || event.enable(Scope::One));
    drop(event);
    fs::write("/sys/bus/pci/rescan", "1")?;
    unload()?;
    load()?;
    answer
}

/// Earlier kernels free a PMU under its events, and no probe tells them apart.
fn revokes_events(host: &Host) -> Gate {
    let is_safe = host.version.is_some_and(|version| (version.major, version.minor) >= (6, 16));
    require(
        is_safe,
        "before 6.16, removing a PMU that has events corrupts the kernel's memory",
        "boot 6.16 or later",
    )
}
