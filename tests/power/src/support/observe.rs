//! Reads the control registers as the driver programmed them, from a sample.

use crate::support::platform::{layout, native};
use cpu::power::{Bits, Field, Layout, Mmcr, Registers};
use harness::prelude::*;
use ring::{Ring, Sample};

pub const INSTRUCTIONS_ON_PMC1: u64 = 0x1_0002;
pub const INSTRUCTIONS_ON_PMC5: u64 = 0x5_00fa;
pub const CYCLES_ON_PMC6: u64 = 0x6_00f4;
pub const PMC: Bits = Bits::at(16, 4);
/// Shorter periods can lock up an emulated guest.
pub const PERIOD: u64 = 100_000;

/// The control registers in the order of the sample's register mask, which has them from bit 44 on.
const SAMPLED: [Mmcr; 5] = [Mmcr::Mmcra, Mmcr::Mmcr0, Mmcr::Mmcr1, Mmcr::Mmcr2, Mmcr::Mmcr3];
const FIRST_SAMPLED: u32 = 44;
pub const MMCR3_REGISTER: u64 = 1 << 48;

fn mask(host: &Host) -> u64 {
    Bits::at(FIRST_SAMPLED, if layout(host) == Layout::Power10 { 5 } else { 4 }).mask()
}

/// An event that any user may open: disabled, and blind to the kernel.
pub fn quiet(attr: Attr) -> Attr {
    attr.with(flag::DISABLED | flag::EXCLUDE_KERNEL)
}

pub fn sampling(code: u64) -> Attr {
    quiet(Attr::raw(code)).period(PERIOD)
}

/// The driver is the processor's own, and can put the control registers into a sample.
pub fn observable(host: &Host) -> Gate {
    native(host)?;
    kernel_access(host)?;
    may_interrupt(host)?;
    let probe = sampling(INSTRUCTIONS_ON_PMC5).sample(sample::REGS_INTR).regs_intr(mask(host));
    let accepted = !host.is_live || probe.open(Target::SELF).is_ok();
    require(
        accepted,
        "the kernel does not sample the MMCR registers",
        "boot Linux 5.9 or later, without lockdown=confidentiality",
    )
}

/// Runs a sampling event, with `members` in its group, for three periods.
pub fn run(leader: Attr, members: &[Attr]) -> Result<(Event, Vec<Sample>)> {
    let leader = leader.read_format(leader.read_format | format::TIMES).open(Target::SELF)?;
    let members = members.iter().map(|member| member.open_in(&leader));
    let _members =
        members.collect::<Result<Vec<_>, _>>().context("the event under test was refused")?;
    let mut ring = Ring::map(&leader)?;
    leader.during(|| workload::spin(3 * PERIOD + PERIOD / 2))?;
    undisturbed_count(&leader)?;
    Ok((leader, ring.samples()?))
}

/// Whether another user's pinned event holds a counter, so that a pinned group cannot have all six.
fn is_shared() -> Result<bool> {
    const CYCLES_ON_THE_OTHERS: [u64; 5] = [0x1_001e, 0x2_001e, 0x3_001e, 0x4_001e, CYCLES_ON_PMC6];
    let leader = quiet(Attr::raw(INSTRUCTIONS_ON_PMC5)).with(flag::PINNED).open(Target::SELF)?;
    let member = |code| Attr::raw(code).with(flag::EXCLUDE_KERNEL).open_in(&leader);
    let _members = CYCLES_ON_THE_OTHERS.into_iter().map(member).collect::<Result<Vec<_>, _>>()?;
    Ok(leader.during(|| leader.try_read())??.is_none())
}

/// Makes a sampling event one whose samples show the registers with its own group alone in them.
pub fn observer(leader: Attr) -> Result<Attr> {
    pin()?;
    if is_shared()? {
        allow_for_others(
            "a pinned event seems to be on the PMU, which would show in its registers",
            Shared::CoreCounters,
        );
    }
    // This keeps every other event off the PMU, unless that is pinned too.
    let leader = leader.with(flag::PINNED | flag::EXCLUSIVE);
    Ok(leader
        .without(flag::EXCLUDE_KERNEL)
        .sample(sample::REGS_INTR)
        .regs_intr(mask(host::current())))
}

/// The registers while `leader` samples, with `members` in its group.
pub fn registers(leader: Attr, members: &[Attr]) -> Result<Registers> {
    registers_in(run(observer(leader)?, members)?.1)
}

/// The registers in the first sample of an [`observer`].
pub fn registers_in(samples: Vec<Sample>) -> Result<Registers> {
    let values =
        samples.into_iter().filter_map(|sample| sample.regs_intr).find(|values| !values.is_empty());
    let mut registers = Registers::default();
    SAMPLED
        .into_iter()
        .zip(values.context("no sample in three periods")?)
        .for_each(|(register, value)| registers[register] = value);
    Ok(registers)
}

/// The registers while `subject` is on the PMU.
///
/// The sample comes from a leader on PMC5, which has no fields of its own, so the subject need not
/// count anything.
pub fn beside_leader(subject: Attr) -> Result<Registers> {
    let wants_pmc5 = subject.kind == kind::RAW && PMC.of(subject.config) == 5;
    registers(
        sampling(if wants_pmc5 { INSTRUCTIONS_ON_PMC1 } else { INSTRUCTIONS_ON_PMC5 }),
        &[subject],
    )
}

/// The registers while `subject`, which must count instructions, samples by itself: for bits that a
/// leader would change.
pub fn alone(subject: Attr) -> Result<Registers> {
    registers(subject.with(flag::DISABLED).period(PERIOD), &[])
}

/// Fails unless the registers that were `seen` have just the fields that were `asked` for.
pub fn ensure_programmed(asked: Registers, seen: Registers) -> Result<()> {
    // The hardware reports in the other bits of MMCRA.
    let places = Field::ALL.iter().filter_map(|field| field.destination(1));
    let in_mmcra = places.filter(|(register, _)| *register == Mmcr::Mmcra);
    let fields = in_mmcra.fold(0, |mask, (_, bits)| mask | bits.mask());
    for register in [Mmcr::Mmcr1, Mmcr::Mmcr2, Mmcr::Mmcr3, Mmcr::Mmcra] {
        let seen = seen[register] & if register == Mmcr::Mmcra { fields } else { u64::MAX };
        ensure!(seen == asked[register], "{register:?} is {seen:#x}, not {:#x}", asked[register]);
    }
    Ok(())
}
