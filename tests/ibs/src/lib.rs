//! AMD Instruction-Based Sampling: the `ibs_fetch` and `ibs_op` PMUs.

// The tables.
mod attributes;
mod filters;
mod formats;
mod periods;
mod privilege;
mod records;
mod spacing;

// What they are written with.
mod outcome;
mod pacing;
mod raw;
mod sampling;
mod unit;
