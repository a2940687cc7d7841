//! Packs a guest's files.

use anyhow::{Context, Result};
use cpio::newc::{Builder, ModeFileType};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

/// Writes an archive in which each file of the host stands at its absolute path in the guest.
pub fn write(archive: &Path, guest_and_host_paths: &[(PathBuf, PathBuf)]) -> Result<()> {
    let entry = |path: &Path, kind| {
        Builder::new(path.to_string_lossy().trim_start_matches('/'))
            .mode(0o755)
            .set_mode_file_type(kind)
    };
    let mut out = BufWriter::new(File::create(archive)?);
    let parents = guest_and_host_paths.iter().flat_map(|(guest, _)| guest.ancestors().skip(1));
    for directory in
        parents.filter(|directory| directory.parent().is_some()).collect::<BTreeSet<_>>()
    {
        entry(directory, ModeFileType::Directory).write(&mut out, 0).finish()?;
    }
    // Without a console, init needs this for its standard streams before it can mount anything.
    entry(Path::new("dev"), ModeFileType::Directory).write(&mut out, 0).finish()?;
    let null = entry(Path::new("dev/null"), ModeFileType::Char).rdev_major(1).rdev_minor(3);
    null.write(&mut out, 0).finish()?;
    for (guest, host) in guest_and_host_paths {
        let contents = fs::read(host).with_context(|| format!("cannot read {}", host.display()))?;
        let mut file =
            entry(guest, ModeFileType::Regular).write(&mut out, contents.len().try_into()?);
        file.write_all(&contents)?;
        file.finish()?;
    }
    Ok(cpio::newc::trailer(out)?.flush()?)
}
