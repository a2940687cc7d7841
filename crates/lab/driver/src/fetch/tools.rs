//! Debian's BusyBox and `perf`, for guests in which the user runs programs.

use super::apt::{self, Apt};
use super::cache;
use crate::Arch;
use crate::elf::Program;
use anyhow::{Context, Result};
use lab_link::BUSYBOX;
use std::fs;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// A mirror can list packages that it does not have yet, so there is a second choice.
const SUITES: [&str; 2] = ["trixie", "bookworm"];
const PACKAGES: [&str; 2] = ["busybox-static", "linux-perf"];
/// `perf` and its libraries have a folder of their own, so that a program from the host can bring
/// another C library.
const HOME: &str = "opt/perf";

fn find(tree: &Path, name: &str) -> Result<PathBuf> {
    let mut files = WalkDir::new(tree)
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path);
    // An absolute link would lead to the host's own file.
    let is_within = |file: &Path| {
        file.canonicalize()
            .ok()
            .zip(tree.canonicalize().ok())
            .is_some_and(|(file, tree)| file.starts_with(tree))
    };
    files
        .find(|file| file.ends_with(name) && file.is_file() && is_within(file))
        .with_context(|| format!("no package has {name}"))
}

/// Copies `program` into `home`, with every library that it needs.
fn gather(program: &Path, tree: &Path, home: &Path) -> Result<()> {
    let contents = fs::read(program).with_context(|| program.display().to_string())?;
    fs::write(home.join(program.file_name().unwrap_or_default()), &contents)?;
    for library in Program::parse(&contents)?.libraries {
        if !home.join(&library).exists() {
            gather(&find(tree, &library)?, tree, home)?;
        }
    }
    Ok(())
}

fn fill(arch: Arch, entry: &Path, scratch: &Path) -> Result<()> {
    let (tree, home, perf) =
        (scratch.join("tree"), entry.join(HOME), scratch.join("tree/usr/bin/perf"));
    let download = |suite| {
        Apt::update(&scratch.join(suite), arch.debian(), &[suite])?
            .download_with_dependencies(suite, &PACKAGES)
    };
    let packages = download(SUITES[0])
        .or_else(|error| if apt::is_gone(&error) { download(SUITES[1]) } else { Err(error) })?;
    apt::unpack(&packages, &tree)?;
    fs::create_dir_all(&home)?;
    fs::create_dir(entry.join("bin"))?;
    fs::copy(find(&tree, "bin/busybox")?, entry.join(BUSYBOX.trim_start_matches('/')))?;
    gather(&perf, &tree, &home)?;
    let loader = Program::parse(&fs::read(&perf)?)?.loader.context("perf has no loader")?;
    let loader = loader.rsplit('/').next().unwrap_or_default();
    gather(&find(&tree, loader)?, &tree, &home)?;
    let script =
        format!("#!/bin/sh\nexec /{HOME}/{loader} --library-path /{HOME} /{HOME}/perf \"$@\"\n");
    Ok(fs::write(entry.join("bin/perf"), script)?)
}

/// The tools' files: each one's path in the guest, and here.
pub fn files(arch: Arch) -> Result<Vec<(PathBuf, PathBuf)>> {
    let name =
        cache::key(&format!("tools-{}", arch.name()), &[SUITES[0], &PACKAGES.join(" "), HOME]);
    let what = format!("fetching BusyBox and perf for {}", arch.table().title);
    let entry = cache::fetch_once(&name, &what, |entry, scratch| fill(arch, entry, scratch))?;
    let below_folders = WalkDir::new(&entry).min_depth(2).sort_by_file_name().into_iter().flatten();
    let files =
        below_folders.filter(|file| file.file_type().is_file()).map(walkdir::DirEntry::into_path);
    files.map(|file| Ok((Path::new("/").join(file.strip_prefix(&entry)?), file))).collect()
}
