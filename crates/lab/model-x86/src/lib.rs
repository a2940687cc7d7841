//! A QEMU TCG plugin that gives an x86-64 guest a modelled PMU.
//!
//! `units` is the hardware, in plain Rust that knows nothing of QEMU or of rows. Each CPU reaches
//! its units through a `bus`, and `qemu` connects that to the guest's instructions. The one option,
//! `settings=FILE`, names a JSON file with [`lab_link::PluginSettings`].

// Test programs leave out the glue, whose symbols only QEMU has.
#![cfg_attr(test, allow(dead_code))]

mod block;
mod bus;
mod core;
mod decode;
mod follower;
#[cfg(not(test))]
#[allow(unsafe_code)]
mod qemu;
mod random;
mod unit;
mod units;
