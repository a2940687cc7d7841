//! A guest without a PMU, because its VMM or the module's parameter says so.

use crate::support::guest::*;
use crate::support::msr::*;
use crate::support::offers::*;
use cpuinfo::Cpuid;
use harness::prelude::*;
use kvm_bindings::KVM_CAP_PMU_CAPABILITY;

fn can_disable(host: &Host) -> Gate {
    capability(host, KVM_CAP_PMU_CAPABILITY, "KVM_CAP_PMU_CAPABILITY")
}

fn guest_without_pmu(shape: Shape) -> Result<Vcpu> {
    let vm = Vm::new()?;
    vm.disable_pmu()?;
    add_cpu(&vm, 0, shape)
}

/// Without a PMU the core bank and the global registers fault, even if a careless VMM leaves them
/// in CPUID.
#[pmu_case(vpmu, can_disable, strict_msrs)]
#[test_case(WithoutCore, Core(0).count() => Faults; "a counter")]
#[test_case(Whole, Core(0).count() => Faults; "a counter that cpuid shows")]
#[test_case(Whole, GLOBAL_CTL => Faults.needs(perfmon_v2); "the global control")]
fn register_without_pmu(shape: Shape, msr: u32) -> Result<Access> {
    Ok(guest_without_pmu(shape)?.rdmsr(msr)?.into())
}

/// So does `rdpmc`.
#[pmu_case(vpmu, can_disable)]
#[test_case(=> Faults.since("kvm-disabled-pmu-metadata", reads(0)))]
fn rdpmc_without_pmu() -> Result<Access> {
    Ok(guest_without_pmu(WithoutCore)?.rdpmc(0)?.into())
}

/// The legacy registers, which guests use without asking CPUID, take writes and count nothing.
#[pmu_case(vpmu, can_disable)]
#[test_case(=> 0)]
fn legacy_counter_without_pmu() -> Result<u64> {
    guest_without_pmu(WithoutCore)?.count(FIRST, ON | BRANCHES, Plain)
}

/// A VMM can still save and restore every register that KVM lists, so that such a guest can
/// migrate.
#[pmu_case(vpmu, can_disable)]
#[whether("every listed register can be saved and restored")]
#[test_case(=> true.since("kvm-unsupported-pmu-msrs", false))]
fn migration_without_pmu() -> Result<bool> {
    let guest = guest_without_pmu(WithoutCore)?;
    let listed: Vec<u32> =
        vm::saved_msrs()?.into_iter().filter(|msr| is_of_the_pmu(*msr)).collect();
    ensure!(!listed.is_empty(), "KVM lists no register of the PMU");
    let mut all_work = true;
    for msr in listed {
        all_work &= guest.get_msr(msr)? == Some(0) && guest.set_msr(msr, 0)?;
    }
    Ok(all_work)
}

/// The PMU can be disabled only before there is a vCPU, and the capability has no other bit.
#[pmu_case(vpmu, can_disable)]
#[test_case(1, true => Refused(EINVAL); "too late")]
#[test_case(1 << 8, false => Refused(EINVAL); "an unknown bit")]
fn disabling(bits: u64, has_cpu: bool) -> Result<Answer> {
    let vm = Vm::new()?;
    let twin = vm.disable_pmu();
    let _cpu = has_cpu.then(|| add_cpu(&vm, 0, WithoutCore)).transpose()?;
    Answer::beside(twin, || vm.enable(KVM_CAP_PMU_CAPABILITY, bits))
}

/// With `enable_pmu=0`, KVM tells a VMM to save none of the PMU's registers.
#[pmu_case(pmu_off)]
#[test_case(=> 0.since("kvm-saved-msrs-when-off", 1..))]
fn saved_registers_when_off() -> Result<u64> {
    let listed = vm::saved_msrs()?;
    ensure!(!listed.is_empty(), "KVM lists no register at all");
    Ok(listed.into_iter().filter(|msr| is_of_the_pmu(*msr)).count() as u64)
}

/// It offers neither the core counters nor PerfMonV2 then. The result is the feature's bit, and EAX
/// and EBX of that leaf.
#[pmu_case(pmu_off)]
#[uses(NoEvent)]
#[test_case(=> (0, 0, 0).since("kvm-perfmon-v2-cpuid", (0, 1, 6)))]
fn cpuid_when_off() -> Result<(u32, u32, u32)> {
    let (features, leaf) = (offered(Cpuid::EXTENDED_FEATURES)?.ecx, offered(Cpuid::PERFMON_V2)?);
    ensure!(features != 0, "KVM offers no extended features at all");
    Ok((features & X86_FEATURE_PERFCTR_CORE, leaf.eax, leaf.ebx))
}

/// And a guest counts nothing.
#[pmu_case(pmu_off)]
#[test_case(=> 0)]
fn count_when_off() -> Result<u64> {
    guest()?.count(FIRST, ON | BRANCHES, Plain)
}
