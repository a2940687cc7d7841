//! Folders that belong to one run. What a killed run has left, the next one removes.

use anyhow::{Context, Result};
use nix::fcntl::{Flock, FlockArg};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Once;
use tempfile::TempDir;

const PREFIX: &str = "pmucheck-lab-";
/// The file that says that its folder has been locked. Until then, a folder's being free means
/// nothing.
const MARK: &str = ".locked";

/// A temporary folder, which is locked for as long as its run lives.
#[derive(Debug)]
pub struct Scratch {
    folder: TempDir,
    _lock: Flock<File>,
}

/// Removes the folders in `parent` whose runs have died.
pub(crate) fn sweep(parent: &Path) {
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        let is_ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.path().join(MARK).exists();
        if !is_ours || !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            continue;
        }
        if let Ok(Ok(_lock)) = File::open(entry.path())
            .map(|folder| Flock::lock(folder, FlockArg::LockExclusiveNonblock))
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

impl Scratch {
    /// A folder in `TMPDIR`.
    pub fn new() -> Result<Self> {
        static SWEPT: Once = Once::new();
        SWEPT.call_once(|| sweep(&std::env::temp_dir()));
        Self::within(&std::env::temp_dir()).context("cannot make a temporary directory")
    }

    /// A folder in `parent`.
    pub fn within(parent: &Path) -> std::io::Result<Self> {
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?;
        let lock = Flock::lock(File::open(folder.path())?, FlockArg::LockShared)
            .map_err(|(_, errno)| errno)?;
        File::create(folder.path().join(MARK))?;
        Ok(Self { folder, _lock: lock })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Copies a file in under this name, so that a build which goes on cannot change it during the
    /// run.
    pub(crate) fn keep(&self, file: &Path, name: &str) -> Result<PathBuf> {
        let copy = self.path().join(name);
        fs::copy(file, &copy).with_context(|| {
            format!("cannot copy {} to {}", file.display(), self.path().display())
        })?;
        Ok(copy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_folder_of_a_dead_run_is_swept() {
        let parent = tempfile::tempdir().unwrap();
        let living = Scratch::within(parent.path()).unwrap();
        let dead = Scratch::within(parent.path()).unwrap().folder.keep();
        let foreign = parent.path().join("pmucheck-lab-0.1.0-x86_64");
        fs::create_dir(&foreign).unwrap();
        sweep(parent.path());
        assert_eq!([living.path(), &dead, &foreign].map(Path::exists), [true, false, true]);
    }
}
