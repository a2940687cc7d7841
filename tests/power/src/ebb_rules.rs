//! What an EBB event may be, and who may touch the registers.

use crate::support::branching::*;
use crate::support::counter::{CYCLES, Counter};
use crate::support::platform::*;
use cpu::power::BHRB_BIT;
use harness::prelude::*;
use nix::sys::signal::Signal::SIGILL;
use os::process::Ending::{self, Killed};
use workload::ebb;
use workload::ebb::Register::{self, *};
use workload::ebb::mmcr0::{FC, PMAE};

/// An EBB event is pinned, exclusive and on a named counter, and has nothing to do with sampling or
/// with other tasks.
#[pmu_case(branches)]
#[test_case(ebb_cycles().without(flag::PINNED) => Refused(EINVAL); "not pinned")]
#[test_case(ebb_cycles().without(flag::EXCLUSIVE) => Refused(EINVAL); "not exclusive")]
#[test_case(ebb_cycles().with(flag::INHERIT) => Refused(EINVAL); "inherited")]
#[test_case(ebb_cycles().with(flag::ENABLE_ON_EXEC) => Refused(EINVAL); "enabled on exec")]
#[test_case(ebb_cycles().with(flag::FREQ) => Refused(EINVAL); "frequency mode")]
#[test_case(ebb_cycles().period(1_000_000) => Refused(EINVAL); "a period")]
#[test_case(ebb_cycles().sample(sample::IP) => Refused(EINVAL); "a sample type")]
#[test_case(ebb_attr(CYCLES) => Refused(EINVAL).needs(native); "any counter")]
#[test_case(ebb_attr(Counter(1).event(CYCLES) | BHRB_BIT) => Accepted.needs(native); "branch history")]
fn ebb_attributes(attr: Attr) -> Result<Answer> {
    open_beside(ebb_cycles(), attr, Target::SELF)
}

/// An EBB event belongs to a task, not to a CPU.
#[pmu_case(branches, system_wide)]
#[test_case(=> Refused(EINVAL))]
fn ebb_on_a_cpu() -> Result<Answer> {
    let cpu = Target::cpu(pin()?);
    Answer::beside(ebb_cycles().open(Target { pid: 0, ..cpu }), || ebb_cycles().open(cpu))
}

/// Either all of a group are EBB events, or none is. The twin is of the leader's kind.
#[pmu_case(branches, native)]
#[test_case(ebb::EVENT_BIT => Refused(EINVAL); "ordinary member")]
#[test_case(0 => Refused(EINVAL); "ordinary leader")]
fn ebb_mixed_group(leaders_bit: u64) -> Result<Answer> {
    let with_bit = |attr: Attr, bit| attr.config(attr.config & !ebb::EVENT_BIT | bit);
    let (leader, member) =
        (with_bit(ebb_cycles(), leaders_bit).open(Target::SELF)?, member(Counter(2)));
    Answer::beside(with_bit(member, leaders_bit).open_in(&leader), || {
        with_bit(member, leaders_bit ^ ebb::EVENT_BIT).open_in(&leader)
    })
}

/// BESCR's bit that lets PMU alerts cause branches. By itself it enables nothing.
const PME: u64 = 1 << 32;

/// The branch registers are the thread's own, and need no event.
#[pmu_case(branches)]
#[uses(NoEvent)]
#[test_case(Ebbhr, 0x1234_5678_9abc => Hex(0x1234_5678_9abc))]
#[test_case(Ebbrr, 0x4321_8765_cba8 => Hex(0x4321_8765_cba8))]
#[test_case(Bescr, PME => Hex(PME))]
fn spr_reads_back(register: Register, value: u64) -> Result<Hex> {
    register.write(value);
    Ok(Hex(register.read()))
}

/// A forked child starts with its branch registers clear.
#[pmu_case(branches)]
#[test_case(Ebbhr, 0x1230 => 0)]
#[test_case(Ebbrr, 0x1230 => 0)]
#[test_case(Bescr, PME => 0)]
fn ebb_state_after_fork(register: Register, value: u64) -> Result<u64> {
    let _ebb = Ebb::start(ebb_cycles())?;
    register.write(value);
    let in_child = Peer::start(|link| pause(link, register.read()))?.hear()?;
    ensure!(register.read() == value, "the parent's own register changed");
    Ok(in_child)
}

/// A forked child does not get its parent's access to the PMU.
#[pmu_case(branches)]
#[test_case(=> Killed(SIGILL))]
fn ebb_access_after_fork() -> Result<Ending> {
    let _ebb = Ebb::start(ebb_cycles())?;
    Pmc1.write(0);
    Peer::start(|_| {
        Pmc1.write(0);
        Ok(())
    })?
    .finish()
}

fn pmccext(host: &Host) -> Gate {
    isa_3_1(host)?;
    without_qemu_power_erratum(host, "ignores MMCR0's PMCCEXT bit")
}

fn write_pmc1() {
    Pmc1.write(0);
}

fn write_mmcr0() {
    Mmcr0.write(FC);
}

/// Closing the event ends the access that it gave. From ISA 3.1 on, it does not leave MMCR1
/// readable either.
///
/// An EBB event never lets its task read MMCR1, so that row's control is a write to PMC1.
#[pmu_case(branches)]
#[test_case(write_pmc1, write_pmc1 => Killed(SIGILL); "writing pmc1")]
#[test_case(write_mmcr0, write_mmcr0 => Killed(SIGILL); "writing mmcr0")]
#[test_case(write_pmc1, || _ = Mmcr1.read() => Killed(SIGILL).needs(pmccext); "reading mmcr1")]
fn ebb_access_after_close(while_open: fn(), after_close: fn()) -> Result<Ending> {
    let mut child = Peer::start(|link| {
        let ebb = Ebb::start(ebb_cycles())?;
        while_open();
        drop(ebb);
        pause(link, 0)?;
        after_close();
        Ok(())
    })?;
    child.hear().context("the access failed while the event was open")?;
    child.finish()
}

/// MMCR2's bit that freezes PMC1 in user mode.
const FC1P: u64 = 1 << 62;

/// The kernel keeps a thread's registers while another thread, with other values in them, uses the
/// CPU.
#[pmu_case(branches)]
#[test_case(Mmcr0, FC | PMAE, FC => Holds; "alerts on")]
#[test_case(Mmcr0, FC, FC | PMAE => Holds; "alerts off")]
#[test_case(Mmcr2, FC1P, 0 => Holds; "mmcr2")]
#[test_case(Pmc1, 0x1234, 0x5678 => Holds; "pmc1")]
#[test_case(Ebbhr, 0x1230, 0x4560 => Holds; "ebbhr")]
fn ebb_state_across_switch(register: Register, ours: u64, theirs: u64) -> Result<Holds> {
    let start_with = |value| {
        let ebb = Ebb::start(ebb_cycles())?;
        Mmcr0.write(FC);
        register.write(value);
        Ok::<_, Error>(ebb)
    };
    pin()?;
    let mut other = Peer::start(|link| {
        let _ebb = start_with(theirs)?;
        pause(link, 0)?;
        pause(link, register.read())
    })?;
    other.hear()?;
    let _ebb = start_with(ours)?;
    let seen = (other.step()?, register.read());
    ensure!(seen == (theirs, ours), "the threads wrote {:x?}, but read {seen:x?}", (theirs, ours));
    Ok(Holds)
}
