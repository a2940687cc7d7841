//! What a program can do next. A move that does not fit the moment gives `None`.

use crate::generate::draft::{Draft, Opened};
use crate::generate::theme::Feature::{self, *};
use crate::source::Source;
use os::process::privilege::CAP_PERFMON;
use steps::abi::flag;
use steps::{Action, EventName, Request, Subject, TaskName, WORD_COUNT};

type Move = fn(&mut Draft) -> Option<()>;

/// Each move, with its weight and the feature that it needs.
pub const MOVES: &[(u32, Option<Feature>, Move)] = &[
    (8, None, |draft| draft.open()),
    (20, Some(Crowd), |draft| draft.open()),
    (26, None, work),
    (14, None, read),
    (12, None, switch),
    (2, None, reset),
    (2, None, close),
    (7, None, drain),
    (3, None, page),
    (12, None, hand_over),
    (4, Some(Crowd), take_turns),
    (4, Some(Periods), period),
    (6, Some(Refresh), refresh),
    (14, Some(SideBand), change_task),
    (3, Some(SharedRings), redirect),
    (4, Some(RingModes), pause),
    (2, Some(RingModes), remap),
    (10, Some(Polling), poll),
    (8, Some(Signals), signals),
    (6, Some(Traps), signals),
    (3, Some(Watchpoints), modify),
    (2, Some(Tracepoints), filter),
    (4, Some(Bpf), attach),
    (5, Some(Fork), |draft| start_task(draft, false)),
    (5, Some(Threads), |draft| start_task(draft, true)),
    (3, Some(OtherTasks), |draft| start_task(draft, false)),
    (4, None, exit),
    (3, Some(Exec), exec),
    (6, Some(Migration), migrate),
    (3, Some(Descriptors), pass_descriptor),
    (4, Some(Prctl), prctl),
    (10, Some(Cgroups), join),
    (8, Some(Privilege), drop_privilege),
    (3, Some(Hotplug), hotplug),
];

/// Work that one of the events counts.
pub fn work(draft: &mut Draft) -> Option<()> {
    let sources: Vec<Source> = draft.living().map(|event| event.source).collect();
    let source = draft.pick(&sources).filter(|_| draft.chance(85));
    work_for(draft, source)
}

/// Uses an event again after a change to it, since that is when most defects show.
fn follow_up(draft: &mut Draft, event: EventName) -> Option<()> {
    let Opened { source, mapped_by, listener, .. } = draft.event(event).clone();
    draft.chance(60).then(|| work_for(draft, Some(source)))??;
    if listener == Some(draft.actor) && draft.chance(50) {
        draft.push(Action::Signals { event })?;
    }
    if mapped_by == Some(draft.process()) && draft.chance(40) {
        draft.push(Action::Drain { event })?;
    }
    draft.chance(60).then(|| draft.push(Action::Read { event }))?
}

fn work_for(draft: &mut Draft, source: Option<Source>) -> Option<()> {
    let is_long = draft.maybe(RingModes, 30);
    let times = if is_long { draft.rng.u32(30..120) } else { draft.rng.u32(1..14) };
    let action = match source {
        Some(Source::Faults) => Action::Fault { pages: times },
        Some(Source::Watchpoint { word, .. }) => {
            let word = if draft.chance(85) { word } else { draft.rng.u8(..WORD_COUNT) };
            draft.one_of([
                Action::Store { word, times },
                Action::Store { word, times },
                Action::Load { word, times },
            ])
        }
        Some(Source::Tracepoint | Source::Probe) => {
            Action::Call { argument: draft.rng.u32(1..3), times }
        }
        Some(Source::Other) if draft.chance(30) => Action::Call { argument: 1, times: 3000 },
        Some(source) if source.is_hardware() => {
            Action::Spin { instructions: 32 * draft.rng.u64(2000..30_000) }
        }
        Some(Source::Nothing) if draft.has(SideBand) => return change_task(draft),
        Some(Source::Migrations) if draft.has(Migration) => return migrate(draft),
        Some(Source::Switches) => Action::Sleep { micros: 300 },
        _ if draft.chance(35) => Action::Sleep { micros: draft.one_of([300, 3000]) },
        _ => Action::Burn { micros: draft.one_of([300, 1500]) },
    };
    draft.push(action)
}

fn take_turns(draft: &mut Draft) -> Option<()> {
    let ticks = draft.living().count() as u64 + 3;
    let micros = (ticks * draft.machine.tick / 750) as u32;
    let is_first =
        !draft.steps.iter().any(|step| matches!(step.action, Action::Burn { micros: 10_000.. }));
    (is_first && draft.living().count() > draft.machine.counters)
        .then(|| draft.push(Action::Burn { micros }))?
}

fn read(draft: &mut Draft) -> Option<()> {
    let event = draft.held(|_| true)?.name;
    draft.push(Action::Read { event })
}

fn switch(draft: &mut Draft) -> Option<()> {
    let (event, group, enables) = (draft.held(|_| true)?.name, draft.chance(30), draft.chance(60));
    draft.push(if enables {
        Action::Enable { event, group }
    } else {
        Action::Disable { event, group }
    })?;
    follow_up(draft, event)
}

fn reset(draft: &mut Draft) -> Option<()> {
    let (event, group) = (draft.held(|_| true)?.name, draft.chance(30));
    draft.push(Action::Reset { event, group })?;
    follow_up(draft, event)
}

fn prctl(draft: &mut Draft) -> Option<()> {
    let enable = draft.chance(55);
    draft.push(Action::Prctl { enable })
}

fn close(draft: &mut Draft) -> Option<()> {
    let (event, process) = (draft.held(|_| true)?.name, draft.process());
    draft.event(event).holders.retain(|(holder, _)| *holder != process);
    draft.push(Action::Close { event })
}

fn drain(draft: &mut Draft) -> Option<()> {
    let event = draft.mapped()?.name;
    draft.push(Action::Drain { event })
}

fn page(draft: &mut Draft) -> Option<()> {
    let event = draft.mapped()?.name;
    draft.push(Action::Page { event })
}

fn hand_over(draft: &mut Draft) -> Option<()> {
    let tasks: Vec<TaskName> = draft.cast.alive().collect();
    draft.actor = draft.pick(&tasks)?;
    Some(())
}

fn is_plain_sampler(event: &Opened) -> bool {
    event.request.attr.period != 0
        && !event.request.attr.has(flag::FREQ)
        && event.source != Source::Other
}

fn period(draft: &mut Draft) -> Option<()> {
    // A profiler tunes only an event that is sure to be on its task.
    let event =
        draft.held(|it| is_plain_sampler(it) && !it.request.attr.has(flag::REMOVE_ON_EXEC))?;
    let period = draft.draw_period(event.source);
    draft.event(event.name).request.attr.period = period;
    draft.push(Action::Period { event: event.name, period })?;
    follow_up(draft, event.name)
}

/// Some kernels hang when a clock runs out, and some stop counting when a cgroup's event does.
fn refresh(draft: &mut Draft) -> Option<()> {
    let is_safe = |it: &Opened| {
        it.source != Source::Clock
            && it.source != Source::Switches
            && !matches!(it.subject, Subject::Cgroup(_))
    };
    let siblings: Vec<_> = draft.events.iter().filter_map(|event| event.leader).collect();
    let event = draft
        .held(|it| {
            is_plain_sampler(it)
                && is_safe(it)
                && it.leader.is_none()
                && !siblings.contains(&it.name)
        })?
        .name;
    let overflows = draft.rng.i32(1..4);
    draft.event(event).is_settled = true;
    draft.push(Action::Refresh { event, overflows })?;
    let source = draft.event(event).source;
    work_for(draft, Some(source))?;
    let again = draft.one_of([
        Action::Refresh { event, overflows },
        Action::Enable { event, group: false },
        Action::Read { event },
    ]);
    draft.push(again)?;
    follow_up(draft, event)
}

fn change_task(draft: &mut Draft) -> Option<()> {
    let (executable, shared, letters) = (draft.chance(60), draft.chance(30), draft.rng.u8(1..16));
    let may_unshare = draft.machine.is_root && draft.machine.is_disposable && draft.chance(10);
    let action = draft.one_of([Action::Rename { letters }, Action::MapFile { executable, shared }]);
    draft.push(if may_unshare { Action::Unshare } else { action })
}

fn redirect(draft: &mut Draft) -> Option<()> {
    let event = draft.held(|it| it.mapped_by.is_none() && it.source != Source::Other)?.name;
    let to = draft
        .held(|it| it.mapped_by.is_some() && it.source != Source::Other)
        .map(|it| it.name)
        .filter(|_| draft.chance(75));
    draft.event(event).is_redirected = to.is_some();
    draft.push(Action::SetOutput { event, to })?;
    follow_up(draft, event)
}

fn pause(draft: &mut Draft) -> Option<()> {
    let event = draft.held(|it| it.mapped_by.is_some() || it.is_redirected)?.name;
    draft.push(Action::Pause { event, resume: false })?;
    work(draft)?;
    draft.chance(85).then(|| draft.push(Action::Pause { event, resume: true }))?
}

fn remap(draft: &mut Draft) -> Option<()> {
    let event = draft.mapped()?.name;
    draft.push(Action::Drain { event })?;
    draft.push(Action::Unmap { event })?;
    draft.event(event).mapped_by = None;
    work(draft)?;
    draft.held(|it| it.name == event)?;
    draft.give_ring(event)
}

fn poll(draft: &mut Draft) -> Option<()> {
    use nix::libc::{POLLIN, POLLRDNORM};
    let has_news =
        |it: &Opened| it.mapped_by.is_some() || it.is_settled || it.request.attr.has(flag::PINNED);
    let (event, events) =
        (draft.held(has_news)?.name, draft.one_of([POLLIN, POLLIN, POLLIN, POLLIN | POLLRDNORM]));
    if draft.event(event).request.attr.has(flag::PINNED) {
        draft.push(Action::Read { event })?;
    }
    draft.push(Action::Poll { event, events, millis: 0 })
}

fn signals(draft: &mut Draft) -> Option<()> {
    let actor = Some(draft.actor);
    let event = draft.held(|it| it.listener == actor || it.request.attr.has(flag::SIGTRAP))?.name;
    draft.push(Action::Signals { event })
}

fn modify(draft: &mut Draft) -> Option<()> {
    let Opened { name: event, request, .. } =
        draft.held(|it| it.source.is_watchpoint() && !it.request.attr.has(flag::ENABLE_ON_EXEC))?;
    let attr = draft
        .watch(request.attr)
        .without(flag::DISABLED)
        .with(draft.some_bits(&[flag::DISABLED], 20));
    let request = Request { attr, ..request };
    (draft.event(event).request, draft.event(event).source) = (request, Source::of(&request));
    draft.push(Action::Modify { event, request })?;
    follow_up(draft, event)
}

fn filter(draft: &mut Draft) -> Option<()> {
    let (event, argument) =
        (draft.held(|it| it.source == Source::Tracepoint)?.name, draft.rng.u32(1..3));
    draft.push(Action::Filter { event, argument })?;
    follow_up(draft, event)
}

fn attach(draft: &mut Draft) -> Option<()> {
    let event = draft
        .held(|it| it.source.is_tracing() || it.source == Source::Faults && is_plain_sampler(it))?;
    let returns = draft.one_of([0, 1, 1]);
    draft.push(Action::Attach { event: event.name, returns })?;
    (event.source == Source::Tracepoint).then(|| draft.push(Action::Query { event: event.name }))?
}

/// Groups of the present task take no more members.
fn settle_groups(draft: &mut Draft) {
    let own = Subject::Task(draft.actor);
    for event in draft.events.iter_mut().filter(|event| event.subject == own) {
        event.is_settled = true;
    }
}

fn start_task(draft: &mut Draft, is_thread: bool) -> Option<()> {
    let (child, process) = (draft.cast.unborn().filter(|child| child.0 < 4)?, draft.process());
    draft.push(if is_thread { Action::Thread { child } } else { Action::Fork { child } })?;
    let own = Subject::Task(draft.actor);
    for event in &mut draft.events {
        event.is_settled |= event.subject == own && event.request.attr.has(flag::INHERIT);
        let held = event.holders.iter().find(|(holder, _)| *holder == process && !is_thread);
        event.holders.extend(held.map(|(_, cloexec)| (child, *cloexec)));
    }
    draft.dropped.extend(draft.dropped.contains(&process).then_some(child));
    if draft.chance(60) {
        draft.actor = child;
    }
    Some(())
}

/// The present process loses its rings, and some or all of its descriptors.
fn leave_process(draft: &mut Draft, process: TaskName, keeps_some: bool) {
    for event in &mut draft.events {
        event.mapped_by.take_if(|mapper| *mapper == process);
        event.holders.retain(|(holder, cloexec)| *holder != process || keeps_some && !cloexec);
    }
}

fn exit(draft: &mut Draft) -> Option<()> {
    let (task, process) = (draft.actor, draft.process());
    (task != TaskName(0)).then(|| draft.push(Action::Exit))??;
    settle_groups(draft);
    if task == process {
        leave_process(draft, process, false);
    }
    hand_over(draft)
}

fn exec(draft: &mut Draft) -> Option<()> {
    let execs = draft.steps.iter().filter(|step| step.action == Action::Exec).count();
    (execs < 2 && (draft.mapped().is_none() || draft.chance(25)))
        .then(|| draft.push(Action::Exec))??;
    settle_groups(draft);
    leave_process(draft, draft.process(), true);
    Some(())
}

fn migrate(draft: &mut Draft) -> Option<()> {
    let cpu = 1 - draft.cast.cpu(draft.actor)?;
    draft.push(Action::Move { cpu })
}

/// Duplicates a descriptor, or sends it to another task, which may then be the only one to have it.
fn pass_descriptor(draft: &mut Draft) -> Option<()> {
    let (event, sender) = (draft.held(|_| true)?.name, draft.process());
    if draft.chance(30) {
        draft.push(Action::Dup { event })?;
    } else {
        draft.push(Action::Send { event })?;
        if draft.chance(60) {
            draft.event(event).holders.retain(|(holder, _)| *holder != sender);
            draft.push(Action::Close { event })?;
            work(draft)?;
        }
        hand_over(draft)?;
        draft.push(Action::Receive)?;
    }
    let process = draft.process();
    draft.event(event).holders.retain(|(holder, _)| *holder != process);
    draft.event(event).holders.push((process, false));
    Some(())
}

fn join(draft: &mut Draft) -> Option<()> {
    let cgroup = draft.one_of([None, Some(0), Some(0), Some(1), Some(1)]);
    draft.push(Action::Join { cgroup })
}

fn drop_privilege(draft: &mut Draft) -> Option<()> {
    let process = draft.process();
    if draft.dropped.contains(&process) {
        return draft.open();
    }
    let (name, value) = ("perf_event_paranoid".parse().ok()?, draft.one_of([-1, 0, 1, 2, 2, 2]));
    draft.push(Action::Sysctl { name, value })?;
    let capabilities = draft.one_of([0, 0, 0, CAP_PERFMON]);
    draft.push(Action::Drop { capabilities })?;
    draft.dropped.push(process);
    draft.open()?;
    Some(())
}

fn hotplug(draft: &mut Draft) -> Option<()> {
    let is_first = !draft.steps.iter().any(|step| matches!(step.action, Action::Online { .. }));
    match draft.cast.offline() {
        Some(cpu) => draft.push(Action::Online { cpu }),
        None => is_first.then(|| draft.push(Action::Offline { cpu: 1 }))?,
    }
}

/// Looks at all that there is to see at the end.
pub fn look_at_everything(draft: &mut Draft) {
    for event in draft.events.clone() {
        let name = event.name;
        let holder = event.holders.first().map(|(holder, _)| *holder);
        let has_traps = event.request.attr.has(flag::SIGTRAP);
        let looks = [
            (
                event.mapped_by.filter(|_| draft.has(Polling)),
                Action::Poll { event: name, events: nix::libc::POLLIN, millis: 0 },
            ),
            (event.listener.or(holder.filter(|_| has_traps)), Action::Signals { event: name }),
            (event.mapped_by, Action::Drain { event: name }),
            (holder, Action::Read { event: name }),
        ];
        for (task, action) in looks {
            if let Some(task) = task {
                draft.actor = task;
                draft.push(action);
            }
        }
    }
}
