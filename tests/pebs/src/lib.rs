//! Intel's precise event-based sampling, with basic and adaptive records.

mod buffering;
mod memory;
mod records;
mod requests;
mod snapshots;

mod support;

harness::suite!(each_kind_of_core: true);
