//! `pmucheck capture`.

use anyhow::{Context, Result, ensure};
use host::Host;
use report::file::print;
use std::fs;
use std::path::Path;

fn write(directory: &Path) -> Result<()> {
    fs::create_dir_all(directory)?;
    // Files left from another machine would be read as this one's.
    ensure!(
        directory.read_dir()?.next().is_none(),
        "it is not empty; name a new or empty directory"
    );
    Ok(Host::live().capture(directory)?)
}

/// Saves the files that `--root` reads.
pub fn capture(directory: &Path) -> Result<()> {
    let name = directory.display();
    write(directory).with_context(|| format!("cannot capture into {name}"))?;
    Ok(print(&format!("Captured this machine. To read it back: pmucheck doctor --root {name}\n"))?)
}
