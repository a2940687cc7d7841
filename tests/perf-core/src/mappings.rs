//! What may be done with a ring's mapping.

use crate::support::privilege::*;
use crate::support::rig::*;
use harness::prelude::*;
use nix::poll::PollFlags;
use nix::sys::mman::{MapFlags, ProtFlags};
use nix::sys::resource::{Resource, setrlimit};
use os::process;
use os::process::pinning::PinnedBuffer;
use ring::{Mode, Ring, page_size};
use std::os::fd::AsRawFd;
use workload::Mapped;

const READ_WRITE: ProtFlags = ProtFlags::PROT_READ.union(ProtFlags::PROT_WRITE);

fn answer<T>(result: nix::Result<T>) -> Answer {
    result.map_or_else(Refused, |_| Accepted)
}

fn map_shared(event: &Event, first: usize, pages: usize) -> nix::Result<Mapped> {
    Mapped::file(event, first, pages, READ_WRITE, MapFlags::MAP_SHARED)
}

/// A ring is shared with the kernel, so it cannot be mapped privately.
#[pmu_case(own_task)]
#[test_case(=> Refused(EINVAL))]
fn private_ring() -> Result<Answer> {
    let (twin, event) = (dummy().open(Target::SELF)?, dummy().open(Target::SELF)?);
    Ring::map_pages(&twin, 1, Mode::Keep)?;
    Ok(answer(Mapped::file(&event, 0, 2, READ_WRITE, MapFlags::MAP_PRIVATE)))
}

/// Only the first page of a writable ring can be written. The records are the kernel's alone.
#[pmu_case(own_task)]
#[test_case(0 => Accepted; "first page")]
#[test_case(1 => Refused(EFAULT); "records")]
fn write_to_ring(page: usize) -> Result<Answer> {
    os::trace::other(|| "writes to a ring".into());
    let event = dummy().open(Target::SELF)?;
    Ok(answer(Ring::map_pages(&event, 1, Mode::Keep)?.write_to_page(page)))
}

/// A ring's mapping cannot be split.
#[pmu_case(disposable, own_task)]
#[test_case(=> Refused(EINVAL).since("ring-split", Accepted))]
fn ring_split() -> Result<Answer> {
    let event = dummy().open(Target::SELF)?;
    Ok(answer(map_shared(&event, 0, 3)?.unmap_last_page()))
}

/// A ring lasts for as long as any mapping of it, one that has been moved included, and no longer.
#[pmu_case(own_task)]
#[test_case(false => vec![1]; "second mapping")]
#[test_case(true => vec![1]; "moved mapping")]
fn ring_outlives_mapping(is_moved: bool) -> Result<Vec<usize>> {
    let event = tracker(flag::COMM).open(Target::SELF)?;
    let first = Ring::map_pages(&event, 1, Mode::Keep)?;
    let mut second = map_shared(&event, 0, 2)?;
    if is_moved {
        second.relocate()?;
    }
    drop(first);
    rename([1])?;
    let records = Ring::map_pages(&event, 1, Mode::Keep)?.drain()?;
    drop(second);
    Ring::map_pages(&event, 2, Mode::Keep).context("the old ring is still there")?;
    names(&records)
}

/// A child does not get its parent's rings.
#[pmu_case(own_task, procfs)]
#[test_case(=> Holds)]
fn ring_after_fork() -> Result<Holds> {
    let has_ring =
        || Ok::<_, Error>(std::fs::read_to_string("/proc/self/maps")?.contains("[perf_event]"));
    let event = dummy().open(Target::SELF)?;
    let _ring = Ring::map(&event)?;
    ensure!(has_ring()?, "procfs does not show the parent's ring");
    release(&mut held_child(
        || if has_ring()? { bail!("the child has the ring") } else { Ok(()) },
    )?)?;
    Ok(Holds)
}

/// When a ring is unmapped, the events that wrote to it lose it too.
#[pmu_case(own_task)]
#[test_case(=> PollFlags::POLLHUP)]
fn redirected_after_unmap() -> Result<PollFlags> {
    let (owner, guest) = (tracker(0).open(Target::SELF)?, tracker(0).open(Target::SELF)?);
    let ring = Ring::map(&owner)?;
    guest.set_output(owner.as_raw_fd())?;
    ensure!(guest.poll(PollFlags::POLLIN, 0)?.is_empty(), "the event was ready from the start");
    drop(ring);
    Ok(guest.poll(PollFlags::POLLIN, 0)?)
}

/// An AUX area lies behind the ring, where the first page says, and has a power of two of pages.
///
/// The ring has two pages in all. A request that is in order is refused by the software PMU
/// instead.
#[pmu_case(own_task)]
#[test_case((2, 4), (2, 4) => Refused(EOPNOTSUPP); "in order")]
#[test_case((1, 4), (1, 4) => Refused(EINVAL); "within the ring")]
#[test_case((3, 4), (2, 4) => Refused(EINVAL); "other offset")]
#[test_case((2, 2), (2, 4) => Refused(EINVAL); "other size")]
#[test_case((2, 3), (2, 3) => Refused(EINVAL); "no power of two")]
fn aux_area(announced: (usize, usize), mapped: (usize, usize)) -> Result<Answer> {
    let event = dummy().open(Target::SELF)?;
    let mut ring = Ring::map_pages(&event, 1, Mode::Keep)?;
    ring.place_aux_area((announced.0 * page_size()) as u64, (announced.1 * page_size()) as u64);
    Ok(answer(map_shared(&event, mapped.0, mapped.1)))
}

/// Sets `perf_event_mlock_kb` to the kernel's default. Gives the data pages of the ring that a user
/// then has for each CPU.
fn usual_gift() -> Result<(usize, Setting)> {
    const DATA_BYTES: usize = 512 << 10;
    Ok((
        DATA_BYTES / page_size(),
        Setting::new("perf_event_mlock_kb", (DATA_BYTES + page_size()) as i64 >> 10)?,
    ))
}

/// Unmapping a ring gives its pages back to the user's allowance, and to RLIMIT_MEMLOCK for those
/// beyond it.
#[pmu_case(disposable, root, own_task, paranoid(STRICTEST), may_keep_only(ANYONE))]
#[test_case(false => Accepted; "after unmapping")]
#[test_case(true => Refused(EPERM); "while mapped")]
fn lock_allowance(keep: bool) -> Result<Answer> {
    let ((gift, _setting), cpus) =
        (usual_gift()?, host::current().online_cpus().context("no CPU is online")?.len());
    // There is room for one ring on each CPU, and one more.
    let limit = ((gift + 1) * page_size()) as u64;
    setrlimit(Resource::RLIMIT_MEMLOCK, limit, limit)
        .map_err(|_| inconclusive("the lock limit cannot be set"))?;
    answer_to(STRICTEST, ANYONE, || {
        let map = || {
            dummy().open(Target::SELF).and_then(|event| Ring::map_pages(&event, gift, Mode::Keep))
        };
        let map_all = || (0..=cpus).map(|_| map()).collect::<Result<Vec<_>, _>>();
        let first = match map_all() {
            Err(error) if error.errno == EPERM => {
                bail!("rings that are within both limits were refused")
            }
            mapped => mapped?,
        };
        let _kept = keep.then_some(first);
        Ok(Answer::of(if keep { map().map(drop) } else { map_all().map(drop) }))
    })
}

fn io_uring(host: &Host) -> Gate {
    let works =
        !host.is_live || (!process::privilege::is_filtered() && PinnedBuffer::new().is_ok());
    require(works, "io_uring is not available", "boot a kernel with CONFIG_IO_URING, and allow it")
}

/// A ring within `perf_event_mlock_kb` takes nothing from what RLIMIT_MEMLOCK lets the user pin in
/// other ways.
#[pmu_case(disposable, root, own_task, io_uring, paranoid(STRICTEST), may_keep_only(ANYONE))]
#[test_case(=> Accepted.since("mlock-gift", Refused(EPERM)))]
fn gift_beside_pinned_memory() -> Result<Answer> {
    let (gift, _setting) = usual_gift()?;
    let limit = (gift * page_size()) as u64;
    setrlimit(Resource::RLIMIT_MEMLOCK, limit, limit)
        .map_err(|_| inconclusive("the lock limit cannot be set"))?;
    answer_to(STRICTEST, ANYONE, || {
        let _twin = PinnedBuffer::new().context("the valid twin was refused")?;
        let event = dummy().open(Target::SELF)?;
        let _ring = Ring::map_pages(&event, gift, Mode::Keep)?;
        // Here ENOMEM means the limit, and must not pass for a shortage of memory.
        Ok(answer(PinnedBuffer::new().map_err(|errno| if errno == ENOMEM { EPERM } else { errno })))
    })
}
