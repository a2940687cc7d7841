//! Zen 4's counters of the L3 cache, the data fabric and the memory controllers.
//!
//! The model has no caches. It takes each flushed line for one miss, and for one read from the
//! channel that has the line.

use crate::unit::{Cpu, Gp, Leaf, Unit, Work, bit};
use cpu::msr::*;
use lab_link::Fault;
use std::ops::RangeInclusive;

const EXTENDED_FEATURES: u32 = 0x8000_0001;
const EXT_PERFMON_DEBUG_FEATURES: u32 = 0x8000_0022;

const L3_COUNTERS: usize = 6;
const FABRIC_COUNTERS: usize = 16;
const CHANNELS: usize = 2;
const COUNTERS_PER_CHANNEL: usize = 4;
const ENABLE: u64 = bit(22);
const AMD64_PERFMON_V2_ENABLE_UMC: u64 = bit(31);
/// A memory controller's counter stops at its maximum, and sets this bit.
const UMC_OVERFLOW: u64 = bit(48);

#[derive(Clone, Copy, Default)]
struct Counter {
    select: u64,
    value: u64,
}

pub struct AmdUncore {
    l3: [Counter; L3_COUNTERS],
    fabric: [Counter; FABRIC_COUNTERS],
    controllers: [Counter; CHANNELS * COUNTERS_PER_CHANNEL],
    maximum: u64,
}

/// `L3LookupState` with its bit for misses, for some thread.
fn counts_l3_misses(select: u64) -> bool {
    const AMD64_L3_F19H_THREAD_MASK: u64 = 3 << 56;
    select & ENABLE != 0 && select & 0x1ff == 0x104 && select & AMD64_L3_F19H_THREAD_MASK != 0
}

/// The data beats that a channel's coherent station reads for the local processor.
fn counts_beats_of(channel: usize, select: u64) -> bool {
    let event = select & 0xff | select >> 24 & 0x3f00;
    let unit_mask = select >> 8 & 0xff | select >> 16 & 0xf00;
    select & ENABLE != 0 && event == 0x1f + 0x40 * channel as u64 && unit_mask == 0x7fe
}

fn counts_memory_clocks(select: u64) -> bool {
    select & AMD64_PERFMON_V2_ENABLE_UMC != 0 && select & 0xff == 0
}

/// CAS commands, unless the mask leaves only writes.
fn counts_reads(select: u64) -> bool {
    select & AMD64_PERFMON_V2_ENABLE_UMC != 0 && select & 0xff == 0x0a && select >> 8 & 3 != 2
}

impl Counter {
    fn add_saturating(&mut self, gain: u64, maximum: u64) {
        let sum = self.value + gain;
        self.value = if sum > maximum { UMC_OVERFLOW | maximum } else { sum };
    }
}

impl AmdUncore {
    pub fn new(fault: Option<Fault>) -> Self {
        let width = if fault == Some(Fault::UncoreNarrowCounter) { 32 } else { 48 };
        Self {
            l3: Default::default(),
            fabric: Default::default(),
            controllers: Default::default(),
            maximum: bit(width) - 1,
        }
    }

    /// `msr` must be one that the unit claims.
    fn counter(&mut self, msr: u32) -> &mut Counter {
        let index = |first: u32| (msr - first) as usize / 2;
        match msr {
            MSR_F19H_UMC_PERF_CTL.. => &mut self.controllers[index(MSR_F19H_UMC_PERF_CTL)],
            MSR_F15H_NB_PERF_CTL.. => &mut self.fabric[index(MSR_F15H_NB_PERF_CTL)],
            _ => &mut self.l3[index(MSR_F16H_L2I_PERF_CTL)],
        }
    }
}

impl Unit for AmdUncore {
    fn msrs(&self) -> Vec<RangeInclusive<u32>> {
        let bank = |first: u32, counters: usize| first..=first + 2 * counters as u32 - 1;
        vec![
            bank(MSR_F16H_L2I_PERF_CTL, self.l3.len()),
            bank(MSR_F15H_NB_PERF_CTL, self.fabric.len()),
            bank(MSR_F19H_UMC_PERF_CTL, self.controllers.len()),
        ]
    }

    fn read_msr(&mut self, msr: u32) -> Result<u64, Gp> {
        let counter = self.counter(msr);
        Ok(if msr % 2 == 0 { counter.select } else { counter.value })
    }

    fn write_msr(&mut self, msr: u32, value: u64) -> Result<(), Gp> {
        match msr % 2 {
            0 => self.counter(msr).select = value,
            _ => self.counter(msr).value = value & self.maximum,
        }
        Ok(())
    }

    fn cpuid_leaves(&self) -> Vec<u32> {
        vec![EXTENDED_FEATURES, EXT_PERFMON_DEBUG_FEATURES]
    }

    fn cpuid(&self, leaf: u32, _subleaf: u32, answer: &mut Leaf) {
        const TOPOEXT: u32 = 1 << 22;
        const PERFCTR_NB: u32 = 1 << 24;
        const PERFCTR_LLC: u32 = 1 << 28;
        if leaf == EXTENDED_FEATURES {
            answer.ecx |= TOPOEXT | PERFCTR_NB | PERFCTR_LLC;
        } else {
            answer.ebx |= (self.fabric.len() << 10 | self.controllers.len() << 16) as u32;
            answer.ecx |= (1 << CHANNELS) - 1;
        }
    }

    /// The fabric's first four counters come before those of the L3, and its others after them.
    fn rdpmc(&self, number: u32) -> Option<u64> {
        let counter = match number as usize {
            number @ 6..10 => self.fabric.get(number - 6),
            number @ 10..16 => self.l3.get(number - 10),
            number @ 16.. => self.fabric.get(number - 12),
            _ => None,
        };
        counter.map(|counter| counter.value)
    }

    /// The memory's clock is the instructions of the package.
    fn advance(&mut self, work: &Work, _: &mut dyn Cpu) {
        for counter in
            self.controllers.iter_mut().filter(|counter| counts_memory_clocks(counter.select))
        {
            counter.add_saturating(work.instructions.total(), self.maximum);
        }
    }

    fn flush_line(&mut self, address: u64) {
        let channel = (address >> 8) as usize % CHANNELS;
        let misses = self.l3.iter_mut().filter(|counter| counts_l3_misses(counter.select));
        let beats =
            self.fabric.iter_mut().filter(|counter| counts_beats_of(channel, counter.select));
        for counter in misses.chain(beats) {
            counter.value = (counter.value + 1) & self.maximum;
        }
        let controller =
            &mut self.controllers[channel * COUNTERS_PER_CHANNEL..][..COUNTERS_PER_CHANNEL];
        for counter in controller.iter_mut().filter(|counter| counts_reads(counter.select)) {
            counter.add_saturating(1, self.maximum);
        }
    }
}
