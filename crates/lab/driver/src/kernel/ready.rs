//! A kernel that is ready to boot, wherever it came from.

use super::modules::{self, Module};
use crate::machine::KVM_MODULE;
use crate::{Arch, Scratch};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A kernel that is ready to boot.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// What it is built for.
    pub arch: Arch,
    /// A series or a file's name, for reports' file names.
    pub label: String,
    /// What `--kernel` takes to get it again.
    pub argument: String,
    /// Whether another kernel is judged against it.
    pub is_baseline: bool,
    pub(crate) image: PathBuf,
    /// Those that any machine needs, with those that they need in turn.
    pub(crate) modules: Vec<Module>,
    /// The package and version that it came from.
    pub(crate) package: Option<String>,
    /// That of the image as it was shipped.
    pub(crate) sha256: String,
    /// Those of the other forms of the same image, such as the vmlinux within a bzImage.
    pub(crate) other_forms: Vec<String>,
    /// The GNU build ids in the image, of which one is the kernel's own. There are none if it
    /// cannot be read.
    pub(crate) build_ids: Vec<String>,
    /// The folder with this run's copy of the files, unless the cache has them.
    pub(crate) _copy: Option<Arc<Scratch>>,
}

impl Kernel {
    /// The file that QEMU boots.
    pub fn image(&self) -> &Path {
        &self.image
    }

    /// The file of a module, if this kernel comes with it.
    pub fn module(&self, name: &str) -> Option<&PathBuf> {
        self.modules.iter().find(|module| module.name == name).map(|module| &module.file)
    }

    /// Whether it is a build tree or an image, and not from a package.
    pub fn is_built_here(&self) -> bool {
        self._copy.is_some()
    }

    /// Writes a kernel that was built into a folder, which `--kernel` then takes for a build tree.
    pub fn export(&self, folder: &Path) -> std::io::Result<()> {
        let in_tree = self.arch.table().image_in_tree.filter(|_| self.arch == Arch::Aarch64);
        let image = folder.join(in_tree.unwrap_or("vmlinux"));
        std::fs::create_dir_all(image.parent().unwrap_or(folder))?;
        std::fs::copy(&self.image, image)?;
        let mut order = String::new();
        for module in &self.modules {
            std::fs::copy(&module.file, folder.join(format!("{}.ko", module.name)))?;
            order += &format!("{}.o\n", module.name);
        }
        std::fs::write(folder.join("modules.order"), order)
    }

    /// A package that has KVM has it as a module. Of any other kernel only booting it can tell.
    pub fn may_have_kvm(&self) -> bool {
        self.package.is_none() || self.module(KVM_MODULE).is_some()
    }

    /// Whether the two have the same image, in whatever form, and the same modules.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let is_other =
            |sha256: &String| *sha256 == other.sha256 || other.other_forms.contains(sha256);
        let modules = |kernel: &Self| {
            BTreeSet::from_iter(kernel.modules.iter().map(|module| module.sha256.clone()))
        };
        self.other_forms.iter().chain([&self.sha256]).any(is_other)
            && modules(self) == modules(other)
    }

    /// `wanted`, each after the modules that it needs.
    pub(crate) fn load_order(&self, wanted: &[&str]) -> Vec<String> {
        modules::load_order(&self.modules, wanted)
    }
}
