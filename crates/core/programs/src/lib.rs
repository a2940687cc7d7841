//! Generated programs: makes them, holds their transcripts to rules, shrinks those that break one,
//! and writes them as C. `docs/generated.md` is the user's side of this.

mod bench;
pub mod c;
mod check;
mod defects;
pub mod generate;
mod machine;
mod model;
mod probe;
mod result;
mod rules;
mod shrink;
mod source;

pub use bench::Bench;
pub use check::{Check, Place, Violation, Wanted};
pub use defects::Defect;
pub use machine::Machine;
pub use model::offset_of;
pub use probe::{Resources, TRACEPOINT, can_run, programs_can_run, watchpoints_can_be_set};
pub use result::{Breaks, Conforms, Findings};
pub use rules::Rule;
