//! The parts of the core that only a hardware PMU reaches: competition for counters, interrupts and
//! throttling.

use crate::support::hardware::*;
use crate::support::rig::*;
use crate::support::sigio::*;
use harness::prelude::*;
use nix::poll::PollFlags;
use ring::Ring;
use workload::spin;

/// Beside a pinned exclusive event, a counter waits, a pinned one fails, and a software event is
/// not affected.
#[pmu_case(idle_pmu)]
#[test_case(cycles() => Waits; "flexible")]
#[test_case(cycles().with(flag::PINNED) => EndOfFile; "pinned")]
#[test_case(tracker(0).config(software::TASK_CLOCK).read_format(format::TIMES) => Runs; "software")]
fn beside_exclusive(attr: Attr) -> Result<Fate> {
    let _owner = monopolise(Target::SELF)?;
    fate(&attr.open(Target::SELF)?)
}

/// A pinned event that failed stays so when the PMU comes free, until it is enabled again.
#[pmu_case(idle_pmu)]
#[test_case(false => EndOfFile; "left alone")]
#[test_case(true => Runs; "enabled again")]
fn pinned_after_failure(enable: bool) -> Result<Fate> {
    let owner = monopolise(Target::SELF)?;
    let loser = cycles().with(flag::PINNED).open(Target::SELF)?;
    ensure!(fate(&loser)? == EndOfFile, "the second pinned event did not fail");
    drop(owner);
    if enable {
        loser.enable(Scope::One)?;
    }
    fate(&loser)
}

/// A pinned event that failed polls as an error.
#[pmu_case(idle_pmu)]
#[test_case(=> PollFlags::POLLERR.since("pinned-pollerr", PollFlags::POLLHUP))]
fn pinned_failure_poll() -> Result<PollFlags> {
    let _owner = monopolise(Target::SELF)?;
    let loser = cycles().with(flag::PINNED).open(Target::SELF)?;
    ensure!(fate(&loser)? == EndOfFile, "the second pinned event did not fail");
    Ok(loser.poll(PollFlags::POLLIN, 0)?)
}

/// With O_ASYNC, a pinned event that fails says so with POLL_ERR.
#[pmu_case(idle_pmu)]
#[test_case(=> Other(4).since("pinned-pollerr", NoSignal))]
fn pinned_failure_signal() -> Result<Sigio> {
    let _owner = monopolise(Target::SELF)?;
    let loser = cycles().with(flag::PINNED | flag::DISABLED).open(Target::SELF)?;
    first_sigio(&loser, || Ok(loser.enable(Scope::One)?))
}

/// Two exclusive events take turns: each runs, and together for no longer than they were enabled.
#[pmu_case(idle_pmu)]
#[test_case(=> Holds)]
fn exclusive_events_rotate() -> Result<Holds> {
    const MANY_ROTATIONS_NS: u64 = 1_000_000_000;
    pin()?;
    let exclusive = cycles().with(flag::EXCLUSIVE);
    let (first, second) = (exclusive.open(Target::SELF)?, exclusive.open(Target::SELF)?);
    while matches!(second.read()?.times(), (..MANY_ROTATIONS_NS, 0)) {
        spin(WORK);
    }
    // The first is enabled before the second and read after it, so its time spans both.
    let ((_, second_ran), (enabled, first_ran)) = (second.read()?.times(), first.read()?.times());
    if first_ran + second_ran == 0 {
        return Err(counter_taken("neither event ran"));
    }
    let in_turns = first_ran > 0 && second_ran > 0 && first_ran + second_ran <= enabled;
    ensure!(in_turns, "in {enabled} ns the events ran for {first_ran} and {second_ran}");
    Ok(Holds)
}

/// Software and hardware events share a group in either order, and count only while their leader is
/// enabled.
#[pmu_case(counts_cycles)]
#[test_case(faults(), cycles() => Holds; "software leader")]
#[test_case(cycles(), faults() => Holds; "hardware leader")]
fn mixed_group(leader: Attr, sibling: Attr) -> Result<Holds> {
    const FAULTS: u64 = 5;
    pin()?;
    let faults_at = usize::from(leader.kind != kind::SOFTWARE);
    let leader = leader
        .with(flag::DISABLED)
        .read_format(format::GROUP | format::TIMES)
        .open(Target::SELF)?;
    let _sibling = sibling.without(flag::DISABLED).open_in(&leader)?;
    fault(&leader, FAULTS as usize)?;
    undisturbed_count(&leader)?;
    let counts: Vec<u64> = leader.read()?.values.iter().map(|value| value.count).collect();
    ensure!(
        counts.len() == 2 && counts[faults_at] == FAULTS && !counts.contains(&0),
        "the counts are {counts:?}"
    );
    Ok(Holds)
}

/// A running group of software events moves to the core PMU when a counter joins it, and every
/// member counts on.
#[pmu_case(counts_cycles)]
#[test_case(=> Holds)]
fn running_group_gains_counter() -> Result<Holds> {
    const FAULTS: u64 = 50;
    pin()?;
    let running = faults().without(flag::DISABLED);
    let leader = running.read_format(format::GROUP | format::TIMES).open(Target::SELF)?;
    let (_software, hardware) = (running.open_in(&leader)?, cycles().open_in(&leader)?);
    let before = leader.read()?;
    touch_fresh_pages(FAULTS as usize)?;
    let after = leader.read()?;
    undisturbed_count(&hardware)?;
    let gains: Vec<u64> = after
        .values
        .iter()
        .zip(&before.values)
        .map(|(after, before)| after.count - before.count)
        .collect();
    ensure!(
        matches!(gains[..], [first, second, cycles] if cycles > 0 && first >= FAULTS && first == second),
        "the members gained {gains:?}"
    );
    Ok(Holds)
}

fn amd(host: &Host) -> Gate {
    let cause =
        "only on the AMD models does a second interrupt come soon enough to show the defect";
    require(host.cpu.vendor() == Vendor::Amd, cause, use_the_lab("zen4"))
}

/// The last interrupt that REFRESH allows sends POLL_HUP.
///
/// A kernel that leaves the counter running loses that only if it overflows again before the signal
/// is sent.
#[pmu_case(counts_cycles, pmu_interrupt)]
#[test_case(PERIOD, USER_ONLY => PollHup; "long period")]
#[test_case(2, 0 => PollHup.since("refresh-poll-hup", PollIn).needs(disposable).needs(kernel_access).needs(no_skid).needs(amd); "overflowing at once")]
fn interrupt_signal(period: u64, exclude: u64) -> Result<Sigio> {
    pin()?;
    let event = cycles()
        .without(USER_ONLY)
        .with(exclude | flag::DISABLED)
        .period(period)
        .open(Target::SELF)?;
    first_sigio(&event, || {
        event.refresh(1)?;
        spin(10 * WORK);
        undisturbed_count(&event).map(drop)
    })
}

/// Whose time an inherited event's time enabled includes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Included {
    ParentAndChild,
    ParentOnly,
}
use Included::*;

/// A child's time enabled is added to its parent's at exit, even if the child's event was waiting
/// for a counter.
///
/// The event's time grows by the parent's own as well. Two readings of the parent's clock lie
/// inside the event's and two outside, which bounds that share however long the parent is held up.
#[pmu_case(disposable, system_wide, idle_pmu)]
#[test_case(=> ParentAndChild.since("child-time-enabled", ParentOnly).since("child-time-enabled-again", ParentOnly))]
fn time_of_waiting_child() -> Result<Included> {
    let _owner = monopolise(Target::cpu(pin()?))?;
    // While all of a task's events are inherited, the kernel may swap the parent's with the
    // child's.
    let _not_inherited = cycles().with(flag::DISABLED).open(Target::SELF)?;
    let waiting = cycles().with(flag::INHERIT).open(Target::SELF)?;
    let mut child = held_child(|| {
        spin(50 * WORK);
        Ok(())
    })?;
    let clock = tracker(0).read_format(format::TIMES);
    let (parent_clock, child_clock) =
        (clock.open(Target::SELF)?, clock.open(Target::task(child.pid()))?);
    let enabled = |event: &Event| event.read().map(|reading| reading.times().0);

    let (outer_start, event_start, inner_start) =
        (enabled(&parent_clock)?, enabled(&waiting)?, enabled(&parent_clock)?);
    let child_start = enabled(&child_clock)?;
    release(&mut child)?;
    let (inner_end, event_end, outer_end) =
        (enabled(&parent_clock)?, enabled(&waiting)?, enabled(&parent_clock)?);
    ensure!(waiting.read()?.running == Some(0), "the event ran beside an exclusive one");

    let (gained, half_of_child) =
        (event_end - event_start, (enabled(&child_clock)? - child_start) / 2);
    if gained > outer_end - outer_start + half_of_child {
        Ok(ParentAndChild)
    } else if gained < inner_end - inner_start + half_of_child {
        Ok(ParentOnly)
    } else {
        Err(inconclusive("the parent was held up for too long to tell its time from the child's"))
    }
}

/// The period that a sample reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reported {
    JustEnded,
    AboutToStart,
}
use Reported::*;

/// A pass elsewhere would say that the fix is there.
fn had_the_defect(host: &Host) -> Gate {
    let cause = "the row needs Intel's or POWER's interrupt handler, which had the defect";
    require(
        matches!(host.cpu.vendor(), Vendor::Intel | Vendor::Power),
        cause,
        use_the_lab("snowridge"),
    )
}

fn never_had_the_defect(host: &Host) -> Gate {
    let is_such = host.cpu.has_flag("perfmon_v2") || arm64(host).is_ok();
    require(
        is_such,
        "the row needs Arm's interrupt handler, or AMD's newer one",
        use_the_lab("zen4"),
    )
}

/// In frequency mode, a sample reports the period that has just ended.
///
/// Lowering the frequency makes the periods grow steeply, which tells each from the next.
#[pmu_case(disposable, no_skid, counts_cycles, pmu_interrupt, sample_rate(from_hertz))]
#[test_case(20_000, 500 => JustEnded.since("last-period-order", AboutToStart).needs(had_the_defect); "growing")]
#[test_case(10_000, 400 => JustEnded.needs(never_had_the_defect); "growing under another handler")]
fn period_in_frequency_mode(from_hertz: u64, to_hertz: u64) -> Result<Reported> {
    pin()?;
    let attr =
        cycles().with(flag::DISABLED).frequency(from_hertz).sample(sample::PERIOD | sample::READ);
    let event = attr.open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    event.set_period(to_hertz)?;
    // A period can be judged only once the next has ended too, and the last ones are millions of
    // cycles long.
    event.during(|| spin(8 * WORK))?;
    let mut counts = vec![0];
    let mut periods = Vec::new();
    for sample in ring.samples()? {
        counts.push(sample.reading.context("a sample has no count")?.count());
        periods.push(sample.period.context("a sample has no period")?);
    }
    let gaps: Vec<u64> = counts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let mut answers = Vec::new();
    for (period, around) in periods.iter().zip(gaps.windows(2)) {
        let (ended, next) = (around[0], around[1]);
        let are_distinct = ended >= 10 * workload::SPIN_TURN && next >= 2 * ended;
        if are_distinct {
            answers.push(if period.abs_diff(ended) < period.abs_diff(next) {
                JustEnded
            } else {
                AboutToStart
            });
        }
    }
    answers.dedup();
    match answers[..] {
        [only] => Ok(only),
        _ => bail!(
            "no clear answer from the periods {periods:?} and the counts between samples, {gaps:?}"
        ),
    }
}

/// RESET also clears what a running counter holds and nobody has read yet. The result is whether it
/// did.
#[pmu_case(counts_cycles)]
#[whether("the reset cleared the counter")]
#[test_case(=> true)]
fn reset_of_running_counter() -> Result<bool> {
    pin()?;
    let event = cycles().with(flag::PINNED).open(Target::SELF)?;
    spin(WORK);
    let of_one_loop = undisturbed_count(&event)?;
    spin(4 * WORK);
    event.reset(Scope::One)?;
    Ok(undisturbed_count(&event)? < of_one_loop)
}

/// Who hands out the counts of a group that is running.
#[derive(Clone, Copy)]
enum Source {
    Read,
    SampleOfLeader,
    SampleOfSibling,
}
use Source::*;

/// A counter's count in its group's reading is up to date, though the group never stops. The result
/// is the loops, of three, across which it grew.
#[pmu_case(counts_cycles)]
#[test_case(Read => 3)]
#[test_case(SampleOfLeader => 3)]
#[test_case(SampleOfSibling => 3)]
fn counter_in_running_group(source: Source) -> Result<usize> {
    let (_, pages, whole_group) = (pin()?, workload::Pages::new(4)?, format::GROUP | format::TIMES);
    let sampler =
        fault_sampler().without(flag::DISABLED).sample(sample::READ).read_format(whole_group);
    let members = [sampler, cycles().read_format(whole_group)];
    let (of_sampler, of_counter) = if matches!(source, SampleOfSibling) { (1, 0) } else { (0, 1) };
    let leader = members[of_sampler].with(flag::PINNED).open(Target::SELF)?;
    let sibling = members[of_counter].open_in(&leader)?;
    let (mut ring, mut readings) = (Ring::map([&leader, &sibling][of_sampler])?, Vec::new());
    for page in 0..pages.count() {
        spin(WORK);
        pages.touch(page..page + 1);
        if matches!(source, Read) {
            readings.extend(leader.try_read()?);
        }
    }
    undisturbed_count(&leader)?;
    if !matches!(source, Read) {
        let ours = ring
            .samples()?
            .into_iter()
            .filter(|sample| sample.addr.is_some_and(|at| pages.contains(at)));
        readings.extend(ours.filter_map(|sample| sample.reading));
    }
    let counts: Vec<u64> =
        readings.iter().filter_map(|read| Some(read.values.get(of_counter)?.count)).collect();
    Ok(counts.windows(2).filter(|pair| pair[1] > pair[0]).count())
}

fn no_branch_records(host: &Host) -> Gate {
    x86(host)?;
    let has_them = host.core_pmu().is_ok_and(|pmu| pmu.read("caps/branches").is_some());
    require(!has_them, "the core PMU records branches", use_the_lab("zen3"))
}

/// A core PMU that records no branches refuses to sample them, and does not give empty stacks.
#[pmu_case(counts_cycles, pmu_interrupt, no_branch_records)]
#[test_case(=> Refused(EOPNOTSUPP))]
fn branch_stack_without_records() -> Result<Answer> {
    let sampling = cycles().with(flag::DISABLED).period(PERIOD);
    open_beside(
        sampling,
        sampling.sample(sample::BRANCH_STACK).branch_sample_type(branch::ANY),
        Target::SELF,
    )
}
