//! The steps that a row takes. The system crates report them, `--trace` shows them, and `--repro`
//! turns them into C.

mod sink;
mod step;
mod yielding;

pub use sink::{Entry, begin, keep, kept, show, step};
pub use step::{Outcome, Step};
pub use yielding::yield_after_steps;
