//! Instructions that KVM emulates, which never retire on the processor, so that KVM must count them
//! itself.

use crate::support::guest::*;
use crate::support::msr::*;
use crate::support::offers::*;
use harness::prelude::*;

/// Each turn leaves the guest, so these loops are short.
const TURNS: u64 = 200;

/// Events in a turn, to the nearest whole number.
fn per_turn(count: u64) -> u64 {
    (count + TURNS / 2) / TURNS
}

/// What a counter gains over the loop, in the ring that the guest is in.
fn gain_over_loop(guest: &mut Vcpu, counter: Counter) -> Result<u64> {
    let before = guest.get_msr(counter.count())?;
    guest.run(Emulated, TURNS)?;
    let (before, after) =
        before.zip(guest.get_msr(counter.count())?).context("KVM refuses to show the counter")?;
    Ok(after.wrapping_sub(before))
}

/// The instructions in a turn that are no branches. Each entry to the guest counts as both, and so
/// cancels out.
#[pmu_case(counting)]
#[test_case(Ring::Kernel, OS => 3.since("kvm-emulated-instructions", 2))]
#[test_case(Ring::User, USR => 3.since("kvm-emulated-instructions", 2))]
#[test_case(Ring::User, USR | OS => 3.since("kvm-emulated-instructions", 2); "both rings")]
fn emulated_instructions(ring: Ring, rings: u64) -> Result<u64> {
    let mut guest = guest()?;
    guest.start(FIRST, ENABLE | rings | INSTRUCTIONS, 0)?;
    guest.start(SECOND, ENABLE | rings | BRANCHES, 0)?;
    guest.ring = ring;
    guest.run(Emulated, TURNS)?;
    guest.ring = Ring::Kernel;
    let (instructions, branches) = (guest.read(FIRST.count())?, guest.read(SECOND.count())?);
    Ok(per_turn(instructions.saturating_sub(branches)))
}

/// A counter that may not count an instruction does not count it when it is emulated either. The
/// guest is in ring 0.
#[pmu_case(counting)]
#[test_case(ENABLE | USR | INSTRUCTIONS => 0; "another ring")]
#[test_case(ENABLE | INSTRUCTIONS => 0; "no ring")]
#[test_case(USR | OS | INSTRUCTIONS => 0; "not enabled")]
fn emulated_but_excluded(select: u64) -> Result<u64> {
    let mut guest = guest_that_counts()?;
    guest.start(FIRST, ON | INSTRUCTIONS, 0)?;
    guest.write(FIRST.select(), select)?;
    Ok(per_turn(gain_over_loop(&mut guest, FIRST)?))
}

/// Nor does one that is disabled globally.
#[pmu_case(counting, perfmon_v2)]
#[test_case(=> 0)]
fn emulated_but_globally_disabled() -> Result<u64> {
    let mut guest = guest_that_counts()?;
    guest.start(FIRST, ON | INSTRUCTIONS, 0)?;
    guest.write(GLOBAL_CTL, 0b10)?;
    gain_over_loop(&mut guest, FIRST)
}

/// Nor does one whose event the filter denies.
#[pmu_case(counting)]
#[test_case(=> 0.since("kvm-emulated-denied", 1))]
fn emulated_but_denied() -> Result<u64> {
    let mut guest = guest_that_counts()?;
    guest.vm.set_filter(&vm::Filter::new(kvm_bindings::KVM_PMU_EVENT_DENY, 0, &[INSTRUCTIONS]))?;
    guest.start(FIRST, ON | INSTRUCTIONS, 0)?;
    Ok(per_turn(gain_over_loop(&mut guest, FIRST)?))
}

/// An overflow gives one interrupt, on whichever instruction of the loop it falls. The result is
/// the fewest and the most.
#[pmu_case(counting)]
#[test_case(=> (1, 1).since("kvm-one-pmi-per-exit", (1, 2)))]
fn overflow_beside_emulation() -> Result<(u64, u64)> {
    // With the entry to the guest, a turn has five.
    const PLACES: u64 = 5;
    let (mut fewest, mut most) = (u64::MAX, 0);
    for headroom in 40..40 + PLACES {
        let mut guest = guest()?;
        guest.route_pmi(AS_NMI)?;
        guest.start(FIRST, ON | INT | INSTRUCTIONS, short_of_overflow(headroom))?;
        guest.run(Emulated, 30)?;
        // The processor's own interrupt may skid past the end of so short a loop.
        guest.run(Plain, N)?;
        (fewest, most) = (fewest.min(guest.interrupts.count), most.max(guest.interrupts.count));
    }
    Ok((fewest, most))
}

/// An overflow sets the status bit, on whichever instruction it falls.
#[pmu_case(counting, perfmon_v2)]
#[test_case(=> Holds)]
fn status_beside_emulation() -> Result<Holds> {
    let mut guest = guest()?;
    for headroom in 40..45 {
        guest.write(GLOBAL_STATUS_CLR, 1)?;
        guest.start(FIRST, ON | INSTRUCTIONS, short_of_overflow(headroom))?;
        guest.run(Emulated, 30)?;
        guest.run(Plain, N)?;
        ensure!(
            guest.read(GLOBAL_STATUS)? == 1,
            "no status bit for an overflow after {headroom} instructions"
        );
        guest.write(FIRST.select(), 0)?;
    }
    Ok(Holds)
}
