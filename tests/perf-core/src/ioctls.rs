//! The ioctls. Those on groups and on breakpoints are with their topics.

use crate::support::rig::*;
use crate::support::time::{MS, Stopwatch};
use harness::prelude::*;
use nix::libc::CLOCK_MONOTONIC;
use ring::{Body, Mode, Ring};
use std::fs::File;
use std::os::fd::AsRawFd;

#[derive(Clone, Copy)]
enum Step {
    /// Takes this many faults between ENABLE and DISABLE.
    Count(usize),
    /// Takes this many faults outside them.
    Miss(usize),
    Enable,
    Disable,
    Reset,
}
use Step::*;

/// An event counts between ENABLE and DISABLE, which do not nest, and RESET zeroes the count.
#[pmu_case(own_task)]
#[test_case(&[Miss(4), Count(3)] => 3; "starts at enable")]
#[test_case(&[Count(3), Miss(4)] => 3; "stops at disable")]
#[test_case(&[Count(3), Count(4)] => 7; "accumulates")]
#[test_case(&[Count(3), Reset, Count(4)] => 4; "restarts at reset")]
#[test_case(&[Count(3), Disable, Disable, Count(4)] => 7; "disable does not nest")]
#[test_case(&[Enable, Enable, Disable, Reset, Miss(4), Count(3)] => 3; "enable does not nest")]
fn switching(steps: &'static [Step]) -> Result<u64> {
    let event = faults().open(Target::SELF)?;
    for step in steps {
        match *step {
            Count(count) => drop(fault(&event, count)?),
            Miss(count) => touch_fresh_pages(count)?,
            Enable => event.enable(Scope::One)?,
            Disable => event.disable(Scope::One)?,
            Reset => event.reset(Scope::One)?,
        }
    }
    Ok(event.count()?)
}

/// RESET leaves the times as they are.
#[pmu_case(own_task)]
#[test_case(=> Holds)]
fn reset_keeps_times() -> Result<Holds> {
    let event = faults().read_format(format::TIMES).open(Target::SELF)?;
    fault(&event, 3)?;
    let before = event.read()?;
    event.reset(Scope::One)?;
    let after = event.read()?;
    ensure!(
        before.enabled > Some(0) && after.times() == before.times(),
        "{before:?} became {after:?}"
    );
    Ok(Holds)
}

/// REFRESH enables an event for that many overflows, after which it disables itself.
#[pmu_case(own_task)]
#[test_case(&[1] => 1)]
#[test_case(&[3] => 3)]
#[test_case(&[2, 3] => 5; "twice")]
fn refresh(budgets: &'static [i32]) -> Result<usize> {
    const MORE_THAN_ANY_BUDGET: usize = 10;
    let event = fault_sampler().open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    for overflows in budgets {
        event.refresh(*overflows)?;
        touch_fresh_pages(MORE_THAN_ANY_BUDGET)?;
        // A CPU that cannot interrupt itself disables the event only at the next tick or switch.
        leave_the_cpu()?;
    }
    Ok(ring.samples()?.len())
}

/// Overflows from before the first REFRESH do not count against it. The result is the samples that
/// it then allows.
#[pmu_case(own_task)]
#[test_case(3 => 3)]
fn refresh_after_free_run(overflows: i32) -> Result<usize> {
    let event = fault_sampler().open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    fault(&event, 2)?;
    ensure!(ring.samples()?.len() == 2, "the event did not sample before");
    event.refresh(overflows)?;
    touch_fresh_pages(10)?;
    Ok(ring.samples()?.len())
}

/// With `PREEMPT_RT` that was once left to a thread, which a real-time task keeps waiting.
fn disabled_at_once(host: &Host) -> harness::Expect<bool> {
    if is_realtime(host) {
        false.since(harness::fix!("rt-pending-disable"), true)
    } else {
        false.into_expect()
    }
}

/// An event whose REFRESH has run out is disabled without waiting for its task to sleep. The result
/// is whether its time goes on.
#[pmu_case(own_task)]
#[whether("its time enabled goes on")]
#[test_case(=> disabled_at_once(host))]
fn enabled_after_refresh() -> Result<bool> {
    let (watch, tick) = (Stopwatch::start()?, 1000 * MS / ticks_per_second()?);
    // A context switch would disable the event too, and hide that nothing else does.
    without_preemption(|| {
        let _alone = Alone::start();
        let event = fault_sampler().read_format(format::TIMES).open(Target::SELF)?;
        event.refresh(1)?;
        touch_fresh_pages(2)?;
        ensure!(event.count()? > 0, "the event counted nothing");
        let time_stands_still = || {
            let before = event.read()?.enabled;
            watch.work(MS / 20)?;
            Ok(event.read()?.enabled == before)
        };
        // A CPU that cannot interrupt itself does it at the next tick. Those that have `PREEMPT_RT`
        // can, and there a tick may wake a thread that outranks the row.
        if is_realtime(host::current()) {
            return Ok(!(time_stands_still()? || time_stands_still()?));
        }
        Ok(!watch.work_until(2 * tick, time_stands_still)?)
    })
}

/// REFRESH is for sampling events that are not inherited.
#[pmu_case(own_task)]
#[test_case(dummy() => Refused(EINVAL); "counting")]
#[test_case(dummy().period(1).with(flag::INHERIT) => Refused(EINVAL); "inherited")]
fn refresh_misuse(attr: Attr) -> Result<Answer> {
    let (twin, event) = (dummy().period(1).open(Target::SELF)?, attr.open(Target::SELF)?);
    Answer::beside(twin.refresh(1), || event.refresh(1))
}

/// After PERIOD, the new period starts afresh. The result is which of twelve faults were sampled.
#[pmu_case(own_task)]
#[test_case(2, 5 => vec![5, 10]; "longer")]
#[test_case(1000, 4 => vec![4, 8, 12]; "shorter")]
fn set_period(old: u64, new: u64) -> Result<Vec<usize>> {
    let event = fault_sampler().period(old).open(Target::SELF)?;
    fault(&event, 1)?;
    event.set_period(new)?;
    sampled_faults(&event)
}

/// PERIOD takes a positive signed number, and cannot make a counting event sample.
#[pmu_case(own_task)]
#[test_case(1, 0 => Refused(EINVAL); "zero")]
#[test_case(1, i64::MAX as u64 => Accepted; "largest")]
#[test_case(1, 1 << 63 => Refused(EINVAL); "top bit")]
#[test_case(0, 2 => Refused(EINVAL); "counting")]
fn set_period_limit(old: u64, new: u64) -> Result<Answer> {
    let (twin, event) =
        (dummy().period(1).open(Target::SELF)?, dummy().period(old).open(Target::SELF)?);
    Answer::beside(twin.set_period(2), || event.set_period(new))
}

/// In frequency mode PERIOD sets the frequency, up to `perf_event_max_sample_rate`.
#[pmu_case(procfs, own_task)]
#[test_case(0 => Accepted; "at the limit")]
#[test_case(1 => Refused(EINVAL); "over the limit")]
fn set_frequency_limit(excess: u64) -> Result<Answer> {
    let event = dummy().frequency(1).open(Target::SELF)?;
    at_rate_limit(|limit| Answer::beside(event.set_period(1), || event.set_period(limit + excess)))
}

/// Each event has an id of its own, which is not used again once the event is closed.
#[pmu_case(own_task)]
#[test_case(=> 4)]
fn distinct_ids() -> Result<usize> {
    let ids = (0..4).map(|_| dummy().open(Target::SELF)?.id());
    Ok(ids.collect::<Result<std::collections::BTreeSet<_>, _>>()?.len())
}

/// SET_OUTPUT sends an event's records to another's ring, until it is called with -1.
#[pmu_case(own_task)]
#[test_case(false => vec![1, 2]; "redirected")]
#[test_case(true => vec![1]; "detached again")]
fn set_output(detach: bool) -> Result<Vec<usize>> {
    let (owner, guest) = (tracker(0).open(Target::SELF)?, tracker(flag::COMM).open(Target::SELF)?);
    let mut ring = Ring::map(&owner)?;
    rename([0])?;
    guest.set_output(owner.as_raw_fd())?;
    rename([1])?;
    if detach {
        guest.set_output(-1)?;
    }
    rename([2])?;
    names(&ring.drain()?)
}

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Unmapped,
    OtherClock,
    Backward,
    OtherCpu,
    OtherTask,
    Itself,
    AlreadyMapped,
    NotAnEvent,
}
use Output::*;

/// SET_OUTPUT needs another event's ring with the same task, CPU, clock and direction, and no ring
/// of one's own.
#[pmu_case(own_task)]
#[test_case(Unmapped => Refused(EINVAL))]
#[test_case(OtherClock => Refused(EINVAL))]
#[test_case(Backward => Refused(EINVAL))]
#[test_case(OtherCpu => Refused(EINVAL))]
#[test_case(OtherTask => Refused(EINVAL))]
#[test_case(Itself => Refused(EINVAL))]
#[test_case(AlreadyMapped => Refused(EINVAL))]
#[test_case(NotAnEvent => Refused(EBADF))]
fn set_output_misuse(output: Output) -> Result<Answer> {
    let (child, file) = (held_child(|| Ok(()))?, File::open("/dev/null")?);
    let plain = || dummy().open(Target::SELF);
    let (proper, twin, event) = (plain()?, plain()?, plain()?);
    let other = match output {
        OtherClock => dummy().clock(CLOCK_MONOTONIC).open(Target::SELF)?,
        Backward => dummy().with(flag::WRITE_BACKWARD).open(Target::SELF)?,
        OtherCpu => dummy().open(pinned_self()?)?,
        OtherTask => dummy().open(Target::task(child.pid()))?,
        _ => plain()?,
    };
    let map_if =
        |wanted: bool, event| wanted.then(|| Ring::map_pages(event, 1, Mode::Keep)).transpose();
    let _rings = [
        map_if(true, &proper)?,
        map_if(output != Unmapped, &other)?,
        map_if(output == AlreadyMapped, &event)?,
    ];
    let descriptor = match output {
        Itself => event.as_raw_fd(),
        NotAnEvent => file.as_raw_fd(),
        _ => other.as_raw_fd(),
    };
    Answer::beside(twin.set_output(proper.as_raw_fd()), || event.set_output(descriptor))
}

/// A paused ring drops records, and says how many once it is resumed.
#[pmu_case(own_task)]
#[test_case(3 => (3, vec![0, 4]))]
fn pause_output(dropped: usize) -> Result<(u64, Vec<usize>)> {
    let event = tracker(flag::COMM).open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    rename([0])?;
    event.pause_output(true)?;
    rename(1..=dropped)?;
    event.pause_output(false)?;
    rename([dropped + 1])?;
    let records = ring.drain()?;
    let [before, ring::Record { body: Body::Lost { count, .. }, .. }, after] = &records[..] else {
        bail!("expected a LOST record between two others, but saw {records:?}");
    };
    Ok((*count, names(&[before.clone(), after.clone()])?))
}

/// PAUSE_OUTPUT needs a ring with room for records.
#[pmu_case(own_task)]
#[test_case(None => Refused(EINVAL); "no ring")]
#[test_case(Some(0) => Refused(EINVAL); "no data pages")]
fn pause_output_misuse(data_pages: Option<usize>) -> Result<Answer> {
    let (twin, event) = (dummy().open(Target::SELF)?, dummy().open(Target::SELF)?);
    let _twin_ring = Ring::map(&twin)?;
    let _ring = data_pages.map(|pages| Ring::map_pages(&event, pages, Mode::Keep)).transpose()?;
    Answer::beside(twin.pause_output(true), || event.pause_output(true))
}

/// `prctl` switches the events that the caller has opened, whomever they measure, and not those of
/// others on the caller.
#[pmu_case(own_task)]
#[test_case(=> (3, 0))]
fn prctl_switching() -> Result<(usize, usize)> {
    let (ours, theirs) = (workload::Pages::new(7)?, workload::Pages::new(3)?);
    let mut worker = crate::support::worker::Worker::start(|_| {
        event::switch_own_events(true)?;
        theirs.touch(0..3);
        Ok(())
    })?;
    let (on_us, on_child) =
        (fault_sampler().open(Target::SELF)?, fault_sampler().open(Target::task(worker.pid()))?);
    let (mut our_ring, mut their_ring) = (Ring::map(&on_us)?, Ring::map(&on_child)?);
    worker.ask(0)?;
    event::switch_own_events(true)?;
    ours.touch(0..3);
    event::switch_own_events(false)?;
    ours.touch(3..7);
    Ok((hits(&our_ring.samples()?, &ours), hits(&their_ring.samples()?, &theirs)))
}

/// An event's fdinfo tells its type and its config words, as it was opened.
#[pmu_case(own_task, procfs)]
#[test_case(=> Some("1 0x1 0x2 0x3".to_owned()).since("fdinfo", None))]
fn fdinfo() -> Result<Option<String>> {
    let event = dummy().config(software::TASK_CLOCK).config1(2).config2(3).open(Target::SELF)?;
    let text = fdinfo_of(&event)?;
    let value = |name| fdinfo_value(&text, &format!("perf_event_attr.{name}"));
    let values: Option<Vec<String>> =
        ["type", "config", "config1", "config2"].into_iter().map(value).collect();
    Ok(values.map(|values| values.join(" ")))
}

/// An event's fdinfo tells the type of the PMU that took it, which for page faults is the software
/// PMU.
#[pmu_case(own_task, procfs)]
#[test_case(=> Some(kind::SOFTWARE.to_string()).since("fdinfo", None))]
fn fdinfo_pmu_type() -> Result<Option<String>> {
    let event = faults().open(Target::SELF)?;
    Ok(fdinfo_value(&fdinfo_of(&event)?, "pmu_type"))
}

fn fdinfo_of(event: &Event) -> Result<String> {
    Ok(std::fs::read_to_string(format!("/proc/self/fdinfo/{}", event.as_raw_fd()))?)
}

fn fdinfo_value(text: &str, name: &str) -> Option<String> {
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim().to_owned())
}
