//! The source of Debian's kernels.

use anyhow::{Context, Result};
use lab::command::output;
use lab::fetch::apt::{self, Apt};
use lab::fetch::cache;
use lab::{Arch, Series};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const ARCHIVE: &str = "source.tar.xz";

fn download(series: &Series, entry: &Path, scratch: &Path) -> Result<()> {
    let package = format!("linux-source-{}", series.name);
    let files =
        Apt::update(scratch, Arch::HOST.debian(), &series.suites()[..1])?.download(&[&package])?;
    apt::unpack(&files, &scratch.join("tree"))?;
    fs::rename(scratch.join(format!("tree/usr/src/{package}.tar.xz")), entry.join(ARCHIVE))
        .context("the package")
}

/// The unpacked source of the newest build of a series. Nothing may be written into it.
pub fn debian_source(series: &Series) -> Result<PathBuf> {
    let name = cache::key(&format!("source-{}", series.name), &[series.suites()[0]]);
    let what = format!("the source of Linux {}", series.name);
    let entry = cache::fetch_once(&name, &format!("fetching {what}"), |entry, scratch| {
        download(series, entry, scratch)
    })?;
    // The tree is beside the entry, since checking its 90,000 files on each use would take too
    // long.
    let tree = entry.with_file_name(format!("{name}-tree"));
    if lab::fetch::bound::hold(&tree).is_err() {
        report::note!("lab: unpacking {what}");
        let partial = lab::Scratch::within(&cache::root()?)?;
        let draft = partial.path().join("tree");
        fs::create_dir(&draft)?;
        let mut tar = Command::new("tar");
        output(
            tar.arg("-xf")
                .arg(entry.join(ARCHIVE))
                .arg("--strip-components=1")
                .arg("-C")
                .arg(&draft),
        )?;
        lab::fetch::bound::hold(&draft)?;
        // Another run may have been quicker.
        fs::rename(draft, &tree).or_else(|_| lab::fetch::bound::hold(&tree))?;
    }
    Ok(tree)
}
