//! Who may measure what, at each level of `perf_event_paranoid`.

use crate::support::extensions::{TRAPS, sigtrap};
use crate::support::privilege::*;
use crate::support::rig::*;
use harness::prelude::*;
use host::Access;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{SysconfVar, getppid, sysconf};
use os::process::privilege::{CAP_PERFMON, CAP_SYS_ADMIN};
use ring::{Mode, Ring, page_size};

#[derive(Clone, Copy)]
enum Request {
    OwnTask,
    Kernel,
    WholeCpu,
    PhysicalAddresses,
    KernelBranches,
    KernelCallchains,
    UserCallchains,
    TextPokes,
    Namespaces,
    RootsTask,
    TrapsInRootsTask,
}
use Request::*;

impl Request {
    fn ask(self) -> Result<Answer> {
        let branches =
            dummy().sample(sample::BRANCH_STACK).branch_sample_type(branch::ANY | branch::KERNEL);
        let (attr, target) = match self {
            OwnTask => (faults(), Target::SELF),
            Kernel => (dummy().without(flag::EXCLUDE_KERNEL), Target::SELF),
            WholeCpu => (dummy(), Target::cpu(pin()?)),
            PhysicalAddresses => (dummy().sample(sample::PHYS_ADDR), Target::SELF),
            KernelBranches => (branches, Target::SELF),
            KernelCallchains => (dummy().sample(sample::CALLCHAIN), Target::SELF),
            UserCallchains => (
                dummy().sample(sample::CALLCHAIN).with(flag::EXCLUDE_CALLCHAIN_KERNEL),
                Target::SELF,
            ),
            TextPokes => (dummy().with(flag::TEXT_POKE), Target::SELF),
            Namespaces => (dummy().with(flag::NAMESPACES), Target::SELF),
            TrapsInRootsTask => (dummy().period(1).with(TRAPS), Target::task(getppid().as_raw())),
            RootsTask => (dummy(), Target::task(getppid().as_raw())),
        };
        Ok(Answer::of(attr.open(target)))
    }
}

/// Any user may measure their own user mode at level 2, the kernel too at 1, and whole CPUs at 0.
///
/// A request for a branch stack that gets past the check is refused by the software PMU instead.
#[pmu_case(own_task, paranoid(level), may_keep_only(ANYONE))]
#[test_case(2, OwnTask => Accepted)]
#[test_case(2, UserCallchains => Accepted)]
#[test_case(2, Kernel => Refused(EACCES))]
#[test_case(2, WholeCpu => Refused(EACCES))]
#[test_case(2, PhysicalAddresses => Refused(EACCES))]
#[test_case(2, KernelBranches => Refused(EACCES))]
#[test_case(2, KernelCallchains => Refused(EACCES).since("callchain-kernel-access", Accepted))]
#[test_case(2, TextPokes => Refused(EACCES).since("text-poke-access", Accepted))]
#[test_case(2, Namespaces => Refused(EACCES))]
#[test_case(2, RootsTask => Refused(EACCES).needs(root))]
#[test_case(1, Kernel => Accepted)]
#[test_case(1, PhysicalAddresses => Accepted)]
#[test_case(1, KernelBranches => Refused(EOPNOTSUPP))]
#[test_case(1, KernelCallchains => Accepted)]
#[test_case(1, TextPokes => Accepted)]
#[test_case(1, WholeCpu => Refused(EACCES))]
#[test_case(0, WholeCpu => Accepted)]
#[test_case(-1, WholeCpu => Accepted)]
#[test_case(-1, Namespaces => Refused(EACCES))]
#[test_case(-1, RootsTask => Refused(EACCES).needs(root))]
fn unprivileged(level: i32, request: Request) -> Result<Answer> {
    answer_to(level, ANYONE, || request.ask())
}

/// CAP_PERFMON lifts the limits of the strictest level, and CAP_SYS_ADMIN still does too. It gives
/// no right to send signals.
#[pmu_case(own_task, paranoid(STRICTEST), may_keep_only(capability))]
#[test_case(CAP_PERFMON, Kernel => Accepted)]
#[test_case(CAP_PERFMON, WholeCpu => Accepted)]
#[test_case(CAP_PERFMON, Namespaces => Accepted)]
#[test_case(CAP_PERFMON, RootsTask => Accepted.needs(root))]
#[test_case(CAP_PERFMON, TrapsInRootsTask => Refused(EACCES).needs(root).needs(sigtrap))]
#[test_case(CAP_SYS_ADMIN, WholeCpu => Accepted)]
fn privileged(capability: u64, request: Request) -> Result<Answer> {
    answer_to(STRICTEST, capability, || request.ask())
}

/// A uprobe rewrites other users' code, so it takes CAP_SYS_ADMIN. Whoever gets past that finds the
/// file missing.
#[pmu_case(own_task, uprobes, paranoid(STRICTEST), may_keep_only(capability))]
#[test_case(CAP_SYS_ADMIN => Refused(ENOENT))]
#[test_case(CAP_PERFMON => Refused(EACCES).since("uprobe-sys-admin", Refused(ENOENT)))]
#[test_case(ANYONE => Refused(EACCES))]
fn uprobe_access(capability: u64) -> Result<Answer> {
    let pmu = host::current().pmu("uprobe").context("no uprobe PMU")?;
    let probe = pmu
        .event(0)
        .with(USER_ONLY | flag::DISABLED)
        .config1(c"/proc/self/no such file".as_ptr() as u64);
    answer_to(STRICTEST, capability, || Ok(Answer::of(probe.open(Target::SELF))))
}

/// A user's rings must fit in `perf_event_mlock_kb` per CPU plus RLIMIT_MEMLOCK, except at level
/// -1.
#[pmu_case(own_task, paranoid(level), may_keep_only(ANYONE))]
#[test_case(2 => Refused(EPERM))]
#[test_case(0 => Refused(EPERM))]
#[test_case(-1 => Accepted)]
fn ring_beyond_lock_limit(level: i32) -> Result<Answer> {
    const ROOM_FOR_THE_TWIN: u64 = 2;
    let cpus =
        sysconf(SysconfVar::_NPROCESSORS_ONLN)?.context("the number of CPUs is unknown")? as u64;
    let page = page_size() as u64;
    let allowed = sysctl("perf_event_mlock_kb")? as u64 * 1024 / page * cpus + ROOM_FOR_THE_TWIN;
    answer_to(level, ANYONE, || {
        let (_, hard) = getrlimit(Resource::RLIMIT_MEMLOCK)?;
        setrlimit(Resource::RLIMIT_MEMLOCK, hard.min(ROOM_FOR_THE_TWIN * page), hard)?;
        let (twin, event) = (dummy().open(Target::SELF)?, dummy().open(Target::SELF)?);
        let too_many = allowed.next_power_of_two() as usize;
        Answer::beside(Ring::map_pages(&twin, 1, Mode::Keep), || {
            Ring::map_pages(&event, too_many, Mode::Keep)
        })
    })
}

/// On a machine that is kept for testing, a refusal that nothing accounts for is the kernel's
/// doing.
fn allowed_or_unexplained(host: &Host, access: Access) -> Gate {
    if disposable(host).is_ok() && host.refuses_without_cause(access) {
        Ok(())
    } else {
        host.allows(access)
    }
}

/// The plainest event of each kind opens. Without this row, a kernel that refuses them all would
/// only make the others skip.
#[pmu_case(allowed_or_unexplained(access))]
#[test_case(Access::OwnTask => Accepted)]
#[test_case(Access::SystemWide => Accepted)]
fn plainest_event(access: Access) -> Result<Answer> {
    let target = if access == Access::SystemWide { Target::cpu(pin()?) } else { Target::SELF };
    Ok(Answer::of(dummy().open(target)))
}
