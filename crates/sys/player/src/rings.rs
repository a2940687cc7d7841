//! The rings that this process has mapped. Each event's has an address of its own.

use crate::board::{self, get};
use crate::{Detail, Page};
use nix::errno::Errno;
use perf_event_open_sys::bindings::perf_event_mmap_page;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst, fence};
use steps::{EventName, WORDS};

/// The room for a ring, and then as much for its AUX area.
const ROOM: usize = 32 << 20;

pub struct Ring {
    /// Zero if it is not mapped.
    bytes: AtomicUsize,
    aux_bytes: AtomicUsize,
    is_writable: AtomicBool,
    /// How many bytes have been taken.
    taken: AtomicU64,
}

static RINGS: [Ring; EventName::MOST] = [const {
    Ring {
        bytes: AtomicUsize::new(0),
        aux_bytes: AtomicUsize::new(0),
        is_writable: AtomicBool::new(false),
        taken: AtomicU64::new(0),
    }
}; EventName::MOST];

type Answer = Result<(i64, Detail), Errno>;
const SKIPPED: Answer = Ok((0, Detail::Skipped));

/// A forked child has none of its parent's rings.
pub fn forget_all() {
    for ring in &RINGS {
        ring.bytes.store(0, SeqCst);
        ring.aux_bytes.store(0, SeqCst);
    }
}

fn address(event: EventName) -> u64 {
    WORDS - (2 * ROOM * (event.index() + 1)) as u64
}

macro_rules! field {
    ($event:expr, $field:ident) => {
        // SAFETY: the caller has seen that the ring is mapped, and the field lies in its first
        // page.
        unsafe { (&raw const (*first_page($event)).$field).read_volatile() }
    };
    ($event:expr, $field:ident = $value:expr) => {
        // SAFETY: as above, and the mapping is writable.
        unsafe { (&raw mut (*first_page($event)).$field).write_volatile($value) }
    };
}

fn first_page(event: EventName) -> *mut perf_event_mmap_page {
    address(event) as _
}

fn mapped(event: EventName) -> Option<&'static Ring> {
    Some(&RINGS[event.index()]).filter(|ring| ring.bytes.load(SeqCst) != 0)
}

fn is_backward(event: EventName) -> bool {
    get!(script.backward) >> event.0 & 1 == 1
}

fn access(is_writable: bool) -> (i32, i32) {
    (libc::PROT_READ | if is_writable { libc::PROT_WRITE } else { 0 }, libc::MAP_SHARED)
}

pub fn map(event: EventName, pages: u32, read_only: bool) -> Answer {
    let (ring, bytes) = (&RINGS[event.index()], (pages as usize + 1) * get!(fixtures.page_size));
    if mapped(event).is_some() || bytes > ROOM {
        return SKIPPED;
    }
    board::map_at(address(event), bytes, access(!read_only), board::descriptor(event), 0)?;
    ring.bytes.store(bytes, SeqCst);
    ring.is_writable.store(!read_only, SeqCst);
    ring.taken.store(0, SeqCst);
    Ok((0, Detail::Nothing))
}

pub fn map_aux(event: EventName, pages: u32) -> Answer {
    let bytes = pages as usize * get!(fixtures.page_size);
    let is_able = |ring: &&Ring| ring.is_writable.load(SeqCst) && ring.aux_bytes.load(SeqCst) == 0;
    let Some(ring) = mapped(event).filter(is_able).filter(|_| bytes <= ROOM) else {
        return SKIPPED;
    };
    let offset = ring.bytes.load(SeqCst);
    field!(event, aux_offset = offset as u64);
    field!(event, aux_size = bytes as u64);
    let fd = board::descriptor(event);
    board::map_at(address(event) + ROOM as u64, bytes, access(true), fd, offset)?;
    ring.aux_bytes.store(bytes, SeqCst);
    Ok((0, Detail::Nothing))
}

pub fn unmap(event: EventName) -> Answer {
    let Some(ring) = mapped(event) else { return SKIPPED };
    if let bytes @ 1.. = ring.aux_bytes.swap(0, SeqCst) {
        board::unmap(address(event) + ROOM as u64, bytes);
    }
    board::unmap(address(event), ring.bytes.swap(0, SeqCst));
    Ok((0, Detail::Nothing))
}

/// The bytes that the kernel has written to the ring, if it is mapped here.
pub fn written(event: EventName) -> Option<u64> {
    mapped(event)?;
    let head = field!(event, data_head);
    fence(SeqCst);
    Some(if is_backward(event) { head.wrapping_neg() } else { head })
}

fn data_bytes(ring: &Ring) -> u64 {
    (ring.bytes.load(SeqCst) - get!(fixtures.page_size)) as u64
}

/// The address of a position in the stream of a ring that has data pages.
fn data_at(event: EventName, ring: &Ring, position: u64) -> *const u8 {
    (address(event) + get!(fixtures.page_size) as u64 + position % data_bytes(ring)) as _
}

/// How many records a forward ring holds that have not been taken.
pub fn records_waiting(event: EventName) -> Option<u32> {
    let (ring, end) = (mapped(event).filter(|_| !is_backward(event))?, written(event)?);
    let (mut at, mut records) = (ring.taken.load(SeqCst), 0);
    while at < end && end - at <= data_bytes(ring) {
        // SAFETY: records are aligned, so the size in a header lies within the data pages.
        let size = unsafe { data_at(event, ring, (at & !7) + 6).cast::<u16>().read_volatile() };
        at += u64::from(size.max(8));
        records += 1;
    }
    Some(records)
}

pub fn drain(event: EventName) -> Answer {
    let (Some(ring), Some(end)) = (mapped(event), written(event)) else { return SKIPPED };
    let (size, start) = (data_bytes(ring), ring.taken.swap(end, SeqCst));
    let mut len = end.wrapping_sub(start).min(size);
    let from = if is_backward(event) { end.wrapping_neg() } else { start };
    if len > 0 {
        let (target, first) = (board::room(len as usize)?, len.min(size - from % size) as usize);
        // SAFETY: both stretches lie within the data pages, and the board has room for them.
        unsafe {
            target.copy_from(data_at(event, ring, from), first);
            target.add(first).copy_from(data_at(event, ring, 0), len as usize - first);
        }
    }
    // The copying may itself have caused records.
    let end_now = written(event).unwrap_or(end);
    let is_overwritten = end_now.wrapping_sub(start) > size;
    if is_overwritten {
        let intact = size.saturating_sub(end_now.wrapping_sub(end));
        len = if is_backward(event) { len.min(intact) } else { 0 };
    }
    if ring.is_writable.load(SeqCst) {
        field!(event, data_tail = if is_backward(event) { from } else { end });
        if ring.aux_bytes.load(SeqCst) != 0 {
            let aux_head = field!(event, aux_head);
            field!(event, aux_tail = aux_head);
        }
    }
    let free = size.saturating_sub(written(event).unwrap_or(end).wrapping_sub(start));
    Ok((0, Detail::Drained { records: board::keep(len as usize), free, is_overwritten }))
}

/// Reads the first page as `perf_event_open(2)` says to.
pub fn page(event: EventName) -> Answer {
    const CAP_USER_RDPMC: u64 = 1 << 2;
    if mapped(event).is_none() {
        return SKIPPED;
    }
    loop {
        let lock = field!(event, lock);
        fence(SeqCst);
        let (index, offset) = (field!(event, index), field!(event, offset));
        let capabilities = field!(event, __bindgen_anon_1);
        // SAFETY: the union holds only bits.
        let may_rdpmc = unsafe { capabilities.capabilities } & CAP_USER_RDPMC != 0;
        let mut count = (index == 0).then_some(offset);
        let is_counter = get!(script.counters) >> event.0 & 1 == 1;
        if index != 0 && may_rdpmc && is_counter && cfg!(target_arch = "x86_64") {
            let unused_bits = 64 - u32::from(field!(event, pmc_width)).clamp(1, 64);
            let counter = (workload::x86::rdpmc(index - 1) << unused_bits) as i64 >> unused_bits;
            count = Some(offset.wrapping_add(counter));
        }
        let page = Page {
            index,
            time_enabled: field!(event, time_enabled),
            time_running: field!(event, time_running),
            count: count.map(|count| count as u64),
        };
        fence(SeqCst);
        if lock % 2 == 0 && lock == field!(event, lock) {
            return Ok((0, Detail::Page(page)));
        }
    }
}
