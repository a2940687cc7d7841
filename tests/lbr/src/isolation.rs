//! What a stack must not show: the kernel's addresses, and another task's branches.

use crate::support::*;
use cpu::msr::*;
use harness::Expect;
use harness::prelude::*;
use msr_dev::{Msr, Restore, SavedMsrs};
use os::process::Child;
use ring::{Branch, Sample};
use workload::landmarks::{Path, is_kernel_address};
use workload::x86::{SYSTEM_CALL_TURN, system_calls};
use workload::x86_paths::known_path;

/// The branches around system calls. The period is short, as each call costs far more in the kernel
/// than in user mode.
fn branches_around_system_calls(filter: u64) -> Result<Vec<Branch>> {
    const SHORT_PERIOD: u64 = 211;
    let samples = samples_of(sampler(filter).period(SHORT_PERIOD), || {
        system_calls(8 * SHORT_PERIOD / SYSTEM_CALL_TURN)
    })?;
    Ok(samples.iter().flat_map(taken).collect())
}

fn no_kernel_address(host: &Host) -> Expect<bool> {
    match host.cpu.vendor() {
        Vendor::Amd => false.since(harness::fix!("amd-lbr-leak"), true),
        // The architectural LBR hides such a source itself.
        _ if has_arch_lbr(host) => false.into_expect(),
        _ => false.since(harness::fix!("intel-lbr-leak"), true),
    }
}

/// A stack of user-mode branches, which any user may ask for, has no address of the kernel's,
/// though the hardware records where a system call returns from. The result is whether it has one.
#[pmu_case(lbr)]
#[whether("the stack has an address of the kernel's")]
#[test_case(branch::ANY => no_kernel_address(host); "any branch")]
#[test_case(branch::ANY_RETURN | branch::COND => no_kernel_address(host); "returns")]
fn kernel_address_in_user_stack(kinds: u64) -> Result<bool> {
    let branches = branches_around_system_calls(branch::USER | kinds)?;
    ensure!(!branches.is_empty(), "the stacks are empty");
    Ok(branches.iter().any(|branch| is_kernel_address(branch.from) || is_kernel_address(branch.to)))
}

/// A stack of the kernel's branches has only targets in the kernel.
#[pmu_case(lbr, kernel_access)]
#[test_case(=> Holds)]
fn kernel_stack() -> Result<Holds> {
    let branches = branches_around_system_calls(branch::KERNEL | branch::ANY)?;
    ensure!(!branches.is_empty(), "the stacks are empty");
    let stray = branches.iter().find(|branch| !is_kernel_address(branch.to));
    ensure!(stray.is_none(), "a stack has {stray:x?}");
    Ok(Holds)
}

/// With both modes, a stack of returns has the one from a system call, as `PERF_BR_SYSRET` or
/// `PERF_BR_ERET`.
#[pmu_case(lbr, freezes, kernel_access)]
#[whether("the stack has the return from the system call")]
#[test_case(=> true)]
fn return_from_the_kernel() -> Result<bool> {
    let branches = branches_around_system_calls(
        branch::USER | branch::KERNEL | branch::ANY_RETURN | branch::TYPE_SAVE,
    )?;
    let crosses =
        |branch: &&Branch| is_kernel_address(branch.from) && !is_kernel_address(branch.to);
    Ok(branches.iter().filter(crosses).any(|branch| matches!(branch.flags >> 20 & 0xf, 8 | 11)))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Watching {
    InheritingTask,
    WholeCpu,
}
use Watching::*;

/// At 1000 Hz this allows 50 samples in a tick. A throttled event would miss the parent's turn,
/// which is in the child's tick.
const UNTHROTTLED_RATE: u64 = 50_000;

/// A context switch empties the stack. A child runs the known path, and then its parent runs no
/// indirect jump. The result is whether the parent's samples have the child's.
#[pmu_case(lbr, sample_rate(UNTHROTTLED_RATE))]
#[whether("the parent's samples have the child's branches")]
#[test_case(InheritingTask => false)]
#[test_case(WholeCpu => false.since("cpu-wide-sched-task", true).needs(system_wide))]
fn branches_of_the_last_task(watching: Watching) -> Result<bool> {
    let (cpu, path, mut outcome) = (pin()? as i32, known_path(0), Ok(()));
    let _alone = (watching == WholeCpu).then(Alone::start);
    let (target, flags) = if watching == WholeCpu {
        (Target { pid: -1, cpu }, 0)
    } else {
        (Target { pid: 0, cpu }, flag::INHERIT)
    };
    // With an event of its own, a task's switch takes another path through the kernel.
    let _own = Attr::software(software::DUMMY)
        .with(flag::INHERIT | flag::EXCLUDE_KERNEL)
        .open(Target::SELF)?;
    let take_turns = || -> Result<()> {
        // The child stays, so that the switch to its parent is not that of a task whose events have
        // gone.
        let mut child = Child::fork(TIMEOUT, |link| {
            known_path(WORK / Path::TURN);
            i32::from(link.tell(0).and_then(|()| link.hear()).is_err())
        })?;
        child.link.hear()?;
        workload::spin(WORK);
        Ok(())
    };
    let samples = samples_on(target, sampler(branch::USER | branch::IND_JUMP).with(flags), || {
        outcome = take_turns()
    })?;
    outcome?;
    let is_own = |sample: &&Sample| sample.task.is_some_and(|(pid, _)| pid == std::process::id());
    let (own, others): (Vec<&Sample>, Vec<&Sample>) = samples.iter().partition(is_own);
    let has_path = |sample: &&Sample| taken(sample).iter().any(|branch| path.contains(branch.from));
    ensure!(
        !own.is_empty() && others.iter().any(has_path),
        "one of the two tasks has no samples, or the child no branches"
    );
    Ok(own.iter().any(has_path))
}

/// The register that turns the LBR on, and its bit.
fn enable_bit(host: &Host) -> (u32, u64) {
    match host.cpu.vendor() {
        Vendor::Amd => (MSR_AMD_DBG_EXTN_CFG, 1 << 6),
        _ if has_arch_lbr(host) => (MSR_ARCH_LBR_CTL, 1),
        _ => (MSR_IA32_DEBUGCTLMSR, 1),
    }
}

/// The LBR is on only for an event that asks for branches. The result is whether it is on under one
/// that does, and then under one that does not. Another program's events could turn it on.
#[pmu_case(lbr, msr_reads, disposable, unshared_pmu)]
#[whether("the LBR is on for an event with branches, and for one without")]
#[test_case(=> (true, false))]
fn enabled_on_demand() -> Result<(bool, bool)> {
    let (msr, (register, bit)) = (Msr::open(pin()?)?, enable_bit(host::current()));
    let is_on_under = |attr: Attr| -> Result<bool> {
        let event = attr.period(1 << 30).open(Target::SELF)?;
        let value = event.during(|| msr.read(register))??;
        undisturbed_count(&event)?;
        Ok(value & bit != 0)
    };
    let mut without_branches = sampler(0);
    without_branches.sample_type = sample::IP;
    Ok((is_on_under(sampler(branch::USER | branch::ANY))?, is_on_under(without_branches)?))
}

fn model_specific_lbr(host: &Host) -> Gate {
    intel(host)?;
    require(
        !has_arch_lbr(host),
        "the row is for Intel's model-specific LBR",
        use_the_lab("haswell"),
    )
}

/// A CPU that starts has its LBR off, though INIT leaves it as it was. The result is
/// `DEBUGCTLMSR_LBR` afterwards.
#[pmu_case(lbr, model_specific_lbr, hotplug, msr_writes)]
#[uses(Registers)]
#[test_case(=> 0.since("intel-lbr-off-at-start", 1))]
fn msr_lbr_after_hotplug() -> Result<u64> {
    pin()?;
    let cpu = spare_cpu(host::current()).context("no CPU can go offline")?;
    let saved = SavedMsrs::take(cpu, &[Restore::Plain(MSR_IA32_DEBUGCTLMSR)])?;
    saved.write(MSR_IA32_DEBUGCTLMSR, saved.read(MSR_IA32_DEBUGCTLMSR)? | 1)?;
    ensure!(saved.read(MSR_IA32_DEBUGCTLMSR)? & 1 == 1, "the LBR could not be turned on");
    drop(offline(cpu)?);
    Ok(Msr::open(cpu)?.read(MSR_IA32_DEBUGCTLMSR)? & 1)
}
