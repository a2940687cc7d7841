//! The Snow Ridge uncore: PCIe3, and for what holds of any box, M2M, IMC, CHA and IIO as well. And
//! AMD's: the L3 cache, the data fabric, the memory controllers, and RAPL. And Intel's counters of
//! C-states and of energy.

mod amd_counting;
mod amd_sharing;
mod counting;
mod energy;
mod events;
mod free_running;
mod lifecycle;
mod programming;
mod residency;
mod sysfs;

mod support;
