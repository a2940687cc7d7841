//! Kprobes and uprobes, and the records of the code that they rewrite.

use crate::support::rig::*;
use crate::support::tracing::*;
use harness::prelude::*;
use ring::Ring;
use std::hint::black_box;
use workload::x86_paths::framed_calls;
use {Frame::*, Place::*};

const CALLS: usize = 4;

/// A uprobe is hit once a call while it is enabled. The result is the count, and how many samples
/// are at the function.
#[pmu_case(own_task, root, uprobes)]
#[test_case(false => (4, 4); "entry")]
#[test_case(true => (4, 0); "return")]
fn uprobe_hits(at_return: bool) -> Result<(u64, usize)> {
    let event = uprobe(at_return)?.period(1).sample(sample::IP).open(Target::SELF)?;
    let (mut ring, function) = (Ring::map(&event)?, black_box(probed_function as fn()));
    event.during(|| (0..CALLS).for_each(|_| function()))?;
    function();
    let samples = ring.samples()?;
    ensure!(samples.len() == CALLS, "{} samples of {CALLS} calls", samples.len());
    Ok((
        event.count()?,
        samples.iter().filter(|sample| sample.ip == Some(probed_address())).count(),
    ))
}

/// Where a uprobe is in its function.
#[derive(Clone, Copy, Debug)]
enum Place {
    /// The frame is not set up yet.
    Entry,
    Body,
}

/// A frame of a user callchain.
#[derive(Debug, PartialEq)]
enum Frame {
    Caller,
    CallersCaller,
    /// An address that is no return address of the program's, such as the kernel's trampoline.
    Foreign,
}

/// The callchain of a uprobe's sample has each caller, even while return probes have put the
/// kernel's trampoline on the stack in their place.
#[pmu_case(own_task, root, uprobes, x86, chains_hold(4, 1))]
#[test_case(Body, &[] => vec![Caller, CallersCaller]; "plain")]
#[test_case(Entry, &[] => vec![Caller, CallersCaller].since("uprobe-entry-caller", vec![CallersCaller]); "at the entry")]
#[test_case(Body, &[Caller] => vec![Caller, CallersCaller].since("uretprobe-in-chain", vec![Foreign, CallersCaller]); "own return probed")]
#[test_case(Body, &[CallersCaller] => vec![Caller, CallersCaller].since("uretprobe-in-chain", vec![Caller, Foreign]); "outer return probed")]
#[test_case(Body, &[Caller, CallersCaller] => vec![Caller, CallersCaller].since("uretprobe-in-chain", vec![Foreign, Foreign]); "both returns probed")]
fn uprobe_callchain(place: Place, probed_returns: &'static [Frame]) -> Result<Vec<Frame>> {
    let calls = framed_calls();
    let mut return_probes = Vec::new();
    for frame in probed_returns {
        let function = if *frame == Caller { calls.inner } else { calls.outer };
        return_probes.push(uprobe_at(function, true)?.without(flag::DISABLED).open(Target::SELF)?);
    }
    let address = if matches!(place, Entry) { calls.inner } else { calls.within_inner };
    let attr = uprobe_at(address, false)?.period(1).sample(sample::CALLCHAIN);
    let event = attr.with(flag::EXCLUDE_CALLCHAIN_KERNEL).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    event.during(framed_calls)?;
    let chain = ring.samples()?.pop().and_then(|it| it.callchain).context("no sample came")?;
    let callers = chain.strip_prefix(&[USER_CONTEXT, address]);
    let name = |frame: &u64| match calls.returns.iter().position(|it| it == frame) {
        Some(0) => Caller,
        Some(_) => CallersCaller,
        None => Foreign,
    };
    Ok(callers.context("the chain does not start at the probe")?.iter().map(name).collect())
}

/// A kprobe is hit once for each of the task's calls while it is enabled.
#[pmu_case(kprobes)]
#[test_case(false => 4; "entry")]
#[test_case(true => 4; "return")]
fn kprobe_hits(at_return: bool) -> Result<u64> {
    let event = kprobe(at_return)?.open(Target::SELF)?;
    event.during(|| workload::enter_kernel(CALLS as u64))?;
    workload::enter_kernel(1);
    Ok(event.count()?)
}

/// TEXT_POKE records tell how the kernel's code changes: what a kprobe writes when it comes, it
/// takes back when it goes.
#[pmu_case(kprobes, x86)]
#[test_case(=> Holds)]
fn text_poke_records() -> Result<Holds> {
    let event = tracker(flag::TEXT_POKE).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    let probe = kprobe(false)?.open(Target::SELF)?;
    let coming = fields_of(ring.drain()?);
    drop(probe);
    let going = fields_of(ring.drain()?);
    let is_undone = |poke: &ring::Body| match poke.clone() {
        ring::Body::TextPoke { address, old, new } => {
            old != new && going.contains(&ring::Body::TextPoke { address, old: new, new: old })
        }
        _ => false,
    };
    ensure!(coming.iter().any(is_undone), "nothing of {coming:x?} is undone in {going:x?}");
    Ok(Holds)
}
