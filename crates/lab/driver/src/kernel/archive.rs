//! Unpacks packages and archives. They come from outside, so only their regular files are written,
//! and no link can lead out of the tree.

use super::compression::{copy_plain, head};
use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

/// A kernel with every module, all with debug information, has about half of this.
const MOST_BYTES: u64 = 16 << 30;
const MOST_FILES: u64 = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Deb,
    Rpm,
    Zip,
    /// Arch's and Alpine's packages are such.
    Tar,
}

fn format_of(file: &Path) -> Option<Format> {
    let head = head(file).ok()?;
    let magics: [(usize, &[u8], Format); 4] = [
        (0, b"!<arch>\ndebian-binary", Format::Deb),
        (0, b"\xed\xab\xee\xdb", Format::Rpm),
        (0, b"PK\x03\x04", Format::Zip),
        (257, b"ustar", Format::Tar),
    ];
    let has = |at: usize, magic| head.get(at..).is_some_and(|rest| rest.starts_with(magic));
    magics.into_iter().find(|(at, magic, _)| has(*at, *magic)).map(|(.., format)| format)
}

/// Whether a file is a package or an archive, going by its contents.
pub fn is_archive(file: &Path) -> bool {
    format_of(file).is_some()
}

/// Whether it is one of the large ones that a kernel build makes beside the image and the modules.
pub fn is_not_needed(archive: &Path) -> bool {
    const WORDS: [&str; 12] = [
        "dbg",
        "dbgsym",
        "debuginfo",
        "debugsource",
        "headers",
        "devel",
        "dev",
        "source",
        "src",
        "kselftest",
        "dtbs",
        "doc",
    ];
    let name = archive.file_name().unwrap_or_default().to_string_lossy();
    name.split(['-', '_', '.']).any(|word| WORDS.contains(&word))
}

/// The folder that archives are unpacked into, and how much more it may take.
pub struct Tree {
    root: PathBuf,
    bytes_left: u64,
    files_left: u64,
    /// The `Package` and `Version` of each `.deb`.
    pub versions: Vec<[String; 2]>,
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

impl Tree {
    pub fn new(root: PathBuf) -> Result<Self> {
        fs::create_dir_all(&root)?;
        Ok(Self { root, bytes_left: MOST_BYTES, files_left: MOST_FILES, versions: Vec::new() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn place_of(&self, name: &Path) -> Result<PathBuf> {
        let climbs = name.components().any(|part| part == Component::ParentDir);
        ensure!(!climbs, "it has the path {}", name.display());
        Ok(self.root.join(name.strip_prefix("/").unwrap_or(name)))
    }

    fn write(&mut self, name: &Path, contents: impl Read) -> Result<()> {
        let target = self.place_of(name)?;
        ensure!(self.files_left > 0, "it has more than {MOST_FILES} files");
        fs::create_dir_all(target.parent().unwrap_or(&self.root))?;
        let bytes = io::copy(&mut contents.take(self.bytes_left + 1), &mut File::create(target)?)?;
        ensure!(bytes <= self.bytes_left, "its files have more than {} GiB", MOST_BYTES >> 30);
        (self.bytes_left, self.files_left) = (self.bytes_left - bytes, self.files_left - 1);
        Ok(())
    }

    /// The plain contents of a stream, in a file without a name.
    fn expanded(&self, stream: impl BufRead) -> Result<BufReader<File>> {
        let mut plain = tempfile::tempfile_in(&self.root)?;
        copy_plain(stream, &mut plain, self.bytes_left)?;
        plain.rewind()?;
        Ok(BufReader::new(plain))
    }

    fn unpack_cpio(&mut self, mut archive: impl Read) -> Result<()> {
        const TYPE_BITS: u32 = 0o170_000;
        const REGULAR: u32 = 0o100_000;
        loop {
            let mut member = cpio::NewcReader::new(archive)
                .context("its payload is not a whole cpio archive")?;
            if member.entry().is_trailer() {
                return Ok(());
            }
            if member.entry().mode() & TYPE_BITS == REGULAR {
                self.write(&PathBuf::from(member.entry().name()), &mut member)?;
            }
            archive = member.finish()?;
        }
    }

    fn unpack_tar(&mut self, stream: impl BufRead) -> Result<()> {
        let mut archive = tar::Archive::new(self.expanded(stream)?);
        // Alpine's packages are several archives in a row.
        archive.set_ignore_zeros(true);
        for member in archive.entries()? {
            let member = member.context("it is damaged or cut short")?;
            let (kind, name, size) =
                (member.header().entry_type(), member.path()?.into_owned(), member.size());
            // A link's target is among the files too, and a kernel is known by its contents.
            if kind.is_file() {
                self.write(&name, member)?;
                ensure!(self.place_of(&name)?.metadata()?.len() == size, "it is cut short");
            }
        }
        Ok(())
    }

    fn note_version(&mut self, control: impl BufRead) -> Result<()> {
        for member in tar::Archive::new(self.expanded(control)?).entries()? {
            let member = member?;
            if member.path()?.ends_with("control") {
                let text = io::read_to_string(member.take(1 << 20))?;
                let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
                let fields = ["Package:", "Version:"].map(|name| field(name).unwrap_or_default());
                self.versions.push(fields.map(|value| value.trim().into()));
            }
        }
        Ok(())
    }

    fn unpack_as(&mut self, format: Format, mut file: BufReader<File>) -> Result<()> {
        match format {
            Format::Tar => self.unpack_tar(file)?,
            Format::Rpm => {
                seek_payload(&mut file)?;
                self.unpack_cpio(self.expanded(file)?)?;
            }
            Format::Deb => {
                let mut members = ar::Archive::new(file);
                while let Some(member) = members.next_entry().transpose()? {
                    let name = member.header().identifier().to_vec();
                    if name.starts_with(b"control.tar") {
                        self.note_version(BufReader::new(member))?;
                    } else if name.starts_with(b"data.tar") {
                        self.unpack_tar(BufReader::new(member))?;
                    }
                }
            }
            Format::Zip => {
                let mut archive = zip::ZipArchive::new(file)?;
                for index in 0..archive.len() {
                    let member = archive.by_index(index)?;
                    if member.is_file() {
                        self.write(&PathBuf::from(member.name()), member)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Adds the files of an archive.
    pub fn unpack(&mut self, archive: &Path) -> Result<()> {
        let format = format_of(archive).context("it is no package or archive")?;
        self.unpack_as(format, BufReader::new(File::open(archive)?))
            .with_context(|| format!("cannot unpack {}", archive.display()))
    }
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

    fn tree(folder: &tempfile::TempDir) -> Tree {
        Tree::new(folder.path().join("tree")).unwrap()
    }

    #[test]
    fn a_path_that_leads_out_of_the_tree_is_refused() {
        let member =
            (cpio::NewcBuilder::new("./boot/../../escaped").mode(0o100_644), Cursor::new(b"x"));
        let archive = cpio::write_cpio([member].into_iter(), Vec::new()).unwrap();
        let error = tree(&tempfile::tempdir().unwrap()).unpack_cpio(&archive[..]).unwrap_err();
        assert!(error.to_string().contains("it has the path"), "{error}");
    }

    #[test]
    fn nothing_is_written_through_a_link_or_to_an_absolute_path() {
        let (folder, mut archive) = (tempfile::tempdir().unwrap(), tar::Builder::new(Vec::new()));
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Symlink);
        header.set_size(0);
        archive.append_link(&mut header, "lib", folder.path()).unwrap();
        let mut header = tar::Header::new_gnu();
        header.set_size(1);
        archive.append_data(&mut header, "lib/file", &b"x"[..]).unwrap();
        let mut tree = tree(&folder);
        tree.unpack_tar(&archive.into_inner().unwrap()[..]).unwrap();
        tree.write(&folder.path().join("file"), &b"x"[..]).unwrap();
        assert!(tree.root().join("lib/file").is_file() && !folder.path().join("file").exists());
    }

    #[test]
    fn files_beyond_the_bound_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let mut tree = Tree { bytes_left: 3, ..tree(&folder) };
        tree.write(Path::new("a"), &b"xx"[..]).unwrap();
        assert!(tree.write(Path::new("b"), &b"xx"[..]).is_err());
    }
}
