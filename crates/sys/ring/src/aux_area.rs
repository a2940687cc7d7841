//! The second buffer of an event, which the hardware writes to by itself.

use crate::{Mode, OVER_THE_LOCK_LIMIT};
use event::{Errno, Event};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use os::trace;
use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::ptr::NonNull;

/// A mapped AUX area. Its head and tail are in the first page of the event's [`crate::Ring`].
#[derive(Debug)]
pub struct AuxArea {
    base: NonNull<c_void>,
    bytes: usize,
}

impl AuxArea {
    /// Maps `bytes` at `offset`, which should be what [`crate::Ring::place_aux_area`] has told the
    /// kernel.
    pub fn map(event: &Event, offset: u64, bytes: usize, mode: Mode) -> event::Result<Self> {
        let failure = |errno| event::Error {
            call: if errno == Errno::EPERM { OVER_THE_LOCK_LIMIT } else { "mmap" },
            errno,
        };
        let len = NonZeroUsize::new(bytes).ok_or(failure(Errno::EINVAL))?;
        let write = if mode == Mode::Keep { ProtFlags::PROT_WRITE } else { ProtFlags::empty() };
        // SAFETY: the kernel picks the address, so no existing memory is replaced.
        let base = unsafe {
            mmap(None, len, ProtFlags::PROT_READ | write, MapFlags::MAP_SHARED, event, offset as _)
        };
        trace::other(|| {
            format!("maps {bytes} bytes of AUX area at {offset}: {:?}", base.map(drop))
        });
        Ok(Self { base: base.map_err(failure)?, bytes })
    }

    /// A copy of `len` bytes of the stream from position `from`, which wraps at the end of the
    /// area.
    pub fn copy(&self, from: u64, len: u64) -> Vec<u8> {
        let byte_at = |position: u64| {
            // SAFETY: the offset lies within the mapping, which lives as long as `self`.
            unsafe {
                self.base.cast::<u8>().add((position % self.bytes as u64) as usize).read_volatile()
            }
        };
        (0..len.min(self.bytes as u64)).map(|offset| byte_at(from.wrapping_add(offset))).collect()
    }
}

impl Drop for AuxArea {
    fn drop(&mut self) {
        // SAFETY: this is the range that `map` mapped, and nothing refers into it.
        let _ = unsafe { munmap(self.base, self.bytes) };
    }
}
