use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap, mmap_anonymous, munmap};
use os::trace;
use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::NonNull;

/// Fresh memory. The first write to each page takes exactly one fault.
#[derive(Debug)]
pub struct Pages {
    base: NonNull<c_void>,
    count: usize,
    page_size: usize,
}

fn length(bytes: usize) -> io::Result<NonZeroUsize> {
    Ok(NonZeroUsize::new(bytes).ok_or(io::ErrorKind::InvalidInput)?)
}

impl Pages {
    /// Maps `count` pages, none of them present yet.
    pub fn new(count: usize) -> io::Result<Self> {
        let page_size = ring::page_size();
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel picks the address, so no existing memory is replaced.
        let base = unsafe {
            mmap_anonymous(None, length(count * page_size)?, access, MapFlags::MAP_PRIVATE)
        }?;
        // One fault on a huge page would serve many of ours. A kernel that refuses the advice has
        // none.
        // SAFETY: the advice changes no contents.
        let _ = unsafe { madvise(base, count * page_size, MmapAdvise::MADV_NOHUGEPAGE) };
        Ok(Self { base, count, page_size })
    }

    /// How many pages there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The size of all pages together.
    pub fn bytes(&self) -> usize {
        self.count * self.page_size
    }

    /// The address of a page.
    pub fn address(&self, page: usize) -> u64 {
        self.base.as_ptr() as u64 + (page * self.page_size) as u64
    }

    /// Whether `address` lies in these pages.
    pub fn contains(&self, address: u64) -> bool {
        (self.address(0)..self.address(self.count)).contains(&address)
    }

    fn first_word(&self, page: usize) -> *mut u64 {
        assert!(page < self.count);
        self.base.as_ptr().wrapping_byte_add(page * self.page_size).cast()
    }

    /// Writes the first word of each of `pages`, once and in order.
    #[inline(never)]
    pub fn touch(&self, pages: Range<usize>) {
        trace::step(|| (trace::Action::Fault { pages: pages.len() as u32 }, trace::Seen::Nothing));
        for page in pages {
            // SAFETY: the word is within the mapping, to which no reference exists.
            unsafe { self.first_word(page).write_volatile(1) };
        }
    }

    /// Reads the first word of a page.
    #[inline(never)]
    pub fn read(&self, page: usize) -> u64 {
        // SAFETY: the word is within the mapping.
        unsafe { self.first_word(page).read_volatile() }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped, and nothing refers into it.
        let _ = unsafe { munmap(self.base, self.bytes()) };
    }
}

/// The first page of a file, mapped as code but never run.
#[derive(Debug)]
pub struct Code(NonNull<c_void>);

impl Code {
    /// Maps `file`.
    pub fn map(file: &File) -> io::Result<Self> {
        let (len, access) =
            (length(ring::page_size())?, ProtFlags::PROT_READ | ProtFlags::PROT_EXEC);
        // SAFETY: the kernel picks the address, and the memory is never accessed.
        Ok(Self(unsafe { mmap(None, len, access, MapFlags::MAP_PRIVATE, file, 0) }?))
    }

    /// Where it is mapped.
    pub fn address(&self) -> u64 {
        self.0.as_ptr() as u64
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: this is the range that `map` mapped, and nothing refers into it.
        let _ = unsafe { munmap(self.0, ring::page_size()) };
    }
}
