//! The interrupt of a counter that overflows.

use crate::support::guest::*;
use crate::support::msr::*;
use crate::support::offers::*;
use harness::prelude::*;

const NMI_VECTOR: u64 = 2;

fn guest_with_pmi(lvtpc: u64) -> Result<Vcpu> {
    let mut guest = guest_that_counts()?;
    guest.route_pmi(lvtpc)?;
    Ok(guest)
}

/// One overflow gives one interrupt, as `APIC_LVTPC` and the INT bit say. The result is their
/// number, and the vector.
#[pmu_case(counting)]
#[test_case(AS_NMI, INT => (1, NMI_VECTOR))]
#[test_case(AS_VECTOR, INT => (1, AS_VECTOR))]
#[test_case(AS_NMI | APIC_LVT_MASKED, INT => (0, 0); "masked")]
#[test_case(AS_NMI, 0 => (0, 0); "not asked for")]
fn delivery(lvtpc: u64, interrupt: u64) -> Result<(u64, u64)> {
    let mut guest = guest_with_pmi(lvtpc)?;
    guest.start(FIRST, ON | interrupt | BRANCHES, short_of_overflow(N / 2))?;
    guest.run(Plain, N)?;
    ensure!(guest.read(FIRST.count())? < N, "the counter did not overflow");
    Ok((guest.interrupts.count, guest.interrupts.vector))
}

/// The interrupt comes when the counter overflows, give or take its skid. The result is the turns
/// done by then.
#[pmu_case(counting)]
#[test_case(short_of_overflow(N) => N - SLACK..=N + N / 4; "48 bits")]
#[test_case(N.wrapping_neg() => (N - SLACK..=N + N / 4).since("kvm-counter-width", 2 * N); "64 bits")]
fn moment(start: u64) -> Result<u64> {
    let mut guest = guest_with_pmi(AS_NMI)?;
    guest.start(FIRST, ON | INT | BRANCHES, start)?;
    guest.run(Plain, 2 * N)?;
    Ok(2 * N - guest.interrupts.turns_left)
}

/// A handler that reloads the counter gets an interrupt in each period. AMD's APIC does not mask
/// the entry meanwhile.
#[pmu_case(counting)]
#[test_case(AS_NMI => 3.since("kvm-lvtpc-mask", 1))]
#[test_case(AS_VECTOR => 3.since("kvm-lvtpc-mask", 1))]
fn each_period(lvtpc: u64) -> Result<u64> {
    // Long enough that the host does not throttle the event behind the counter.
    const PERIOD: u64 = 20 * N;
    let mut guest = guest_with_pmi(lvtpc)?;
    guest.reload = Some((FIRST.count(), short_of_overflow(PERIOD)));
    guest.start(FIRST, ON | INT | BRANCHES, short_of_overflow(PERIOD))?;
    guest.run(Plain, 3 * PERIOD + PERIOD / 2)?;
    Ok(guest.interrupts.count)
}

/// A counter that is not reloaded has all its 48 bits to go before it overflows again.
#[pmu_case(counting)]
#[test_case(=> 1)]
fn no_reload() -> Result<u64> {
    let mut guest = guest_with_pmi(AS_NMI)?;
    guest.start(FIRST, ON | INT | BRANCHES, short_of_overflow(N / 2))?;
    for _ in 0..3 {
        guest.run(Plain, N)?;
        // Some kernels mask the entry, which would hide further interrupts.
        guest.write(X2APIC_LVTPC, AS_NMI)?;
    }
    Ok(guest.interrupts.count)
}

/// The interrupts after a write to a running counter, which moves its overflow nearer or further
/// away.
#[pmu_case(counting)]
#[test_case(0, short_of_overflow(N / 2) => 1.since("kvm-period-on-write", 0); "nearer")]
#[test_case(short_of_overflow(N / 2), 1 << 40 => 0.since("kvm-period-on-write", 1); "further")]
fn overflow_after_write(start: u64, written: u64) -> Result<u64> {
    let mut guest = guest_with_pmi(AS_NMI)?;
    guest.start(FIRST, ON | INT | BRANCHES, start)?;
    guest.write(FIRST.count(), written)?;
    guest.run(Plain, N)?;
    Ok(guest.interrupts.count)
}

/// A running counter that is cleared has all its 48 bits to go, whatever it had counted. The result
/// is the interrupts.
#[pmu_case(counting)]
#[test_case(=> 0.since("kvm-period-after-count", 1..))]
fn cleared_while_running() -> Result<u64> {
    let mut guest = guest_with_pmi(AS_NMI)?;
    guest.start(FIRST, ON | INT | BRANCHES, 0)?;
    guest.run(Plain, N)?;
    guest.write(FIRST.count(), 0)?;
    guest.run(Plain, 2 * N)?;
    ensure!(guest.read(FIRST.count())? >= 2 * N, "the counter has stopped");
    Ok(guest.interrupts.count)
}
