//! Unpacks `.deb` and `.rpm` files.

use super::compression::{expand, head};
use crate::command::output;
use crate::fetch::apt;
use anyhow::{Context, Result, bail, ensure};
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use std::process::Command;

const DEB_MAGIC: &[u8] = b"!<arch>\ndebian-binary";
const RPM_MAGIC: &[u8] = b"\xed\xab\xee\xdb";

/// Whether a file is a package, going by its contents.
pub fn is_package(file: &Path) -> bool {
    head(file).is_ok_and(|head| head.starts_with(DEB_MAGIC) || head.starts_with(RPM_MAGIC))
}

/// The packages in a folder, but for the large ones that a kernel build makes beside the image and
/// the modules.
pub fn in_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    const NOT_NEEDED: [&str; 8] = [
        "-dbg_",
        "-dbgsym_",
        "-debuginfo-",
        "-headers-",
        "-devel-",
        "-libc-dev_",
        "-source-",
        ".src.rpm",
    ];
    let mut packages = Vec::new();
    for entry in folder.read_dir()? {
        let (path, name) =
            entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
        if (name.ends_with(".deb") || name.ends_with(".rpm"))
            && !NOT_NEEDED.iter().any(|word| name.contains(word))
        {
            packages.push(path);
        }
    }
    packages.sort();
    Ok(packages)
}

/// The version of a `.deb`.
pub fn version(package: &Path) -> Option<String> {
    let printed = output(Command::new("dpkg-deb").arg("--field").arg(package).arg("Version"));
    printed.ok().map(|version| version.trim().to_owned())
}

/// Moves past the lead, the signature and the header of an RPM, to its payload.
fn seek_payload(rpm: &mut (impl Read + Seek)) -> Result<()> {
    const LEAD: u64 = 96;
    const HEADER_MAGIC: &[u8] = b"\x8e\xad\xe8\x01";
    const INDEX_ENTRY: u64 = 16;
    let mut position = LEAD;
    // Only the signature is padded.
    for alignment in [8, 1] {
        let mut start = [0; 16];
        rpm.seek(SeekFrom::Start(position))?;
        rpm.read_exact(&mut start).context("it is cut short")?;
        ensure!(start.starts_with(HEADER_MAGIC), "its header is damaged");
        let number = |at: usize| {
            u64::from(u32::from_be_bytes([start[at], start[at + 1], start[at + 2], start[at + 3]]))
        };
        let (entries, data_bytes) = (number(8), number(12));
        position = (position + start.len() as u64 + entries * INDEX_ENTRY + data_bytes)
            .next_multiple_of(alignment);
    }
    rpm.seek(SeekFrom::Start(position))?;
    Ok(())
}

/// Writes the regular files of a cpio archive below `tree`. It makes no links, so none can lead out
/// of the tree.
fn unpack_cpio(mut archive: impl Read, tree: &Path) -> Result<()> {
    const TYPE_BITS: u32 = 0o170_000;
    const REGULAR: u32 = 0o100_000;
    loop {
        let mut member =
            cpio::NewcReader::new(archive).context("its payload is not a whole cpio archive")?;
        if member.entry().is_trailer() {
            return Ok(());
        }
        let name = PathBuf::from(member.entry().name().trim_start_matches('/'));
        ensure!(
            !name.components().any(|part| part == Component::ParentDir),
            "it has the path {}",
            name.display()
        );
        if member.entry().mode() & TYPE_BITS == REGULAR {
            let target = tree.join(name);
            fs::create_dir_all(target.parent().unwrap_or(tree))?;
            io::copy(&mut member, &mut File::create(target)?)?;
        }
        archive = member.finish()?;
    }
}

fn unpack_rpm(package: &Path, tree: &Path, scratch: &Path) -> Result<()> {
    let (compressed, archive) = (scratch.join("rpm-payload"), scratch.join("rpm-payload.cpio"));
    let mut rpm = File::open(package)?;
    seek_payload(&mut rpm)?;
    io::copy(&mut rpm, &mut File::create(&compressed)?)?;
    expand(&compressed, &archive)?;
    unpack_cpio(BufReader::new(File::open(archive)?), tree)
}

/// Unpacks packages into one tree within `scratch`, and gives that.
pub fn unpack(packages: &[PathBuf], scratch: &Path) -> Result<PathBuf> {
    let tree = scratch.join("tree");
    fs::create_dir_all(&tree)?;
    for package in packages {
        let unpacked = match head(package)? {
            head if head.starts_with(RPM_MAGIC) => unpack_rpm(package, &tree, scratch),
            head if head.starts_with(DEB_MAGIC) => {
                apt::unpack(std::slice::from_ref(package), &tree)
            }
            _ => bail!("{} is not a package", package.display()),
        };
        unpacked.with_context(|| format!("cannot unpack {}", package.display()))?;
    }
    Ok(tree)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::io::Cursor;

    fn header(entries: u32, data_bytes: u32) -> Vec<u8> {
        let start = [*b"\x8e\xad\xe8\x01", [0; 4], entries.to_be_bytes(), data_bytes.to_be_bytes()]
            .concat();
        [start, vec![0xff; (16 * entries + data_bytes) as usize]].concat()
    }

    proptest! {
        #[test]
        fn the_payload_follows_headers_of_any_size(signature in (0..4u32, 0..40u32), main in (0..4u32, 0..40u32)) {
            let mut rpm = [vec![0; 96], header(signature.0, signature.1)].concat();
            rpm.resize(rpm.len().next_multiple_of(8), 0);
            let mut rpm = Cursor::new([rpm, header(main.0, main.1), b"payload".into()].concat());
            seek_payload(&mut rpm).unwrap();
            prop_assert_eq!(io::read_to_string(rpm).unwrap(), "payload");
        }
    }

    #[test]
    fn a_path_that_leads_out_of_the_tree_is_refused() {
        let member =
            (cpio::NewcBuilder::new("./boot/../../escaped").mode(0o100_644), Cursor::new(b"x"));
        let archive = cpio::write_cpio([member].into_iter(), Vec::new()).unwrap();
        let error = unpack_cpio(&archive[..], tempfile::tempdir().unwrap().path()).unwrap_err();
        assert!(error.to_string().contains("it has the path"), "{error}");
    }
}
