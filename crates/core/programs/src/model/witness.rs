//! What each task did besides its steps' own work, by the word of its meters.
//!
//! A task faults on its own code, and is preempted. Such things widen the upper bounds.

use player::{Meters, Transcript};
use steps::{Action, TaskName};

/// A stretch of one task's life: a step of its own, or all the time between two of those.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stretch {
    /// Tells it from the task's other stretches.
    pub id: usize,
    pub used: Meters,
}

/// For each step, the stretch that each task is in.
pub type Stretches = Vec<[Stretch; TaskName::MOST]>;

pub fn stretches(transcript: &Transcript) -> Stretches {
    let (outcomes, unlimited) = (&transcript.outcomes, 1 << 50);
    let unmetered =
        Meters { wall: unlimited, cpu: unlimited, faults: unlimited, switches: unlimited };
    let mut all =
        vec![[Stretch { id: usize::MAX, used: unmetered }; TaskName::MOST]; outcomes.len()];
    // For each task, the step from which it has been waiting, and its meters then.
    let mut waiting = [(0, Meters::default()); TaskName::MOST];
    for (index, (step, outcome)) in transcript.steps.iter().zip(outcomes).enumerate() {
        let task = step.task.index();
        let (since, then) = waiting[task];
        for during in &mut all[since..index] {
            during[task] = Stretch { id: 2 * index, used: outcome.before.since(then) };
        }
        let mut used = outcome.after.since(outcome.before);
        if !matches!(step.action, Action::Sleep { .. }) {
            // The scheduler may give the next task the time by which a call put off its preemption.
            used.cpu = used.wall;
        }
        if step.action == Action::Exit {
            // A task cannot read its meters at its very end.
            let next = outcomes.get(index + 1).map(|next| next.before.since(outcome.before));
            let wall = next.map_or(unlimited, |used| used.wall);
            used = Meters { wall, cpu: wall, faults: 32, switches: unlimited };
        }
        all[index][task] = Stretch { id: 2 * index + 1, used };
        waiting[task] = (index + 1, outcome.after);
        if let Action::Fork { child } | Action::Thread { child } = step.action {
            waiting[child.index()] =
                (index, Meters { wall: outcome.before.wall, ..Meters::default() });
        }
    }
    all
}
