//! Makes a program from a seed. It uses the interface as a profiler would: this is no fuzzer of bad
//! input.

mod attrs;
mod draft;
mod moves;
mod opening;
mod theme;
#[cfg(test)]
mod vocabulary;

use crate::Machine;
use draft::Draft;
use fastrand::Rng;
use steps::{Attr, Cast, Program, TaskName};
pub use theme::{Feature, Theme};

/// A program has about so many steps.
const STEPS: usize = 40;

/// The program with this number. It is the same wherever the machine's facts and `salt` are.
pub fn program(machine: &Machine, theme: &Theme, salt: &str, seed: u64) -> Program {
    // Each theme and each of the lab's machines has programs of its own.
    let own =
        salt.bytes().chain(theme.always.iter().chain(theme.often).map(|feature| *feature as u8));
    let mut rng = Rng::with_seed(
        own.fold(seed, |mixed, byte| Rng::with_seed(mixed ^ u64::from(byte)).u64(..)),
    );
    let mut features = theme.always.to_vec();
    features.extend(theme.often.iter().filter(|_| rng.bool()));
    features.extend(theme::SELDOM.iter().filter(|_| rng.u32(..10) == 0));
    features.retain(|feature| feature.is_on(machine));
    let mut draft = Draft {
        rng,
        machine,
        features,
        common: Attr::default(),
        steps: Vec::new(),
        cast: Cast::default(),
        actor: TaskName(0),
        events: Vec::new(),
        dropped: Vec::new(),
    };
    draft.draw_common();
    let moves: Vec<_> = moves::MOVES
        .iter()
        .filter(|(_, needed, _)| needed.is_none_or(|it| draft.has(it)))
        .collect();
    let total: u32 = moves.iter().map(|(weight, ..)| weight).sum();
    // The last looks take about two steps for each event.
    while draft.steps.len() + 3 * draft.living().count() / 2 < STEPS {
        let mut left = draft.rng.u32(..total);
        let chosen = moves
            .iter()
            .find(|(weight, ..)| left.checked_sub(*weight).map(|rest| left = rest).is_none());
        if draft.living().count() >= 2 || draft.open().is_none() {
            chosen.and_then(|(.., make)| make(&mut draft));
        }
    }
    moves::look_at_everything(&mut draft);
    Program::new(draft.steps).expect("each step was checked as it was added")
}
