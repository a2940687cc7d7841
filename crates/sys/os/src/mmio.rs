//! Reads device registers through `/dev/mem`.

use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use std::fs::File;
use std::io;
use std::num::NonZeroUsize;

/// The device that gives access to physical addresses.
pub const DEVICE: &str = "/dev/mem";

/// Reads the 32-bit register at an aligned physical address. `read` on the device reaches only RAM,
/// so this maps it.
pub fn read32(address: u64) -> io::Result<u32> {
    let page = NonZeroUsize::new(crate::page_size())
        .filter(|_| address % 4 == 0)
        .ok_or(io::ErrorKind::InvalidInput)?;
    let within = address as usize % page;
    let start = i64::try_from(address - within as u64).map_err(io::Error::other)?;
    // SAFETY: the kernel picks the address, so no existing memory is replaced.
    let base = unsafe {
        mmap(None, page, ProtFlags::PROT_READ, MapFlags::MAP_SHARED, File::open(DEVICE)?, start)
    }?;
    // SAFETY: the register is aligned and within the page.
    let value = unsafe { base.byte_add(within).cast::<u32>().read_volatile() };
    // SAFETY: this is the page that was just mapped.
    unsafe { munmap(base, page.get()) }?;
    Ok(value)
}
