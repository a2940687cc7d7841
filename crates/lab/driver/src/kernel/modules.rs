//! Finds a kernel's modules, and those that they depend on.

use super::compression::expand;
use anyhow::{Context, Result};
use object::{Object, ObjectSection};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// A module, ready to be loaded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Module {
    /// With `-` for `_`, which the kernel takes to be the same.
    pub name: String,
    /// Not compressed.
    pub file: PathBuf,
    pub depends: Vec<String>,
    pub sha256: String,
    pub build_ids: Vec<String>,
}

/// The file of each module that a kernel has, by name.
pub type Available = BTreeMap<String, PathBuf>;

fn module_name(file: &Path) -> Option<String> {
    let file_name = file.file_name()?.to_str()?;
    let stem = [".ko", ".ko.xz", ".ko.zst", ".ko.gz"]
        .iter()
        .find_map(|suffix| file_name.strip_suffix(suffix))?;
    Some(stem.replace('_', "-"))
}

/// The modules below a folder. Of two with one name, that in `updates` counts, as it does for
/// depmod.
pub fn find_below(root: &Path) -> Available {
    let files = WalkDir::new(root)
        .sort_by_key(|found| (found.file_name() == "updates", found.file_name().to_owned()));
    let files = files.into_iter().flatten();
    files.filter_map(|found| Some((module_name(found.path())?, found.into_path()))).collect()
}

/// The `depends` field of a module's `.modinfo` section.
fn dependencies(module: &[u8]) -> Result<Vec<String>> {
    let modinfo = object::File::parse(module)?
        .section_by_name(".modinfo")
        .context("it has no .modinfo")?
        .data()?;
    let field = modinfo.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(b"depends="));
    let names = String::from_utf8_lossy(field.unwrap_or_default()).replace('_', "-");
    Ok(names.split(',').filter(|name| !name.is_empty()).map(String::from).collect())
}

/// Writes into `directory` those of `wanted` that are available, and all that they depend on.
pub fn gather(available: &Available, wanted: &[&str], directory: &Path) -> Result<Vec<Module>> {
    let mut found: Vec<Module> = Vec::new();
    let mut queue: Vec<String> = wanted.iter().map(|name| name.to_string()).collect();
    while let Some(name) = queue.pop() {
        let is_new = found.iter().all(|module| module.name != name);
        if let Some(source) = available.get(&name).filter(|_| is_new) {
            let file = directory.join(format!("{name}.ko"));
            expand(source, &file)?;
            let bytes = fs::read(&file)?;
            let (sha256, build_ids) =
                (crate::fetch::sha256_of(&bytes), lab_link::build_ids(&bytes));
            let depends = dependencies(&bytes)
                .with_context(|| format!("the module {} is damaged", source.display()))?;
            queue.extend(depends.iter().cloned());
            found.push(Module { name, file, depends, sha256, build_ids });
        }
    }
    Ok(found)
}

/// The modules that the last build in a tree has made.
///
/// Other `.ko` files there are left from earlier builds, or are copies that were installed once.
pub fn built_in_tree(tree: &Path) -> Available {
    let order = fs::read_to_string(tree.join("modules.order")).unwrap_or_default();
    // Since Linux 6.2 the file names objects, and before that it named modules.
    let files = order
        .lines()
        .map(|line| tree.join(line.trim()).with_extension("ko"))
        .filter(|file| file.is_file());
    files.filter_map(|file| Some((module_name(&file)?, file))).collect()
}

/// `wanted`, each after the modules that it needs. A module that is not among `modules` is named
/// all the same.
pub fn load_order(modules: &[Module], wanted: &[&str]) -> Vec<String> {
    fn visit(name: &str, modules: &[Module], seen: &mut Vec<String>, order: &mut Vec<String>) {
        if seen.iter().any(|other| other == name) {
            return;
        }
        seen.push(name.into());
        for dependency in
            modules.iter().filter(|module| module.name == name).flat_map(|module| &module.depends)
        {
            visit(dependency, modules, seen, order);
        }
        order.push(name.into());
    }
    let (mut seen, mut order) = (Vec::new(), Vec::new());
    wanted.iter().for_each(|name| visit(name, modules, &mut seen, &mut order));
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_comes_once_and_after_those_that_it_needs() {
        let module = |name: &str, depends: &[&str]| Module {
            name: name.into(),
            file: PathBuf::new(),
            sha256: String::new(),
            build_ids: vec![],
            depends: depends.iter().map(|name| name.to_string()).collect(),
        };
        let modules =
            [module("kvm-amd", &["kvm", "ccp"]), module("kvm", &["irqbypass"]), module("ccp", &[])];
        assert_eq!(
            load_order(&modules, &["kvm-amd", "kvm", "msr"]),
            ["irqbypass", "kvm", "ccp", "kvm-amd", "msr"]
        );
    }

    #[test]
    fn a_tree_has_only_the_modules_of_its_last_build() {
        let tree = tempfile::tempdir().unwrap();
        for file in [
            "arch/msr.ko",
            "fs/overlay.ko",
            "tar-install/lib/msr.ko",
            "out/lib/msr.ko",
            "arch/now-built-in.ko",
        ] {
            fs::create_dir_all(tree.path().join(file).parent().unwrap()).unwrap();
            fs::write(tree.path().join(file), "").unwrap();
        }
        fs::write(tree.path().join("modules.order"), "arch/msr.o\nfs/overlay.ko\n").unwrap();
        let wanted = ["arch/msr.ko", "fs/overlay.ko"].map(|file| tree.path().join(file));
        assert_eq!(Vec::from_iter(built_in_tree(tree.path()).into_values()), wanted);
    }

    #[test]
    fn modules_are_found_however_they_are_compressed_and_spelt() {
        let root = tempfile::tempdir().unwrap();
        for file in [
            "kernel/a_b.ko.zst",
            "kernel/c.ko.xz",
            "updates/c.ko",
            "kernel/d.ko.cmd",
            "weak-updates/c.ko",
        ] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), "").unwrap();
        }
        let wanted = [("a-b", "kernel/a_b.ko.zst"), ("c", "updates/c.ko")];
        assert_eq!(
            find_below(root.path()),
            wanted.map(|(name, file)| (name.into(), root.path().join(file))).into()
        );
    }
}
