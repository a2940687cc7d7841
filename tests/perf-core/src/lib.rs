//! The `perf-core` suite: the interface under every driver.
//!
//! Page faults, breakpoints and thread renames happen exactly as often as a row says, so most rows
//! need no PMU.

mod attributes;
mod bpf_programs;
mod breakpoint_slots;
mod breakpoints;
mod buffer;
mod callchains;
mod cgroups;
mod clocks;
mod counters;
mod counting;
mod features;
mod groups;
mod hotplug;
mod inheritance;
mod ioctls;
mod leaks;
mod live_children;
mod mappings;
mod multiplexing;
mod other_cpu;
mod periods;
mod permissions;
mod probes;
mod record_fields;
mod samples;
mod side_band;
mod swaps;
mod sysfs;
mod throttling;
mod tracepoints;
mod user_page;
mod wakeups;
mod whole_cpu;

mod support;

harness::suite!(uses: harness::Uses::AnyEvent);
