//! The host's folders that a guest sees, over 9p.

use super::setup::Setup;
use crate::{Arch, Usage};
use anyhow::{Result, ensure};
use lab_link::ROOT_TAG;
use std::path::Path;
use std::process::Command;

/// The true path of a folder that a user has named.
pub fn folder(named: &Path) -> Result<String> {
    let complaint = |cause: &str| Usage(format!("cannot share {}: {cause}", named.display()));
    let path = named.canonicalize().map_err(|error| complaint(&error.to_string()))?;
    ensure!(path.is_dir(), complaint("it is no folder"));
    let is_the_kernels = ["/proc", "/sys", "/dev"].iter().any(|top| path.starts_with(top));
    ensure!(path.parent().is_some() && !is_the_kernels, complaint("the guest needs its own"));
    Ok(path.to_str().ok_or_else(|| complaint("its name is not UTF-8"))?.to_owned())
}

impl Setup {
    /// Whether the guest has the host's programs, which only one of its architecture can run.
    pub(crate) fn has_the_hosts_root(&self) -> bool {
        !self.options.shares.is_empty() && self.machine.arch() == Arch::HOST
    }

    /// QEMU itself keeps the guest from writing anywhere but in the folders that were named.
    pub(super) fn add_shares(&self, qemu: &mut Command) {
        let mut add = |tag: &str, path: &str, more: &str| {
            let path = path.replace(',', ",,");
            qemu.arg("-fsdev").arg(format!(
                "local,id=fs-{tag},path={path},security_model=none,multidevs=remap{more}"
            ));
            qemu.arg("-device").arg(format!("virtio-9p-pci,fsdev=fs-{tag},mount_tag={tag}"));
        };
        if self.has_the_hosts_root() {
            add(ROOT_TAG, "/", ",readonly=on");
        }
        for (place, path) in self.options.shares.iter().enumerate() {
            add(&place.to_string(), path, "");
        }
    }
}
