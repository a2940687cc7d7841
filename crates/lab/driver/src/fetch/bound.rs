//! Keeps the cache within its bound. An entry that a run is using is never removed.

use crate::Usage;
use crate::scratch::{self, Scratch};
use anyhow::Result;
use nix::fcntl::{Flock, FlockArg};
use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;
use walkdir::WalkDir;

/// The variable that sets the bound, in MiB.
pub const LIMIT_VARIABLE: &str = "PMUCHECK_CACHE_MIB";
/// Every stock kernel and a snapshot of each machine fit, with a kernel's source and one build.
const USUAL_LIMIT_MIB: u64 = 8192;

/// The bound in bytes.
pub fn limit() -> Result<u64> {
    let Ok(text) = std::env::var(LIMIT_VARIABLE) else { return Ok(USUAL_LIMIT_MIB << 20) };
    let mib: u32 = text
        .trim()
        .parse()
        .map_err(|_| Usage(format!("{LIMIT_VARIABLE} is {text:?}, and not a number of MiB")))?;
    Ok(u64::from(mib) << 20)
}

/// Keeps an entry from being removed for as long as this process lives, and notes that it was used.
pub fn hold(entry: &Path) -> std::io::Result<()> {
    static HELD: Mutex<BTreeMap<PathBuf, Flock<File>>> = Mutex::new(BTreeMap::new());
    let lock = Flock::lock(File::open(entry)?, FlockArg::LockShared).map_err(|(_, errno)| errno)?;
    // A read-only cache has no bound to keep.
    let _ = lock.set_modified(SystemTime::now());
    HELD.lock().expect("nothing panics while it is locked").insert(entry.into(), lock);
    Ok(())
}

/// One folder of the cache.
#[derive(Debug)]
pub struct Entry {
    /// Where it is.
    pub path: PathBuf,
    /// What it takes of the disk.
    pub bytes: u64,
    /// When a run last asked for it.
    pub last_used: SystemTime,
}

/// The entries below `root`, with the one that was used longest ago first.
pub fn entries(root: &Path) -> Vec<Entry> {
    let (mut entries, mut inodes) = (Vec::new(), HashSet::new());
    for found in root.read_dir().into_iter().flatten().flatten() {
        let Some(folder) = found.metadata().ok().filter(|metadata| metadata.is_dir()) else {
            continue;
        };
        let files = WalkDir::new(found.path())
            .into_iter()
            .flatten()
            .filter_map(|file| file.metadata().ok());
        // A kernel's build has hard links to its source.
        let bytes =
            files.filter(|file| inodes.insert(file.ino())).map(|file| 512 * file.blocks()).sum();
        entries.push(Entry {
            path: found.path(),
            bytes,
            last_used: folder.modified().unwrap_or(SystemTime::UNIX_EPOCH),
        });
    }
    entries.sort_by_key(|entry| entry.last_used);
    entries
}

/// Removes an entry, unless a run holds it.
fn remove(root: &Path, entry: &Path) -> std::io::Result<bool> {
    let Ok(_lock) = Flock::lock(File::open(entry)?, FlockArg::LockExclusiveNonblock) else {
        return Ok(false);
    };
    // It goes whole or not at all. On a full disk there may be no room even for the bin.
    match Scratch::within(root) {
        Ok(bin) => fs::rename(entry, bin.path().join("entry"))?,
        Err(_) => fs::remove_dir_all(entry)?,
    }
    let _ = fs::remove_file(format!("{}.lock", entry.display()));
    Ok(true)
}

/// Removes what was used longest ago until at most `bytes` are left, and gives how many are.
pub fn trim(root: &Path, bytes: u64) -> std::io::Result<u64> {
    scratch::sweep(root);
    let entries = entries(root);
    let mut total: u64 = entries.iter().map(|entry| entry.bytes).sum();
    for entry in &entries {
        match (total > bytes).then(|| remove(root, &entry.path)) {
            Some(Ok(true)) => total -= entry.bytes,
            Some(Err(error)) if error.kind() != std::io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(total)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn what_was_used_longest_ago_goes_first_unless_it_is_in_use() {
        let root = tempfile::tempdir().unwrap();
        let paths = ["held", "old", "new"].map(|name| root.path().join(name));
        for (path, seconds) in paths.iter().zip(1..) {
            fs::create_dir(path).unwrap();
            fs::write(path.join("file"), [1; 8192]).unwrap();
            if seconds == 1 {
                hold(path).unwrap();
            }
            File::open(path)
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
                .unwrap();
        }
        let total: u64 = entries(root.path()).iter().map(|entry| entry.bytes).sum();
        trim(root.path(), total - 1).unwrap();
        assert_eq!(paths.each_ref().map(|path| path.exists()), [true, false, true]);
        trim(root.path(), 0).unwrap();
        assert_eq!(paths.map(|path| path.exists()), [true, false, false]);
    }
}
