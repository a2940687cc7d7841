//! The reference model. It follows a transcript step by step, and holds each value to a rule.
//!
//! It knows bounds rather than values. A lower bound comes from the steps' own work, and an upper
//! bound adds what the [`witness`] saw. Where the documents are silent, a thing is
//! [`bounds::Sure::Maybe`], and only the upper bound grows.

mod answers;
mod bounds;
mod changes;
mod counting;
mod lives;
mod observations;
mod overflows;
mod readings;
mod records;
mod samples;
mod side_band;
mod state;
mod suspects;
mod wakeups;
mod witness;
mod world;

use crate::{Check, Machine, Place, Rule, Violation, Wanted};
use nix::errno::Errno;
pub use observations::Observation;
use player::{Detail, Ending, Transcript};
pub use samples::offset_of;
use steps::Action;
use world::World;

/// What the rules make of a transcript.
pub struct Judgement {
    pub violations: Vec<Violation>,
    /// How many values were held to a rule.
    pub checks: u64,
    /// If they were asked for, the checks that held and that a reproducer could make.
    pub held: Vec<Violation>,
}

/// The errno of a fork that failed for no want of memory or processes, and so because of an event.
pub fn refused_fork(transcript: &Transcript) -> Option<Errno> {
    match (transcript.ending, transcript.steps.get(transcript.outcomes.len())?.action) {
        (Ending::Denied(Errno::EAGAIN | Errno::ENOMEM | Errno::ENOSPC), _) => None,
        (Ending::Denied(errno), Action::Fork { .. }) => Some(errno),
        _ => None,
    }
}

pub fn judge(machine: &Machine, transcript: &Transcript, keeps_held: bool) -> Judgement {
    let mut world = World::new(machine, transcript);
    world.held = keeps_held.then(Vec::new);
    follow(&mut world);
    Judgement {
        violations: world.violations,
        checks: world.checks,
        held: world.held.unwrap_or_default(),
    }
}

/// The values by which two kernels' transcripts of one program are compared.
pub fn observe(machine: &Machine, transcript: &Transcript) -> Vec<Observation> {
    let mut world = World::new(machine, transcript);
    world.observations =
        Some(vec![["its end".into(), "end".into(), format!("{:?}", transcript.ending)]]);
    follow(&mut world);
    world.observations.unwrap_or_default()
}

fn follow(world: &mut World) {
    let transcript = world.transcript;
    for (index, outcome) in transcript.outcomes.iter().enumerate() {
        world.step = index;
        world.allow_for_noise();
        world.count_work();
        if !matches!(outcome.detail, Detail::Skipped) {
            world.observe_step();
            world.check_answer();
            if outcome.answer.is_ok() {
                world.check_reading();
                world.check_page();
                world.check_records();
                world.check_poll();
                world.check_signals();
                world.expect_side_band();
            }
            world.apply_change();
        }
        world.advance_cast();
        world.note_crowding();
        // The change came in the middle of the step, so the noise counts on both sides of it.
        world.allow_for_noise();
        // An event ends last, since one exec may both enable and close it. Its end may let others
        // run.
        if world.release_events() {
            world.note_crowding();
            world.allow_for_noise();
        }
    }
    world.step = transcript.outcomes.len();
    if let Some(errno) = refused_fork(transcript) {
        let (what, wanted) = ("the answer".into(), Wanted::Errno(vec![0]));
        world.report(
            Rule::Answer,
            None,
            Check { step: world.step, what, place: Place::Errno, wanted },
            errno as u64,
        );
    }
    if let ending @ (Ending::Died | Ending::Stuck) = transcript.ending {
        let check = Check {
            step: transcript.outcomes.len(),
            what: "the task".into(),
            place: Place::Elsewhere,
            wanted: Wanted::Described("at its next step".into()),
        };
        let seen = if ending == Ending::Died { "dead" } else { "stuck" };
        let (rule, seen) = (Rule::Survives, seen.into());
        world.violations.push(Violation { rule, check, value: 0, seen, suspects: Vec::new() });
    }
}
