//! When a reader is woken, and how: `poll`, SIGIO and SIGTRAP.

use crate::support::extensions::{TRAPS, sigtrap};
use crate::support::rig::*;
use crate::support::sigio::*;
use crate::support::watch::*;
use harness::prelude::*;
use nix::poll::PollFlags;
use nix::sys::signal::Signal;
use os::process::{Child, Ending, Mailbox};
use ring::{Mode, Ring, page_size};
use std::time::Duration;

/// Milliseconds to watch for one that is not due.
const NOT_DUE: u16 = 2;

const READABLE: PollFlags = PollFlags::POLLIN;
const NORMAL_DATA: PollFlags = PollFlags::POLLIN.union(PollFlags::POLLRDNORM);

/// Checks that the last of `count` records from `write` wakes the reader and no earlier one does.
fn wakes_on_last(
    event: &Event,
    count: usize,
    write: impl Fn(usize) -> Result<()>,
) -> Result<Holds> {
    if count > 1 {
        write(count - 1)?;
    }
    ensure!(event.poll(READABLE, NOT_DUE)?.is_empty(), "woken before record {count}");
    write(1)?;
    ensure!(event.poll(READABLE, DUE)? == READABLE, "not woken by record {count}");
    Ok(Holds)
}

/// Every `wakeup_events`th sample wakes the reader, once.
#[pmu_case(own_task)]
#[test_case(1 => Holds)]
#[test_case(4 => Holds)]
fn wakeup_events(samples: u32) -> Result<Holds> {
    let event = fault_sampler().wakeup(samples).open(Target::SELF)?;
    let _ring = Ring::map(&event)?;
    let round = || wakes_on_last(&event, samples as usize, |count| fault(&event, count).map(drop));
    round().and_then(|_| round().context("in the second round"))
}

/// The record that takes the ring past its watermark wakes the reader. The default is half the
/// ring.
#[pmu_case(own_task)]
#[test_case(100, 5 => Holds; "within a record")]
#[test_case(96, 5 => Holds; "at the end of a record")]
#[test_case(0, page_size() / 2 / RENAME_BYTES + 1 => Holds; "default")]
fn watermark(bytes: u32, waking_record: usize) -> Result<Holds> {
    let event = tracker(flag::COMM | flag::WATERMARK).wakeup(bytes).open(Target::SELF)?;
    let _ring = Ring::map_pages(&event, 1, Mode::Keep)?;
    wakes_on_last(&event, waking_record, |count| rename(0..count))
}

/// A ring with data polls as readable under both of the names for that.
#[pmu_case(own_task)]
#[test_case(=> NORMAL_DATA.since("poll-rdnorm", READABLE))]
fn poll_rdnorm() -> Result<PollFlags> {
    let event = fault_sampler().wakeup(1).open(Target::SELF)?;
    let _ring = Ring::map(&event)?;
    fault(&event, 1)?;
    Ok(event.poll(NORMAL_DATA, DUE)?)
}

#[derive(Clone, Copy)]
enum Loss {
    RingUnmapped,
    TaskExited,
}
use Loss::*;

/// An event that can deliver nothing more polls as hung up.
#[pmu_case(own_task)]
#[test_case(RingUnmapped => PollFlags::POLLHUP)]
#[test_case(TaskExited => PollFlags::POLLHUP)]
fn poll_hang_up(loss: Loss) -> Result<PollFlags> {
    let mut child = held_child(|| Ok(()))?;
    let event = tracker(0).open(Target::task(child.pid()))?;
    let ring = Ring::map(&event)?;
    ensure!(event.poll(READABLE, 0)?.is_empty(), "the event was ready from the start");
    match loss {
        RingUnmapped => drop(ring),
        TaskExited => release(&mut child)?,
    }
    Ok(event.poll(READABLE, DUE)?)
}

#[inline(never)]
fn overflow_once(event: &Event, budget: i32) -> Result<()> {
    let page = workload::Pages::new(1)?;
    event.refresh(budget)?;
    page.touch(0..1);
    Ok(event.disable(Scope::One)?)
}

/// With O_ASYNC an overflow sends POLL_IN, but the last one that REFRESH allows sends POLL_HUP.
#[pmu_case(own_task)]
#[test_case(0 => PollIn; "unlimited")]
#[test_case(2 => PollIn; "before the last")]
#[test_case(1 => PollHup; "last")]
fn overflow_signal(budget: i32) -> Result<Sigio> {
    let (spare, event) = (fault_sampler().open(Target::SELF)?, fault_sampler().open(Target::SELF)?);
    // The first time, the code itself faults. A second overflow would replace a signal that has not
    // been sent yet.
    overflow_once(&spare, budget)?;
    first_sigio(&event, || overflow_once(&event, budget))
}

/// With O_ASYNC, passing the watermark sends a signal even though nothing overflowed.
#[pmu_case(own_task)]
#[test_case(=> PollIn.since("watermark-sigio", NoSignal))]
fn watermark_signal() -> Result<Sigio> {
    let event = tracker(flag::COMM | flag::WATERMARK).period(1).wakeup(1).open(Target::SELF)?;
    let _ring = Ring::map(&event)?;
    first_sigio(&event, || {
        rename([0])?;
        ensure!(event.poll(READABLE, DUE)? == READABLE, "the watermark woke nobody");
        Ok(())
    })
}

/// With `sigtrap`, an overflow sends the task a TRAP_PERF with the sample's address. The result is
/// the fault it names.
#[pmu_case(own_task, sigtrap)]
#[test_case(1 => 1)]
#[test_case(3 => 3)]
fn overflow_trap(period: u64) -> Result<usize> {
    const TRAP_PERF: i32 = 6;
    let mailbox = Mailbox::new(Signal::SIGTRAP)?;
    let event = fault_sampler()
        .period(period)
        .with(flag::SIGTRAP | flag::REMOVE_ON_EXEC)
        .open(Target::SELF)?;
    let pages = fault(&event, period as usize)?;
    let trap = mailbox.take(Duration::from_millis(DUE.into()))?.context("no SIGTRAP came")?;
    ensure!(trap.code == TRAP_PERF, "si_code is {}", trap.code);
    ordinal(&pages, trap.address)
}

/// Each thread that has inherited an event is trapped for its own overflow. The result is how many
/// were.
#[pmu_case(own_task, sigtrap)]
#[test_case(16 => 16)]
fn trap_in_each_thread(threads: usize) -> Result<usize> {
    Mailbox::new(Signal::SIGTRAP)?;
    let flags = flag::SIGTRAP | flag::REMOVE_ON_EXEC | flag::INHERIT | flag::INHERIT_THREAD;
    let _event = fault_sampler().with(flags).without(flag::DISABLED).open(Target::SELF)?;
    let is_trapped_for_its_page = || {
        let (mailbox, pages) = (Mailbox::new(Signal::SIGTRAP)?, workload::Pages::new(3)?);
        // The first turns may be trapped for a fault on the thread's own code or stack.
        for page in 0..pages.count() {
            mailbox.take(Duration::ZERO)?;
            pages.touch(page..page + 1);
            if mailbox.take(Duration::ZERO)?.is_some_and(|trap| trap.address == pages.address(page))
            {
                return Ok(true);
            }
        }
        Ok::<_, Error>(false)
    };
    std::thread::scope(|scope| {
        let running = Vec::from_iter((0..threads).map(|_| scope.spawn(is_trapped_for_its_page)));
        let mut trapped = 0;
        for thread in running {
            trapped += usize::from(thread.join().ok().context("a thread panicked")??);
        }
        Ok(trapped)
    })
}

/// The offset of `sig_data`.
const SIG_DATA: usize = 120;

/// A trap has the event's type and its `sig_data`, which MODIFY_ATTRIBUTES can change. The result
/// is whether it has any.
#[pmu_case(own_task, sigtrap, user_only_watchpoints)]
#[whether("the trap has sig_data")]
#[test_case(false => false; "as opened")]
#[test_case(true => true.since("modify-sig-data", false); "modified")]
fn trap_data(is_modified: bool) -> Result<bool> {
    let (mailbox, pages) = (Mailbox::new(Signal::SIGTRAP)?, present_pages()?);
    let with_data =
        watch(breakpoint::WRITE, pages.address(0)).period(1).with(TRAPS).stray_byte(SIG_DATA);
    let event = Attr { stray_byte: None, ..with_data }.open(Target::SELF)?;
    if is_modified {
        event.modify(with_data)?;
    }
    event.during(|| pages.touch(0..1))?;
    let trap =
        mailbox.take_perf_trap(Duration::from_millis(DUE.into()))?.context("no SIGTRAP came")?;
    ensure!(trap.kind == kind::BREAKPOINT && trap.data <= 1, "saw {trap:?}");
    Ok(trap.data == 1)
}

/// An inherited event traps the child in which it overflows. This one has no handler.
#[pmu_case(own_task, sigtrap, user_only_watchpoints)]
#[test_case(=> Ending::Killed(Signal::SIGTRAP))]
fn trap_in_child() -> Result<Ending> {
    let pages = present_pages()?;
    let attr = watch(breakpoint::WRITE, pages.address(0)).period(1).without(flag::DISABLED);
    let _event = attr.with(TRAPS | flag::INHERIT).open(Target::SELF)?;
    let mut child = Child::fork(TIMEOUT, |_| {
        pages.touch(0..1);
        0
    })?;
    Ok(child.finish()?)
}

/// A trap needs a task to go to.
#[pmu_case(system_wide, sigtrap)]
#[test_case(=> Refused(EINVAL))]
fn trap_on_cpu() -> Result<Answer> {
    let sampling = dummy().period(1).with(flag::REMOVE_ON_EXEC);
    open_beside(sampling, sampling.with(flag::SIGTRAP), Target::cpu(pin()?))
}

/// An overflow within exec does not trap the new program, which has no handler. Here exec reads a
/// watched path.
#[pmu_case(kernel_access, procfs, sigtrap, x86, watchpoints)]
#[test_case(=> Ending::Exited(0).since("trap-after-exec", Ending::Killed(Signal::SIGTRAP)))]
fn trap_within_exec() -> Result<Ending> {
    let path = c"/proc/self/exe";
    let mut child = Child::fork(TIMEOUT, |link| {
        let quiet = std::fs::File::create("/dev/null").map(nix::unistd::dup2_stdout);
        i32::from(
            link.hear().is_err()
                || quiet.is_err()
                || nix::unistd::execv(path, &[path, c"--help"]).is_err(),
        )
    })?;
    let on_path = watch(breakpoint::READ_WRITE, path.as_ptr() as u64).config2(1).period(1);
    let attr = on_path.without(USER_ONLY | flag::DISABLED).with(flag::EXCLUDE_USER | TRAPS);
    let event = attr.open(Target::task(child.pid()))?;
    child.link.tell(0)?;
    let ending = child.finish()?;
    ensure!(event.count()? > 0, "the kernel's reading of the path was not seen");
    Ok(ending)
}
