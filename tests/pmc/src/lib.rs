//! AMD's and Intel's core counters. On bare metal these rows check the processor and its driver; in a guest, the
//! hypervisor's virtual PMU. One set of checks runs over every bank that CPUID advertises, with a row a counter.

// The tables.
mod counting;
mod driver;
mod hypervisor;
mod registers;

// What they are written with.
mod bank;
mod by_msr;
mod by_perf;
mod events;
mod seat;

#[cfg(test)]
mod restoration;
