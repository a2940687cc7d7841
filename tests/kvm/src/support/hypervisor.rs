//! Whether there is a KVM to test, and how it was loaded.

use harness::prelude::*;
use std::fs::File;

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
    device(host, "modprobe kvm-amd", "zen4-kvm")
}

/// This is an Arm host on which we may make virtual machines.
pub fn arm_host(host: &Host) -> Gate {
    arm64(host)?;
    device(host, "boot at EL2, with CONFIG_KVM", "neoverse-n2")
}

fn device(host: &Host, cure: &str, machine: &str) -> Gate {
    require(
        host.is_live,
        "a capture does not tell whether KVM can be used",
        "run on the machine itself",
    )?;
    match File::options().read(true).write(true).open("/dev/kvm") {
        Ok(_) => Ok(()),
        Err(error) => Err(match Errno::from_raw(error.raw_os_error().unwrap_or_default()) {
            ENOENT if host.has_module("kvm_amd") || host.path("sys/class/misc/kvm").exists() => {
                missing_node("kvm", "/dev/kvm")
            }
            ENOENT | ENODEV | ENXIO => Unmet::new(
                "there is no /dev/kvm",
                Remedy::in_the_lab(
                    Lack::Other,
                    &format!("{cure}, or run these rows on a model"),
                    &format!("--machine {machine}"),
                ),
            ),
            EACCES | EPERM => Unmet::new(
                "no permission to open /dev/kvm",
                as_root("join the group kvm, or run as root"),
            ),
            _ => Unmet::new(format!("/dev/kvm cannot be opened: {error}"), use_the_lab(machine)),
        }),
    }
}
