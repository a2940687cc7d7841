//! A kernel's image and modules, and their form in the cache.

use super::modules::{self, Available, Module};
use super::{config, image, ready::Kernel};
use crate::Arch;
use crate::fetch::cache;
use crate::machine::modules_for;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

const IMAGE: &str = "image";
const DESCRIPTION: &str = "kernel.json";

/// A kernel's files.
#[derive(Debug, PartialEq, Eq)]
pub struct Installed {
    /// As `uname -r` has it.
    pub release: String,
    pub image: PathBuf,
    pub modules: Available,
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
        modules::gather(&self.modules, &modules_for(arch), directory)
    }

    /// Fills a cache entry. `version` is that of the Debian package which the kernel came in.
    pub fn store(&self, version: Option<&str>, entry: &Path) -> Result<()> {
        let mut modules = self.gather_modules(entry)?;
        for module in &mut modules {
            module.file = module.file.strip_prefix(entry)?.into();
        }
        image::write_quickest(&self.image, &entry.join(IMAGE))?;
        image::refuse_useless_vmlinux(&entry.join(IMAGE), image::identify(&self.image)?)?;
        config::check_image(&entry.join(IMAGE))?;
        let package = version.map(|version| format!("linux-image-{} {version}", self.release));
        let (sha256, plain_sha256) =
            (crate::fetch::sha256(&self.image)?, crate::fetch::sha256(&entry.join(IMAGE))?);
        let build_ids = image::build_ids(&entry.join(IMAGE))?;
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
