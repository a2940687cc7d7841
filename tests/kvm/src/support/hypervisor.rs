//! Whether there is a KVM to test, and how it was loaded.

use harness::prelude::*;

pub const MEDIATED: &str = "sys/module/kvm_amd/parameters/enable_mediated_pmu";

/// Whether a boolean parameter of a module is on; `None` if the module lacks it.
pub fn parameter(host: &Host, file: &str) -> Option<bool> {
    host.read(file).map(|value| value == "Y" || value == "1")
}

pub fn is_pmu_enabled(host: &Host) -> bool {
    parameter(host, "sys/module/kvm/parameters/enable_pmu") != Some(false)
}

pub fn is_mediated(host: &Host) -> bool {
    parameter(host, MEDIATED) == Some(true)
}

/// This is an AMD host on which we may make virtual machines.
pub fn amd_host(host: &Host) -> Gate {
    procfs(host)?;
    require(
        host.cpu.vendor() == Vendor::Amd,
        "not an AMD processor, and the rows describe kvm-amd",
        other_vendor("zen4-kvm"),
    )?;
    require(
        host.cpu.has_flag("svm"),
        "the processor has no SVM, or firmware or a hypervisor hides it",
        use_the_lab("zen4-kvm"),
    )?;
    kvm_device(host, "modprobe kvm-amd", "zen4-kvm")
}

/// This is an Arm host on which we may make virtual machines.
pub fn arm_host(host: &Host) -> Gate {
    arm64(host)?;
    kvm_device(host, "boot at EL2, with CONFIG_KVM", "neoverse-n2")
}
