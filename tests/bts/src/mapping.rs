//! Who may trace, and how an AUX area is mapped.

use crate::support::*;
use harness::prelude::*;
use os::process;
use os::process::{Child, Ending};
use ring::{AuxArea, Mode, Ring, page_size};
use std::time::Duration;

/// The place of an area in pages: how far behind the ring it starts, and its length.
type Place = (i64, u64);

fn map_at(event: &Event, ring: &mut Ring, stated: Place, mapped: Place) -> event::Result<AuxArea> {
    let (page, end_of_ring) = (page_size() as u64, ring.bytes());
    let offset = |(gap, _): Place| end_of_ring.wrapping_add_signed(gap * page as i64);
    ring.place_aux_area(offset(stated), stated.1 * page);
    AuxArea::map(event, offset(mapped), (mapped.1 * page) as usize, Mode::Keep)
}

/// An area lies behind the ring, has a power of two of pages, and is mapped just as the first page
/// says.
#[pmu_case(bts)]
#[test_case((5, 4), (5, 4) => Accepted; "after a gap")]
#[test_case((-1, 4), (-1, 4) => Refused(EINVAL); "within the ring")]
#[test_case((0, 3), (0, 3) => Refused(EINVAL); "three pages")]
#[test_case((0, 4), (1, 4) => Refused(EINVAL); "at another offset")]
#[test_case((0, 4), (0, 2) => Refused(EINVAL); "with another size")]
fn first_mapping(stated: Place, mapped: Place) -> Result<Answer> {
    let event = tracer()?.open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    let twin = map_at(&event, &mut ring, (0, 4), (0, 4));
    Answer::beside(twin, || map_at(&event, &mut ring, stated, mapped))
}

/// While an area is mapped, it can be mapped again only as it is.
#[pmu_case(bts)]
#[test_case((0, 4) => Accepted; "the same")]
#[test_case((4, 4) => Refused(EINVAL); "elsewhere")]
#[test_case((0, 8) => Refused(EINVAL); "larger")]
fn second_mapping(place: Place) -> Result<Answer> {
    let event = tracer()?.open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    let _first = map_at(&event, &mut ring, (0, 4), (0, 4))?;
    Ok(Answer::of(map_at(&event, &mut ring, place, place)))
}

/// An area whose list of pages could not be allocated is refused at once.
#[pmu_case(bts, root, disposable)]
#[test_case(=> Refused(ENOMEM).since("aux-area-bound", harness::Warning("__alloc_pages")).since("aux-area-bound-backport", harness::Warning("__alloc_pages")))]
fn area_too_large() -> Result<Answer> {
    let event = tracer()?.open(Target::SELF)?;
    let (mut ring, four_gib) = (Ring::map(&event)?, (0, (4 << 30) / page_size() as u64));
    let twin = map_at(&event, &mut ring, (0, 4), (0, 4));
    Answer::beside(twin, || map_at(&event, &mut ring, four_gib, four_gib))
}

/// Unmapping the area stops the trace, which has nowhere to go. The result is how far the head
/// moves afterwards.
#[pmu_case(bts)]
#[test_case(=> 0)]
fn unmapped_while_running() -> Result<u64> {
    let Trace { area, ring, event } = Trace::new(tracer()?, Mode::Keep)?;
    event.enable(Scope::One)?;
    workload::x86_paths::known_path(10);
    drop(area);
    let head = ring.aux_head();
    ensure!(
        head >= 10 * TURN_BYTES,
        "the head is at {head}, which leaves out what was traced before"
    );
    workload::x86_paths::known_path(10);
    event.disable(Scope::One)?;
    Ok(ring.aux_head() - head)
}

fn not_beside_lbr(host: &Host) -> Gate {
    intel_core(host, &[IntelCore::Haswell, IntelCore::Broadwell])
}

fn branch_sampler() -> Result<Attr> {
    let cycles = Attr::hardware(hardware::CYCLES)
        .period(1 << 30)
        .with(flag::DISABLED | flag::EXCLUDE_KERNEL);
    Ok(cycles.sample(sample::BRANCH_STACK).branch_sample_type(branch::ANY))
}

/// A task has one tracer at a time, and on Haswell no branch stack beside it.
#[pmu_case(bts)]
#[test_case(tracer => Refused(EBUSY))]
#[test_case(branch_sampler => Refused(EBUSY).needs(not_beside_lbr))]
fn beside_a_tracer(second: fn() -> Result<Attr>) -> Result<Answer> {
    drop(second()?.open(Target::SELF).context("the event was refused on its own")?);
    let _first = tracer()?.open(Target::SELF)?;
    Ok(Answer::of(second()?.open(Target::SELF)))
}

fn strict(host: &Host) -> Gate {
    root(host)?;
    require(
        host.paranoid() == Some(2),
        "the row is for perf_event_paranoid=2",
        use_the_lab("sapphirerapids"),
    )
}

/// A user who may not measure the kernel may not trace user mode either, since returns from the
/// kernel show its addresses.
#[pmu_case(bts, strict)]
#[test_case(=> Refused(EACCES))]
fn ordinary_user() -> Result<Answer> {
    const NOT_TRIED: i32 = 255;
    let attr = tracer()?;
    drop(attr.open(Target::SELF).context("root was refused")?);
    let mut child =
        Child::fork(Duration::from_secs(10), |_| match process::privilege::drop_to(0) {
            Ok(()) => attr.open(Target::SELF).map_or_else(|error| error.errno as i32, |_| 0),
            Err(_) => NOT_TRIED,
        })?;
    match child.finish()? {
        Ending::Exited(0) => Ok(Accepted),
        Ending::Exited(errno) if errno != NOT_TRIED => Ok(Refused(Errno::from_raw(errno))),
        other => {
            Err(inconclusive(format!("the child could not give up its privileges: {other:?}")))
        }
    }
}
