//! What the driver registers and advertises.

use crate::support::registers::extended_config;
use crate::support::unit::*;
use harness::prelude::*;

fn root_port_a(host: &Host) -> Gate {
    driver(host)?;
    require(
        Pcie3.function(host).is_some(),
        "root port A, 8086:334a, is not on the bus",
        "turn on the port in the firmware's settings",
    )
}

/// Whether a machine with root port A and a loaded driver has the PCIe3 PMU.
#[pmu_case(root_port_a, extended_config(Pcie3))]
#[uses(NoEvent)]
#[whether("the PMU is registered")]
#[test_case(=> true.since("snr-pcie3", false))]
fn sysfs_pcie3_registered() -> Result<bool> {
    Ok(Pcie3.is_registered())
}

fn without_extended_config(host: &Host) -> Gate {
    require(
        !Pcie3.has_extended_config(host),
        "the row is for a kernel booted with pci=nommconf",
        use_the_lab("snowridge-nommconf"),
    )
}

/// Whether a box whose registers are out of reach is registered all the same. It could only ever
/// count zero.
#[pmu_case(root_port_a, without_extended_config)]
#[uses(NoEvent)]
#[whether("the box is registered")]
#[test_case(Pcie3 => false.since("uncore-dead-box", true))]
#[test_case(M2m => false.since("uncore-dead-box", true))]
fn sysfs_dead_box(unit: Unit) -> Result<bool> {
    ensure!(Cha.is_registered(), "the driver registered no other box either");
    Ok(unit.is_registered())
}

/// Each box advertises exactly its own fields. PCIe3 has the layout of Skylake's IIO, not that of
/// Snow Ridge's.
#[pmu_case(present(unit))]
#[uses(NoEvent)]
#[test_case(Pcie3 => "ch_mask=36-43 edge=18 event=0-7 fc_mask=44-46 inv=23 thresh=24-35 umask=8-15")]
#[test_case(Iio => "ch_mask=36-47 edge=18 event=0-7 fc_mask=48-50 inv=23 thresh=24-35 umask=8-15")]
#[test_case(M2m => "edge=18 event=0-7 inv=23 thresh=24-31 umask=8-15,32-39")]
#[test_case(Imc => "edge=18 event=0-7 inv=23 thresh=24-31 umask=8-15")]
#[test_case(Cha => "edge=18 event=0-7 filter_tid=config1:0-9 inv=23 thresh=24-31 tid_en=19 umask=8-15,32-57")]
fn sysfs_formats(unit: Unit) -> Result<String> {
    let pmu = unit.pmu()?;
    let describe = |name: String| {
        format!(
            "{name}={}",
            pmu.read(&format!("format/{name}")).unwrap_or_default().trim_start_matches("config:")
        )
    };
    Ok(pmu.list("format").into_iter().map(describe).collect::<Vec<_>>().join(" "))
}

/// The events that a box names.
#[pmu_case(present(unit))]
#[uses(NoEvent)]
#[test_case(Pcie3 => "")]
#[test_case(Imc => "cas_count_read cas_count_write clockticks")]
fn sysfs_events(unit: Unit) -> Result<String> {
    Ok(unit
        .pmu()?
        .list("events")
        .into_iter()
        .filter(|name| !name.contains('.'))
        .collect::<Vec<_>>()
        .join(" "))
}

fn free_running(host: &Host, unit: Unit) -> Vec<&Pmu> {
    host.pmus
        .iter()
        .filter(|pmu| pmu.name.starts_with(&format!("uncore_{unit}_free_running")))
        .collect()
}

fn has_free_running(host: &Host, unit: Unit) -> Gate {
    driver(host)?;
    require(
        !free_running(host, unit).is_empty(),
        format!("the driver registered no {unit} box"),
        "check that firmware does not hide the device",
    )
}

/// The free-running bandwidth counters are scaled to MiB: IIO's count 32 bytes at a time, and the
/// IMC's 64.
#[pmu_case(has_free_running(unit))]
#[uses(NoEvent)]
#[test_case(Iio => "3.0517578125e-5".since("snr-iio-scale", "3.814697266e-6"))]
#[test_case(Imc => "6.103515625e-5".since("snr-imc-scale", "3.814697266e-6"))]
fn sysfs_bandwidth_scale(unit: Unit) -> Result<String> {
    let scales_of = |pmu: &Pmu| -> Vec<String> {
        pmu.list("events")
            .iter()
            .filter(|name| name.ends_with(".scale"))
            .filter_map(|name| pmu.read(&format!("events/{name}")))
            .collect()
    };
    let mut scales: Vec<String> =
        free_running(host::current(), unit).into_iter().flat_map(scales_of).collect();
    scales.dedup();
    Ok(scales.join(" "))
}
