//! Chooses rows and runs them. It has no command line and writes no report, so a guest's copy is
//! quick to build.

mod behaviour;
mod execute;
pub mod repro;
mod select;
mod serve;
pub mod tracing;

pub use execute::{Unwatched, Watcher, execute};
pub use select::{Selection, row_names, select};
pub use serve::serve;
