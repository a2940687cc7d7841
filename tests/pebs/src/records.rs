//! What a precise sample says of the instruction, and of the registers after it.

use crate::support::*;
use harness::prelude::*;
use nix::sys::prctl;
use ring::{Body, Ring, Sample};
use workload::landmarks::MarkedLoop;

#[derive(Debug, PartialEq)]
enum Place {
    Branch,
    /// The instruction that runs after the branch.
    Next,
    Elsewhere,
}
use Place::*;

fn is_exact(sample: &Sample) -> bool {
    sample.misc & misc::EXACT_IP != 0
}

/// Every sample of a branch event has the branch's own address, and says that it is exact, however
/// late its interrupt. With `precise_ip` at 1 it has the next instruction's.
#[pmu_case(pebs)]
#[whether("the samples are marked exact; first comes their place")]
#[test_case(1 => (Next, false))]
#[test_case(2 => (Branch, true))]
#[test_case(3 => (Branch, true).needs(adaptive).needs(known_core))]
fn eventing_instruction(level: u64) -> Result<(Place, bool)> {
    let (marked, samples) = sample_loop(at_level(branches()?, level), &mut 0)?;
    // The branch that leads into the loop has the same target, but is taken only once.
    let place = |ip| match ip {
        _ if ip == Some(marked.branch) => Branch,
        _ if ip == Some(marked.load) => Next,
        _ => Elsewhere,
    };
    common(&samples, |sample| (place(sample.ip), is_exact(sample)))
}

/// `cycles:pp` and `instructions:pp` give exact samples in user mode. Older cores count another
/// event in place of cycles.
#[pmu_case(pebs, known_core)]
#[whether("the samples are exact")]
#[test_case(hardware::CYCLES, 2 => true)]
#[test_case(hardware::CYCLES, 3 => true.needs(haswell))]
#[test_case(hardware::INSTRUCTIONS, 3 => true.needs(adaptive))]
fn generic_event(config: u64, level: u64) -> Result<bool> {
    let generic = host::current().generic_event(config);
    // A turn takes four cycles at the very least.
    let attr = Attr { kind: generic.kind, ..precise(generic.config)?.period(3 * PERIOD + 2) };
    let (_, samples) = sample_loop(at_level(attr, level), &mut 0)?;
    common(&samples, |sample| is_exact(sample) && sample.in_user_mode())
}

/// `PERF_REG_X86_CX`, `_DX`, and `_R8` to `_R15`.
const MARKED_REGISTERS: u64 = 0xff_000c;

#[derive(Debug, PartialEq)]
enum Registers {
    Marks,
    Others,
}
use Registers::*;

#[derive(Clone, Copy, Debug)]
enum Set {
    Intr,
    User,
}
use Set::*;

/// The registers are those of the instruction, though the sample is written long after the loop has
/// ended.
#[pmu_case(pebs)]
#[test_case(Intr => Marks)]
#[test_case(User => Marks.since("pebs-user-registers", Others).needs(adaptive))]
fn general_registers(set: Set) -> Result<Registers> {
    let attr = match set {
        Intr => branches()?.sample(sample::REGS_INTR).regs_intr(MARKED_REGISTERS),
        User => branches()?.sample(sample::REGS_USER).regs_user(MARKED_REGISTERS),
    };
    let marks: Vec<u64> =
        [1, 2].into_iter().chain(8..=15).map(|number| MarkedLoop::MARK + number).collect();
    let (_, samples) = sample_loop(attr, &mut 0)?;
    let has_marks =
        |sample: &Sample| sample.regs_intr.as_ref().or(sample.regs_user.as_ref()) == Some(&marks);
    Ok(if samples.iter().all(has_marks) { Marks } else { Others })
}

/// The flags are the instruction's too. The result is whether they have IF, as they always do in
/// user mode.
#[pmu_case(pebs)]
#[whether("the flags have IF")]
#[test_case(=> if adaptive(host).is_ok() { true.since(harness::fix!("pebs-flags"), false) } else { true.into_expect() })]
fn flags_register() -> Result<bool> {
    const PERF_REG_X86_FLAGS: u64 = 1 << 9;
    const X86_EFLAGS_IF: u64 = 1 << 9;
    let (_, samples) =
        sample_loop(branches()?.sample(sample::REGS_INTR).regs_intr(PERF_REG_X86_FLAGS), &mut 0)?;
    common(
        &samples,
        |sample| matches!(sample.regs_intr.as_deref(), Some([flags]) if flags & X86_EFLAGS_IF != 0),
    )
}

/// An adaptive record can have the vector registers.
#[pmu_case(pebs, adaptive)]
#[test_case(=> Some(vec![MarkedLoop::XMM5, 0]))]
fn vector_register() -> Result<Option<Vec<u64>>> {
    const PERF_REG_X86_XMM5: u64 = 0b11 << 42;
    let (_, samples) =
        sample_loop(branches()?.sample(sample::REGS_INTR).regs_intr(PERF_REG_X86_XMM5), &mut 0)?;
    common(&samples, |sample| sample.regs_intr.clone())
}

fn has_lbr(host: &Host) -> Gate {
    let depth = host.core_pmu()?.read("caps/branches").filter(|_| !host.is_guest());
    require(
        depth.is_some_and(|depth| depth != "0"),
        "there is no LBR of our own",
        use_the_lab("sapphirerapids"),
    )
}

/// A precise sample can have a branch stack, which an adaptive record carries itself. The result is
/// whether its newest entry is the loop's branch.
#[pmu_case(pebs, has_lbr)]
#[whether("the newest entry is the loop's branch")]
#[test_case(=> true)]
fn branch_stack() -> Result<bool> {
    let attr =
        branches()?.sample(sample::BRANCH_STACK).branch_sample_type(branch::USER | branch::COND);
    let (marked, samples) = sample_loop(attr, &mut 0)?;
    let newest =
        |sample: &Sample| sample.branch_stack().first().map(|branch| (branch.from, branch.to));
    common(&samples, |sample| newest(sample) == Some((marked.branch, marked.load)))
}

/// A sample's time is on the clock of other records. The result is whether all lie between two that
/// enclose the loop.
#[pmu_case(pebs)]
#[whether("the samples' times lie within the loop's")]
#[test_case(=> true)]
fn sample_time() -> Result<bool> {
    pin()?;
    let event = branches()?
        .sample(sample::TIME)
        .with(flag::COMM | flag::SAMPLE_ID_ALL)
        .open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    event.during(|| -> Result<()> {
        prctl::set_name(c"before")?;
        run_loop(TURNS);
        // Where the kernel cannot convert the record's TSC, a sample has the time at which it was
        // drained.
        event.count()?;
        Ok(prctl::set_name(c"after")?)
    })??;
    undisturbed_count(&event)?;
    let (mut bounds, mut times) = (Vec::new(), Vec::new());
    for record in ring.drain()? {
        match record.body {
            Body::Comm { .. } => bounds.extend(record.sample_id),
            Body::Sample(sample) if bounds.len() == 1 => times.extend(sample.time),
            _ => {}
        }
    }
    let [before, after] = bounds[..] else {
        bail!("there are {} COMM records, not two", bounds.len())
    };
    ensure!(
        times.len() as u64 >= PERIODS / 2,
        "only {} samples lie between the two records",
        times.len()
    );
    // The first sample may be from just before the first record, and have waited in the buffer.
    Ok(times.is_sorted() && times[1..].iter().all(|time| (before..=after).contains(time)))
}
