//! A buffer that the lab reads or fills from outside.

use anyhow::{Context, Result, ensure};
use lab_link::Extent;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

/// Where `bytes`, all of which have been written to, lie in physical memory.
fn extents(bytes: &[u8]) -> Result<Vec<Extent>> {
    /// `PM_PFRAME_MASK`.
    const FRAME_MASK: u64 = (1 << 55) - 1;
    const ENTRY: usize = size_of::<u64>();
    let page = ring::page_size();
    let (start, end) = (bytes.as_ptr() as usize, bytes.as_ptr() as usize + bytes.len());
    let pages = start / page..end.div_ceil(page);
    let mut entries = vec![0; ENTRY * pages.len()];
    let pagemap =
        File::open("/proc/self/pagemap").context("the kernel needs CONFIG_PROC_PAGE_MONITOR")?;
    pagemap.read_exact_at(&mut entries, (ENTRY * pages.start) as u64)?;
    let mut extents: Vec<Extent> = Vec::new();
    for (number, entry) in pages.zip(entries.chunks(ENTRY)).filter(|_| !bytes.is_empty()) {
        let frame = u64::from_ne_bytes(entry.try_into()?) & FRAME_MASK;
        ensure!(frame != 0, "the kernel hides its page frames");
        let (from, to) = (start.max(number * page), end.min((number + 1) * page));
        let (address, len) = (frame * page as u64 + (from % page) as u64, (to - from) as u64);
        match extents.last_mut() {
            Some(last) if last.0 + last.1 == address => last.1 += len,
            _ => extents.push((address, len)),
        }
    }
    Ok(extents)
}

/// A transfer in progress.
pub struct Buffer {
    contents: Vec<u8>,
    /// The extents of the contents, which are too many to send over the line.
    list: Vec<u8>,
}

impl Buffer {
    fn new(contents: Vec<u8>) -> Result<Self> {
        Ok(Self { list: serde_json::to_vec(&extents(&contents)?)?, contents })
    }

    pub fn with_room(bytes: u64) -> Result<Self> {
        // Zeros would leave the pages unmapped.
        const FILLER: u8 = 1;
        Self::new(vec![FILLER; bytes.try_into()?])
    }

    pub fn of_file(path: &str) -> Result<Self> {
        Self::new(fs::read(path).with_context(|| format!("the guest cannot read {path}"))?)
    }

    pub fn place_of_list(&self) -> Result<Vec<Extent>> {
        extents(&self.list)
    }

    pub fn store(self, files: &[(String, u64)]) -> Result<()> {
        // The compiler has not seen the lab change the contents.
        let mut rest = std::hint::black_box(&self.contents[..]);
        for (path, len) in files {
            let (contents, later) = rest.split_at(*len as usize);
            let store = || {
                fs::create_dir_all(Path::new(path).parent().unwrap_or("/".as_ref()))?;
                fs::write(path, contents)?;
                fs::set_permissions(path, Permissions::from_mode(0o755))
            };
            store().with_context(|| format!("the guest cannot write {path}"))?;
            rest = later;
        }
        Ok(())
    }
}
