//! Mappings that are made for the kernel to describe or refuse. Their memory is never accessed.

use nix::sys::mman::{MRemapFlags, MapFlags, ProtFlags, mmap, mmap_anonymous, mremap, munmap};
use os::trace;
use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::os::fd::AsFd;
use std::ptr::NonNull;

/// Some pages, mapped in any way.
#[derive(Debug)]
pub struct Mapped {
    base: NonNull<c_void>,
    bytes: usize,
}

fn length(pages: usize) -> nix::Result<NonZeroUsize> {
    NonZeroUsize::new(pages * ring::page_size()).ok_or(nix::Error::EINVAL)
}

impl Mapped {
    /// Maps `pages` of `file`, from page `first`.
    pub fn file(
        file: impl AsFd,
        first: usize,
        pages: usize,
        access: ProtFlags,
        flags: MapFlags,
    ) -> nix::Result<Self> {
        trace::other(|| format!("maps {pages} pages from page {first}, {access:?}, {flags:?}"));
        let (len, offset) = (length(pages)?, (first * ring::page_size()) as _);
        // SAFETY: the kernel picks the address, so no existing memory is replaced.
        let base = unsafe { mmap(None, len, access, flags - MapFlags::MAP_FIXED, file, offset) }?;
        Ok(Self { base, bytes: len.get() })
    }

    /// Where it is mapped.
    pub fn address(&self) -> u64 {
        self.base.as_ptr() as u64
    }

    /// Unmaps the last page alone, which splits the mapping.
    pub fn unmap_last_page(&mut self) -> nix::Result<()> {
        let kept = self.bytes.checked_sub(ring::page_size()).ok_or(nix::Error::EINVAL)?;
        // SAFETY: the page is within the mapping, and nothing refers into it.
        unsafe { munmap(self.base.byte_add(kept), ring::page_size()) }?;
        self.bytes = kept;
        Ok(())
    }

    /// Moves the whole mapping to another address.
    pub fn relocate(&mut self) -> nix::Result<()> {
        let len = length(self.bytes / ring::page_size())?;
        let flags = MRemapFlags::MREMAP_MAYMOVE | MRemapFlags::MREMAP_FIXED;
        // SAFETY: the mapping replaces only the room that is reserved for it here, and nothing
        // refers into it.
        self.base = unsafe {
            let room = mmap_anonymous(None, len, ProtFlags::PROT_NONE, MapFlags::MAP_PRIVATE)?;
            mremap(self.base, self.bytes, self.bytes, flags, Some(room))?
        };
        Ok(())
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        // SAFETY: this is the range that is still mapped, and nothing refers into it.
        let _ = unsafe { munmap(self.base, self.bytes) };
    }
}
