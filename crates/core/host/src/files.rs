//! Reads the small files of procfs and sysfs, any of which may be missing.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The largest file that is read. The cpuinfo of 4,096 CPUs has about 8 MiB.
const FILE_LIMIT: u64 = 64 << 20;

pub(crate) fn read_text(file: &Path) -> Option<String> {
    let mut bytes = Vec::with_capacity(512);
    File::open(file).ok()?.take(FILE_LIMIT).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().to_owned())
}

/// The names in a directory, sorted; none if it is missing.
pub(crate) fn list(directory: &Path) -> Vec<String> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<String> =
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}
