//! Counting and sampling through the kernel.

use crate::support::counter::{CYCLES, Counter, INSTRUCTIONS};
use crate::support::observe::{
    self, INSTRUCTIONS_ON_PMC5, MMCR3_REGISTER, observable, quiet, sampling,
};
use crate::support::platform::*;
use harness::prelude::*;

const N: u64 = 2_000_000;

fn count(attr: Attr) -> Result<u64> {
    let event = attr.read_format(format::TIMES).open(Target::SELF)?;
    event.during(|| workload::spin(N))?;
    undisturbed_count(&event)
}

/// Each counter that can count instructions counts those of a loop, with a twentieth to spare for
/// interrupts.
#[pmu_case(native, may_interrupt)]
#[vouches_for(Counting)]
#[for_each(pmc in Counter::up_to(5))]
#[test_case(=> N..=N + N / 20)]
fn instructions(pmc: Counter) -> Result<u64> {
    count(quiet(Attr::raw(pmc.event(INSTRUCTIONS))))
}

/// Each counter that can count cycles does: a core completes at most eight instructions in one, and
/// these are quick.
#[pmu_case(native, may_interrupt)]
#[vouches_for(Counting)]
#[for_each(pmc in [1, 2, 3, 4, 6].map(Counter))]
#[test_case(=> N / 8..=50 * N)]
fn cycles(pmc: Counter) -> Result<u64> {
    count(quiet(Attr::raw(pmc.event(CYCLES))))
}

/// With `exclude_user`, next to nothing of a loop in user mode is counted.
#[pmu_case(
    native,
    may_interrupt,
    kernel_access,
    without_qemu_power_erratum("ignores the freeze bits of MMCR2")
)]
#[vouches_for(PrivilegeFilters)]
#[test_case(=> 1..=N / 10)]
fn excluded_instructions() -> Result<u64> {
    let plain = Attr::raw(INSTRUCTIONS_ON_PMC5).with(flag::DISABLED);
    ensure!(count(plain)? >= N, "the control event did not count the loop");
    count(plain.with(flag::EXCLUDE_USER))
}

/// Every register that a sample can have, SDAR and SIAR included. The driver decides, whatever the
/// processor's mode.
fn every_register(host: &Host) -> u64 {
    if power10_driver(host).is_ok() { 0x7ff_ffff_ffff_ffff } else { 0x7f8_ffff_ffff_ffff }
}

const NEXT_INSTRUCTION_REGISTER: u64 = 1 << 32;
const MMCR0_REGISTER: u64 = 1 << 45;

/// A sample can have the registers that the processor has, and no others.
#[pmu_case(observable)]
#[vouches_for(Sampling)]
#[test_case(every_register(host) => Accepted.since("power-address-regs", Refused(EINVAL)); "all")]
#[test_case(1 << 59 => Refused(EINVAL); "beyond the last")]
#[test_case(MMCR3_REGISTER => Refused(EINVAL).needs(power9_driver))]
fn sampled_registers(mask: u64) -> Result<Answer> {
    let event = sampling(INSTRUCTIONS_ON_PMC5).sample(sample::REGS_INTR);
    open_beside(event.regs_intr(NEXT_INSTRUCTION_REGISTER), event.regs_intr(mask), Target::SELF)
}

/// The driver offers its control registers. Without them, most of this suite would only skip.
#[pmu_case(native, kernel_access, may_interrupt, samples_registers)]
#[test_case(=> Accepted)]
fn sampled_mmcr0() -> Result<Answer> {
    let event = sampling(INSTRUCTIONS_ON_PMC5).sample(sample::REGS_INTR);
    let twin = event.regs_intr(NEXT_INSTRUCTION_REGISTER);
    open_beside(twin, event.regs_intr(MMCR0_REGISTER), Target::SELF)
}

/// Lockdown refuses every register.
fn samples_registers(host: &Host) -> Gate {
    let probe = page_faults().sample(sample::REGS_INTR).regs_intr(NEXT_INSTRUCTION_REGISTER);
    let is_allowed = !host.is_live || probe.open(Target::SELF).is_ok();
    require(is_allowed, "the kernel samples no registers", "boot without lockdown=confidentiality")
}

fn page_faults() -> Attr {
    quiet(Attr::software(software::PAGE_FAULTS)).period(1)
}

/// A software event never reaches into the PMU, whichever driver there is: it samples ordinary
/// registers and is refused the rest.
#[pmu_case(power, may_interrupt, own_task)]
#[uses(SoftwareEvent)]
#[test_case(page_faults().sample(sample::REGS_INTR).regs_intr(NEXT_INSTRUCTION_REGISTER) => Accepted; "ordinary register")]
#[test_case(page_faults().sample(sample::REGS_INTR).regs_intr(MMCR0_REGISTER) => Refused(EOPNOTSUPP).needs(native); "mmcr0")]
#[test_case(page_faults().sample(sample::BRANCH_STACK).branch_sample_type(branch::ANY | branch::USER) => Refused(EOPNOTSUPP); "branch stack")]
fn software_event(attr: Attr) -> Result<Answer> {
    let answer = open_beside(page_faults(), attr, Target::SELF)?;
    if answer == Accepted {
        let (event, page) = (attr.open(Target::SELF)?, workload::Pages::new(1)?);
        let mut ring = ring::Ring::map(&event)?;
        event.during(|| page.touch(0..1))?;
        ensure!(!ring.samples()?.is_empty(), "a page fault gave no sample");
    }
    Ok(answer)
}

#[derive(Debug, PartialEq)]
enum Samples {
    Kept,
    Dropped,
}

fn with_data_source(member: &[Attr]) -> Result<Samples> {
    let plain = sampling(INSTRUCTIONS_ON_PMC5).without(flag::EXCLUDE_KERNEL);
    ensure!(!observe::run(plain, member)?.1.is_empty(), "even without DATA_SRC there is no sample");
    let (event, samples) =
        observe::run(plain.sample(sample::DATA_SRC).read_format(format::LOST), member)?;
    match (samples.len(), event.read()?.values.first().and_then(|value| value.lost)) {
        (1.., Some(0)) => Ok(Samples::Kept),
        (_, Some(1..)) => Ok(Samples::Dropped),
        _ => bail!("no sample came, and none is counted as lost"),
    }
}

fn counts_lost_samples(host: &Host) -> Gate {
    feature(host, harness::fix!("lost-samples"), page_faults().read_format(format::LOST))
}

/// Only marked events have a data source, so an unmarked one keeps its samples when it asks for the
/// field.
#[pmu_case(native, may_interrupt, kernel_access, counts_lost_samples)]
#[test_case(=> Samples::Kept.since("power-data-src-unmarked", Samples::Dropped))]
fn data_src_unmarked() -> Result<Samples> {
    with_data_source(&[])
}

fn reserved_instruction_type(host: &Host) -> Gate {
    require(
        is_emulated_power(host),
        "only QEMU reports a reserved instruction type on demand",
        use_the_lab("power10"),
    )
}

/// While instructions are being marked, a sample of a reserved instruction type is dropped and
/// counted as lost.
#[pmu_case(native, may_interrupt, kernel_access, counts_lost_samples, reserved_instruction_type)]
#[test_case(=> Samples::Dropped.since("power-data-src-type", Samples::Kept))]
fn reserved_type_while_marking() -> Result<Samples> {
    const MARKED_INSTRUCTIONS: u64 = 0x4_01e0;
    with_data_source(&[Attr::raw(MARKED_INSTRUCTIONS)])
}

/// A sample has the counters as the interrupt found them: the one that overflowed is just beyond
/// 0x80000000, and the programmable ones that no event has are zero.
#[pmu_case(observable, whole_pmu, unshared_pmu)]
#[for_each(pmc in Counter::up_to(5))]
#[test_case(=> Holds)]
fn sampled_counters(pmc: Counter) -> Result<Holds> {
    const PMC1_TO_PMC6: u64 = 0x3f << 51;
    const OVERFLOW: u64 = 1 << 31;
    let attr = observe::observer(sampling(pmc.event(INSTRUCTIONS)))?.regs_intr(PMC1_TO_PMC6);
    let sample = observe::run(attr, &[])?.1.pop().context("no sample came")?;
    let values = sample.regs_intr.context("the sample has no registers")?;
    let own = *values.get(pmc.0 as usize - 1).context("the sample has too few registers")?;
    let others = values.iter().take(4).filter(|value| **value != own).sum::<u64>();
    ensure!(
        (OVERFLOW..OVERFLOW + observe::PERIOD).contains(&own) && others == 0,
        "the counters are {values:x?}"
    );
    Ok(Holds)
}

fn branch_history_is_kept(host: &Host) -> Gate {
    let cause = "QEMU keeps a branch history only from POWER10 on";
    require(!is_emulated_power(host) || isa_3_1(host).is_ok(), cause, use_the_lab("power10"))
}

/// The branch history of a sample in a loop has that loop's one branch, again and again. The result
/// is how far back it goes, in instructions.
#[pmu_case(native, may_interrupt, branch_history_is_kept, unshared_pmu)]
#[test_case(=> workload::SPIN_TURN - 1)]
fn branch_history() -> Result<u64> {
    let attr = sampling(INSTRUCTIONS_ON_PMC5).sample(sample::BRANCH_STACK);
    let samples = observe::run(attr.branch_sample_type(branch::USER | branch::ANY), &[])?.1;
    let mut lengths = Vec::new();
    for branch in samples.iter().flat_map(ring::Sample::branch_stack) {
        lengths.push(branch.from.wrapping_sub(branch.to) / 4);
    }
    lengths.sort_unstable();
    ensure!(lengths.len() >= 16, "{} samples have {} branches", samples.len(), lengths.len());
    Ok(lengths[lengths.len() / 2])
}
