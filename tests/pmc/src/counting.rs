//! Each counter counts the right amount of the right thing.

use crate::support::access::*;
use crate::support::bank::*;
use crate::support::events::*;
use harness::prelude::*;
use workload::x86::{SYSTEM_CALL_TURN, rdtsc, system_calls};

/// A bound that starts at zero proves nothing, unless the counter has just been seen to count.
fn control(access: Access) -> Result<()> {
    let counted = access.count(Instructions.code(access.counter.bank)?, || workload::spin(N))?;
    ensure!(
        counted >= N,
        blame(&format!("the control event counted {counted} of {N} instructions"))
    );
    Ok(())
}

fn count_reference_loop(access: Access, kind: Kind) -> Result<u64> {
    let (code, reference) = (kind.code(access.counter.bank)?, Reference::for_counting(kind)?);
    if kind == BranchMisses {
        control(access)?;
    }
    let count = access.count(code, || reference.run())?;
    if kind != ReferenceCycles || access.counter.bank == Fixed {
        return Ok(count);
    }
    // This event may tick at the rate of a bus or a crystal. Another loop gives its ratio to the
    // TSC.
    let mut elapsed = 0;
    let ticks = access.count(code, || {
        let start = rdtsc();
        workload::spin(10 * N);
        elapsed = rdtsc() - start;
    })?;
    Ok(count.saturating_mul(elapsed).checked_div(ticks).unwrap_or(0))
}

/// Each of AMD's counters counts each event of the reference loop.
#[pmu_case(countable(access.counter, kind), reachable(access))]
#[uses(access.method.uses())]
#[vouches_for(Counting)]
#[for_each(access in accesses(host, &[Legacy, Core]))]
#[test_case(Cycles => Within(N, 50 * N))]
#[test_case(Instructions => retired(host, 10 * N, 109 * N / 10))]
#[test_case(Branches => retired(host, N, 11 * N / 10))]
#[test_case(BranchMisses => Within(0, N / 10))]
#[test_case(LlcReferences => Within(1, 5 * N))]
fn amd_event(access: Access, kind: Kind) -> Result<u64> {
    count_reference_loop(access, kind)
}

/// Each of Intel's general counters counts each architectural event of the reference loop.
#[pmu_case(countable(access.counter, kind), reachable(access))]
#[uses(access.method.uses())]
#[vouches_for(Counting)]
#[for_each(access in accesses(host, &[General]))]
#[test_case(Cycles => Within(N, 50 * N))]
#[test_case(Instructions => retired(host, 10 * N, 102 * N / 10))]
#[test_case(Branches => retired(host, N, 11 * N / 10))]
#[test_case(BranchMisses => Within(0, N / 10))]
#[test_case(LlcReferences => Within(1, 5 * N / 2))]
#[test_case(LlcMisses => Within(1, N))]
#[test_case(ReferenceCycles => Within(N / 10, 30 * N))]
fn intel_event(access: Access, kind: Kind) -> Result<u64> {
    count_reference_loop(access, kind)
}

/// Intel's fixed counters count instructions, cycles and reference cycles.
#[pmu_case(reachable(access))]
#[uses(access.method.uses())]
#[vouches_for(Counting)]
#[for_each(access in accesses(host, &[Fixed]))]
#[test_case(=> usual_bounds(access.counter))]
fn fixed_event(access: Access) -> Result<u64> {
    count_reference_loop(access, Kind::usual_for(access.counter))
}

/// The kernel's generic events count the reference loop, on whichever counter they get.
#[pmu_case(x86, needs::generic_event(config))]
#[vouches_for(Counting)]
#[test_case(hardware::CYCLES => Within(N, 50 * N))]
#[test_case(hardware::INSTRUCTIONS => retired(host, 10 * N, 109 * N / 10))]
#[test_case(hardware::BRANCHES => retired(host, N, 11 * N / 10))]
fn generic_event(config: u64) -> Result<u64> {
    pin()?;
    let attr = host::current()
        .generic_event(config)
        .with(flag::DISABLED | flag::EXCLUDE_KERNEL | flag::EXCLUDE_GUEST)
        .read_format(format::TIMES);
    let (event, reference) = (attr.open(Target::SELF)?, Reference::for_counting(Instructions)?);
    event.during(|| reference.run())?;
    undisturbed_count(&event)
}

/// A counter mask counts cycles, not events: those that retire at least one instruction, or at
/// least two.
///
/// So with 1 it counts something, and no more than the instructions. With 2 it counts at most half
/// as much as they.
#[pmu_case(reachable(access))]
#[uses(access.method.uses())]
#[for_each(access in accesses(host, &[Legacy, Core, General]))]
#[test_case(=> Within(0, 109 * N / 20))]
fn counter_mask(access: Access) -> Result<u64> {
    /// No core retires this many instructions in a cycle.
    const WIDEST: u64 = 20;
    let (code, reference) =
        (Instructions.code(access.counter.bank)?, Reference::for_counting(Instructions)?);
    let (with_one, bounds) = (
        access.count(code | counter_mask_of(1), || reference.run())?,
        Within(10 * N / WIDEST, 109 * N / 10),
    );
    ensure!(
        bounds.matches(&with_one),
        blame(&format!("with a mask of 1, expected {bounds:?}, but saw {with_one}"))
    );
    access.count(code | counter_mask_of(2), || reference.run())
}

/// A filter counts its own mode, and nothing of the other: user and kernel mode add up to both,
/// within a tenth.
///
/// The kernel's share is more than a tenth of user mode's, so a filter that lets it through is
/// seen.
#[pmu_case(reachable(access), kernel_access)]
#[uses(access.method.uses())]
#[vouches_for(PrivilegeFilters)]
#[for_each(access in accesses(host, EVERY_BANK).into_iter().filter(|access| Kind::usual_for(access.counter) == Instructions))]
#[test_case(=> Holds)]
fn privilege_filters(access: Access) -> Result<Holds> {
    const CALLS: u64 = 4000;
    /// Entering and leaving the kernel alone takes more instructions than this.
    const LEAST_PER_CALL: u64 = 40;
    /// Only a debug kernel takes more than this.
    const MOST_PER_CALL: u64 = 2000;
    const IN_USER_MODE: u64 = N + SYSTEM_CALL_TURN * CALLS;
    let code = Instructions.code(access.counter.bank)?;
    let work = || {
        workload::spin(N);
        system_calls(CALLS);
    };
    // Interrupts only ever add to the kernel's share, so the least of three counts is the nearest
    // to the work's own.
    let least = |user, kernel| {
        (0..3).try_fold(u64::MAX, |least, _| {
            access.count_in(code, user, kernel, work).map(|count| count.min(least))
        })
    };
    let (user, kernel, both) = (access.count(code, work)?, least(false, true)?, least(true, true)?);
    let counts = format!("user {user}, kernel {kernel}, both {both}");
    ensure!(
        user >= IN_USER_MODE && kernel >= LEAST_PER_CALL * CALLS,
        blame(&format!("a mode counts too little: {counts}"))
    );
    let leaks = blame(&format!("the privilege filter is ignored or leaks: {counts}"));
    ensure!(user <= IN_USER_MODE + N / 10, leaks);
    let start = std::time::Instant::now();
    work();
    let ticks = start.elapsed().as_secs_f64() * ticks_per_second()? as f64;
    if ticks >= 2.0 && kernel.min(both) > MOST_PER_CALL * CALLS {
        disturbed(
            "the kernel is so slow, as with KASAN, that every count takes in several of its ticks",
        );
    }
    ensure!((user + kernel).abs_diff(both) <= both / 10, leaks);
    Ok(Holds)
}
