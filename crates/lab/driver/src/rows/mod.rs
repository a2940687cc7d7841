//! Runs rows in guests, and gathers a report for each.

pub mod behaviour;
mod pass;
mod programming;
mod registers;
mod run;
mod schedule;
mod splats;

pub use pass::{Done, Pass, Running};
pub use run::Run;
pub use schedule::{Schedule, ensure_finished, in_parallel};
pub(crate) use splats::is_about_the_log;
pub use splats::known_boot_defect;
