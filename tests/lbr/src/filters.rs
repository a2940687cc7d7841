//! Which branches a stack has, and what it says of each.

use crate::support::*;
use harness::prelude::*;
use ring::{Branch, Sample};
use workload::landmarks::Path;
use workload::landmarks::Step::{self, *};
use workload::x86_paths::known_path;

const USER: u64 = branch::USER;

fn samples_of_path(attr: Attr) -> Result<Vec<Sample>> {
    samples_of(attr, || _ = known_path(WORK / Path::TURN))
}

/// The branches of a sample that lie within the path, the oldest first. Each must be one that the
/// path has.
fn steps_in(sample: &Sample) -> Result<Vec<(Step, Branch)>> {
    let path = known_path(0);
    let within = taken(sample)
        .into_iter()
        .filter(|branch| path.contains(branch.from) && path.contains(branch.to));
    let as_step = |branch: Branch| {
        let step = path.step(branch.from, branch.to);
        Ok((
            step.with_context(|| {
                format!("the path has no branch from {:#x} to {:#x}", branch.from, branch.to)
            })?,
            branch,
        ))
    };
    within.rev().map(as_step).collect()
}

/// Whether `steps` go round `cycle` at least once, and leave nothing out.
fn follows(cycle: &[Step], steps: &[Step]) -> bool {
    let from_the_first = cycle.iter().cycle().skip_while(|step| Some(*step) != steps.first());
    steps.len() > cycle.len()
        && steps.iter().zip(from_the_first).all(|(seen, wanted)| seen == wanted)
}

/// The kinds of step that the samples have. Most samples must have them in order: another event's
/// interrupt can leave a gap.
fn cycle_in(samples: &[Sample]) -> Result<Vec<Step>> {
    let only_steps = |sample| Ok(steps_in(sample)?.into_iter().map(|(step, _)| step).collect());
    let stacks = samples.iter().map(only_steps).collect::<Result<Vec<Vec<Step>>>>()?;
    let cycle: Vec<Step> = Step::ALL
        .into_iter()
        .filter(|step| stacks.iter().any(|stack| stack.contains(step)))
        .collect();
    let (in_order, out_of_order): (Vec<_>, Vec<_>) =
        stacks.iter().partition(|stack| follows(&cycle, stack));
    ensure!(
        in_order.len() > out_of_order.len(),
        "most stacks do not follow the path, such as {:?}",
        out_of_order[0]
    );
    Ok(cycle)
}

/// A stack has the branches of the kinds that were asked for, newest first, each with its exact
/// source and target.
#[pmu_case(lbr)]
#[test_case(USER | branch::ANY => Step::ALL.to_vec(); "any branch")]
#[test_case(USER | branch::ANY_CALL => vec![Call, IndirectCall]; "any call")]
#[test_case(USER | branch::ANY_RETURN => vec![Return, SecondReturn]; "any return")]
#[test_case(USER | branch::CALL => vec![Call]; "direct call")]
#[test_case(USER | branch::IND_CALL => vec![IndirectCall]; "indirect call")]
#[test_case(USER | branch::IND_JUMP => vec![IndirectJump]; "indirect jump")]
#[test_case(USER | branch::COND => vec![Conditional]; "conditional")]
#[test_case(USER | branch::COND | branch::CALL => vec![Call, Conditional]; "two kinds")]
#[test_case(USER | branch::ANY | branch::HW_INDEX => Step::ALL.to_vec(); "after the hardware index")]
#[test_case(branch::ANY => Step::ALL.to_vec(); "privilege of the event")]
fn path(filter: u64) -> Result<Vec<Step>> {
    cycle_in(&samples_of_path(sampler(filter))?)
}

/// The overflow freezes the stack. Else one that records the kernel too would be full of the
/// interrupt's own handler.
#[pmu_case(lbr, freezes, kernel_access)]
#[test_case(=> Step::ALL.to_vec())]
fn frozen_at_interrupt() -> Result<Vec<Step>> {
    cycle_in(&samples_of_path(sampler(USER | branch::KERNEL | branch::ANY))?)
}

/// A stack is as deep as `caps/branches` says.
#[pmu_case(lbr)]
#[test_case(=> depth(host))]
fn deepest_stack() -> Result<Option<usize>> {
    Ok(samples_of_path(sampler(USER | branch::ANY))?
        .iter()
        .map(|sample| sample.branch_stack().len())
        .max())
}

/// The distinct values of a field of the flags, among the entries for the steps that `is_chosen`.
fn field_values(
    filter: u64,
    is_chosen: impl Fn(Step) -> bool,
    shift: u32,
    width: u32,
) -> Result<Vec<u64>> {
    let mut values = Vec::new();
    for sample in samples_of_path(sampler(filter))? {
        let chosen = steps_in(&sample)?.into_iter().filter(|(step, _)| is_chosen(*step));
        values.extend(chosen.map(|(_, branch)| branch.flags >> shift & ((1 << width) - 1)));
    }
    values.sort_unstable();
    values.dedup();
    Ok(values)
}

/// With `PERF_SAMPLE_BRANCH_TYPE_SAVE` each entry has its `PERF_BR_*` type.
#[pmu_case(lbr)]
#[test_case(Conditional => vec![1])]
#[test_case(Jump => vec![2])]
#[test_case(IndirectJump => vec![3])]
#[test_case(Call => vec![4])]
#[test_case(IndirectCall => vec![5])]
#[test_case(Return => vec![6])]
fn saved_type(wanted: Step) -> Result<Vec<u64>> {
    field_values(USER | branch::ANY | branch::TYPE_SAVE, |step| step == wanted, 20, 4)
}

fn records_no_types(host: &Host) -> Gate {
    const LBR_BR_TYPE: u32 = 1 << 2;
    let has_types = host.probes.cpuid.leaf(cpuinfo::Cpuid::ARCH_LBR).ecx & LBR_BR_TYPE != 0;
    require(
        has_arch_lbr(host) && !has_types,
        "the row is for an architectural LBR whose records have no type",
        use_the_lab("sapphirerapids-untyped"),
    )
}

/// Where a record has no type, the driver decodes the branch to find it.
#[pmu_case(lbr, records_no_types)]
#[test_case(Call => vec![4].since("lbr-type-fallback", vec![1]))]
#[test_case(Return => vec![6].since("lbr-type-fallback", vec![1]))]
fn decoded_type(wanted: Step) -> Result<Vec<u64>> {
    saved_type(wanted)
}

/// Each entry is either predicted or mispredicted, and a loop that never varies has some that are
/// predicted.
#[pmu_case(lbr)]
#[test_case(=> Holds)]
fn prediction() -> Result<Holds> {
    const MISPREDICTED: u64 = 1;
    const PREDICTED: u64 = 2;
    let values = field_values(USER | branch::ANY, |_| true, 0, 2)?;
    ensure!(
        matches!(values[..], [PREDICTED] | [MISPREDICTED, PREDICTED]),
        "the two flags have the values {values:?}"
    );
    Ok(Holds)
}

fn timed(host: &Host) -> Gate {
    require(
        has_arch_lbr(host),
        "the row is for the architectural LBR",
        use_the_lab("sapphirerapids"),
    )
}

/// An entry has the cycles since the one before it. The result is the fewest for a whole turn of 32
/// instructions.
#[pmu_case(lbr, timed)]
#[test_case(=> 4..=200)]
fn cycles_of_a_turn() -> Result<u64> {
    let values = field_values(USER | branch::COND, |_| true, 4, 16)?;
    // Zero is for a count that the hardware marks as not valid.
    Ok(values.into_iter().find(|cycles| *cycles > 0).unwrap_or(0))
}

/// A filter that the hardware cannot serve is refused.
#[pmu_case(lbr)]
#[test_case(USER | branch::CALL_STACK => Refused(EOPNOTSUPP).needs(amd); "amd call stack")]
#[test_case(USER | branch::ABORT_TX => Refused(EOPNOTSUPP).needs(amd); "amd transactions")]
#[test_case(USER | branch::ANY | branch::NO_FLAGS => Refused(EOPNOTSUPP).needs(amd); "amd no flags")]
#[test_case(USER | branch::CALL_STACK | branch::COND => Refused(EINVAL).needs(intel); "intel call stack with a kind")]
fn unserved_filter(filter: u64) -> Result<Answer> {
    open_beside(sampler(USER | branch::ANY), sampler(filter), Target::SELF)
}

/// A core has one filter, so the members of a group must agree on it.
#[pmu_case(lbr, intel)]
#[test_case(=> Refused(EINVAL))]
fn group_with_two_filters() -> Result<Answer> {
    let leader = sampler(USER | branch::COND).open(Target::SELF)?;
    Answer::beside(sampler(USER | branch::COND).open_in(&leader), || {
        sampler(USER | branch::CALL).open_in(&leader)
    })
}
