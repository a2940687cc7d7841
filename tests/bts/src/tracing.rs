//! What reaches the area, and what the ring says of it.

use crate::support::*;
use harness::Expect;
use harness::prelude::*;
use nix::poll::PollFlags;
use ring::{Body, Mode, Ring};
use workload::landmarks::is_kernel_address;
use workload::x86_paths::known_path;

/// Turns of the known path that write so many eighths of the area.
const fn eighths(count: u64) -> u64 {
    count * AREA_BYTES / 8 / TURN_BYTES
}

fn ensure_plain(chunks: &[Chunk]) -> Result<()> {
    let flagged = chunks.iter().find(|chunk| chunk.flags != 0);
    ensure!(flagged.is_none(), "a chunk has flags: {flagged:?}");
    Ok(())
}

/// The chunks that the ring announces hold every branch that was taken, in order. The result is the
/// turns of the path.
#[pmu_case(bts)]
#[test_case(100 => 100; "short")]
#[test_case(eighths(6) => eighths(6).needs(pmu_interrupt); "past the watermark")]
fn every_branch(turns: u64) -> Result<u64> {
    let mut trace = Trace::new(tracer()?, Mode::Keep)?;
    trace.run(turns)?;
    let chunks = trace.chunks()?;
    ensure_plain(&chunks)?;
    let end = chunks.last().map(|chunk| chunk.offset + chunk.size);
    ensure!(
        end == Some(trace.ring.aux_head()),
        "the last chunk ends at {end:?}, but the head is {}",
        trace.ring.aux_head()
    );
    whole_turns(&trace.branches(&chunks))
}

/// With the tail moved on, the trace goes round the area and loses nothing. The result is the turns
/// of the path.
#[pmu_case(bts, pmu_interrupt)]
#[test_case(=> 4 * eighths(3))]
fn round_the_area() -> Result<u64> {
    let (mut trace, mut turns) = (Trace::new(tracer()?, Mode::Keep)?, 0);
    for _ in 0..4 {
        trace.run(eighths(3))?;
        let chunks = trace.chunks()?;
        ensure_plain(&chunks)?;
        turns += whole_turns(&trace.branches(&chunks))?;
        trace.ring.set_aux_tail(trace.ring.aux_head());
    }
    ensure!(trace.ring.aux_head() > AREA_BYTES, "the head has not passed the end of the area");
    Ok(turns)
}

/// A trace leaves out a mode that is excluded. The result is whether it has branches within user
/// mode, and within the kernel.
#[pmu_case(bts)]
#[whether("the trace has branches of user mode, and of the kernel")]
#[test_case(0 => (true, true); "nothing")]
#[test_case(flag::EXCLUDE_KERNEL => (true, false))]
#[test_case(flag::EXCLUDE_USER => (false, true))]
fn exclusion(exclude: u64) -> Result<(bool, bool)> {
    let mut trace = Trace::new(tracer()?.without(flag::EXCLUDE_KERNEL).with(exclude), Mode::Keep)?;
    trace.run(1)?;
    let chunks = trace.chunks()?;
    let (branches, path) = (trace.branches(&chunks), known_path(0));
    let in_user_mode = branches.iter().any(|(from, to)| path.contains(*from) && path.contains(*to));
    let in_the_kernel =
        branches.iter().any(|(from, to)| is_kernel_address(*from) && is_kernel_address(*to));
    // A debug kernel, or a burst of interrupts, can fill the area before the task is back in user
    // mode.
    let traces_the_kernel = exclude & flag::EXCLUDE_KERNEL == 0;
    let is_truncated = chunks.iter().any(|chunk| chunk.flags & PERF_AUX_FLAG_TRUNCATED != 0);
    if traces_the_kernel && in_the_kernel && is_truncated && !in_user_mode {
        return Err(inconclusive(
            "the kernel's own branches filled the area before user mode was reached",
        ));
    }
    Ok((in_user_mode, in_the_kernel))
}

/// The first record of a trace names its task, and comes only once.
#[pmu_case(bts)]
#[test_case(=> Holds)]
fn start_record() -> Result<Holds> {
    let mut trace = Trace::new(tracer()?, Mode::Keep)?;
    (0..2).try_for_each(|_| trace.run(1))?;
    let records: Vec<Body> = trace.ring.drain()?.into_iter().map(|record| record.body).collect();
    let start = Body::ItraceStart { task: (std::process::id(), std::process::id()) };
    ensure!(
        records.first() == Some(&start) && !records[1..].contains(&start),
        "the ring has {records:?}"
    );
    Ok(Holds)
}

/// `aux_watermark` at 64 KiB, which is a quarter of the area.
fn with_low_watermark(attr: Attr) -> Attr {
    const THIRD_BYTE_OF_AUX_WATERMARK: usize = 106;
    attr.stray_byte(THIRD_BYTE_OF_AUX_WATERMARK)
}

/// The event is readable once the area has filled to `aux_watermark`, or by default to its half.
#[pmu_case(bts)]
#[whether("the event is readable")]
#[test_case(|attr| attr, 3 => false; "below the default")]
#[test_case(|attr| attr, 5 => true.needs(pmu_interrupt); "above the default")]
#[test_case(with_low_watermark, 1 => false; "below its own")]
#[test_case(with_low_watermark, 3 => true.needs(pmu_interrupt); "above its own")]
fn watermark(change: fn(Attr) -> Attr, filled_eighths: u64) -> Result<bool> {
    let trace = Trace::new(change(tracer()?), Mode::Keep)?;
    trace.run(eighths(filled_eighths))?;
    ensure!(
        trace.ring.aux_head() >= eighths(filled_eighths) * TURN_BYTES,
        "the head is only at {}",
        trace.ring.aux_head()
    );
    Ok(trace.event.poll(PollFlags::POLLIN, 10)?.contains(PollFlags::POLLIN))
}

/// An area that is not read keeps the start of the trace, and stops when it is full. Once read, the
/// event can go on.
#[pmu_case(bts, pmu_interrupt)]
#[test_case(=> Holds)]
fn full_area() -> Result<Holds> {
    let mut trace = Trace::new(tracer()?, Mode::Keep)?;
    trace.run(eighths(12))?;
    let (chunks, head) = (trace.chunks()?, trace.ring.aux_head());
    ensure!(head <= AREA_BYTES, "the head is at {head}, beyond what has been read");
    ensure!(
        chunks.iter().any(|chunk| chunk.flags == PERF_AUX_FLAG_TRUNCATED),
        "no chunk is marked as truncated"
    );
    let first = chunks.iter().take_while(|chunk| chunk.flags == 0).copied().collect::<Vec<_>>();
    ensure!(
        whole_turns(&trace.branches(&first))? >= eighths(3),
        "the start of the trace is not there"
    );

    trace.ring.set_aux_tail(head);
    trace.run(100)?;
    let chunks = trace.chunks()?;
    let turns = whole_turns(&trace.branches(&chunks))?;
    ensure!(turns == 100, "after the area was read, 100 turns were traced as {turns}");
    Ok(Holds)
}

/// A read-only area is overwritten, so that it has the end of the trace, and never wakes anybody.
#[pmu_case(bts)]
#[test_case(=> Holds)]
fn overwritten_area() -> Result<Holds> {
    let mut trace = Trace::new(tracer()?, Mode::Overwrite)?;
    trace.event.during(|| {
        workload::spin(32 * 2 * AREA_BYTES / RECORD_BYTES);
        known_path(100);
    })?;
    let flags: Vec<u64> = trace.chunks()?.iter().map(|chunk| chunk.flags).collect();
    ensure!(
        flags.iter().all(|flags| *flags == PERF_AUX_FLAG_OVERWRITE),
        "the chunks have the flags {flags:?}"
    );
    ensure!(trace.event.poll(PollFlags::POLLIN, 0)?.is_empty(), "the event is readable");
    // The head is where the next record goes, and the area ends with less than a record.
    let (head, end) = (trace.ring.aux_head() % AREA_BYTES, AREA_BYTES - AREA_BYTES % RECORD_BYTES);
    let oldest_first = [(head, end.saturating_sub(head)), (0, head)].map(|(offset, size)| Chunk {
        offset,
        size,
        flags: 0,
    });
    let turns = whole_turns(&trace.branches(&oldest_first))?;
    ensure!(turns == 100, "the area has {turns} of the last 100 turns");
    Ok(Holds)
}

fn samples_branches(host: &Host) -> Gate {
    has_pmu(host)?;
    generic_event(host, hardware::BRANCHES)?;
    pmu_interrupt(host)
}

/// Haswell's minimum period is meant for its counters, but is applied to this event too.
fn fifty_turns(host: &Host) -> Expect<Result<u64, Errno>> {
    match IntelCore::of(host) {
        Some(IntelCore::Haswell) => Ok(50).since(harness::fix!("haswell-bts-period"), Err(EINVAL)),
        _ => Ok(50).into_expect(),
    }
}

/// An event that samples every branch of user mode is served by BTS too. Each sample has the source
/// and the target, and none an address of the kernel's. The result is the turns of the path.
#[pmu_case(samples_branches)]
#[test_case(=> fifty_turns(host))]
fn sample_of_every_branch() -> Result<Result<u64, Errno>> {
    pin()?;
    let attr = host::current()
        .generic_event(hardware::BRANCHES)
        .period(1)
        .sample(sample::IP | sample::ADDR);
    let attr = attr.with(flag::DISABLED | flag::EXCLUDE_KERNEL | flag::EXCLUDE_GUEST);
    drop(
        attr.period(1 << 20)
            .open(Target::SELF)
            .context("the twin with a long period was refused")?,
    );
    let event = match attr.open(Target::SELF) {
        Err(error) if error.errno == EINVAL => return Ok(Err(EINVAL)),
        Err(error) if error.errno == EBUSY => {
            return Err(found_taken("BTS is busy", Shared::OtherUnit));
        }
        opened => opened?,
    };
    let mut ring = Ring::map(&event)?;
    event.during(|| {
        known_path(50);
        workload::enter_kernel(1);
    })?;
    let branches: Vec<(u64, u64)> =
        ring.samples()?.iter().filter_map(|sample| sample.ip.zip(sample.addr)).collect();
    let leak =
        branches.iter().find(|(from, to)| is_kernel_address(*from) || is_kernel_address(*to));
    ensure!(leak.is_none(), "a sample has the kernel's address: {leak:x?}");
    whole_turns(&branches).map(Ok)
}
