//! What KVM offers its guests, as requirements, and the PMUs that a VMM can make of that.

use crate::support::hypervisor::*;
use crate::support::msr::*;
use cpuinfo::Cpuid;
use harness::prelude::*;
use kvm_bindings::{CpuId, kvm_cpuid_entry2};

/// In ECX of [`Cpuid::EXTENDED_FEATURES`].
pub const X86_FEATURE_SVM: u32 = 1 << 2;
pub const X86_FEATURE_IBS: u32 = 1 << 10;
pub const X86_FEATURE_PERFCTR_CORE: u32 = 1 << 23;
/// In EAX of [`Cpuid::PERFMON_V2`], whose EBX has the number of counters.
pub const X86_FEATURE_PERFMON_V2: u32 = 1 << 0;

/// A leaf of what KVM offers; all zeros if it is not among that.
pub fn offered(leaf: u32) -> Result<kvm_cpuid_entry2> {
    Ok(vm::offered_cpuid()?
        .as_slice()
        .iter()
        .find(|entry| entry.function == leaf)
        .copied()
        .unwrap_or_default())
}

/// The PMU that a guest's CPUID describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// All that KVM offers.
    Whole,
    /// PerfMonV2, with only four counters.
    FourOfV2,
    /// Six counters, and no global registers.
    WithoutV2,
    /// Only the four legacy counters.
    WithoutCore,
}

pub use Shape::*;

impl Shape {
    pub fn cpuid(self) -> Result<CpuId> {
        let mut cpuid = vm::offered_cpuid()?;
        for entry in cpuid.as_mut_slice() {
            match (entry.function, self) {
                (Cpuid::PERFMON_V2, FourOfV2) => entry.ebx = 4,
                (Cpuid::PERFMON_V2, WithoutV2 | WithoutCore) => (entry.eax, entry.ebx) = (0, 0),
                (Cpuid::EXTENDED_FEATURES, WithoutCore) => entry.ecx &= !X86_FEATURE_PERFCTR_CORE,
                _ => {}
            }
        }
        Ok(cpuid)
    }
}

/// KVM gives its guests a PMU.
pub fn vpmu(host: &Host) -> Gate {
    amd_host(host)?;
    core_pmu(host)?;
    require(is_pmu_enabled(host), "kvm.enable_pmu is off", "load kvm with enable_pmu=1")?;
    let cause = "the NMI watchdog is in use, which keeps KVM from mediating the PMU";
    require(!(is_mediated(host) && host.watchdog_is_on()), cause, "sysctl kernel.nmi_watchdog=0")
}

/// That PMU can count, for which KVM has the host's PMU interrupt it.
pub fn counting(host: &Host) -> Gate {
    vpmu(host)?;
    // Without those bits a guest's counters would count its host too.
    guest_only_bit(host)?;
    // An ordinary user may be unable to ask, and yet have a guest count.
    if own_task(host).is_ok() { pmu_interrupt(host) } else { may_interrupt(host) }
}

/// KVM was loaded with the PMU off.
pub fn pmu_off(host: &Host) -> Gate {
    amd_host(host)?;
    require(
        !is_pmu_enabled(host),
        "KVM was not loaded with enable_pmu=0",
        use_the_lab("zen4-kvm-off"),
    )
}

pub fn core_bank(host: &Host) -> Gate {
    require(
        host.cpu.has_flag("perfctr_core"),
        "the processor has only the legacy counters",
        use_the_lab("zen4-kvm"),
    )
}

/// The guest can have this counter, and it can count any event.
pub fn has(host: &Host, counter: Counter) -> Gate {
    if matches!(counter, Core(_)) { core_bank(host) } else { Ok(()) }
}

pub fn perfmon_v2(_: &Host) -> Gate {
    let is_offered =
        offered(Cpuid::PERFMON_V2).is_ok_and(|leaf| leaf.eax & X86_FEATURE_PERFMON_V2 != 0);
    require(
        is_offered,
        "KVM does not offer PerfMonV2, which takes Zen 4 and Linux 6.5",
        use_the_lab("zen4-kvm"),
    )
}

/// The events for loads and stores are those of Zen.
pub fn zen(host: &Host) -> Gate {
    let is_zen = host.cpu.family_and_model().is_some_and(|(family, _)| family >= 0x17);
    require(is_zen, "the processor is older than Zen", use_the_lab("zen4-kvm"))
}

/// KVM has this capability.
pub fn capability(_: &Host, number: u32, name: &str) -> Gate {
    require(
        vm::extension(number).is_ok_and(|answer| answer > 0),
        format!("KVM lacks {name}"),
        "boot a newer kernel",
    )
}

/// An MSR that does not exist faults.
pub fn strict_msrs(host: &Host) -> Gate {
    let is_lax = parameter(host, "sys/module/kvm/parameters/ignore_msrs") == Some(true);
    require(!is_lax, "kvm.ignore_msrs is on, so no MSR faults", "load kvm with ignore_msrs=0")
}

pub fn mediated(host: &Host) -> Gate {
    require(is_mediated(host), "KVM does not mediate the PMU", use_the_lab("zen4-kvm-mediated"))
}

/// The guest's counters are events of the host's perf.
pub fn not_mediated(host: &Host) -> Gate {
    require(!is_mediated(host), "KVM mediates the PMU", use_the_lab("zen4-kvm"))
}
