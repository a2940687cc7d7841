//! What the tables stand on.

pub mod access;
pub mod bank;
pub mod by_msr;
pub mod by_perf;
pub mod event_list;
pub mod events;
pub mod overflow;
