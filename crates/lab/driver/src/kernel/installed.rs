//! A kernel that is laid out as packages install it, and its form in the cache.

use super::modules::{self, Module};
use super::{image, ready::Kernel};
use crate::Arch;
use crate::fetch::cache;
use crate::machine::modules_for;
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

const IMAGE: &str = "image";
const DESCRIPTION: &str = "kernel.json";
const MODULE_FOLDERS: [&str; 2] = ["usr/lib/modules", "lib/modules"];

/// A kernel's files.
#[derive(Debug, PartialEq, Eq)]
pub struct Installed {
    /// As `uname -r` has it.
    pub release: String,
    pub image: PathBuf,
    /// The folders that its modules are in.
    pub module_roots: Vec<PathBuf>,
}

/// What a cache entry says of its kernel.
#[derive(Serialize, Deserialize)]
struct Description {
    package: Option<String>,
    sha256: String,
    /// That of the form which boots.
    plain_sha256: String,
    build_ids: Vec<String>,
    /// Their files are named from the entry's folder.
    modules: Vec<Module>,
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
}

/// The kernels below `root`, by release.
pub fn all_below(root: &Path) -> BTreeMap<String, Installed> {
    let module_folders = MODULE_FOLDERS.map(|folder| root.join(folder));
    let in_boot = names_in(&root.join("boot"));
    let in_boot = in_boot.filter_map(|name| {
        Some(name.strip_prefix("vmlinuz-").or(name.strip_prefix("vmlinux-"))?.to_owned())
    });
    let mut kernels = BTreeMap::new();
    for release in in_boot.chain(module_folders.iter().flat_map(|folder| names_in(folder))) {
        let module_roots: Vec<PathBuf> =
            module_folders.iter().map(|folder| folder.join(&release)).collect();
        let beside_modules = module_roots
            .iter()
            .flat_map(|folder| [folder.join("vmlinuz"), folder.join("vmlinuz.unsigned")]);
        let in_boot =
            ["vmlinuz", "vmlinux"].map(|name| root.join(format!("boot/{name}-{release}")));
        // Some packages add a compressed vmlinux for debuggers, as `vmlinux-RELEASE.xz`.
        let is_for_debuggers =
            [".gz", ".xz", ".bz2"].iter().any(|suffix| release.ends_with(suffix));
        if let Some(image) = in_boot
            .into_iter()
            .chain(beside_modules)
            .find(|file| file.is_file() && !is_for_debuggers)
        {
            kernels.insert(release.clone(), Installed { release, image, module_roots });
        }
    }
    kernels
}

/// The one kernel below `root`.
pub fn only_below(root: &Path) -> Result<Installed> {
    let mut kernels = all_below(root);
    if kernels.len() > 1 {
        bail!(
            "it has several kernels, and the lab needs one: {}",
            Vec::from_iter(kernels.into_keys()).join(", ")
        );
    }
    let advice = "if the image and the modules have a package each, name a folder with both";
    Ok(kernels.pop_first().with_context(|| format!("it has no kernel image; {advice}"))?.1)
}

/// The name of the cache entry for a kernel that is made from files with these checksums.
pub fn entry_name(title: &str, checksums: &[String]) -> String {
    /// Raise this when [`Installed::store`] changes what it writes.
    const RECIPE: &str = "2";
    let wanted: Vec<&str> = Arch::ALL.iter().flat_map(|arch| modules_for(*arch)).collect();
    cache::key(title, &[RECIPE, &wanted.join(" "), &checksums.join(" ")])
}

impl Installed {
    /// Writes into `directory` the modules that the machines of its architecture need.
    pub fn gather_modules(&self, directory: &Path) -> Result<Vec<Module>> {
        let arch =
            image::identify(&self.image).with_context(|| self.image.display().to_string())?;
        let available =
            self.module_roots.iter().flat_map(|root| modules::find_below(root)).collect();
        modules::gather(&available, &modules_for(arch), directory)
    }

    /// Fills a cache entry. `version` is that of the Debian package which the kernel came in.
    pub fn store(&self, version: Option<&str>, entry: &Path, scratch: &Path) -> Result<()> {
        let mut modules = self.gather_modules(entry)?;
        for module in &mut modules {
            module.file = module.file.strip_prefix(entry)?.into();
        }
        image::write_quickest(&self.image, scratch, &entry.join(IMAGE))?;
        let package = version.map(|version| format!("linux-image-{} {version}", self.release));
        let (sha256, plain_sha256) =
            (crate::fetch::sha256(&self.image)?, crate::fetch::sha256(&entry.join(IMAGE))?);
        let build_ids = image::build_ids(&entry.join(IMAGE), scratch)?;
        let description = Description { package, sha256, plain_sha256, build_ids, modules };
        Ok(fs::write(entry.join(DESCRIPTION), serde_json::to_vec_pretty(&description)?)?)
    }
}

/// The kernel in a cache entry.
pub fn load(entry: &Path, label: &str, argument: &str) -> Result<Kernel> {
    let Description { package, sha256, plain_sha256, build_ids, mut modules } =
        serde_json::from_slice(&fs::read(entry.join(DESCRIPTION))?)?;
    for module in &mut modules {
        module.file = entry.join(&module.file);
    }
    let image = entry.join(IMAGE);
    Ok(Kernel {
        arch: image::identify(&image)?,
        label: label.into(),
        argument: argument.into(),
        is_baseline: false,
        image,
        modules,
        package,
        sha256,
        other_forms: vec![plain_sha256],
        build_ids,
        _copy: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    #[test_case(&["boot/vmlinuz-6.1", "boot/config-6.1", "lib/modules/6.1/m.ko"] => "boot/vmlinuz-6.1"; "debian 12")]
    #[test_case(&["usr/lib/modules/7.3/vmlinuz"] => "usr/lib/modules/7.3/vmlinuz"; "a split package")]
    #[test_case(&["lib/modules/6.9/vmlinuz"] => "lib/modules/6.9/vmlinuz"; "fedora")]
    #[test_case(&["boot/vmlinuz-6.4", "boot/vmlinux-6.4.gz"] => "boot/vmlinuz-6.4"; "suse")]
    #[test_case(&["boot/vmlinux-6.1"] => "boot/vmlinux-6.1"; "power")]
    #[test_case(&["usr/lib/modules/7.3/m.ko"] => with |error: String| assert!(error.contains("no kernel image")); "modules alone")]
    #[test_case(&["boot/vmlinuz-6.1", "boot/vmlinuz-6.2"] => with |error: String| assert!(error.ends_with("6.1, 6.2")); "two")]
    fn the_image(files: &[&str]) -> String {
        let root = tempfile::tempdir().unwrap();
        for file in files.iter().map(|file| root.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        match only_below(root.path()) {
            Ok(kernel) => kernel.image.strip_prefix(root.path()).unwrap().display().to_string(),
            Err(error) => error.to_string(),
        }
    }
}
