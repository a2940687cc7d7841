//! Hands a guest the vendors' lists of events.

use crate::{Kernel, Machine, Usage};
use anyhow::{Result, ensure};
use lab_link::EVENT_LISTS_DIRECTORY;
use report::event_lists::{MAPFILE, VARIABLE, folder_in, is_of_a_core};
use std::path::{Path, PathBuf};

/// The lists that were asked for, or else those of the tree that the kernel was built from.
fn folder_for(kernel: &Kernel) -> Result<Option<PathBuf>> {
    if let Some(named) = std::env::var_os(VARIABLE) {
        let folder = folder_in(Path::new(&named));
        ensure!(
            named.is_empty() || folder.join(MAPFILE).is_file(),
            Usage(format!("{VARIABLE} names no Linux tree, and no folder with {MAPFILE}"))
        );
        return Ok((!named.is_empty()).then_some(folder));
    }
    let tree = Path::new(&kernel.argument);
    let folders = [folder_in(tree), folder_in(&tree.join("source"))];
    Ok(folders.into_iter().find(|folder| folder.join(MAPFILE).is_file()))
}

/// Each file's path in the guest, and here.
pub(super) fn files_for(machine: &Machine, kernel: &Kernel) -> Result<Vec<(PathBuf, PathBuf)>> {
    let Some(folder) = folder_for(kernel)?.filter(|_| machine.is_modelled()) else {
        return Ok(vec![]);
    };
    let mut files = vec![(Path::new(EVENT_LISTS_DIRECTORY).join(MAPFILE), folder.join(MAPFILE))];
    for list in folder.read_dir()? {
        let list = list?;
        for file in list.path().read_dir().into_iter().flatten() {
            let file = file?;
            if is_of_a_core(&file.path()) {
                let in_guest =
                    Path::new(EVENT_LISTS_DIRECTORY).join(list.file_name()).join(file.file_name());
                files.push((in_guest, file.path()));
            }
        }
    }
    Ok(files)
}
