//! What the driver's tables must say of one model of Intel's, going by Intel's lists of events. A
//! row names the model by its number, so a new one needs no more than its machine's file.

use crate::support::by_perf::{core_event, full_group, general_counters_of};
use cpu::msr::MSR_IA32_PERF_CAPABILITIES;
use harness::prelude::*;
use msr_dev::Msr;

fn core_of(host: &Host, model: u32, pmu: &str) -> Gate {
    intel_model(host, model)?;
    known_to_the_kernel(host)?;
    require(host.core_pmu()?.name == pmu, format!("the row is for {pmu}"), use_the_lab("all"))?;
    own_task(host)
}

const PRECISE: u64 = flag::precise_ip(1);

/// An event is put on just those general counters that can count it. The result is their mask.
#[pmu_case(core_of(_model, _pmu), rdpmc_is_on, whole_pmu)]
#[test_case(0x55, "cpu", 0x01c0, 0 => Hex(0x2); "skylake precise distribution")]
#[test_case(0x55, "cpu", 0x00c4, 0 => Hex(0xf); "skylake branches")]
#[test_case(0x6a, "cpu", 0x14a3, 0 => Hex(0xff); "icelake memory stalls")]
#[test_case(0x6a, "cpu", 0x05a3, 0 => Hex(0xf); "icelake l2 stalls")]
#[test_case(0x6a, "cpu", 0x01ef, 0 => Hex(0xf); "icelake snoop responses")]
#[test_case(0x6a, "cpu", 0x0156, 0 => Hex(0xf); "icelake decoded ops")]
#[test_case(0x6a, "cpu", 0x42d0, PRECISE => Hex(0xf); "icelake precise split stores")]
#[test_case(0x97, "cpu_core", 0x00c4, 0 => Hex(0xff); "alderlake branches")]
#[test_case(0x97, "cpu_atom", 0x06d0, PRECISE => Hex(0x3f).since("intel-grt-store-counters", Hex(0xf)); "alderlake small core store latency")]
#[test_case(0xad, "cpu", 0x81d0, 0 => Hex(0xf); "graniterapids loads")]
#[test_case(0xaf, "cpu", 0x00c4, 0 => Hex(0xff); "sierraforest branches")]
#[test_case(0xaa, "cpu_core", 0x00c4, 0 => Hex(0xff); "meteorlake branches")]
#[test_case(0xaa, "cpu_atom", 0x00c4, 0 => Hex(0xff); "meteorlake small core branches")]
#[test_case(0xbd, "cpu_core", 0x00c4, 0 => Hex(0x3ff); "lunarlake branches")]
#[test_case(0xbd, "cpu_core", 0x0148, 0 => Hex(0x4); "lunarlake pending l1d misses")]
#[test_case(0xbd, "cpu_core", 0x10a4, 0 => Hex(0x8).since("intel-lnc-constraints", Hex(0x1)); "lunarlake memory bound slots")]
#[test_case(0xbd, "cpu_core", 0x87d0, 0 => Hex(0x3ff).since("intel-lnc-constraints", Hex(0xf)); "lunarlake memory instructions")]
#[test_case(0xbd, "cpu_atom", 0x00c4, PRECISE => Hex(0xff); "lunarlake small core precise branches")]
#[test_case(0xc5, "cpu_lowpower", 0x00c4, 0 => Hex(0xff); "arrowlake smallest core branches")]
fn counters_of_model(_model: u32, _pmu: &'static str, code: u64, flags: u64) -> Result<Hex> {
    pin()?;
    let attr = core_event(code, true, false)?.period(1 << 30).with(flags);
    Ok(Hex(general_counters_of(&full_group(attr)?)?))
}

/// An event with a fixed counter has room for one more than the general ones.
#[pmu_case(core_of(_model, _pmu))]
#[test_case(0xbd, "cpu_atom", 0x0073 => 9; "lunarlake bad speculation")]
#[test_case(0xbd, "cpu_atom", 0x019c => 9; "lunarlake front end")]
#[test_case(0xbd, "cpu_atom", 0x02c2 => 9; "lunarlake retiring")]
#[test_case(0xaa, "cpu_atom", 0x0073 => 8; "meteorlake bad speculation")]
fn group_size_of_model(_model: u32, _pmu: &'static str, code: u64) -> Result<usize> {
    Ok(full_group(core_event(code, true, false)?)?.len())
}

/// An event takes the bits that its extra register has, and no others.
#[pmu_case(core_of(_model, _pmu))]
#[test_case(0xbd, "cpu_core", 0x012a, 1 << 43 => Accepted; "lunarlake last response")]
#[test_case(0xbd, "cpu_core", 0x012a, 1 << 44 => Refused(EINVAL); "lunarlake reserved response")]
#[test_case(0xbd, "cpu_core", 0x40ad, 0xb => Accepted; "lunarlake bubbles")]
#[test_case(0xad, "cpu", 0x40ad, 0xb => Refused(EINVAL); "graniterapids bubbles")]
#[test_case(0x6a, "cpu", 0x01b7, 1 << 38 => Refused(EINVAL); "icelake reserved response")]
fn extra_bits_of_model(_model: u32, _pmu: &'static str, code: u64, value: u64) -> Result<Answer> {
    let attr = core_event(code, true, false)?.with(flag::DISABLED);
    open_beside(attr.config1(1), attr.config1(value), Target::SELF)
}

/// The PMU's files tell of its own core.
#[pmu_case(core_of(_model, _pmu))]
#[uses(NoEvent)]
#[test_case(0xcf, "cpu", "caps/pmu_name" => "sapphire_rapids"; "emeraldrapids name")]
#[test_case(0xad, "cpu", "caps/pmu_name" => "granite_rapids"; "graniterapids name")]
#[test_case(0xb5, "cpu_core", "caps/pmu_name" => "meteorlake_hybrid"; "arrowlake u name")]
#[test_case(0x55, "cpu", "events/mem-loads" => "event=0xcd,umask=0x1,ldlat=3"; "skylake loads")]
#[test_case(0x6a, "cpu", "events/mem-stores" => "event=0xd0,umask=0x82"; "icelake stores")]
#[test_case(0xaf, "cpu", "events/mem-stores" => "event=0xd0,umask=0x6"; "sierraforest stores")]
#[test_case(0xaa, "cpu_core", "events/mem-stores" => "event=0xcd,umask=0x2"; "meteorlake stores")]
#[test_case(0xbd, "cpu_core", "events/mem-stores" => "event=0xcd,umask=0x2"; "lunarlake stores")]
#[test_case(0xbd, "cpu_core", "format/umask" => "config:8-15,40-47"; "lunarlake second unit mask")]
#[test_case(0xbd, "cpu_atom", "caps/max_precise" => "3"; "lunarlake precision")]
fn file_of_model(_model: u32, _pmu: &'static str, name: &'static str) -> Result<String> {
    let text = the_core_pmu()?.read(name).unwrap_or("absent".into());
    // `hybrid-alias-padding` has a row of its own.
    Ok(text.trim_end_matches(['\0', '\n']).into())
}

fn without_metrics(host: &Host) -> Gate {
    const PERF_CAP_METRICS: u64 = 1 << 15;
    intel_core(host, &[needs::IntelCore::GoldenCove])?;
    one_kind_of_core(host, "sapphirerapids-guest")?;
    msr_reads(host)?;
    let capabilities =
        Msr::open(host.usable_cpus()[0]).and_then(|it| it.read(MSR_IA32_PERF_CAPABILITIES));
    let is_hidden = capabilities.is_ok_and(|bits| bits & PERF_CAP_METRICS == 0);
    require(is_hidden, "the processor has the metrics", use_the_lab("sapphirerapids-guest"))
}

/// Where a hypervisor hides `MSR_PERF_METRICS`, sysfs offers none of its events.
#[pmu_case(without_metrics)]
#[uses(NoEvent)]
#[test_case(=> "absent".since("intel-hidden-metrics", "event=0x00,umask=0x80"))]
fn hidden_metrics() -> Result<String> {
    Ok(the_core_pmu()?.read("events/topdown-retiring").unwrap_or("absent".into()))
}
