//! The built program, used as people and schedulers use it.
//!
//! These tests hold on any machine: they assert on fixtures, or on what the program says is available here.

#![allow(clippy::unwrap_used, reason = "helpers of tests are tests too")]

mod compare;
mod decode;
mod diagnosis;
mod field_reports;
mod files;
mod fixes;
mod formats;
mod generate;
mod list;
mod machines;
mod program;
mod run;
mod signals;
