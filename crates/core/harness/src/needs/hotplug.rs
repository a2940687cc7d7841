//! Takes a CPU offline, and other changes to sysfs that a row must undo.

use crate::needs::access::root;
use crate::needs::gate::{require, use_the_lab};
use crate::needs::properties::disposable;
use anyhow::{Context, Result, ensure};
use cpuinfo::Vendor;
use event::abi::flag;
use event::{Open, Target};
use host::{Gate, Host};
use os::trace;
use std::fs;
use std::path::PathBuf;

/// A file of sysfs that has another value until this is dropped.
#[derive(Debug)]
pub struct SysfsSetting {
    path: PathBuf,
    original: String,
}

impl SysfsSetting {
    /// Writes `value` to `file`, which is named from the root. The machine must be disposable.
    pub fn new(file: &str, value: &str) -> Result<Self> {
        let host = host::current();
        ensure!(disposable(host).is_ok(), "sysfs is written only on a disposable machine");
        trace::other(|| format!("writes {value} to /{file}"));
        let original = host.read(file).with_context(|| format!("/{file} cannot be read"))?;
        fs::write(host.path(file), value).with_context(|| format!("writing {value} to /{file}"))?;
        Ok(Self { path: host.path(file), original })
    }
}

impl Drop for SysfsSetting {
    fn drop(&mut self) {
        let _ = fs::write(&self.path, &self.original);
    }
}

/// The file of sysfs that takes a CPU offline.
pub fn online_file(cpu: usize) -> String {
    format!("sys/devices/system/cpu/cpu{cpu}/online")
}

/// A usable CPU that can go offline, other than the one that rows pin themselves to.
pub fn spare_cpu(host: &Host) -> Option<usize> {
    let is_spare =
        |cpu: &usize| Some(*cpu) != host.test_cpu() && host.read(&online_file(*cpu)).is_some();
    host.usable_cpus().into_iter().find(is_spare)
}

/// The row may take a [`spare_cpu`] offline.
pub fn hotplug(host: &Host) -> Gate {
    disposable(host)?;
    root(host)?;
    require(
        spare_cpu(host).is_some(),
        "there is no second CPU that can go offline",
        use_the_lab("zen4-smp"),
    )
}

/// A CPU that is offline until this is dropped.
#[derive(Debug)]
pub struct Offline {
    cpu: usize,
    setting: Option<SysfsSetting>,
}

impl Drop for Offline {
    fn drop(&mut self) {
        self.setting = None;
        reset_pebs_data_cfg(self.cpu);
    }
}

/// Keeps `cpu` offline until the result is dropped.
pub fn offline(cpu: usize) -> Result<Offline> {
    Ok(Offline { cpu, setting: Some(SysfsSetting::new(&online_file(cpu), "0")?) })
}

/// Spares later rows `pebs-size-after-hotplug`, which has a row of its own: an event that asks for
/// basic records makes the driver's record size agree with `MSR_PEBS_DATA_CFG` again.
pub fn reset_pebs_data_cfg(cpu: usize) {
    const INSTRUCTIONS: u64 = 0xc0;
    let host = host::current();
    if host.cpu.vendor() == Vendor::Intel {
        for pmu in host.core_pmus() {
            let flags = flag::precise_ip(2) | flag::EXCLUDE_KERNEL | flag::EXCLUDE_GUEST;
            // Only the CPU's own PMU takes it, and only if it has PEBS.
            let _ = pmu.event(INSTRUCTIONS).period(1 << 30).with(flags).open(Target::cpu(cpu));
        }
    }
}

/// Takes the [`spare_cpu`] offline and online again, and pins the row to it.
pub fn pin_to_revived_cpu() -> Result<usize> {
    let cpu = spare_cpu(host::current()).context("no CPU can go offline")?;
    drop(offline(cpu)?);
    affinity::pin_to(cpu).with_context(|| format!("CPU {cpu} did not come back"))?;
    Ok(cpu)
}
