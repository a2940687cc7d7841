//! What the kernel concludes about the LBR when it boots.

use cpuinfo::{CpuInfo, Cpuid};
use harness::prelude::*;

fn intel_with_two_cpus(host: &Host) -> Gate {
    procfs(host)?;
    core_pmu(host)?;
    let is_such = host.cpu.vendor() == Vendor::Intel && host.usable_cpus().len() > 1;
    require(is_such, "the row needs two of Intel's CPUs", use_the_lab("sapphirerapids-no-lbr"))
}

/// No CPU has the flag `arch_lbr` unless CPUID gives a depth for the LBR, and the CPUs that start
/// later agree with the first. The result is the CPUs that break this.
#[pmu_case(intel_with_two_cpus)]
#[uses(NoEvent)]
#[test_case(=> Vec::<usize>::new().may_meet("arch-lbr-cleared-late", vec![0]))]
fn arch_lbr_flag() -> Result<Vec<usize>> {
    const DEPTHS: u32 = 0xff;
    let host = host::current();
    let has_depths = host.probes.cpuid.leaf(Cpuid::ARCH_LBR).eax & DEPTHS != 0;
    let wanted = has_depths && host.cpu.has_flag("arch_lbr");
    let text = host.read("proc/cpuinfo").context("/proc/cpuinfo cannot be read")?;
    let cpus = Vec::from_iter(text.split("\n\n").map(CpuInfo::parse));
    ensure!(cpus.len() > 1, "/proc/cpuinfo has only one CPU");
    Ok((0..cpus.len()).filter(|cpu| cpus[*cpu].has_flag("arch_lbr") != wanted).collect())
}
