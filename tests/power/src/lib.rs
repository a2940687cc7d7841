//! IBM POWER9, POWER10 and Power11: event codes, the control registers, and event-based branches.

mod codes;
mod combinations;
mod ebb_contention;
mod ebb_delivery;
mod ebb_rules;
mod fields;
mod generic;
mod histories;
mod sampling;

mod support;
