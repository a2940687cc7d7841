//! Hardware breakpoints, which need debug registers but no PMU.

use crate::support::privilege::*;
use crate::support::rig::*;
use crate::support::watch::*;
use crate::support::worker::Worker;
use harness::prelude::*;
use nix::libc::{CLOCK_MONOTONIC, CLOCK_REALTIME};
use os::process::privilege::{CAP_PERFMON, CAP_SYS_ADMIN};
use ring::Ring;
use std::hint::black_box;

/// A watchpoint counts the accesses of its kind to its word: here three writes and four reads.
#[pmu_case(own_task, watchpoints)]
#[test_case(breakpoint::WRITE, 0 => 3.needs(user_only_watchpoints); "write")]
#[test_case(breakpoint::READ_WRITE, 0 => 7.needs(user_only_watchpoints); "read write")]
#[test_case(breakpoint::READ_WRITE, flag::EXCLUDE_KERNEL => 7.needs(kernel_access); "kernel included")]
fn watchpoint(access: u32, lifted: u64) -> Result<u64> {
    let pages = present_pages()?;
    let event = watch(access, pages.address(0)).without(lifted).open(Target::SELF)?;
    event.during(|| exercise(&pages))?;
    Ok(event.count()?)
}

/// A watchpoint of any length fires on a write that overlaps it. The word at offset 0 is written
/// three times.
#[pmu_case(own_task, x86, watchpoints)]
#[test_case(7, 1 => 3; "last byte")]
#[test_case(2, 2 => 3; "two bytes")]
#[test_case(4, 4 => 3; "upper half")]
fn watchpoint_length(offset: u64, len: u64) -> Result<u64> {
    let pages = present_pages()?;
    let event =
        watch(breakpoint::WRITE, pages.address(0) + offset).config2(len).open(Target::SELF)?;
    event.during(|| exercise(&pages))?;
    Ok(event.count()?)
}

/// A watchpoint's samples have the watched address. The result is how many there are of five
/// writes.
#[pmu_case(own_task, user_only_watchpoints)]
#[test_case(1 => 5)]
#[test_case(2 => 2)]
fn watchpoint_samples(period: u64) -> Result<usize> {
    let pages = present_pages()?;
    let event = watch(breakpoint::WRITE, pages.address(1))
        .period(period)
        .sample(sample::ADDR)
        .open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    event.during(|| exercise(&pages))?;
    let samples = ring.samples()?;
    ensure!(
        samples.iter().all(|sample| sample.addr == Some(pages.address(1))),
        "a wrong address in {samples:x?}"
    );
    Ok(samples.len())
}

/// An instruction breakpoint is sampled at its own address, once per call.
#[pmu_case(own_task, x86, watchpoints)]
#[test_case(4 => 4)]
fn instruction_breakpoint(calls: usize) -> Result<usize> {
    #[inline(never)]
    fn landmark() {
        black_box("a body that the linker cannot share with another function");
    }
    let function: fn() = black_box(landmark);
    let address = function as usize as u64;
    let event =
        watch(breakpoint::EXECUTE, address).period(1).sample(sample::IP).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    event.during(|| (0..calls).for_each(|_| function()))?;
    let samples = ring.samples()?;
    ensure!(
        samples.iter().all(|sample| sample.ip == Some(address)),
        "not at {address:#x}: {samples:x?}"
    );
    Ok(samples.len())
}

/// A breakpoint must be one that the debug registers can express, and can use only a clock that is
/// safe in an NMI.
#[pmu_case(own_task, watchpoints)]
#[test_case(idle().bp_type(breakpoint::EMPTY) => Refused(EINVAL).needs(x86); "no access")]
#[test_case(idle().bp_type(breakpoint::WRITE | breakpoint::EXECUTE) => Refused(EINVAL).needs(x86); "write and execute")]
#[test_case(idle().bp_type(breakpoint::READ_WRITE & !breakpoint::WRITE) => Refused(EINVAL).needs(x86); "read alone")]
#[test_case(idle().config2(0) => Refused(EINVAL); "no length")]
#[test_case(idle().config2(3) => Refused(EINVAL).needs(x86); "odd length")]
#[test_case(idle().config1(ANYWHERE + 4) => Refused(EINVAL).needs(x86); "misaligned")]
#[test_case(idle().config1(KERNEL_ADDRESS) => Refused(EINVAL).needs(x86); "in the excluded kernel")]
#[test_case(idle().clock(CLOCK_REALTIME) => Refused(EINVAL); "wall clock")]
fn invalid_breakpoint(attr: Attr) -> Result<Answer> {
    open_beside(idle().clock(CLOCK_MONOTONIC), attr, Target::SELF)
}

/// A task has four debug registers. Breakpoints are never multiplexed, so a fifth is refused until
/// one is closed.
#[pmu_case(own_task, x86, watchpoints)]
#[test_case(0 => Refused(ENOSPC); "all taken")]
#[test_case(1 => Accepted; "one closed")]
fn fifth_breakpoint(closed: usize) -> Result<Answer> {
    const REGISTERS: usize = 4;
    let mut held =
        (0..REGISTERS).map(|_| idle().open(Target::SELF)).collect::<Result<Vec<_>, _>>()?;
    held.truncate(REGISTERS - closed);
    Ok(Answer::of(idle().open(Target::SELF)))
}

/// MODIFY_ATTRIBUTES re-aims a watchpoint, which was on the three writes to the first page.
#[pmu_case(own_task, user_only_watchpoints)]
#[test_case(breakpoint::WRITE, 1 => 5; "address")]
#[test_case(breakpoint::READ_WRITE, 0 => 7; "access")]
fn modify_attributes(access: u32, page: usize) -> Result<u64> {
    let pages = present_pages()?;
    let event = watch(breakpoint::WRITE, pages.address(0)).open(Target::SELF)?;
    event.modify(watch(access, pages.address(page)).without(flag::DISABLED))?;
    exercise(&pages);
    Ok(event.count()?)
}

/// MODIFY_ATTRIBUTES changes only what a breakpoint watches, and only to something valid.
#[pmu_case(own_task, watchpoints)]
#[test_case(idle(), idle().period(5) => Refused(EINVAL); "period")]
#[test_case(idle(), idle().config2(0) => Refused(EINVAL); "no length")]
#[test_case(idle(), dummy() => Refused(EINVAL); "type")]
#[test_case(dummy(), dummy() => Refused(EOPNOTSUPP); "software event")]
fn modify_attributes_misuse(old: Attr, new: Attr) -> Result<Answer> {
    // The twin is closed again at once, as there may be only one register.
    let twin = idle().open(Target::SELF)?.modify(idle().config1(ANYWHERE + WORD));
    let event = old.open(Target::SELF)?;
    Answer::beside(twin, || event.modify(new))
}

/// REFRESH lets a watchpoint sample again after an earlier budget has run out. The result counts
/// the samples.
#[pmu_case(own_task, user_only_watchpoints)]
#[test_case(=> (2 + 3).since("breakpoint-restart", 2))]
fn watchpoint_refresh() -> Result<usize> {
    let pages = present_pages()?;
    let event = watch(breakpoint::WRITE, pages.address(1)).period(1).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    for budget in [2, 3] {
        event.refresh(budget)?;
        exercise(&pages);
        leave_the_cpu()?;
    }
    Ok(ring.samples()?.len())
}

/// PERIOD takes effect on a running watchpoint. The result counts the samples of five writes.
#[pmu_case(own_task, user_only_watchpoints)]
#[test_case(=> 5)]
fn watchpoint_set_period() -> Result<usize> {
    let pages = present_pages()?;
    let event = watch(breakpoint::WRITE, pages.address(1))
        .period(1000)
        .without(flag::DISABLED)
        .open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    event.set_period(1)?;
    exercise(&pages);
    Ok(ring.samples()?.len())
}

/// MODIFY_ATTRIBUTES re-aims a child's copy too: from three writes to five.
#[pmu_case(own_task, user_only_watchpoints)]
#[test_case(=> 5.since("modify-children", 3))]
fn modify_attributes_of_child() -> Result<u64> {
    let (_not_inherited, pages) = (dummy().open(Target::SELF)?, present_pages()?);
    let aimed_at = |page| {
        watch(breakpoint::WRITE, pages.address(page)).with(flag::INHERIT).without(flag::DISABLED)
    };
    let event = aimed_at(0).open(Target::SELF)?;
    let mut worker = Worker::start(|_| {
        exercise(&pages);
        Ok(())
    })?;
    // The child's first writes fault, as it shares the pages until then.
    worker.ask(0)?;
    event.modify(aimed_at(1))?;
    event.reset(Scope::One)?;
    worker.ask(0)?;
    Ok(event.count()?)
}

fn in_kernel() -> Attr {
    idle().without(USER_ONLY)
}

/// Some vendors' kernels refuse even root a watchpoint in the kernel. Only on a machine for testing
/// is that taken for a defect.
fn kernel_may_be_watched(host: &Host) -> Gate {
    let is_admin = system_wide(host).is_ok() && host.capabilities() & CAP_SYS_ADMIN != 0;
    let may_be_policy = host.is_live && is_admin && disposable(host).is_err();
    let is_policy = may_be_policy
        && Answer::of(in_kernel().config1(KERNEL_ADDRESS).open(Target::SELF)) == Refused(EPERM);
    require(!is_policy, "this kernel lets not even root watch its memory", use_the_lab("no-pmu"))
}

/// Only CAP_SYS_ADMIN may watch the kernel's memory.
#[pmu_case(
    own_task,
    x86,
    watchpoints,
    kernel_may_be_watched,
    paranoid(STRICTEST),
    may_keep_only(capability)
)]
#[test_case(CAP_SYS_ADMIN => Accepted)]
#[test_case(CAP_PERFMON => Refused(EPERM))]
fn kernel_watchpoint(capability: u64) -> Result<Answer> {
    answer_to(STRICTEST, capability, || {
        open_beside(in_kernel(), in_kernel().config1(KERNEL_ADDRESS), Target::SELF)
    })
}

fn power(host: &Host) -> Gate {
    require(
        host.cpu.vendor() == Vendor::Power,
        "the processor has instruction breakpoints",
        use_the_lab("power10"),
    )
}

/// A kind of breakpoint that the processor has no registers for is unsupported, and not merely
/// taken.
#[pmu_case(own_task, power, watchpoints)]
#[test_case(=> Refused(EOPNOTSUPP).since("breakpoint-unsupported", Refused(ENOSPC)))]
fn instruction_breakpoint_on_power() -> Result<Answer> {
    open_beside(idle(), idle().bp_type(breakpoint::EXECUTE), Target::SELF)
}
