//! Chooses, among a row's steps, those that lead to what it judges.

use harness::{Answer, Claim};
use os::trace::{Entry, Step};

/// What a reproducer does.
pub struct Plot {
    pub claim: Claim,
    /// The steps that prepare. Each must go as it did for the row.
    pub setup: Vec<Step>,
    /// The step that the claim is about.
    pub checked_call: Step,
    /// How many samples the row took afterwards.
    pub samples: usize,
    /// The offset and the mask of the raw bits that it looked for in them.
    pub raw_bits: Option<(usize, u64)>,
}

fn is_call(step: &Step) -> bool {
    matches!(step, Step::Open { .. } | Step::Ioctl { .. } | Step::Map { .. })
}

/// The event that a step is about.
pub fn descriptor(step: &Step) -> Option<i32> {
    match step {
        Step::Open { outcome, .. } => outcome.as_ref().ok().map(|fd| *fd as i32),
        Step::Ioctl { fd, .. }
        | Step::Map { fd, .. }
        | Step::Poll { fd, .. }
        | Step::Read { fd, .. }
        | Step::Close { fd } => Some(*fd),
        _ => None,
    }
}

/// Where the step is that `claim` is about.
fn checked_call(claim: &Claim, steps: &[Step]) -> Option<usize> {
    let last = |is_wanted: fn(&Step) -> bool| steps.iter().rposition(is_wanted);
    match claim {
        Claim::Answer(_) => steps[..last(|step| *step == Step::Judged)?].iter().rposition(is_call),
        Claim::Poll(_) => last(|step| matches!(step, Step::Poll { .. })),
        Claim::Text(_) => last(|step| matches!(step, Step::Sysfs { .. })),
        _ => {
            last(|step| matches!(step, Step::Ioctl { request, .. } if request.ends_with("REFRESH")))
        }
    }
}

/// Whether the row returned just what that step gave. If it worked its result out, a reproducer
/// would check another thing.
fn is_returned_as_it_is(step: &Step, returned: &str) -> bool {
    match step {
        Step::Ioctl { request, .. }
            if request.ends_with("REFRESH") && returned.starts_with(char::is_lowercase) =>
        {
            true
        }
        Step::Open { outcome, .. } | Step::Ioctl { outcome, .. } | Step::Map { outcome, .. } => {
            match outcome {
                Ok(_) => returned == format!("{:?}", Answer::Accepted),
                Err(errno) => returned == format!("Refused({errno})"),
            }
        }
        Step::Poll { revents, .. } => {
            returned == format!("{:?}", nix::poll::PollFlags::from_bits_retain(*revents))
        }
        Step::Sysfs { text, .. } => {
            returned == format!("{:?}", text.as_deref().unwrap_or("absent"))
        }
        _ => false,
    }
}

/// Leaves out events that were closed again, which were controls and rehearsals. The twin, closed
/// last of all, stays.
fn without_closed_events(steps: Vec<Step>) -> Vec<Step> {
    let twin_closed_at = steps.len().saturating_sub(1);
    let mut kept: Vec<Step> = Vec::new();
    for (index, step) in steps.into_iter().enumerate() {
        match step {
            Step::Close { fd } if index != twin_closed_at => {
                kept.retain(|earlier| descriptor(earlier) != Some(fd))
            }
            Step::Pin { .. } if kept.contains(&step) => {}
            Step::Judged | Step::Read { .. } | Step::Record { .. } | Step::Sysfs { .. } => {}
            step => kept.push(step),
        }
    }
    kept
}

impl Plot {
    /// The error completes the sentence "It ...".
    pub fn of(claim: Option<&Claim>, entries: Vec<Entry>) -> Result<Self, String> {
        let claim = claim.ok_or(
            "judges something other than a call's answer, a poll, a sysfs file, or the periods or \
             raw bits of samples",
        )?;
        let (pids, mut steps): (Vec<u32>, Vec<Step>) =
            entries.into_iter().map(|entry| (entry.pid, entry.step)).unzip();
        let Some(Step::Returned(returned)) = steps.last().cloned() else {
            return Err("did not run to its end".into());
        };
        if let Some(Step::Other(what)) = steps.iter().find(|step| matches!(step, Step::Other(_))) {
            return Err(what.clone());
        }
        let raw_bits = steps.iter().rev().find_map(|step| match step {
            Step::RawBits { offset, mask, is_seen } if returned == is_seen.to_string() => {
                Some((*offset, *mask))
            }
            _ => None,
        });
        let is_judged = |at: &usize| match claim {
            Claim::RawBits(_) => raw_bits.is_some(),
            _ => is_returned_as_it_is(&steps[*at], &returned),
        };
        let at = checked_call(claim, &steps).filter(is_judged);
        let at = at.ok_or("works its result out from more than one step")?;
        // A child that does all the work, with fewer privileges say, can be the program itself.
        if (0..at).any(|earlier| pids[earlier] != pids[at] && is_call(&steps[earlier])) {
            return Err("makes its calls in more than one process".into());
        }
        let samples = steps[at..]
            .iter()
            .filter(|step| matches!(step, Step::Record { is_sample: true, .. }))
            .count();
        let checked_call = steps.remove(at);
        steps.truncate(at);
        Ok(Self {
            claim: claim.clone(),
            setup: without_closed_events(steps),
            checked_call,
            samples,
            raw_bits,
        })
    }
}
