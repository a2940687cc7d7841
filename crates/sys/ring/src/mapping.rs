use crate::{Malformed, Record, Sample, record};
use event::{Attr, Errno, Event};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use os::page_size;
use os::trace;
use os::trace::{Action, Seen};
use perf_event_open_sys::bindings::perf_event_mmap_page;
use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

/// The `call` of the error for a ring that may not be locked.
pub const OVER_THE_LOCK_LIMIT: &str =
    "mapping a ring beyond the lock limit (ulimit -l, kernel.perf_event_mlock_kb)";

/// What the kernel does when the ring is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Drops new records and counts them. The mapping is writable.
    Keep,
    /// Overwrites old records. The mapping is read-only.
    Overwrite,
}

/// A copy of the fields of the ring's first page that describe the event.
#[derive(Clone, Copy, Debug)]
pub struct UserPage {
    /// Changes whenever the kernel updates the page.
    pub lock: u32,
    /// The `rdpmc` number of the event's counter plus one, or zero.
    pub index: u32,
    /// What to add to the counter to get the count.
    pub offset: i64,
    /// The counter's width in bits.
    pub width: u16,
    /// Where the records start in the mapping.
    pub data_offset: u64,
    /// How many bytes they have.
    pub data_size: u64,
}

/// A copy of the first page's fields about time, and of its capabilities.
#[derive(Clone, Copy, Debug)]
pub struct UserTimes {
    /// `time_enabled`.
    pub enabled: u64,
    /// `time_running`.
    pub running: u64,
    /// `cap_user_rdpmc`.
    pub can_rdpmc: bool,
    /// `cap_user_time`: whether [`UserTimes::enabled_at`] means anything.
    pub has_time: bool,
    /// `cap_user_time_zero`: whether [`UserTimes::time_of`] means anything.
    pub has_time_zero: bool,
    /// `cap_bit0` and `cap_bit0_is_deprecated`, by which a program tells that the capabilities have
    /// their own bits.
    pub bit0_and_deprecated: (bool, bool),
    /// `size`: how much of the page the kernel knows.
    pub known_bytes: u32,
    shift: u16,
    mult: u32,
    offset: u64,
    zero: u64,
}

impl UserTimes {
    fn nanoseconds(&self, cycles: u64) -> u64 {
        ((u128::from(cycles) * u128::from(self.mult)) >> self.shift.min(63)) as u64
    }

    /// The time that a sample would have at this value of the time-stamp counter.
    pub fn time_of(&self, cycles: u64) -> u64 {
        self.zero.wrapping_add(self.nanoseconds(cycles))
    }

    /// The time enabled at this value of the time-stamp counter.
    pub fn enabled_at(&self, cycles: u64) -> u64 {
        self.enabled.wrapping_add(self.offset).wrapping_add(self.nanoseconds(cycles))
    }
}

/// An event's mapped ring.
#[derive(Debug)]
pub struct Ring {
    base: NonNull<c_void>,
    page: usize,
    data_size: usize,
    mode: Mode,
    attr: Attr,
    tail: u64,
}

/// The one or two stretches of a ring of `size` bytes that hold `len` bytes from stream position
/// `from`.
fn stretches(size: usize, from: u64, len: usize) -> [Range<usize>; 2] {
    let start = from.checked_rem(size as u64).unwrap_or(0) as usize;
    let before_the_end = len.min(size - start);
    [start..start + before_the_end, 0..len - before_the_end]
}

/// A record without the fields that it lacks, with its numbers in hexadecimal.
fn in_brief(record: &Record) -> String {
    let text = format!("{:x?}", record.body);
    let fields = text
        .trim_end_matches([')', '}', ' '])
        .split(", ")
        .filter(|field| !field.ends_with(": None"));
    fields.collect::<Vec<_>>().join(", ").replace("Sample(Sample {", "Sample").replace("Some(", "(")
}

impl Ring {
    /// Maps 32 KiB, or one page where pages are larger: well within what any user may lock.
    pub fn map(event: &Event) -> event::Result<Self> {
        const DATA_BYTES: usize = 32 << 10;
        Self::map_pages(event, DATA_BYTES.div_ceil(page_size()), Mode::Keep)
    }

    /// Maps the first page and `data_pages` more.
    pub fn map_pages(event: &Event, data_pages: usize, mode: Mode) -> event::Result<Self> {
        let page = page_size();
        let len = NonZeroUsize::MIN.saturating_add((data_pages + 1) * page - 1);
        let write = if mode == Mode::Keep { ProtFlags::PROT_WRITE } else { ProtFlags::empty() };
        // SAFETY: the kernel picks the address, so no existing memory is replaced.
        let base = unsafe {
            mmap(None, len, ProtFlags::PROT_READ | write, MapFlags::MAP_SHARED, event, 0)
        };
        trace::step(|| {
            let (pages, read_only) = (data_pages as u32, mode == Mode::Overwrite);
            (Action::Map { event: event.name(), pages, read_only }, Seen::answer(base.map(|_| 0)))
        });
        let base = base.map_err(|errno| event::Error {
            call: if errno == Errno::EPERM { OVER_THE_LOCK_LIMIT } else { "mmap" },
            errno,
        })?;
        Ok(Self { base, page, data_size: data_pages * page, mode, attr: *event.attr(), tail: 0 })
    }

    fn header(&self) -> *mut perf_event_mmap_page {
        self.base.as_ptr().cast()
    }

    /// Has the kernel write a byte, on the caller's behalf, to the start of the mapping's page
    /// `number`.
    ///
    /// The byte is zero, which the first page's `version` starts with anyway.
    pub fn write_to_page(&mut self, number: usize) -> Result<(), Errno> {
        assert!(number * self.page <= self.data_size, "the ring has no page {number}");
        let (reader, writer) = nix::unistd::pipe()?;
        nix::unistd::write(&writer, &[0])?;
        // SAFETY: the byte lies in the mapping, to which Rust holds no reference. If it cannot be
        // written, the call fails.
        Errno::result(unsafe {
            nix::libc::read(reader.as_raw_fd(), self.base.as_ptr().add(number * self.page), 1)
        })
        .map(drop)
    }

    /// Reads the event's description.
    pub fn user_page(&self) -> UserPage {
        // SAFETY: the first page is mapped while `self` lives, and every bit pattern is valid for
        // the struct.
        let page = unsafe { self.header().read_volatile() };
        let perf_event_mmap_page {
            lock,
            index,
            offset,
            pmc_width: width,
            data_offset,
            data_size,
            ..
        } = page;
        UserPage { lock, index, offset, width, data_offset, data_size }
    }

    /// Reads the event's times, as the kernel last wrote them. The kernel may be writing them: see
    /// [`UserPage::lock`].
    pub fn user_times(&self) -> UserTimes {
        // SAFETY: as in `user_page`; and the union holds only bits.
        let (page, capabilities) = unsafe {
            let page = self.header().read_volatile();
            (page, page.__bindgen_anon_1.__bindgen_anon_1)
        };
        UserTimes {
            enabled: page.time_enabled,
            running: page.time_running,
            can_rdpmc: capabilities.cap_user_rdpmc() != 0,
            has_time: capabilities.cap_user_time() != 0,
            has_time_zero: capabilities.cap_user_time_zero() != 0,
            bit0_and_deprecated: (
                capabilities.cap_bit0() != 0,
                capabilities.cap_bit0_is_deprecated() != 0,
            ),
            known_bytes: page.size,
            shift: page.time_shift,
            mult: page.time_mult,
            offset: page.time_offset,
            zero: page.time_zero,
        }
    }

    /// Tells the kernel, in bytes, where the AUX area will be mapped. The ring's mode must be
    /// [`Mode::Keep`].
    pub fn place_aux_area(&mut self, offset: u64, size: u64) {
        assert_eq!(self.mode, Mode::Keep);
        // SAFETY: the first page is mapped, and in this mode writable.
        unsafe {
            (&raw mut (*self.header()).aux_offset).write_volatile(offset);
            (&raw mut (*self.header()).aux_size).write_volatile(size);
        }
    }

    /// The kernel's position in the AUX area's stream.
    pub fn aux_head(&self) -> u64 {
        // SAFETY: the field is aligned and mapped. A relaxed load is allowed on read-only memory.
        let head = unsafe { AtomicU64::from_ptr(&raw mut (*self.header()).aux_head) }
            .load(Ordering::Relaxed);
        std::sync::atomic::fence(Ordering::Acquire);
        head
    }

    /// Frees the AUX area up to this position. The ring's mode must be [`Mode::Keep`].
    pub fn set_aux_tail(&mut self, tail: u64) {
        assert_eq!(self.mode, Mode::Keep);
        // SAFETY: the field is aligned, and in this mode the mapping is writable.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.header()).aux_tail) }
            .store(tail, Ordering::Release);
    }

    /// The bytes that are mapped, which is the least offset that an AUX area can have.
    pub fn bytes(&self) -> u64 {
        (self.page + self.data_size) as u64
    }

    /// Whether so much is unread that the kernel may have dropped a record.
    pub fn is_nearly_full(&self) -> bool {
        self.head().wrapping_sub(self.tail) > self.data_size as u64 / 4 * 3
    }

    /// The kernel's position in the stream of records.
    pub fn head(&self) -> u64 {
        // SAFETY: the field is aligned and mapped. A relaxed load is allowed on read-only memory.
        let head = unsafe { AtomicU64::from_ptr(&raw mut (*self.header()).data_head) }
            .load(Ordering::Relaxed);
        std::sync::atomic::fence(Ordering::Acquire);
        head
    }

    /// Whether every record has been taken.
    pub fn is_empty(&self) -> bool {
        self.head() == self.tail
    }

    fn copy(&self, from: u64, len: usize) -> Vec<u8> {
        assert!(len <= self.data_size);
        let mut bytes = vec![0; len];
        let mut copied = 0;
        for stretch in stretches(self.data_size, from, len) {
            let target = &mut bytes[copied..copied + stretch.len()];
            // SAFETY: the stretch lies within the data pages, and `target` is as long.
            unsafe {
                self.base
                    .cast::<u8>()
                    .add(self.page + stretch.start)
                    .as_ptr()
                    .copy_to(target.as_mut_ptr(), target.len())
            };
            copied += stretch.len();
        }
        bytes
    }

    /// Takes the records written since the last call, and frees their room.
    pub fn drain(&mut self) -> Result<Vec<Record>, Malformed> {
        let head = self.head();
        let len = head.wrapping_sub(self.tail);
        if len > self.data_size as u64 {
            return Err(Malformed::Overrun(len));
        }
        let bytes = self.copy(self.tail, len as usize);
        self.tail = head;
        if self.mode == Mode::Keep {
            // SAFETY: the field is aligned, and in this mode the mapping is writable.
            unsafe { AtomicU64::from_ptr(&raw mut (*self.header()).data_tail) }
                .store(head, Ordering::Release);
        }
        let records: Vec<Record> =
            record::parse(&bytes, &self.attr).into_iter().collect::<Result<_, _>>()?;
        for record in &records {
            trace::say(|| format!("record: {}", in_brief(record)));
        }
        Ok(records)
    }

    /// Drains the ring and keeps only the samples.
    pub fn samples(&mut self) -> Result<Vec<Sample>, Malformed> {
        Ok(self.drain()?.into_iter().filter_map(Record::into_sample).collect())
    }

    /// The records of a ring that is written backward, newest first, up to the first that was
    /// overwritten.
    pub fn newest_first(&self) -> Vec<Record> {
        let head = self.head();
        let bytes = self.copy(head, head.wrapping_neg().min(self.data_size as u64) as usize);
        record::parse(&bytes, &self.attr).into_iter().map_while(Result::ok).collect()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the range that `map_pages` mapped, and nothing refers into it.
        let _ = unsafe { munmap(self.base, self.page + self.data_size) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn stretches_read_back_what_a_wrapping_writer_wrote(order in 8..13u32, from: u64, written: Vec<u8>) {
            let size = 1usize << order;
            let mut ring = vec![0; size];
            for (i, byte) in written.iter().enumerate() {
                ring[from.wrapping_add(i as u64) as usize % size] = *byte;
            }
            for from in [from, from.wrapping_add(size as u64)] {
                prop_assert_eq!(&stretches(size, from, written.len()).map(|part| &ring[part]).concat(), &written);
            }
        }
    }

    #[test]
    fn a_ring_without_data_pages_has_nothing_to_read() {
        assert_eq!(stretches(0, 0, 0), [0..0, 0..0]);
    }
}
