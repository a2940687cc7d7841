//! More events than counters: who waits, who goes first, and what the times say.

use crate::support::hardware::*;
use crate::support::rig::*;
use crate::support::time::*;
use harness::prelude::*;
use ring::{Mode, Ring};
use workload::spin;

/// Time for any number of rotations that a row needs.
const MANY_ROTATIONS: u64 = 2000 * MS;

#[derive(Clone, Copy)]
enum Whom {
    Task,
    TaskOnCpu,
    Cpu,
}
use Whom::*;

impl Whom {
    /// Pins the row too.
    fn target(self) -> Result<Target> {
        let cpu = pin()?;
        Ok(match self {
            Task => Target::SELF,
            TaskOnCpu => Target { pid: 0, cpu: cpu as i32 },
            Cpu => Target::cpu(cpu),
        })
    }
}

/// An event's count and times, or how far they have moved.
#[derive(Debug)]
struct Progress {
    count: u64,
    enabled: u64,
    running: u64,
}

impl Progress {
    fn of(event: &Event) -> Result<Self> {
        let reading = event.read()?;
        let (enabled, running) = reading.times();
        Ok(Self { count: reading.count(), enabled, running })
    }

    fn until_now(&self, event: &Event) -> Result<Self> {
        let now = Self::of(event)?;
        let is_forward =
            now.count >= self.count && now.enabled >= self.enabled && now.running >= self.running;
        ensure!(is_forward, "an event went back from {self:?} to {now:?}");
        Ok(Self {
            count: now.count - self.count,
            enabled: now.enabled - self.enabled,
            running: now.running - self.running,
        })
    }
}

/// With two events too many, each gets turns, and a count scaled by its times estimates the truth.
/// The result is in per cent.
#[pmu_case(counts_cycles)]
#[test_case(Task => punctual_or(host, 95..=105, 75..=133))]
#[test_case(TaskOnCpu => punctual_or(host, 95..=105, 75..=133))]
#[test_case(Cpu => punctual_or(host, 95..=105, 75..=133).needs(system_wide).needs(disposable))]
fn scaled_counts(whom: Whom) -> Result<u64> {
    let (target, watch) = (whom.target()?, Stopwatch::start()?);
    let (count, _alone) = (capacity(target)? + 1, matches!(whom, Cpu).then(Alone::start));
    let truth = cycles().with(flag::PINNED).open(target)?;
    let events = (0..count).map(|_| cycles().open(target)).collect::<Result<Vec<_>, _>>()?;
    // The events were opened one after another, so all are measured from here.
    let true_start = undisturbed_count(&truth)?;
    let starts = events.iter().map(Progress::of).collect::<Result<Vec<_>>>()?;
    let progress = || {
        events
            .iter()
            .zip(&starts)
            .map(|(event, start)| start.until_now(event))
            .collect::<Result<Vec<_>>>()
    };
    let has_run_and_waited =
        |made: &Progress| made.running >= 5 * MS && made.enabled >= made.running + MS;
    let is_fair = watch.work_until(MANY_ROTATIONS, || {
        // Scaling assumes steady work. Reading is kernel time, which these events do not count, so
        // it is kept rare.
        watch.work(10 * MS)?;
        Ok(progress()?.iter().all(has_run_and_waited))
    })?;
    let (true_count, made) = (undisturbed_count(&truth)?.saturating_sub(true_start), progress()?);
    if made.iter().all(|made| made.running == 0) {
        return Err(counter_taken("no event ran"));
    }
    ensure!(is_fair, "not every event has both run and waited: {made:?}");
    let scaled =
        |made: &Progress| (made.count as f64 * made.enabled as f64 / made.running as f64) as u64;
    let mut estimates: Vec<u64> = made.iter().map(scaled).collect();
    estimates.sort_unstable();
    Ok(percent(estimates[estimates.len() / 2], true_count))
}

/// A group goes on the PMU whole or not at all. One that has no room waits, and holds up no other
/// event for good.
#[pmu_case(idle_pmu)]
#[test_case(=> Holds)]
fn group_without_room() -> Result<Holds> {
    check_group_without_room(Task)
}

/// So it is with events that are bound to a CPU, among which the kernel looks for the next turn in
/// another way.
#[pmu_case(idle_pmu)]
#[test_case(TaskOnCpu => Holds)]
#[test_case(Cpu => Holds.needs(system_wide).needs(disposable))]
fn bound_group_without_room(whom: Whom) -> Result<Holds> {
    check_group_without_room(whom)
}

fn check_group_without_room(whom: Whom) -> Result<Holds> {
    let (target, watch) = (whom.target()?, Stopwatch::start()?);
    let size = capacity(target)?;
    if size < 2 {
        return Err(inconclusive("the PMU counts cycles on only one counter"));
    }
    let pinned = cycles().with(flag::PINNED).open(target)?;
    let leader =
        cycles().with(flag::DISABLED).read_format(format::GROUP | format::TIMES).open(target)?;
    let siblings = (1..size).map(|_| cycles().open_in(&leader)).collect::<Result<Vec<_>, _>>()?;
    leader.enable(Scope::One)?;
    let small = cycles().open(target)?;
    let small_ran = watch.work_until(MANY_ROTATIONS, || Ok(small.count()? > 0))?;
    undisturbed_count(&pinned)?;
    let group = leader.read()?;
    ensure!(
        group.running == Some(0) && group.values.iter().all(|value| value.count == 0),
        "the group ran: {group:?}"
    );
    ensure!(group.enabled > Some(0), "the group was not even enabled");
    if !small_ran {
        // If the event runs as soon as the group has gone, it was the group that held it up.
        drop((siblings, leader));
        leave_the_cpu()?;
        spin(WORK);
        ensure!(small.count()? == 0, "an event had no turn until the group before it was closed");
        return Err(counter_taken("an event behind the group never ran"));
    }
    drop((pinned, small));
    if !watch.work_until(MANY_ROTATIONS / 10, || {
        Ok(leader.read()?.values.iter().all(|value| value.count > 0))
    })? {
        return Err(counter_taken("the group did not run on a PMU that the row had left"));
    }
    Ok(Holds)
}

/// A pinned event that comes later takes a counter from flexible ones, and keeps it when its task
/// has slept.
#[pmu_case(idle_pmu)]
#[test_case(Task, Task => Runs)]
#[test_case(Cpu, Task => Runs.needs(system_wide).needs(disposable))]
#[test_case(Task, Cpu => Runs.needs(system_wide).needs(disposable))]
fn pinned_before_flexible(flexible: Whom, pinned: Whom) -> Result<Fate> {
    let (flexible, pinned) = (flexible.target()?, pinned.target()?);
    undisturbed_count(&cycles().with(flag::PINNED).open(pinned).inspect(|_| spin(WORK))?)?;
    let _crowd =
        (0..capacity(flexible)?).map(|_| cycles().open(flexible)).collect::<Result<Vec<_>, _>>()?;
    let event = cycles().with(flag::PINNED).open(pinned)?;
    leave_the_cpu()?;
    fate(&event)
}

/// A CPU's pinned event goes before a task's, even one that was there first.
#[pmu_case(disposable, system_wide, idle_pmu)]
#[test_case(=> EndOfFile)]
fn cpu_before_task() -> Result<Fate> {
    let first = monopolise(Target::SELF)?;
    let _second = monopolise(Cpu.target()?)?;
    fate(&first)
}

/// A task's pinned events get the PMU in the order of their opening, whether they are bound to a
/// CPU or not.
#[pmu_case(idle_pmu)]
#[test_case(Task, TaskOnCpu => (Runs, EndOfFile))]
#[test_case(TaskOnCpu, Task => (Runs, EndOfFile))]
fn pinned_in_order(first: Whom, second: Whom) -> Result<(Fate, Fate)> {
    let first = monopolise(first.target()?)?;
    let second = cycles().with(flag::PINNED | flag::EXCLUSIVE).open(second.target()?)?;
    let fates = (fate(&first)?, fate(&second)?);
    if fates == (EndOfFile, EndOfFile) {
        Err(counter_taken("both events failed"))
    } else {
        Ok(fates)
    }
}

/// An exclusive event waits while another runs, and has the PMU to itself in its turn.
#[pmu_case(idle_pmu)]
#[test_case(=> Holds)]
fn exclusive_beside_ordinary() -> Result<Holds> {
    let (_, watch) = (pin()?, Stopwatch::start()?);
    let (ordinary, exclusive) =
        (cycles().open(Target::SELF)?, cycles().with(flag::EXCLUSIVE).open(Target::SELF)?);
    if !watch.work_until(MANY_ROTATIONS / 10, || Ok(exclusive.read()?.running > Some(MS)))? {
        return Err(counter_taken("the exclusive event never ran"));
    }
    let ((_, exclusive_ran), (enabled, ordinary_ran)) =
        (exclusive.read()?.times(), ordinary.read()?.times());
    ensure!(
        exclusive_ran + ordinary_ran <= enabled,
        "in {enabled} ns the events ran for {exclusive_ran} and {ordinary_ran}"
    );
    Ok(Holds)
}

/// The first page of an event that waits has no counter, but its time enabled goes on. The result
/// is both.
#[pmu_case(idle_pmu)]
#[whether("the time enabled goes on; first comes the index")]
#[test_case(true => (0, true).since("waiting-page-time", (0, false)); "leader")]
#[test_case(false => (0, true).since("waiting-page-time", (0, false)); "sibling")]
fn page_of_waiting_event(of_leader: bool) -> Result<(u32, bool)> {
    let (_owner, watch) = (monopolise(Target::SELF)?, Stopwatch::start()?);
    let leader = cycles().open(Target::SELF)?;
    let sibling = tracker(0).open_in(&leader)?;
    let rings =
        [Ring::map_pages(&leader, 0, Mode::Keep)?, Ring::map_pages(&sibling, 0, Mode::Keep)?];
    let ring = &rings[usize::from(!of_leader)];
    let before = ring.user_times().enabled;
    watch.work(MS)?;
    leave_the_cpu()?;
    let times = ring.user_times();
    ensure!(times.running == 0, "the event ran beside an exclusive one");
    Ok((ring.user_page().index, times.enabled >= before + MS))
}

fn interval_file() -> Result<String> {
    Ok(format!("{}/{}/perf_event_mux_interval_ms", host::path::PMUS, the_core_pmu()?.name))
}

/// `perf_event_mux_interval_ms` is how long a turn lasts. The result is one whole turn, in
/// milliseconds.
#[pmu_case(disposable, root, idle_pmu, fine_timers)]
#[test_case(25 => punctual_or(host, 24..=26, 21..=29))]
fn multiplexing_interval(millis: u64) -> Result<u64> {
    let _interval = SysfsSetting::new(&interval_file()?, &millis.to_string())?;
    ensure!(
        host::current().read(&interval_file()?) == Some(millis.to_string()),
        "the file does not read back"
    );
    let (target, watch) = (Cpu.target()?, Stopwatch::start()?);
    let _alone = Alone::start();
    let exclusive = cycles().with(flag::EXCLUSIVE);
    let (_first, second) = (exclusive.open(target)?, exclusive.open(target)?);
    let mut last = 0;
    let has_had_a_turn = || {
        let (before, (_, running)) = (last, second.read()?.times());
        last = running;
        Ok(running > 0 && running == before)
    };
    if !watch.work_until(10 * millis * MS, has_had_a_turn)? && last == 0 {
        return Err(counter_taken("the second event never ran"));
    }
    Ok((last + MS / 2) / MS)
}

/// An interval is at least a millisecond.
#[pmu_case(disposable, root, core_pmu)]
#[uses(NoEvent)]
#[whether("the interval is taken")]
#[test_case("0" => false)]
#[test_case("1" => true)]
#[test_case("soon" => false)]
fn sysfs_multiplexing_interval(text: &'static str) -> Result<bool> {
    Ok(SysfsSetting::new(&interval_file()?, text).is_ok())
}
