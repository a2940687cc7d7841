//! What the process is allowed to do.

use crate::needs::gate::{as_root, require};
use host::{Access, Gate, Host, Remedy};
use report::Lack;

/// The row may measure its own user-mode activity.
pub fn own_task(host: &Host) -> Gate {
    host.allows(Access::OwnTask)
}

/// The row may measure its own time in the kernel.
pub fn kernel_access(host: &Host) -> Gate {
    host.allows(Access::Kernel)
}

/// The row may measure a whole CPU.
pub fn system_wide(host: &Host) -> Gate {
    host.allows(Access::SystemWide)
}

/// The row can become another user.
pub fn root(host: &Host) -> Gate {
    use os::process::privilege::{CAP_SET_IDS, CAP_SYS_ADMIN};
    let needed = CAP_SET_IDS | CAP_SYS_ADMIN;
    procfs(host)?;
    require(
        host.capabilities() & needed == needed,
        "the row needs root's capabilities",
        as_root("run as root"),
    )?;
    let cause = "the row needs root's capabilities, which a user namespace does not give";
    require(
        host.in_user_namespace() != Some(true),
        cause,
        as_root("run as root outside the namespace"),
    )
}

/// `rdpmc` has not been turned off, so an event's mapped page tells which counter it is on.
pub fn rdpmc_is_on(host: &Host) -> Gate {
    let pmu = host.core_pmu()?;
    let remedy = format!("echo 1 > /sys/bus/event_source/devices/{}/rdpmc", pmu.name);
    require(
        pmu.read("rdpmc").as_deref() != Some("0"),
        "rdpmc is off, which hides an event's counter",
        remedy,
    )
}

/// MSRs can be read.
pub fn msr_reads(host: &Host) -> Gate {
    match host.probes.msr_device() {
        Err(msr_dev::Error::ModuleMissing) if host.has_module("msr") => {
            Err(missing_node("msr", "/dev/cpu/*/msr"))
        }
        answer => Ok(answer?),
    }
}

/// Why a device cannot be opened whose driver is there, as is usual in a container or a chroot.
pub fn missing_node(module: &str, device: &str) -> host::Unmet {
    let remedy = format!("pass {device} into the container, or mount devtmpfs on /dev");
    host::Unmet::new(
        format!("the kernel has the {module} driver, but there is no device node {device}"),
        remedy,
    )
}

/// MSRs can be written, and the user has agreed to that.
pub fn msr_writes(host: &Host) -> Gate {
    let remedy = "pass --allow-msr-writes, or set PMUCHECK_ALLOW_MSR_WRITES=1";
    require(host.msr_writes_allowed, "the row writes MSRs, which taints the kernel", remedy)?;
    msr_reads(host)?;
    if host.is_locked_down() {
        return Err(msr_dev::Error::Lockdown.into());
    }
    Ok(msr_dev::Error::write_policy(&host.path(""))?)
}

/// The kernel is not locked down, which would forbid `what`.
pub fn no_lockdown(host: &Host, what: &str) -> Gate {
    require(
        !host.is_locked_down(),
        format!("kernel lockdown forbids {what}"),
        Remedy::new(Lack::Lockdown, "boot without lockdown"),
    )
}

/// The files of procfs can be read.
pub fn procfs(host: &Host) -> Gate {
    let is_mounted = !host.is_live
        || [host::path::STATUS, host::path::RELEASE].iter().all(|file| host.read(file).is_some());
    require(is_mounted, "procfs is not mounted, or is partly hidden", "mount procfs on /proc")
}
