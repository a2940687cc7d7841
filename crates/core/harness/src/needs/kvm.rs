//! Virtual machines.

use crate::needs::access::missing_node;
use crate::needs::gate::{as_root, require, use_the_lab};
use event::Errno::{self, *};
use host::{Gate, Host, Remedy, Unmet};
use report::Lack;
use std::fs::File;

/// The row may make virtual machines. If there is no KVM, `cure` or the lab's `machine` gives one.
pub fn kvm_device(host: &Host, cure: &str, machine: &str) -> Gate {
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
