//! The parameters with which KVM was loaded.

use crate::support::hypervisor::*;
use cpuinfo::Cpuid;
use harness::prelude::*;

fn asked_to_mediate(host: &Host) -> Gate {
    let words = host.read(host::path::CMDLINE).unwrap_or_default().replace('_', "-");
    let is_asked = words.split_whitespace().any(|word| word == "kvm-amd.enable-mediated-pmu=1");
    require(
        is_asked,
        "the kernel was not booted with kvm-amd.enable_mediated_pmu=1",
        use_the_lab("zen4-kvm-mediated"),
    )?;
    require(
        parameter(host, MEDIATED).is_some(),
        "the kernel lacks the mediated vPMU",
        "boot 7.0 or later",
    )
}

/// KVM mediates the PMU when it is asked to, if guests have a PMU at all and the processor has
/// PerfMonV2.
#[pmu_case(amd_host, asked_to_mediate)]
#[uses(NoEvent)]
#[whether("KVM mediates the PMU")]
#[test_case(=> is_pmu_enabled(host) && host.probes.cpuid.leaf(Cpuid::PERFMON_V2).eax & 1 != 0)]
fn sysfs_mediated() -> Result<bool> {
    Ok(is_mediated(host::current()))
}
