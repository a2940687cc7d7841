//! The built program, used as people and schedulers use it.
//!
//! Most of these tests hold on any machine: they assert on fixtures, or on what the program says is
//! available here. Those that need working perf events are ignored by default, and
//! `cargo xtask test` runs them in a lab guest.

#![allow(clippy::unwrap_used, reason = "helpers of tests are tests too")]

mod arm;
mod causes;
mod compare;
mod decode;
mod diagnosis;
mod explain;
mod files;
mod fixes;
mod formats;
mod generate;
mod harm;
mod list;
mod machines;
mod manual;
mod program;
mod replay;
mod run;
mod schedulers;
mod signals;
mod situations;
mod surroundings;
mod text;
