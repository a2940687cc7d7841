//! Finds a kernel's modules, and those that they depend on.

use super::compression::{expand, plain};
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

pub fn is_module(file: &Path) -> bool {
    module_name(file).is_some()
}

/// All below a folder, with `updates` last. It follows no link to a folder, since an installed
/// kernel has such to its whole source.
pub fn walk(root: &Path) -> WalkDir {
    WalkDir::new(root)
        .sort_by_key(|found| (found.file_name() == "updates", found.file_name().to_owned()))
}

/// A field of a module's `.modinfo` section.
fn field(module: &[u8], name: &str) -> Result<String> {
    let modinfo = object::File::parse(module)?
        .section_by_name(".modinfo")
        .context("it has no .modinfo")?
        .data()?;
    let mut fields = modinfo.split(|byte| *byte == 0);
    let value = fields.find_map(|field| field.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
    Ok(String::from_utf8_lossy(value.unwrap_or_default()).into_owned())
}

fn dependencies(module: &[u8]) -> Result<Vec<String>> {
    let names = field(module, "depends")?.replace('_', "-");
    Ok(names.split(',').filter(|name| !name.is_empty()).map(String::from).collect())
}

/// The release that a module was built for.
pub fn release_of(file: &Path) -> Option<String> {
    let magic = field(&plain(&fs::read(file).ok()?).ok()?, "vermagic").ok()?;
    magic.split(' ').next().map(String::from)
}

/// Those of `files` that belong to a release. Of two with one name the later counts, which in the
/// order of [`walk`] is the one that depmod takes.
pub fn of_release(files: &[PathBuf], release: &str) -> Available {
    let is_in_its_folder = |file: &&PathBuf| file.iter().any(|part| part == release);
    let mut own: Vec<&PathBuf> = files.iter().filter(is_in_its_folder).collect();
    if own.is_empty() {
        // To read each of thousands would take long, and one folder has the modules of one build.
        let mut is_right = BTreeMap::new();
        let by_magic = |file: &&PathBuf| {
            let has_magic = || release_of(file).as_deref() == Some(release);
            *is_right.entry(file.parent().map(Path::to_owned)).or_insert_with(has_magic)
        };
        own = files.iter().filter(by_magic).collect();
    }
    own.into_iter().filter_map(|file| Some((module_name(file)?, file.clone()))).collect()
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
        let files =
            Vec::from_iter(walk(root.path()).into_iter().flatten().map(|it| it.into_path()));
        assert_eq!(
            of_release(&files, &root.path().file_name().unwrap().to_string_lossy()),
            wanted.map(|(name, file)| (name.into(), root.path().join(file))).into()
        );
    }
}
