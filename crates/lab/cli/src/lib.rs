//! The lab's commands, for `pmucheck-lab` and for `cargo xtask`. They only parse and print.

mod arguments;
mod cache;
mod changes;
mod errors;
mod files;
mod guests;
mod judge;
mod names;
mod run;
pub mod workbench;

pub use arguments::Arguments;
pub use cache::Cache;
pub use errors::complain;
pub use guests::{Guests, machine_names};
pub use run::{Caller, Findings, run};
