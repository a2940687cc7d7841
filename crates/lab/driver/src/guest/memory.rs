//! A guest's memory, as a file that both QEMU and the lab have open.

use anyhow::{Context, Result};
use lab_link::Extent;
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::process::Command;

/// No guest has so much that its board would split it.
#[derive(Debug)]
pub struct Memory {
    file: File,
    /// The physical address of its first byte.
    start: u64,
    pub bytes: u64,
}

impl Memory {
    pub fn new(start: u64, mib: u32) -> Result<Self> {
        let (file, bytes) =
            (File::from(memfd_create("guest", MFdFlags::MFD_CLOEXEC)?), u64::from(mib) << 20);
        file.set_len(bytes).context("cannot make the guest's memory")?;
        Ok(Self { file, start, bytes })
    }

    fn offset_of(&self, address: u64) -> Result<u64> {
        address
            .checked_sub(self.start)
            .with_context(|| format!("{address:#x} is not in the guest's memory"))
    }

    pub fn give_to(&self, qemu: &mut Command) {
        let path = format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd());
        let backend =
            format!("memory-backend-file,id=ram,share=on,size={},mem-path={path}", self.bytes);
        qemu.args(["-object", &backend, "-M", "memory-backend=ram"]);
    }

    pub fn read(&self, extents: &[Extent]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for (address, len) in extents {
            let start = bytes.len();
            bytes.resize(start + usize::try_from(*len)?, 0);
            self.file.read_exact_at(&mut bytes[start..], self.offset_of(*address)?)?;
        }
        Ok(bytes)
    }

    pub fn write(&self, extents: &[Extent], mut bytes: &[u8]) -> Result<()> {
        for (address, len) in extents {
            let (piece, rest) = bytes.split_at(bytes.len().min(usize::try_from(*len)?));
            self.file.write_all_at(piece, self.offset_of(*address)?)?;
            bytes = rest;
        }
        Ok(())
    }
}
