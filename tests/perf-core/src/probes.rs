//! Kprobes and uprobes, and the records of the code that they rewrite.

use crate::support::rig::*;
use crate::support::tracing::*;
use harness::prelude::*;
use ring::{Body, Ring};
use std::hint::black_box;

const CALLS: usize = 4;

/// A uprobe is hit once a call while it is enabled. The result is the count, and how many samples
/// are at the function.
#[pmu_case(own_task, root, uprobes, x86)]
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
    let is_undone = |poke: &Body| match poke.clone() {
        Body::TextPoke { address, old, new } => {
            old != new && going.contains(&Body::TextPoke { address, old: new, new: old })
        }
        _ => false,
    };
    ensure!(coming.iter().any(is_undone), "nothing of {coming:x?} is undone in {going:x?}");
    Ok(Holds)
}
