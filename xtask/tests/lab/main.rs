//! Tests that boot guests. They are ignored by default, so that `cargo test` needs no lab;
//! `cargo xtask test --wide` runs them all.
//!
//! Debian retires and updates kernels, so none of them rests on an exact number of red rows, or on
//! the default series.

#![allow(clippy::unwrap_used, reason = "these are tests and their helpers")]

mod behaviour;
mod conditions;
mod faults;
mod generated;
mod harm;
mod honesty;
mod kernel_log;
mod kernels;
mod mishaps;
mod older_kernels;
mod outside_client;
mod own_tests;
mod suites;
mod support;
mod workbench;
