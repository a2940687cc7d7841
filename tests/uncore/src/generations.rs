//! What the driver's tables must say of the uncore of one model of Intel's. Codes and counters are
//! those of Intel's lists of events. A row names the model by its number, so a new one needs no more
//! than its machine's file.

use crate::support::generation::Register::{self, Msr, Pci};
use crate::support::generation::*;
use harness::prelude::*;
use host::Property;

/// The driver knows the model, and so has a name for a kind of box that every such processor has.
#[pmu_case(uncore_of(_model))]
#[uses(NoEvent)]
#[whether("such a box is registered")]
#[test_case(0x8f, "cha" => true; "sapphirerapids cha")]
#[test_case(0xcf, "cha" => true; "emeraldrapids cha")]
#[test_case(0xad, "cha" => true.since("uncore-gnr", false); "graniterapids cha")]
#[test_case(0xad, "mdf_sbo" => true.since("uncore-gnr-units", false); "graniterapids mdf")]
#[test_case(0xdd, "cha" => true.since("uncore-cwf", false); "clearwaterforest cha")]
#[test_case(0xaa, "arb" => true; "meteorlake arbiter")]
fn kind_of_model(_model: u32, kind: &'static str) -> Result<bool> {
    Ok(!boxes(host::current(), kind).is_empty())
}

/// There are as many boxes as the processor says that it has, whatever a table may list. The result
/// is how many more the driver has.
#[pmu_case(has_boxes(_model, kind), Register::can_be_read(register))]
#[uses(NoEvent)]
#[test_case(0x3f, "sbox", Pci(0x2fc0, 0x94), |capid4| if capid4 >> 6 & 3 == 0 { 2 } else { 4 } => 0; "haswell sboxes")]
#[test_case(0x55, "cha", Pci(0x2083, 0x9c), |capid6| (capid6 & 0xfff_ffff).count_ones() => 0; "skylake chas")]
#[test_case(0x6a, "cha", Pci(0x345b, 0x9c), u64::count_ones => 0; "icelake chas")]
#[test_case(0x8f, "cha", Msr(0x2ffe), |config| config as u32 => 0; "sapphirerapids chas")]
fn boxes_of_model(
    _model: u32,
    kind: &'static str,
    register: Register,
    number: fn(u64) -> u32,
) -> Result<i64> {
    let stated = number(register.read(pin()?)?);
    // Some firmware leaves the register empty, and then the table holds.
    if stated == 0 {
        return Err(inconclusive("the processor does not say how many boxes it has"));
    }
    Ok(boxes(host::current(), kind).len() as i64 - i64::from(stated))
}

/// How the boxes of one kind count their clocks.
#[derive(Debug, PartialEq)]
enum Clocks {
    EachByItself,
    /// Some counter stands still from the start.
    NotAll,
    /// One stops when the events of another box do.
    Together,
}
use Clocks::*;

/// Whether each of these events gains from some work.
fn gaining(events: &[Event]) -> Result<Vec<bool>> {
    let before = events.iter().map(undisturbed_count).collect::<Result<Vec<_>>>()?;
    workload::spin(100_000);
    events.iter().zip(before).map(|(event, before)| Ok(event.count()? > before)).collect()
}

/// Every counter of every box, in each package, counts the box's clock, and goes on when those of
/// another box stop. On silicon, a box whose channel or link is unused may have no clock.
#[pmu_case(has_boxes(_model, kind), system_wide)]
#[test_case(0x3f, "sbox", 0 => EachByItself; "haswell sbox")]
#[test_case(0x55, "cha", 0 => EachByItself; "skylake cha")]
#[test_case(0x55, "iio", 1 => EachByItself; "skylake iio")]
#[test_case(0x55, "irp", 1 => EachByItself; "skylake irp")]
#[test_case(0x55, "pcu", 0 => EachByItself; "skylake pcu")]
#[test_case(0x55, "imc", 0 => EachByItself; "skylake imc")]
#[test_case(0x55, "m2m", 0 => EachByItself; "skylake m2m")]
#[test_case(0x55, "upi", 1 => EachByItself; "skylake upi")]
#[test_case(0x55, "m3upi", 1 => EachByItself; "skylake m3upi")]
#[test_case(0x6a, "cha", 0 => EachByItself; "icelake cha")]
#[test_case(0x6a, "iio", 1 => EachByItself; "icelake iio")]
#[test_case(0x6a, "irp", 1 => EachByItself; "icelake irp")]
#[test_case(0x6a, "m2pcie", 1 => EachByItself; "icelake m2pcie")]
#[test_case(0x6a, "imc", 0 => EachByItself; "icelake imc")]
#[test_case(0x6a, "m2m", 0 => EachByItself; "icelake m2m")]
#[test_case(0x6a, "upi", 1 => EachByItself; "icelake upi")]
#[test_case(0x6a, "m3upi", 1 => EachByItself; "icelake m3upi")]
#[test_case(0x8f, "cha", 1 => EachByItself; "sapphirerapids cha")]
#[test_case(0x8f, "iio", 1 => EachByItself; "sapphirerapids iio")]
#[test_case(0x8f, "irp", 1 => EachByItself; "sapphirerapids irp")]
#[test_case(0x8f, "pcu", 1 => EachByItself; "sapphirerapids pcu")]
#[test_case(0x8f, "imc", 1 => EachByItself; "sapphirerapids imc")]
#[test_case(0x8f, "m2m", 1 => EachByItself; "sapphirerapids m2m")]
#[test_case(0x8f, "upi", 1 => EachByItself.since("spr-upi-first-link", Together); "sapphirerapids upi")]
#[test_case(0xcf, "cha", 1 => EachByItself; "emeraldrapids cha")]
#[test_case(0xad, "cha", 1 => EachByItself; "graniterapids cha")]
#[test_case(0xad, "imc", 1 => EachByItself; "graniterapids imc")]
#[test_case(0xad, "b2cmi", 1 => EachByItself; "graniterapids b2cmi")]
#[test_case(0xdd, "imc", 1 => EachByItself; "clearwaterforest imc")]
fn clocks_of_model(_model: u32, kind: &'static str, clock: u64) -> Result<Clocks> {
    let host = host::current();
    allow_for_others("the row needs every counter of the boxes", Shared::OtherUnit);
    let mut running = Vec::new();
    for pmu in boxes(host, kind) {
        let attr = event_of(pmu, clock)?;
        for target in packages_with(pmu)? {
            let size = largest_group(attr.with(flag::DISABLED), target)?;
            let events = (0..size).map(|_| attr.open(target)).collect::<Result<Vec<_>, _>>()?;
            let gains = gaining(&events)?;
            if !gains.contains(&false) {
                running.push(events);
            } else if gains.contains(&true) || host.has(Property::UncoreClocks) {
                measured(format!("{} gains on {gains:?}, on CPU {}", pmu.name, target.cpu));
                return Ok(NotAll);
            }
        }
    }
    ensure!(!running.is_empty(), "no box counts its clock");
    while running.pop().is_some() {
        for events in &running {
            if gaining(&events[..1])? != [true] {
                return Ok(Together);
            }
        }
    }
    Ok(EachByItself)
}

/// An event fits only the counters that can count it. The result is the size of the largest group
/// of it.
#[pmu_case(has_boxes(_model, kind), system_wide)]
#[test_case(0x55, "cha", 0x36 => 1; "skylake tor occupancy")]
#[test_case(0x55, "iio", 0x83 => 2; "skylake data requests of the cpu")]
#[test_case(0x55, "iio", 0xd5 => 2.since("skx-iio-constraints", 4); "skylake completion buffer")]
#[test_case(0x55, "m3upi", 0x01 => 3; "skylake m3upi clock")]
#[test_case(0x6a, "cha", 0x11 => 1; "icelake ingress occupancy")]
#[test_case(0x6a, "iio", 0x02 => 2; "icelake mask match")]
#[test_case(0x6a, "iio", 0x88 => 2.since("icx-iio-constraints", 4); "icelake oldest request")]
#[test_case(0x6a, "iio", 0xd5 => 2.since("icx-iio-constraints", 4); "icelake completion buffer")]
#[test_case(0x6a, "m2pcie", 0x23 => 2; "icelake egress cycles")]
#[test_case(0x6a, "m3upi", 0x1f => 1; "icelake flow queue occupancy")]
#[test_case(0x6a, "m3upi", 0x50 => 3; "icelake slot inserts")]
#[test_case(0x8f, "cha", 0x36 => 1; "sapphirerapids tor occupancy")]
#[test_case(0x8f, "iio", 0xc0 => 2; "sapphirerapids data requests by the cpu")]
#[test_case(0x8f, "irp", 0x01 => 2; "sapphirerapids irp clock")]
#[test_case(0xad, "cha", 0x11 => 1; "graniterapids ingress occupancy")]
fn group_of_model(_model: u32, kind: &'static str, code: u64) -> Result<usize> {
    let pmu = first_box(kind)?;
    largest_group(event_of(pmu, code)?.with(flag::DISABLED), packages_with(pmu)?[0])
}

/// What a register of the first package's first box holds while that box has only this event.
fn while_counting(kind: &str, [config, config1]: [u64; 2], register: Register) -> Result<u64> {
    let pmu = first_box(kind)?;
    let target = packages_with(pmu)?[0];
    let event = event_of(pmu, config)?.config1(config1).open(target)?;
    let value = register.read(target.cpu.try_into()?)?;
    undisturbed_count(&event)?;
    Ok(value)
}

/// Each bit of `config` that the format advertises reaches the first counter's control, by itself.
/// The result is the bits that do not.
#[pmu_case(has_boxes(_model, kind), Register::can_be_read(control))]
#[test_case(0x55, "cha", Msr(0xe01) => Hex(0); "skylake cha")]
#[test_case(0x55, "iio", Msr(0xa48) => Hex(0); "skylake iio")]
#[test_case(0x55, "upi", Pci(0x2058, 0x350) => Hex(0).since("upi-umask", Hex(0xff_efff << 32)); "skylake upi")]
#[test_case(0x6a, "cha", Msr(0xe01) => Hex(0); "icelake cha")]
#[test_case(0x6a, "iio", Msr(0xa58) => Hex(0); "icelake iio")]
#[test_case(0x6a, "m2m", Pci(0x344a, 0x468) => Hex(0).since("snr-m2m-umask", Hex(0xff << 32)); "icelake m2m")]
#[test_case(0x6a, "upi", Pci(0x3441, 0x350) => Hex(0).since("upi-umask", Hex(0xff_ffff << 32)); "icelake upi")]
#[test_case(0x8f, "cha", Msr(0x2002) => Hex(0); "sapphirerapids cha")]
#[test_case(0x8f, "iio", Msr(0x3002) => Hex(0); "sapphirerapids iio")]
#[test_case(0x8f, "m2m", Pci(0x324a, 0x468) => Hex(0); "sapphirerapids m2m")]
#[test_case(0xaa, "arb", Msr(0x2412) => Hex(0); "meteorlake arbiter")]
fn control_of_model(_model: u32, kind: &'static str, control: Register) -> Result<Hex> {
    const ENABLE: u64 = 1 << 22;
    allow_for_others("the row needs the box's first counter", Shared::OtherUnit);
    let pmu = first_box(kind)?;
    let formats = pmu.list("format").into_iter().filter_map(|field| pmu.format(&field));
    let advertised = formats.filter(|it| it.word == 0).fold(0, |bits, it| bits | it.mask);
    ensure!(advertised & 0xffff == 0xffff, "the format has no event or no unit mask");
    let mut dropped = 0;
    for bit in (0..64).map(|bit| 1 << bit).filter(|bit| advertised & bit != 0) {
        let value = while_counting(kind, [bit, 0], control)?;
        ensure!(value & !(bit | ENABLE) == 0, "config {bit:#x} gave the control {value:#x}");
        dropped |= bit & !value;
    }
    Ok(Hex(dropped))
}

/// A CHA's filter gets those parts of `config1` that its event can use.
#[pmu_case(has_boxes(_model, "cha"), Register::can_be_read(filter))]
#[test_case(0x55, 1 << 19 | 0x50, 0x1a5, Msr(0xe05) => Hex(0x1a5).since("skx-filter-tid", Hex(0)); "skylake thread")]
#[test_case(0x55, 0x0334, 0x7fe_01a5, Msr(0xe05) => Hex(0x7fe_0000); "skylake states")]
#[test_case(0x55, 0x3135, 0x4_0433 << 32, Msr(0xe06) => Hex(0x4_0433); "skylake opcode")]
#[test_case(0x6a, 1 << 19 | 0x50, 0x1a5, Msr(0xe05) => Hex(0x1a5); "icelake thread")]
#[test_case(0x8f, 1 << 16 | 0x50, 0x3a5, Msr(0x200e) => Hex(0x3a5); "sapphirerapids thread")]
fn filter_of_model(_model: u32, config: u64, config1: u64, filter: Register) -> Result<Hex> {
    allow_for_others("the row needs the box's filter", Shared::OtherUnit);
    while_counting("cha", [config, config1], filter).map(Hex)
}

/// A box's files tell of its own generation.
#[pmu_case(has_boxes(_model, kind))]
#[uses(NoEvent)]
#[test_case(0x55, "imc", "events/cas_count_write" => "event=0x04,umask=0x0c"; "skylake writes")]
#[test_case(0x6a, "imc", "events/cas_count_write" => "event=0x04,umask=0x30".since("icx-cas-writes", "event=0x04,umask=0x0c"); "icelake writes")]
#[test_case(0x6a, "m2m", "format/umask" => "config:8-15,32-39"; "icelake m2m unit mask")]
#[test_case(0x8f, "imc", "events/cas_count_read" => "event=0x05,umask=0xcf"; "sapphirerapids reads")]
#[test_case(0x8f, "iio_free_running", "events/bw_in_port0.scale" => "3.0517578125e-5"; "sapphirerapids scale of io")]
#[test_case(0x8f, "cha", "format/umask" => "config:8-15,32-63"; "sapphirerapids cha unit mask")]
#[test_case(0xcf, "iio", "alias" => "uncore_type_1_0"; "emeraldrapids alias")]
#[test_case(0xad, "imc", "events/cas_count_write_sch1" => "event=0x06,umask=0xf0".since("gnr-cas-schedulers", "absent"); "graniterapids writes")]
fn box_file_of_model(_model: u32, kind: &'static str, name: &'static str) -> Result<String> {
    Ok(first_box(kind)?.read(name).unwrap_or("absent".into()))
}

/// Each event of a box that has a scale counts so many bytes at a time: a line of the cache in a
/// channel of memory, and in an I/O stack 32 from Ice Lake on. The result has each size once.
#[pmu_case(has_boxes(_model, kind))]
#[uses(NoEvent)]
#[test_case(0x55, "imc" => vec![64.0]; "skylake memory")]
#[test_case(0x55, "iio_free_running" => vec![4.0]; "skylake io")]
#[test_case(0x6a, "imc" => vec![64.0]; "icelake memory")]
#[test_case(0x6a, "imc_free_running" => vec![64.0]; "icelake free running memory")]
#[test_case(0x6a, "iio_free_running" => vec![32.0].since("icx-iio-scale", vec![4.0]); "icelake io")]
#[test_case(0x8f, "imc" => vec![64.0]; "sapphirerapids memory")]
#[test_case(0xad, "imc" => vec![64.0]; "graniterapids memory")]
fn scales_of_model(_model: u32, kind: &'static str) -> Result<Vec<f64>> {
    let (pmu, mut sizes) = (first_box(kind)?, Vec::new());
    for file in pmu.list("events") {
        let Some(event) = file.strip_suffix(".scale") else { continue };
        let read = |suffix| pmu.read(&format!("events/{event}.{suffix}")).context(suffix);
        ensure!(read("unit")? == "MiB", "{event} is in {}", read("unit")?);
        // The kernel gives ten digits.
        let bytes = (read("scale")?.parse::<f64>()? * f64::from(1 << 20) * 1e6).round() / 1e6;
        if !sizes.contains(&bytes) {
            sizes.push(bytes);
        }
    }
    Ok(sizes)
}

/// The driver says which bus an I/O stack has only where it knows how the stacks are numbered.
#[pmu_case(has_boxes(_model, "iio"))]
#[uses(NoEvent)]
#[whether("some stack names its bus")]
#[test_case(0x6c => false; "icelake d")]
fn stack_buses_of_model(_model: u32) -> Result<bool> {
    Ok(boxes(host::current(), "iio").iter().any(|pmu| pmu.read("die0").is_some()))
}
