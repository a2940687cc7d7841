//! Call chains: their user and kernel parts, their limits, and user parts that are unwound later.

use crate::support::extensions::{DEFERRED, deferred_unwind};
use crate::support::rig::*;
use crate::support::time::{MS, TIMER_PERIOD, fine_timers};
use harness::prelude::*;
use os::memory::region;
use ring::{Body, Ring};
use workload::{Pages, touch_under_frames};

/// `PERF_CONTEXT_KERNEL`, which precedes the kernel's part.
const KERNEL_CONTEXT: u64 = -128i64 as u64;
/// `PERF_CONTEXT_USER_DEFERRED`, which precedes a cookie.
const DEFERRED_CONTEXT: u64 = -640i64 as u64;
/// The return addresses of the frames that the rows fault under.
const CALLERS: [u64; 4] = [0x1001, 0x2002, 0x3003, 0x4004];

fn user_chains() -> Attr {
    fault_sampler().sample(sample::CALLCHAIN | sample::IP).with(flag::EXCLUDE_CALLCHAIN_KERNEL)
}

/// A call chain holds what its event allows. The result counts the marker of the user part too.
#[pmu_case(own_task, chains_hold(1, 1))]
#[test_case(0, 1 => 2; "one frame")]
#[test_case(flag::EXCLUDE_CALLCHAIN_USER, 0 => 0; "user part excluded")]
fn callchain_length(exclude: u64, max_stack: u16) -> Result<usize> {
    let attr =
        fault_sampler().sample(sample::CALLCHAIN).with(flag::EXCLUDE_CALLCHAIN_KERNEL | exclude);
    let event = attr.max_stack(max_stack).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    fault(&event, 1)?;
    Ok(ring.samples()?.pop().and_then(|sample| sample.callchain).context("no sample came")?.len())
}

/// Faults under [`CALLERS`]. Gives the fault's instruction, its call chain, and the records that
/// followed it.
fn fault_under_callers(attr: Attr, target: Target) -> Result<(u64, Vec<u64>, Vec<Body>)> {
    let (event, pages) = (attr.open(target)?, Pages::new(1)?);
    let mut ring = Ring::map(&event)?;
    event.during(|| touch_under_frames(&pages, CALLERS))?;
    let mut records = fields_of(drain_shared(&mut ring)?).into_iter();
    let ours = records.find_map(|fields| match fields {
        Body::Sample(sample) if sample.addr == Some(pages.address(0)) => {
            sample.ip.zip(sample.callchain)
        }
        _ => None,
    });
    let (ip, chain) = ours.context("the fault was not sampled")?;
    Ok((ip, chain, records.collect()))
}

/// The callers in the user part of a fault's chain, which starts at the faulting instruction.
fn sampled_callers(attr: Attr) -> Result<Vec<u64>> {
    let (ip, chain, _) = fault_under_callers(attr, Target::SELF)?;
    Ok(chain
        .strip_prefix(&[USER_CONTEXT, ip])
        .with_context(|| format!("{chain:x?} does not start at {ip:#x}"))?
        .into())
}

/// The user part follows the frame pointers, as far as `sample_max_stack` allows.
#[pmu_case(own_task, known_registers, chains_hold(5, 1))]
#[test_case(0 => CALLERS.to_vec(); "whole")]
#[test_case(3 => CALLERS[..2].to_vec(); "three frames")]
fn user_callchain(max_stack: u16) -> Result<Vec<u64>> {
    sampled_callers(user_chains().max_stack(max_stack))
}

/// Events share the kernel's buffers for chains, which stay until the last one is closed.
#[pmu_case(own_task, known_registers, chains_hold(5, 1))]
#[test_case(=> CALLERS.to_vec())]
fn callchain_after_other_closed() -> Result<Vec<u64>> {
    let first = user_chains().open(Target::SELF)?;
    let (event, pages) = (user_chains().open(Target::SELF)?, Pages::new(1)?);
    drop(first);
    let mut ring = Ring::map(&event)?;
    event.during(|| touch_under_frames(&pages, CALLERS))?;
    let ours = ring.samples()?.into_iter().find(|sample| sample.addr == Some(pages.address(0)));
    let chain = ours.and_then(|sample| sample.callchain).context("the fault was not sampled")?;
    // The marker and the faulting instruction come first.
    Ok(chain.into_iter().skip(2).collect())
}

/// `perf_event_max_stack` limits the events that name no limit of their own.
#[pmu_case(disposable, root, known_registers, chains_hold(0, 1))]
#[test_case(2 => CALLERS[..1].to_vec())]
fn default_callchain_limit(frames: i64) -> Result<Vec<u64>> {
    let _limit = Setting::new("perf_event_max_stack", frames)?;
    sampled_callers(user_chains())
}

/// The limit cannot change while an event has buffers of the old size.
#[pmu_case(disposable, root)]
#[test_case(=> Some(EBUSY))]
fn callchain_limit_in_use() -> Result<Option<Errno>> {
    let _event = user_chains().open(Target::SELF)?;
    let refusal = Setting::new("perf_event_max_stack", sysctl("perf_event_max_stack")? ^ 1).err();
    Ok(refusal
        .and_then(|error| error.downcast_ref::<std::io::Error>()?.raw_os_error())
        .map(Errno::from_raw))
}

/// The kernel and the user part of the chain of a context switch, without their markers.
fn parts_of_switch(exclude: u64) -> Result<(Vec<u64>, Vec<u64>)> {
    let event = switches().period(1).sample(sample::CALLCHAIN).with(exclude).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    event.during(leave_the_cpu)??;
    let chain =
        ring.samples()?.pop().and_then(|sample| sample.callchain).context("no sample came")?;
    let (kernel, user) = chain
        .split_at(chain.iter().position(|entry| *entry == USER_CONTEXT).unwrap_or(chain.len()));
    ensure!(
        kernel.first().is_none_or(|marker| *marker == KERNEL_CONTEXT),
        "{chain:x?} starts with no marker"
    );
    Ok((kernel.iter().skip(1).copied().collect(), user.iter().skip(1).copied().collect()))
}

/// A sample in the kernel has the kernel's frames, and then the task's. The result is which parts
/// there are.
#[pmu_case(kernel_access, known_registers, chains_hold(32, 2))]
#[whether("the chain has the kernel's frames, and the task's")]
#[test_case(0 => (true, true); "both")]
#[test_case(flag::EXCLUDE_CALLCHAIN_KERNEL => (false, true))]
#[test_case(flag::EXCLUDE_CALLCHAIN_USER => (true, false))]
fn kernel_callchain(exclude: u64) -> Result<(bool, bool)> {
    let (kernel, user) = parts_of_switch(exclude)?;
    // The kernel's code lies near the top of memory, or on POWER from 0xc0... on. POWER adds the
    // link register, which a software event leaves at zero.
    let is_possible = |ip: &u64| *ip == 0 || matches!(ip >> 56, 0xff | 0xc0);
    ensure!(
        kernel.len() != 1 && kernel.iter().all(is_possible),
        "the kernel's part is {kernel:x?}"
    );
    if let Some(ip) = user.first() {
        ensure!(region(*ip)?.is_code, "the user part starts at {ip:#x}, which is not code");
    }
    Ok((!kernel.is_empty(), !user.is_empty()))
}

/// The chain of a software event has its innermost frame once.
#[pmu_case(kernel_access, x86, chains_hold(3, 1))]
#[test_case(=> 1.since("callchain-first-frame", 2))]
fn innermost_kernel_frame() -> Result<usize> {
    let (kernel, _) = parts_of_switch(0)?;
    Ok(kernel.iter().take_while(|ip| Some(*ip) == kernel.first()).count())
}

/// A sample that interrupts the kernel has the interrupted instruction, and then its callers. The
/// result is the most frames.
#[pmu_case(kernel_access, known_registers, chains_hold(3, 1), fine_timers, sample_rate(2 * 1000 * MS / TIMER_PERIOD))]
#[test_case(=> 3..)]
fn callchain_of_interrupt() -> Result<u64> {
    let timer = Attr::software(software::CPU_CLOCK)
        .period(TIMER_PERIOD)
        .sample(sample::IP | sample::CALLCHAIN);
    let event = timer.with(flag::EXCLUDE_USER | flag::EXCLUDE_CALLCHAIN_USER).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    while event.count()? < 12 * TIMER_PERIOD {
        touch_fresh_pages(64)?;
    }
    let mut most = 0;
    for (ip, chain) in
        ring.samples()?.into_iter().filter_map(|sample| sample.ip.zip(sample.callchain))
    {
        ensure!(chain.starts_with(&[KERNEL_CONTEXT, ip]), "{chain:x?} does not start at {ip:#x}");
        most = most.max(chain.len() as u64 - 1);
    }
    Ok(most)
}

/// A deferred chain ends in a cookie, and a later record with that cookie has the user part. The
/// result is its callers.
#[pmu_case(x86, deferred_unwind, chains_hold(5, 2))]
#[test_case(0 => Some(CALLERS.to_vec()); "task")]
#[test_case(-1 => Some(CALLERS.to_vec()).since("deferred-on-cpu", None).needs(system_wide); "whole cpu")]
fn deferred_callchain(pid: i32) -> Result<Option<Vec<u64>>> {
    let (ip, chain, later) =
        fault_under_callers(user_chains().with(DEFERRED), Target { pid, cpu: pin()? as i32 })?;
    let [DEFERRED_CONTEXT, promised] = chain[..] else {
        bail!("the chain {chain:x?} was not deferred")
    };
    let delivered = later.into_iter().find_map(|fields| match fields {
        Body::DeferredCallchain { cookie, ips } if cookie == promised => Some(ips),
        _ => None,
    });
    let callers = |ips: Vec<u64>| {
        Ok(ips
            .strip_prefix(&[ip])
            .with_context(|| format!("{ips:x?} does not start at {ip:#x}"))?
            .into())
    };
    delivered.map(callers).transpose()
}
