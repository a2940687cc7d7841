//! `pmucheck capture`.

use anyhow::{Context, Result, ensure};
use host::Host;
use report::file::print;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path};

/// The capture in a file of `feedback`'s.
fn carried_by(file: &Path) -> Result<BTreeMap<String, String>> {
    let mut reports = present::stored::load(&[file.to_owned()])?;
    let files = reports.pop().map(|stored| stored.report.capture).unwrap_or_default();
    ensure!(!files.is_empty(), "{} has no capture in it", file.display());
    for name in files.keys() {
        let is_plain = Path::new(name).components().all(|it| matches!(it, Component::Normal(_)));
        ensure!(is_plain, "{} names {name:?}, which is outside a capture", file.display());
    }
    Ok(files)
}

fn write(files: &BTreeMap<String, String>, directory: &Path) -> Result<()> {
    fs::create_dir_all(directory)?;
    // Files left from another machine would be read as this one's.
    ensure!(
        directory.read_dir()?.next().is_none(),
        "it is not empty; name a new or empty directory"
    );
    for (name, text) in files {
        let target = directory.join(name);
        fs::create_dir_all(target.parent().unwrap_or(directory))?;
        fs::write(target, format!("{text}\n"))?;
    }
    Ok(())
}

/// Saves the files that `--root` reads.
pub fn capture(directory: &Path, from: Option<&Path>) -> Result<()> {
    let (files, machine) = match from {
        Some(file) => (carried_by(file)?, "that"),
        None => (Host::live().captured()?, "this"),
    };
    let name = directory.display();
    write(&files, directory).with_context(|| format!("cannot capture into {name}"))?;
    let advice = format!("To read it back: pmucheck doctor --root {name}");
    Ok(print(&format!("Captured {machine} machine. {advice}\n"))?)
}
