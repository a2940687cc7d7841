//! The ring: its sizes, and what happens when it wraps or fills.

use crate::support::extensions::lost_samples;
use crate::support::rig::*;
use harness::prelude::*;
use ring::Mode::{self, Keep, Overwrite};
use ring::{Body, Ring, page_size};

/// How many records the rows write beyond what fits.
const EXCESS: usize = 10;

/// The records that a one-page ring takes before it drops any: it always keeps a byte free.
fn capacity() -> usize {
    (page_size() - 1) / RENAME_BYTES
}

fn one_page(attr: Attr, mode: Mode) -> Result<(Event, Ring)> {
    let event = attr.open(Target::SELF)?;
    let ring = Ring::map_pages(&event, 1, mode)?;
    Ok((event, ring))
}

/// A ring has no data pages, or a power of two of them.
#[pmu_case(own_task)]
#[test_case(0 => Accepted)]
#[test_case(2 => Accepted)]
#[test_case(3 => Refused(EINVAL))]
#[test_case(4 => Accepted)]
#[test_case(6 => Refused(EINVAL))]
fn ring_size(data_pages: usize) -> Result<Answer> {
    let (twin, event) = (dummy().open(Target::SELF)?, dummy().open(Target::SELF)?);
    Answer::beside(Ring::map_pages(&twin, 1, Keep), || Ring::map_pages(&event, data_pages, Keep))
}

/// A ring can be mapped a second time, but at another size only once the first mapping has gone.
#[pmu_case(own_task)]
#[test_case(true, 1 => Accepted; "same size")]
#[test_case(true, 2 => Refused(EINVAL); "other size")]
#[test_case(false, 2 => Accepted; "other size after unmapping")]
fn ring_mapped_again(keep_first: bool, data_pages: usize) -> Result<Answer> {
    let (event, first) = one_page(dummy(), Keep)?;
    let _first = keep_first.then_some(first);
    Ok(Answer::of(Ring::map_pages(&event, data_pages, Keep)))
}

/// An inherited event has a ring only if it is bound to a CPU, since its tasks would otherwise
/// write at once.
#[pmu_case(own_task)]
#[test_case(=> Refused(EINVAL))]
fn ring_of_inherited_event() -> Result<Answer> {
    let inherited = dummy().with(flag::INHERIT);
    let (bound, unbound) = (inherited.open(pinned_self()?)?, inherited.open(Target::SELF)?);
    Answer::beside(Ring::map(&bound), || Ring::map(&unbound))
}

/// The first page says where the records are, in pages: right behind it.
#[pmu_case(own_task)]
#[test_case(2 => (1, 2))]
fn user_page_layout(data_pages: usize) -> Result<(u64, u64)> {
    let event = dummy().open(Target::SELF)?;
    let (described, page) =
        (Ring::map_pages(&event, data_pages, Keep)?.user_page(), page_size() as u64);
    ensure!(
        (described.data_offset | described.data_size) % page == 0,
        "not whole pages: {described:?}"
    );
    Ok((described.data_offset / page, described.data_size / page))
}

/// A software event has no counter to read, so its first page gives index 0 and the count so far.
#[pmu_case(own_task)]
#[test_case(5 => (0, 5))]
fn user_page_count(count: usize) -> Result<(u32, i64)> {
    let event = faults().open(Target::SELF)?;
    fault(&event, count)?;
    let described = Ring::map_pages(&event, 0, Keep)?.user_page();
    Ok((described.index, described.offset))
}

/// A reader that keeps up gets every record intact, also those that straddle a page or the end of
/// the ring.
#[pmu_case(own_task)]
#[test_case(1 => Holds; "one page")]
#[test_case(2 => Holds; "two pages")]
fn wrap_around(data_pages: usize) -> Result<Holds> {
    const LAPS: usize = 3;
    let event = tracker(flag::COMM).open(Target::SELF)?;
    let mut ring = Ring::map_pages(&event, data_pages, Keep)?;
    for batch in 0..=LAPS * data_pages {
        let written = batch * capacity()..(batch + 1) * capacity();
        rename(written.clone())?;
        ensure!(
            names(&ring.drain()?)?.into_iter().eq(written.clone()),
            "records {written:?} did not come back"
        );
    }
    Ok(Holds)
}

/// A full ring keeps its oldest records. The next one that fits follows a LOST record with the
/// number dropped.
#[pmu_case(own_task)]
#[test_case(1 => 1)]
#[test_case(EXCESS => 10; "10")]
fn lost_record(excess: usize) -> Result<u64> {
    let (event, mut ring) = one_page(tracker(flag::COMM), Keep)?;
    rename(0..capacity() + excess)?;
    ensure!(
        names(&ring.drain()?)?.into_iter().eq(0..capacity()),
        "the oldest records were not the ones kept"
    );
    rename([0])?;
    match ring.drain()?.first().map(|record| &record.body) {
        Some(Body::Lost { id, count }) if *id == event.id()? => Ok(*count),
        other => bail!("expected this event's LOST record, but saw {other:?}"),
    }
}

/// `read` tells how many records were dropped. A ring that overwrites drops none.
#[pmu_case(own_task, lost_samples)]
#[test_case(Keep => Some(10))]
#[test_case(Overwrite => Some(0))]
fn lost_count(mode: Mode) -> Result<Option<u64>> {
    let (event, ring) = one_page(tracker(flag::COMM).read_format(format::LOST), mode)?;
    rename(0..capacity() + EXCESS)?;
    ensure!(!ring.is_empty(), "nothing was written");
    Ok(event.read()?.values.first().and_then(|value| value.lost))
}

/// In a group's reading, each member has its own number of dropped records.
#[pmu_case(own_task, lost_samples)]
#[test_case(0 => vec![10, 0]; "leader")]
#[test_case(1 => vec![0, 10]; "sibling")]
fn lost_in_group(writer: usize) -> Result<Vec<u64>> {
    let attr = |member| {
        tracker(if member == writer { flag::COMM } else { 0 })
            .read_format(format::GROUP | format::LOST)
    };
    let leader = attr(0).open(Target::SELF)?;
    let sibling = attr(1).open_in(&leader)?;
    let _ring = Ring::map_pages([&leader, &sibling][writer], 1, Keep)?;
    rename(0..capacity() + EXCESS)?;
    Ok(leader.read()?.values.iter().filter_map(|value| value.lost).collect())
}

/// The head stops when a writable ring is full, and runs on in a read-only one. The result is in
/// records beyond full.
#[pmu_case(own_task)]
#[test_case(Keep => 0)]
#[test_case(Overwrite => 10)]
fn head_when_full(mode: Mode) -> Result<i64> {
    let (_event, ring) = one_page(tracker(flag::COMM), mode)?;
    rename(0..capacity() + EXCESS)?;
    Ok(ring.head() as i64 / RENAME_BYTES as i64 - capacity() as i64)
}

/// A backward ring reads from its head, newest first. The result is the oldest record that
/// survives.
#[pmu_case(own_task)]
#[test_case(Overwrite, 3 => 0; "partly filled")]
#[test_case(Overwrite, capacity() + EXCESS => 10; "overwritten")]
#[test_case(Keep, capacity() + EXCESS => 0; "kept")]
fn write_backward(mode: Mode, written: usize) -> Result<usize> {
    let (_event, ring) = one_page(tracker(flag::COMM | flag::WRITE_BACKWARD), mode)?;
    rename(0..written)?;
    let seen = names(&ring.newest_first())?;
    let oldest = *seen.last().context("the ring is empty")?;
    let wanted = (oldest..oldest + written.min(capacity())).rev();
    ensure!(
        seen.iter().copied().eq(wanted),
        "{} records, from {} to {oldest}",
        seen.len(),
        seen[0]
    );
    Ok(oldest)
}
