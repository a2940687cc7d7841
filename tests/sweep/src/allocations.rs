//! Each allocation of a call fails in turn, by the kernel's own fault injection.

use crate::support::overflow::{ensure_free_counters, user_instructions};
use harness::prelude::*;
use os::process::Child;
use ring::{Mode, Ring};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;
use workload::Pages;

const FAIL_NTH: &str = "proc/thread-self/fail-nth";
const GETPPID: &str = "syscalls/sys_enter_getppid";
/// By default, only the allocations that cannot wait are failed, and no single page.
const SETTINGS: [(&str, &str); 4] = [
    ("sys/kernel/debug/failslab/ignore-gfp-wait", "N"),
    ("sys/kernel/debug/failslab/verbose", "0"),
    ("sys/kernel/debug/fail_page_alloc/ignore-gfp-wait", "N"),
    ("sys/kernel/debug/fail_page_alloc/verbose", "0"),
];
const SMALLEST_ORDER: &str = "sys/kernel/debug/fail_page_alloc/min-order";

fn fault_injection(host: &Host) -> Gate {
    disposable(host)?;
    root(host)?;
    system_wide(host)?;
    require(
        [FAIL_NTH, SETTINGS[0].0, SMALLEST_ORDER].iter().all(|file| host.read(file).is_some()),
        "the kernel cannot fail an allocation on demand",
        "build it with fixtures/kernel/full.config, as `cargo xtask patch` does",
    )
}

/// Makes `call` once for each of its allocations, which then fails. A call that fails must work the
/// next time, and what it gives must pass `check` either way. Gives how many calls failed.
fn with_each_failure<T>(
    call: impl Fn() -> Result<T>,
    check: impl Fn(T) -> Result<()>,
) -> Result<u64> {
    let settings = SETTINGS.into_iter().chain([(SMALLEST_ORDER, "0")]);
    let _settings =
        settings.map(|(file, value)| SysfsSetting::new(file, value)).collect::<Result<Vec<_>>>()?;
    let switch = File::options().read(true).write(true).open(host::current().path(FAIL_NTH))?;
    let mut refusals = 0;
    for nth in 1.. {
        let mut left = [0; 1];
        switch.write_all_at(nth.to_string().as_bytes(), 0)?;
        let outcome = call();
        switch.read_exact_at(&mut left, 0)?;
        switch.write_all_at(b"0", 0)?;
        refusals += u64::from(outcome.is_err());
        outcome
            .or_else(|_| call())
            .and_then(&check)
            .map_err(|error| Error::msg(format!("after allocation {nth} failed, {error:#}")))?;
        if left != *b"0" {
            break;
        }
    }
    Ok(refusals)
}

/// Page faults, with call chains. While such an event exists, `perf_event_max_stack` is fixed.
fn faults() -> Attr {
    let attr = Attr::software(software::PAGE_FAULTS).period(1).sample(sample::CALLCHAIN);
    attr.with(flag::EXCLUDE_CALLCHAIN_KERNEL)
}

/// Fails unless every such event is freed soon.
fn ensure_freed() -> Result<()> {
    for _ in 0..100 {
        if Setting::new("perf_event_max_stack", sysctl("perf_event_max_stack")? ^ 1).is_ok() {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Err(found_taken("an event with call chains is left", Shared::OtherUnit))
}

fn ensure_counts(event: &Event) -> Result<()> {
    let (before, pages) = (event.count()?, Pages::new(2)?);
    event.during(|| {
        pages.touch(0..2);
        workload::enter_kernel(2);
    })?;
    ensure!(event.count()? >= before + 2, "the event does not count");
    Ok(())
}

/// The first event of its kind, for which the kernel sets the most up.
#[derive(Clone, Copy, Debug, PartialEq)]
enum First {
    OfTask,
    OfCpu,
    Counter,
    Tracepoint,
}

/// An open that runs out of memory leaves nothing behind, and the next one works. The result is how
/// many opens were refused.
#[pmu_case(fault_injection)]
#[test_case(First::OfTask => 3..; "task")]
#[test_case(First::OfCpu => 2..; "cpu")]
#[test_case(First::Counter => (3..).needs(|host| generic_event(host, hardware::INSTRUCTIONS)).needs(unshared_pmu); "counter")]
#[test_case(First::Tracepoint => (3..).needs(|host| has_tracepoint(host, GETPPID)); "tracepoint")]
fn open_without_memory(first: First) -> Result<u64> {
    let cpu = Target::cpu(pin()?);
    let target = if first == First::OfCpu { cpu } else { Target::SELF };
    let attr = match first {
        First::OfTask | First::OfCpu => faults(),
        First::Counter => user_instructions(),
        First::Tracepoint => tracepoint(GETPPID)?.period(1).sample(sample::CALLCHAIN),
    };
    // Intel's driver warns by design if it gets no buffer for BTS, so another event has got that.
    let needs_bts_buffer = first == First::Counter && host::current().cpu.has_flag("bts");
    let holder = needs_bts_buffer.then(|| attr.with(flag::DISABLED).open(cpu)).transpose()?;
    let refusals = with_each_failure(|| Ok(attr.open(target)?), |event| ensure_counts(&event))?;
    drop(holder);
    if first == First::Counter {
        ensure_free_counters()?;
    }
    ensure_freed().map(|()| refusals)
}

/// An event whose ring could not be had can be mapped again, and then samples. The result is how
/// many mappings were refused.
#[pmu_case(fault_injection)]
#[test_case(=> 6..)]
fn mmap_without_memory() -> Result<u64> {
    let event = faults().with(flag::DISABLED).open(Target::SELF)?;
    let samples = |mut ring: Ring| {
        ensure_counts(&event)?;
        ensure!(ring.samples()?.len() >= 2, "the ring gets no samples");
        Ok(())
    };
    let refusals = with_each_failure(|| Ok(Ring::map_pages(&event, 4, Mode::Keep)?), samples)?;
    drop(event);
    ensure_freed().map(|()| refusals)
}

/// A fork that fails while it copies a group leaves the parent's events as they were, and no copy.
/// The result is how many forks were refused.
#[pmu_case(fault_injection)]
#[test_case(=> 3..)]
fn fork_without_memory() -> Result<u64> {
    const CHILDS_FAULTS: usize = 300;
    let (attr, target) = (faults().with(flag::INHERIT), Target { pid: 0, cpu: pin()? as i32 });
    let leader = attr.open(target)?;
    let (member, pages) = (attr.open_in(&leader)?, Pages::new(CHILDS_FAULTS)?);
    let fork = || {
        let work = |link: &mut os::process::Link| {
            i32::from(link.hear().map(|_| pages.touch(0..CHILDS_FAULTS)).is_err())
        };
        Ok(Child::fork(Duration::from_secs(10), work)?)
    };
    let refusals = with_each_failure(fork, |mut child| {
        let before = member.count()?;
        child.link.tell(0)?;
        child.finish()?;
        ensure!(member.count()? >= before + CHILDS_FAULTS as u64, "the child is not counted");
        Ok(())
    })?;
    drop((member, leader));
    ensure_freed().map(|()| refusals)
}
