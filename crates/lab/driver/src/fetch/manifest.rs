//! The list of a cache entry's files, by which damage to them is noticed.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

const NAME: &str = ".manifest.json";

#[derive(Serialize, Deserialize)]
struct Listed {
    path: PathBuf,
    /// `None` for a symbolic link.
    sha256: Option<String>,
}

fn hex(digest: &[u8]) -> String {
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The SHA-256 of some bytes, in hexadecimal.
pub fn sha256_of(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

/// The SHA-256 of a file, in hexadecimal.
pub fn sha256(path: &Path) -> Result<String> {
    let cannot_read = || format!("cannot read {}", path.display());
    let mut file = File::open(path).with_context(cannot_read)?;
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer).with_context(cannot_read)? {
            0 => return Ok(hex(&hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

/// Lists the files that are in `entry` now.
pub fn write(entry: &Path) -> Result<()> {
    let mut files = Vec::new();
    for found in WalkDir::new(entry) {
        let found = found?;
        if !found.file_type().is_dir() {
            let sha256 = found.file_type().is_file().then(|| sha256(found.path())).transpose()?;
            files.push(Listed { path: found.path().strip_prefix(entry)?.into(), sha256 });
        }
    }
    Ok(fs::write(entry.join(NAME), serde_json::to_vec(&files)?)?)
}

/// When a file was last changed in any way. Unlike the time of modification, this cannot be set
/// back.
fn changed_at(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

/// Fails with the first file that is not as listed. Only files that were touched after the list are
/// read.
pub fn verify(entry: &Path) -> Result<()> {
    let list = entry.join(NAME);
    let files: Vec<Listed> = fs::read(&list)
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .context("its list of files is missing or cut short")?;
    let listed_at = changed_at(&fs::metadata(&list)?);
    for Listed { path, sha256: wanted } in files {
        let file = entry.join(&path);
        let metadata = fs::symlink_metadata(&file)
            .ok()
            .with_context(|| format!("{} is missing", path.display()))?;
        if let Some(wanted) = wanted.filter(|_| changed_at(&metadata) >= listed_at) {
            ensure!(sha256(&file)? == wanted, "{} has changed", path.display());
        }
    }
    Ok(())
}
