//! The compressed files in kernel packages.

use crate::command::output;
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::Command;

pub const GZIP: &[u8] = b"\x1f\x8b";

/// Each format's magic number, its program, and Debian's package of that.
const FORMATS: [(&[u8], &str, &str); 3] = [
    (b"\xfd7zXZ", "xz", "xz-utils"),
    (b"\x28\xb5\x2f\xfd", "zstd", "zstd"),
    (GZIP, "gzip", "gzip"),
];

/// The start of a file, which is enough to tell what it is.
pub fn head(file: &Path) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    File::open(file)?.take(1024).read_to_end(&mut head)?;
    Ok(head)
}

/// Writes the plain contents of `file`, which need not be compressed, to `target`.
pub fn expand(file: &Path, target: &Path) -> Result<()> {
    let head = head(file)?;
    match FORMATS.iter().find(|(magic, ..)| head.starts_with(magic)) {
        Some((_, tool, package)) => {
            let expanded = output(
                Command::new(tool)
                    .arg("-dc")
                    .stdin(File::open(file)?)
                    .stdout(File::create(target)?),
            );
            expanded.with_context(|| {
                format!("cannot expand {} with {tool}, of the package {package}", file.display())
            })?;
        }
        None => fs::write(target, fs::read(file)?)?,
    }
    Ok(())
}
