//! The Snow Ridge uncore: PCIe3, and for what holds of any box, M2M, IMC, CHA and IIO as well. The
//! tables of Intel's other uncores, and its counters of C-states and of energy. And AMD's L3 cache,
//! data fabric, memory controllers and RAPL.

mod amd_counting;
mod amd_sharing;
mod counting;
mod energy;
mod events;
mod free_running;
mod generations;
mod lifecycle;
mod programming;
mod residency;
mod sysfs;

mod support;
