//! The events of Intel's own cores: the counters that each fits, and the registers that some need
//! beside one.

use crate::support::by_perf::{core_event, open_group};
use cpu::msr::{MSR_OFFCORE_RSP_0, MSR_OFFCORE_RSP_1};
use harness::prelude::*;
use msr_dev::Msr;
use needs::IntelCore::{self, *};

/// The row runs on this core, and has all of its counters.
fn bare(host: &Host, core: IntelCore) -> Gate {
    intel_core(host, &[core])?;
    own_task(host)?;
    require(
        !host.is_guest(),
        "a hypervisor may offer fewer counters and registers",
        use_the_lab("sapphirerapids"),
    )
}

/// An event fits only the counters that can count it. The result is the size of the largest group
/// of it.
#[pmu_case(bare(_core))]
#[test_case(Haswell, 0x0148 => 1; "haswell pending l1d misses")]
#[test_case(Haswell, 0x01c0 => 1; "haswell precise distribution")]
#[test_case(Haswell, 0x81d0 => 4; "haswell loads")]
#[test_case(GoldenCove, 0x00c4 => 8; "golden cove branches")]
#[test_case(GoldenCove, 0x00c0 => 9; "golden cove instructions")]
#[test_case(GoldenCove, 0x4f2e => 8; "golden cove llc references")]
#[test_case(GoldenCove, 0x0148 => 4; "golden cove pending l1d misses")]
#[test_case(GoldenCove, 0x81d0 => 4; "golden cove loads")]
#[test_case(GoldenCove, 0x04a4 => 1; "golden cove bad speculation slots")]
#[test_case(GoldenCove, 0x05a3 => 4.since("intel-glc-constraints", 8); "golden cove l2 stalls")]
#[test_case(Gracemont, 0x00c4 => 6; "gracemont branches")]
#[test_case(Gracemont, 0x0300 => 1; "gracemont fixed reference cycles")]
fn counters_for_event(_core: IntelCore, code: u64) -> Result<usize> {
    largest_group(core_event(code, true, false)?.with(flag::DISABLED), Target::SELF)
}

fn offcore_event(core: IntelCore, response: u64) -> Result<Attr> {
    Ok(core_event(if core == GoldenCove { 0x012a } else { 0x01b7 }, true, false)?.config1(response))
}

/// Two offcore events with different responses get a register each.
#[pmu_case(bare(core), msr_reads)]
#[test_case(Haswell => [Hex(0x1_0001), Hex(0x1_0002)])]
#[test_case(GoldenCove => [Hex(0x1_0001), Hex(0x1_0002)])]
#[test_case(Gracemont => [Hex(0x1_0001), Hex(0x1_0002)])]
fn offcore_registers(core: IntelCore) -> Result<[Hex; 2]> {
    let msr = Msr::open(pin()?)?;
    let group = open_group([offcore_event(core, 0x1_0001)?, offcore_event(core, 0x1_0002)?])?;
    let [first, second] = group[0]
        .during(|| [MSR_OFFCORE_RSP_0, MSR_OFFCORE_RSP_1].map(|register| msr.read(register)))?;
    undisturbed_count(&group[0])?;
    Ok([Hex(first?), Hex(second?)])
}

/// A group has no more values than there are registers for them, and none with a bit that its
/// register lacks.
#[pmu_case(bare(GoldenCove))]
#[test_case(0x012a, &[1, 2, 4] => Refused(EINVAL); "three responses")]
#[test_case(0x012a, &[1 << 38] => Refused(EINVAL); "reserved response")]
#[test_case(0x01c6, &[0x11, 0x11] => Accepted; "one front end event twice")]
#[test_case(0x01c6, &[0x11, 0x12] => Refused(EINVAL); "two front end events")]
#[test_case(0x01cd, &[1 << 16] => Refused(EINVAL); "latency beyond 16 bits")]
fn extra_register(code: u64, values: &'static [u64]) -> Result<Answer> {
    let attr = core_event(code, true, false)?;
    Answer::beside(attr.config1(0x11).open(Target::SELF), || {
        open_group(values.iter().map(|value| attr.config1(*value)))
    })
}

/// A core has the sysfs files for its own registers, and none for another core's.
#[pmu_case(intel_core(&[_core]))]
#[uses(NoEvent)]
#[test_case(GoldenCove, "format/frontend" => "config1:0-23"; "golden cove front end")]
#[test_case(GoldenCove, "format/ldlat" => "config1:0-15"; "golden cove load latency")]
#[test_case(GoldenCove, "allow_tsx_force_abort" => "absent"; "golden cove tsx force abort")]
#[test_case(Haswell, "format/frontend" => "absent"; "haswell front end")]
fn sysfs_file_of_core(_core: IntelCore, name: &'static str) -> Result<String> {
    Ok(the_core_pmu()?.read(name).unwrap_or("absent".into()))
}
