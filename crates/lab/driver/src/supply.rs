//! Where the lab's own programs come from.

use crate::Arch;
use anyhow::Result;
use std::path::PathBuf;

/// An installation has these files, and a checkout builds them.
pub trait Supply: Sync {
    /// A guest's init, and `pmucheck-rows`.
    fn guest_programs(&self, arch: Arch) -> Result<[PathBuf; 2]>;

    /// `pmucheck`, for a guest in which the user runs programs.
    fn runner(&self, arch: Arch) -> Result<PathBuf>;

    /// The QEMU plugin, and the uncore's server.
    fn models(&self) -> Result<[PathBuf; 2]>;

    /// The folder with the project's data: `fixtures`, or the installed part of that.
    fn data(&self) -> PathBuf;

    /// Every id that some machine has been seen to have. It lacks the rows that are being written.
    fn blessed_ids(&self) -> Result<Vec<String>> {
        let text = report::file::read(&self.data().join("expected/ids.txt"))?;
        Ok(text.lines().filter(|line| !line.starts_with('#')).map(String::from).collect())
    }
}
