//! The steps that a row takes. The system crates report them, `--trace` shows them, and `--repro`
//! makes a program of them.

mod entry;
mod sink;
mod yielding;

pub use entry::{Entry, Reproducer, Seen};
pub use sink::{begin, end, is_kept, keep, kept, note, other, say, show, step, unheard};
pub use steps::{Action, EventName};
pub use yielding::yield_after_steps;
