//! Chooses, among a row's steps, those that lead to what it judges.

use harness::{Answer, Claim};
use host::Host;
use os::trace::{Entry, Seen};
use programs::c::Plot;
use programs::{Check, Place, Wanted, offset_of};
use steps::abi::{kind, sample};
use steps::{Action, Attr, EventName, Pmu, Request, Step, TaskName};

/// One step of a row, in which events are still named by their descriptors.
#[derive(Clone)]
struct Taken {
    pid: u32,
    action: Action,
    seen: Seen,
    /// The row judges its answer.
    is_judged: bool,
}

fn is_call(taken: &Taken) -> bool {
    matches!(taken.seen, Seen::Answer(_))
}

/// The step that a claim is about, and what must hold of it.
fn check_of(
    claim: &Claim,
    steps: &[Taken],
    returned: &Seen,
    raw_bits: Option<(usize, u64)>,
) -> Option<(usize, Place, Wanted)> {
    let last = |is_wanted: &dyn Fn(&Taken) -> bool| steps.iter().rposition(is_wanted);
    // If the row worked its result out, a reproducer would check another thing.
    let gave_the_result = |at: &usize| match (&steps[*at].seen, returned) {
        (Seen::Answer(Ok(_)), Seen::Answer(Ok(_))) => true,
        (seen, returned) => seen == returned,
    };
    let awaited = || {
        let at = last(&|it| matches!(it.action, Action::Await { .. }))?;
        let attr = steps[..at].iter().rev().find_map(|it| match it.action {
            Action::Open { event, request, .. } if Some(event) == steps[at].action.event() => {
                Some(request.attr)
            }
            _ => None,
        });
        attr.filter(|attr| attr.samples(sample::PERIOD))
            .map(|attr: Attr| (at, attr, offset_of(&attr, sample::PERIOD)))
    };
    Some(match claim {
        Claim::Answer(answer) => {
            let errno = if let Answer::Refused(errno) = answer { *errno as i32 } else { 0 };
            (
                last(&|it| it.is_judged).filter(gave_the_result)?,
                Place::Errno,
                Wanted::Errno(vec![errno]),
            )
        }
        Claim::Poll(flags) => {
            let at =
                last(&|it| matches!(it.action, Action::Poll { .. })).filter(gave_the_result)?;
            (at, Place::Revents, Wanted::Bits { mask: 0xffff, bits: flags.bits() as u64 })
        }
        Claim::Text(text) => {
            let at =
                last(&|it| matches!(it.action, Action::Sysfs { .. })).filter(gave_the_result)?;
            (at, Place::Text, Wanted::Text(Some(text.clone())))
        }
        Claim::Periods(range) => {
            let (at, _, offset) = awaited()?;
            (at, Place::Periods { offset }, Wanted::Between(*range.start(), *range.end()))
        }
        Claim::RawBits(has_bits) => {
            // The raw data follows the period and its own size.
            let (at, _, period) =
                awaited().filter(|(_, attr, _)| !attr.samples(sample::READ | sample::CALLCHAIN))?;
            let (offset, mask) = raw_bits?;
            (
                at,
                Place::AnyBits { offset: period + 12 + offset, mask },
                Wanted::exactly((*has_bits).into()),
            )
        }
    })
}

/// Leaves out events that were closed again, which were controls and rehearsals. The twin, closed
/// last of all, stays.
fn without_closed_events(steps: &[Taken]) -> Vec<Taken> {
    let mut kept: Vec<Taken> = Vec::new();
    for (index, taken) in steps.iter().enumerate() {
        let has_events = kept.iter().any(|it| matches!(it.action, Action::Open { .. }));
        match taken.action {
            Action::Close { event } if index + 1 != steps.len() => {
                kept.retain(|earlier| !earlier.action.events().contains(&Some(event)));
            }
            Action::Move { .. } if kept.iter().any(|earlier| earlier.action == taken.action) => {}
            Action::Open { .. } if !matches!(taken.seen, Seen::Answer(Ok(_))) => {}
            Action::Spin { .. } | Action::Fault { .. } if !has_events => {}
            Action::Read { .. } | Action::Sysfs { .. } => {}
            _ => kept.push(taken.clone()),
        }
    }
    kept
}

/// The request as any boot of this machine can make it.
fn portable(request: Request, host: &Host) -> Result<Request, String> {
    let pmu =
        host.pmus.iter().find(|pmu| pmu.kind == request.attr.kind).map(|pmu| pmu.name.as_str());
    match (request.attr.kind, pmu) {
        (kind::TRACEPOINT, _) => Err("names a tracepoint by a number of this boot's".into()),
        (_, Some("breakpoint" | "kprobe" | "uprobe")) if request.attr.config1 != 0 => {
            Err("puts an address of its own into the attr".into())
        }
        (kind::HARDWARE..=kind::BREAKPOINT, _) | (_, None) => Ok(request),
        (_, Some(name)) => Ok(Request::on(Pmu::Named(name.parse()?), request.attr)),
    }
}

/// Names the events in the order in which they are opened.
fn as_program(taken: &[Taken], host: &Host) -> Result<Vec<Step>, String> {
    let (mut descriptors, mut steps) = (Vec::<EventName>::new(), Vec::new());
    for mut action in taken.iter().map(|taken| taken.action) {
        let is_open = matches!(action, Action::Open { .. });
        if let Action::Open { request, .. } | Action::Modify { request, .. } = &mut action {
            *request = portable(*request, host)?;
        }
        let [mut own, other] = action.events_mut();
        let opened = own.take_if(|_| is_open);
        for name in [own, other].into_iter().flatten() {
            name.0 = descriptors
                .iter()
                .rposition(|fd| fd == name)
                .ok_or("passes a descriptor that is no event")? as u8;
        }
        if let Some(name) = opened {
            descriptors.push(*name);
            name.0 = descriptors.len() as u8 - 1;
        }
        steps.push(Step { task: TaskName(0), action });
    }
    Ok(steps)
}

/// The error completes the sentence "It ...".
pub fn of(
    claim: Option<&Claim>,
    entries: Vec<Entry>,
    host: &Host,
    head: Vec<String>,
) -> Result<Plot, String> {
    let claim = claim.ok_or(
        "judges something other than a call's answer, a poll, a sysfs file, or the periods or raw \
         bits of samples",
    )?;
    let Some(Entry::Returned(returned)) = entries.last().cloned() else {
        return Err("did not run to its end".into());
    };
    let (mut steps, mut raw_bits) = (Vec::<Taken>::new(), None);
    for entry in entries {
        match entry {
            Entry::Step { pid, action, seen } => {
                let step: Step = action
                    .parse()
                    .map_err(|why| format!("takes a step that no program can: {why}"))?;
                steps.push(Taken { pid, action: step.action, seen, is_judged: false });
            }
            Entry::Judged => steps
                .iter_mut()
                .rfind(|it| is_call(it))
                .into_iter()
                .for_each(|it| it.is_judged = true),
            Entry::RawBits { offset, mask, seen } if seen == returned => {
                raw_bits = Some((offset, mask))
            }
            Entry::Other(what) => return Err(what),
            _ => {}
        }
    }
    let (at, place, wanted) = check_of(claim, &steps, &returned, raw_bits)
        .ok_or("works its result out from more than one step")?;
    // A child that does all the work, with fewer privileges say, can be the program itself.
    if steps[..at].iter().any(|earlier| earlier.pid != steps[at].pid && is_call(earlier)) {
        return Err("makes its calls in more than one process".into());
    }
    let mut taken = without_closed_events(&steps[..at]);
    taken.push(steps[at].clone());
    if let Action::Await { event, .. } = steps[at].action {
        taken.push(Taken { action: Action::Drain { event }, ..steps[at].clone() });
    }
    let what = if matches!(place, Place::AnyBits { .. }) {
        "whether some sample has the bits"
    } else {
        "revents"
    };
    Ok(Plot {
        head,
        steps: as_program(&taken, host)?,
        successes: taken.iter().map(|it| Some(!matches!(it.seen, Seen::Answer(Err(_))))).collect(),
        cpus: Vec::new(),
        check: Check { step: taken.len() - 1, what: what.into(), place, wanted },
    })
}
