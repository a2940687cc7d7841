//! What `perf_event_open` accepts and refuses.

use crate::support::extensions::{inherit_thread, remove_on_exec, sigtrap, weight_struct};
use crate::support::rig::*;
use harness::prelude::*;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc::{CLOCK_MONOTONIC, CLOCK_MONOTONIC_COARSE, CLOCK_PROCESS_CPUTIME_ID};
use os::process;
use ring::page_size;

/// `PERF_ATTR_SIZE_VER0`.
const FIRST_SIZE: u32 = 64;
/// The offset of `__reserved_2`.
const RESERVED_FIELD: usize = 110;
/// An offset far beyond any kernel's struct, yet within the smallest page.
const FAR_BEYOND: usize = 4000;
/// The last bit that any field will be given a meaning for.
const TOP_BIT: u64 = 1 << 63;

/// Every other row skips if the plainest event is refused. That is right for a policy, but not for
/// a broken kernel.
fn no_policy_refuses(host: &Host) -> Gate {
    let is_broken = host.is_live
        && !process::privilege::is_filtered()
        && matches!(
            Answer::of(dummy().open(Target::SELF)),
            Refused(EINVAL | E2BIG | EBADF | ESRCH | ENOENT)
        );
    if is_broken { Ok(()) } else { own_task(host) }
}

/// The plainest event opens.
#[pmu_case(no_policy_refuses)]
#[test_case(=> Accepted)]
fn plain_event() -> Result<Answer> {
    Ok(Answer::of(dummy().open(Target::SELF)))
}

/// The size is 0, which means the first version's, or anything from that size up to a page.
#[pmu_case(own_task)]
#[test_case(0 => Accepted)]
#[test_case(FIRST_SIZE - 1 => Refused(E2BIG); "below the first version")]
#[test_case(FIRST_SIZE => Accepted; "first version")]
#[test_case(FIRST_SIZE + 1 => Accepted; "between versions")]
#[test_case(page_size() as u32 => Accepted; "a page")]
#[test_case(page_size() as u32 + 1 => Refused(E2BIG); "over a page")]
fn attr_size(size: u32) -> Result<Answer> {
    open_beside(dummy(), dummy().size(size), Target::SELF)
}

/// A reserved field must be zero, and so must every byte beyond the struct that the kernel knows.
#[pmu_case(own_task)]
#[test_case(RESERVED_FIELD => Refused(EINVAL))]
#[test_case(FAR_BEYOND => Refused(E2BIG); "unknown field")]
fn attr_stray_byte(offset: usize) -> Result<Answer> {
    let attr = dummy().stray_byte(offset);
    open_beside(dummy().size(attr.size), attr, Target::SELF)
}

/// With E2BIG the kernel writes back the size of its own struct: the offset of the first byte that
/// it does not know.
#[pmu_case(own_task)]
#[test_case(=> Holds)]
fn attr_size_written_back() -> Result<Holds> {
    let size = dummy()
        .stray_byte(FAR_BEYOND)
        .size_written_back()
        .context("no E2BIG for an unknown field")?;
    let beyond = open_beside(dummy().size(size), dummy().stray_byte(size as usize), Target::SELF)?;
    ensure!(
        beyond == Refused(E2BIG),
        "the size is {size}, but a byte at that offset gave {beyond:?}"
    );
    let within = Answer::of(dummy().stray_byte(size as usize - 1).open(Target::SELF));
    ensure!(within != Refused(E2BIG), "the size is {size}, but the byte before that is unknown");
    Ok(Holds)
}

/// A bit that has no meaning yet is refused, so that it can be given one.
#[pmu_case(own_task)]
#[test_case(dummy().with(TOP_BIT) => Refused(EINVAL); "flags")]
#[test_case(dummy().sample(TOP_BIT) => Refused(EINVAL); "sample type")]
#[test_case(dummy().read_format(TOP_BIT) => Refused(EINVAL); "read format")]
fn reserved_bit(attr: Attr) -> Result<Answer> {
    open_beside(dummy(), attr, Target::SELF)
}

/// An event that no PMU claims does not exist.
#[pmu_case(own_task)]
#[test_case(Attr { kind: i32::MAX as u32, ..dummy() } => Refused(ENOENT); "type")]
#[test_case(dummy().config(0xffff) => Refused(ENOENT); "software config")]
#[test_case(dummy().config(1 << 32 | software::DUMMY) => Refused(ENOENT); "high half of config")]
fn unknown_event(attr: Attr) -> Result<Answer> {
    open_beside(dummy(), attr, Target::SELF)
}

/// A period is a positive signed number.
#[pmu_case(own_task)]
#[test_case(TOP_BIT - 1 => Accepted; "largest")]
#[test_case(TOP_BIT => Refused(EINVAL))]
fn period_limit(period: u64) -> Result<Answer> {
    open_beside(dummy().period(1), dummy().period(period), Target::SELF)
}

/// A frequency may reach `perf_event_max_sample_rate`, but not exceed it.
#[pmu_case(procfs, own_task)]
#[test_case(0 => Accepted; "at the limit")]
#[test_case(1 => Refused(EINVAL); "over the limit")]
fn frequency_limit(excess: u64) -> Result<Answer> {
    at_rate_limit(|limit| {
        open_beside(dummy().frequency(1), dummy().frequency(limit + excess), Target::SELF)
    })
}

/// A call chain may be as long as `perf_event_max_stack`, but no longer.
#[pmu_case(procfs, own_task)]
#[test_case(0 => Accepted; "at the limit")]
#[test_case(1 => Refused(EOVERFLOW); "over the limit")]
fn callchain_limit(excess: i64) -> Result<Answer> {
    let depth = u16::try_from(sysctl("perf_event_max_stack")? + excess);
    let depth = depth
        .map_err(|_| inconclusive("perf_event_max_stack is more than an event can ask for"))?;
    let chains = dummy().sample(sample::CALLCHAIN).with(flag::EXCLUDE_CALLCHAIN_KERNEL);
    open_beside(chains, chains.max_stack(depth), Target::SELF)
}

/// A stack dump is a whole number of words, and fits the 16-bit size of a record.
#[pmu_case(own_task, known_registers)]
#[test_case(12 => Refused(EINVAL))]
#[test_case(65_528 => Accepted)]
#[test_case(65_536 => Refused(EINVAL))]
fn stack_dump_size(bytes: u32) -> Result<Answer> {
    let dumps = dummy().sample(sample::STACK_USER);
    open_beside(dumps.stack_user(8), dumps.stack_user(bytes), Target::SELF)
}

/// Asking for registers without naming any is refused.
#[pmu_case(own_task, known_registers)]
#[test_case(=> Refused(EINVAL))]
fn empty_register_mask() -> Result<Answer> {
    let registers = dummy().sample(sample::REGS_USER);
    open_beside(registers.regs_user(1), registers, Target::SELF)
}

/// A branch filter must name a kind of branch. Only a valid one reaches the software PMU, which has
/// no branch stack.
#[pmu_case(own_task)]
#[test_case(branch::ANY => Refused(EOPNOTSUPP))]
#[test_case(branch::USER => Refused(EINVAL); "privilege level alone")]
#[test_case(branch::ANY | TOP_BIT => Refused(EINVAL); "reserved bit")]
#[test_case(branch::ANY | branch::PRIV_SAVE => Refused(EOPNOTSUPP).since("branch-priv-save", Refused(EINVAL)))]
#[test_case(branch::ANY | branch::COUNTERS => Refused(EOPNOTSUPP).since("branch-counters", Refused(EINVAL)))]
fn branch_filter(filter: u64) -> Result<Answer> {
    let attr = dummy().branch_sample_type(filter);
    open_beside(attr, attr.sample(sample::BRANCH_STACK), Target::SELF)
}

/// Only the clocks that the kernel can read while sampling may stamp records.
#[pmu_case(own_task)]
#[test_case(CLOCK_PROCESS_CPUTIME_ID => Refused(EINVAL))]
#[test_case(CLOCK_MONOTONIC_COARSE => Refused(EINVAL))]
fn unusable_clock(clock: i32) -> Result<Answer> {
    open_beside(dummy().clock(CLOCK_MONOTONIC), dummy().clock(clock), Target::SELF)
}

/// Some flags need another, and some exclude another. The first set is valid, the second is not.
#[pmu_case(own_task)]
#[test_case(flag::INHERIT | flag::INHERIT_THREAD, flag::INHERIT_THREAD => Refused(EINVAL).needs(inherit_thread); "inherit thread alone")]
#[test_case(flag::REMOVE_ON_EXEC | flag::SIGTRAP, flag::SIGTRAP => Refused(EINVAL).needs(sigtrap); "sigtrap alone")]
#[test_case(flag::REMOVE_ON_EXEC, flag::REMOVE_ON_EXEC | flag::ENABLE_ON_EXEC => Refused(EINVAL).needs(remove_on_exec); "enable and remove on exec")]
#[test_case(0, flag::AUX_OUTPUT => Refused(EOPNOTSUPP); "aux output in software")]
fn flag_conflict(valid: u64, invalid: u64) -> Result<Answer> {
    open_beside(dummy().with(valid), dummy().with(invalid), Target::SELF)
}

/// The two layouts of the weight share one place in a sample, so only one can be asked for.
#[pmu_case(own_task, weight_struct)]
#[test_case(=> Refused(EINVAL))]
fn both_weights() -> Result<Answer> {
    let weighted = dummy().sample(sample::WEIGHT_STRUCT);
    open_beside(weighted, weighted.sample(sample::WEIGHT), Target::SELF)
}

/// An event needs a task that exists, or a CPU that could.
#[pmu_case(own_task)]
#[test_case(-1, -1 => Refused(EINVAL); "neither task nor cpu")]
#[test_case(0, -2 => Refused(EINVAL); "negative cpu")]
#[test_case(0, i32::MAX => Refused(EINVAL); "no such cpu")]
#[test_case(i32::MAX, -1 => Refused(ESRCH); "no such task")]
fn target(pid: i32, cpu: i32) -> Result<Answer> {
    Answer::beside(dummy().open(Target::SELF), || dummy().open(Target { pid, cpu }))
}

/// The system call refuses a flag that it does not know, and a cgroup without a CPU.
#[pmu_case(own_task)]
#[test_case(1 << 31 => Refused(EINVAL); "reserved")]
#[test_case(open::PID_CGROUP => Refused(EINVAL); "cgroup without cpu")]
fn open_flags(flags: u64) -> Result<Answer> {
    Answer::beside(dummy().open(Target::SELF), || dummy().open_with(Target::SELF, -1, flags))
}

/// The descriptor is closed on exec exactly if that was asked for.
#[pmu_case(own_task)]
#[whether("the descriptor is closed on exec")]
#[test_case(0 => false; "by default")]
#[test_case(open::CLOEXEC => true)]
fn close_on_exec(flags: u64) -> Result<bool> {
    let event = dummy().open_with(Target::SELF, -1, flags)?;
    Ok(FdFlag::from_bits_retain(fcntl(&event, FcntlArg::F_GETFD)?).contains(FdFlag::FD_CLOEXEC))
}
