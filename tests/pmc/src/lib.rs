//! AMD's and Intel's core counters. On bare metal these rows check the processor and its driver; in
//! a guest, the hypervisor's virtual PMU. One set of checks runs over every bank that CPUID
//! advertises, with one row per counter.

mod boot_state;
mod constraints;
mod counting;
mod driver;
mod hybrid;
mod hypervisor;
mod intel_events;
mod intel_models;
mod intel_periods;
mod programming;
mod registers;
mod together;
mod topdown;
mod user_access;
mod vendor_lists;

mod support;

#[cfg(test)]
mod restoration;

harness::suite!(each_kind_of_core: true);
