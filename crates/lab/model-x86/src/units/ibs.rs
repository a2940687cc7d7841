//! Instruction-Based Sampling: the fetch engine and the op engine.
//!
//! Every access hits the first-level cache, except one to the line that was last flushed. That goes
//! to memory, and takes a random time.

use crate::decode::Transfer;
use crate::random::Random;
use crate::unit::{Cpu, Gp, Instruction, Interrupt, Leaf, Unit, Work, bit};
use cpu::msr::*;
use lab_link::Fault;
use std::ops::RangeInclusive;

const EXTENDED_FEATURES: u32 = 0x8000_0001;
const IBS_CPUID_FEATURES: u32 = 0x8000_001b;

/// The capabilities that bring the second control registers: separate disable, and the three
/// filters.
const HAS_CONTROL2: u32 = 0xf << 13;
const HAS_EXTENDED_COUNT: u32 = 1 << 6;
/// Interrupts use extended LVT entry 0.
const LVT_OFFSET_VALID: u64 = bit(8);
/// Bit 0 of both second control registers.
const DISABLE: u64 = bit(0);
const CACHE_LINE: u64 = 64;
const LATENCY_SHIFT: u32 = 32;
/// Latency filters count in these many cycles.
const LATENCY_STEP: u64 = 128;

mod fetch {
    use super::bit;
    pub const ENABLE: u64 = bit(48);
    pub const VALID: u64 = bit(49);
    pub const COMPLETE: u64 = bit(50);
    pub const CACHE_MISS: u64 = bit(51);
    pub const PHYSICAL_VALID: u64 = bit(52);
    pub const L3_MISS_ONLY: u64 = bit(59);
    pub const L3_MISS: u64 = bit(61);
    pub const COUNT: u64 = 0xffff << 16;
    pub const RESULT: u64 = 0xffff << 32 | COMPLETE | CACHE_MISS | PHYSICAL_VALID | L3_MISS;
    pub const EXCLUDE_KERNEL: u64 = bit(5);
    pub const EXCLUDE_USER: u64 = bit(6);
}

mod op {
    use super::bit;
    pub const L3_MISS_ONLY: u64 = bit(16);
    pub const ENABLE: u64 = bit(17);
    pub const VALID: u64 = bit(18);
    /// `IBS_OP_CNT_CTL`: the count is of dispatched ops rather than of cycles.
    pub const COUNT_OPS: u64 = bit(19);
    pub const MAX_COUNT_EXTENDED: u64 = 0x7f << 20;
    pub const COUNT: u64 = 0x7ff_ffff << 32;
    pub const LATENCY_FILTER: u64 = bit(63);
    pub const EXCLUDE_USER: u64 = bit(1);
    pub const EXCLUDE_KERNEL: u64 = bit(2);
    pub const STREAMING_ONLY: u64 = bit(3);
    pub const DATA2_FROM_DRAM: u64 = 3;
    pub const DATA2_STREAMING: u64 = bit(8);
    pub const DATA3_LOAD: u64 = bit(0);
    pub const DATA3_STORE: u64 = bit(1);
    pub const DATA3_L1_AND_L2_MISS: u64 = bit(7) | bit(20);
    pub const DATA3_LINEAR_VALID: u64 = bit(17);
    pub const DATA3_PHYSICAL_VALID: u64 = bit(18);
}

fn flag(bits: u64, set: bool) -> u64 {
    if set { bits } else { 0 }
}

#[derive(Default)]
struct Engine {
    /// Without the current count.
    control: u64,
    control2: u64,
    count: u64,
    max: u64,
}

impl Engine {
    /// Events until the next tag; `None` while off or holding a sample.
    fn distance(&self, enable: u64, valid: u64) -> Option<u64> {
        let running = self.control & (enable | valid) == enable
            && self.control2 & DISABLE == 0
            && self.max != 0;
        running.then(|| self.max.saturating_sub(self.count).max(1))
    }

    /// Returns whether the count ran out. It then starts again, as it does when a filter discards
    /// the tag.
    fn advance(&mut self, enable: u64, valid: u64, events: u64) -> bool {
        let Some(distance) = self.distance(enable, valid) else { return false };
        self.count =
            if events < distance { self.count + events } else { (events - distance) % self.max };
        events >= distance
    }
}

#[derive(Default)]
pub struct Ibs {
    capabilities: u32,
    fault: Option<Fault>,
    fetch: Engine,
    op: Engine,
    /// What the last samples left, by MSR number from [`MSR_AMD64_IBSFETCHCTL`].
    results: [u64; 16],
    random: Random,
    flushed_line: Option<u64>,
}

impl Ibs {
    pub fn new(capabilities: u32, fault: Option<Fault>) -> Self {
        Self { capabilities, fault, ..Self::default() }
    }

    /// The cycles that an access takes, if it misses.
    fn miss_latency(&mut self, address: u64) -> Option<u64> {
        (self.flushed_line == Some(address / CACHE_LINE)).then(|| 64 + self.random.below(2560))
    }

    fn is_excluded(&self, control2: u64, rip: u64, kernel: u64, user: u64) -> bool {
        let excluding_bit = if rip >> 63 == 1 { kernel } else { user };
        control2 & excluding_bit != 0 && self.fault != Some(Fault::NoPrivilegeFilter)
    }

    fn record<const N: usize>(&mut self, values: [(u32, u64); N]) {
        values
            .into_iter()
            .for_each(|(msr, value)| self.results[(msr - MSR_AMD64_IBSFETCHCTL) as usize] = value);
    }

    /// Returns whether the tag passes the filters and becomes a sample.
    fn tag_fetch(&mut self, Instruction { rip, physical, .. }: Instruction) -> bool {
        let Engine { control, control2, max, .. } = self.fetch;
        let miss = self.miss_latency(rip);
        let latency = miss.unwrap_or(1);
        if (control & fetch::L3_MISS_ONLY != 0 && miss.is_none())
            || latency < (control2 >> 1 & 0xf) * LATENCY_STEP
            || self.is_excluded(control2, rip, fetch::EXCLUDE_KERNEL, fetch::EXCLUDE_USER)
        {
            return false;
        }
        let result = flag(fetch::CACHE_MISS | fetch::L3_MISS, miss.is_some())
            | flag(fetch::PHYSICAL_VALID, physical.is_some());
        self.fetch.control = control & !fetch::RESULT
            | fetch::VALID
            | fetch::COMPLETE
            | result
            | latency << LATENCY_SHIFT;
        // The fetch count stops at its maximum.
        self.fetch.count = max;
        self.record([
            (MSR_AMD64_IBSFETCHLINAD, rip),
            (MSR_AMD64_IBSFETCHPHYSAD, physical.unwrap_or(0)),
        ]);
        true
    }

    fn tag_op(&mut self, Instruction { rip, data, .. }: Instruction) -> bool {
        let Engine { control, control2, .. } = self.op;
        let transfer = data.map(|data| data.transfer);
        let (linear, physical) =
            (data.and_then(|data| data.linear), data.and_then(|data| data.physical));
        let miss = linear
            .filter(|_| transfer == Some(Transfer::Load))
            .and_then(|address| self.miss_latency(address));
        let streaming = transfer == Some(Transfer::StreamingStore);
        let threshold = ((control >> 59 & 0xf) + 1) * LATENCY_STEP;
        if (control & op::L3_MISS_ONLY != 0 && miss.is_none())
            || (control & op::LATENCY_FILTER != 0
                && miss.is_none_or(|latency| latency <= threshold))
            || (control2 & op::STREAMING_ONLY != 0 && !streaming)
            || self.is_excluded(control2, rip, op::EXCLUDE_KERNEL, op::EXCLUDE_USER)
        {
            return false;
        }
        let data2 =
            flag(op::DATA2_FROM_DRAM, miss.is_some()) | flag(op::DATA2_STREAMING, streaming);
        let data3 = transfer.map_or(0, |transfer| {
            if transfer == Transfer::Load { op::DATA3_LOAD } else { op::DATA3_STORE }
        }) | miss
            .map_or(0, |latency| op::DATA3_L1_AND_L2_MISS | latency << LATENCY_SHIFT)
            | flag(op::DATA3_LINEAR_VALID, linear.is_some())
            | flag(op::DATA3_PHYSICAL_VALID, physical.is_some());
        self.op.control |= op::VALID;
        // The op count starts again from seven random bits.
        self.op.count = self.random.below(0x80);
        self.record([
            (MSR_AMD64_IBSOPRIP, rip),
            (MSR_AMD64_IBSOPDATA2, data2),
            (MSR_AMD64_IBSOPDATA3, data3),
            (MSR_AMD64_IBSDCLINAD, linear.unwrap_or(0)),
            (MSR_AMD64_IBSDCPHYSAD, physical.unwrap_or(0)),
        ]);
        true
    }
}

impl Unit for Ibs {
    fn msrs(&self) -> Vec<RangeInclusive<u32>> {
        vec![MSR_AMD64_IBSFETCHCTL..=MSR_AMD64_IBSFETCHCTL2]
    }

    fn read_msr(&mut self, msr: u32) -> Result<u64, Gp> {
        Ok(match msr {
            MSR_AMD64_IBSFETCHCTL2 | MSR_AMD64_IBSOPCTL2
                if self.capabilities & HAS_CONTROL2 == 0 =>
            {
                return Err(Gp);
            }
            MSR_AMD64_IBSFETCHCTL => self.fetch.control | self.fetch.count >> 4 << 16,
            MSR_AMD64_IBSOPCTL => self.op.control | self.op.count << 32,
            MSR_AMD64_IBSFETCHCTL2 => self.fetch.control2,
            MSR_AMD64_IBSOPCTL2 => self.op.control2,
            MSR_AMD64_IBSCTL => LVT_OFFSET_VALID,
            _ => self.results[(msr - MSR_AMD64_IBSFETCHCTL) as usize],
        })
    }

    fn write_msr(&mut self, msr: u32, value: u64) -> Result<(), Gp> {
        let max = (value & 0xffff) << 4;
        match msr {
            MSR_AMD64_IBSFETCHCTL2 | MSR_AMD64_IBSOPCTL2
                if self.capabilities & HAS_CONTROL2 == 0 =>
            {
                return Err(Gp);
            }
            MSR_AMD64_IBSFETCHCTL => {
                let count = (value & fetch::COUNT) >> 16 << 4;
                self.fetch = Engine { control: value & !fetch::COUNT, count, max, ..self.fetch };
            }
            MSR_AMD64_IBSOPCTL => {
                let max = max
                    | flag(
                        value & op::MAX_COUNT_EXTENDED,
                        self.capabilities & HAS_EXTENDED_COUNT != 0,
                    );
                self.op = Engine {
                    control: value & !op::COUNT,
                    count: (value & op::COUNT) >> 32,
                    max,
                    ..self.op
                };
            }
            MSR_AMD64_IBSFETCHCTL2 => self.fetch.control2 = value,
            MSR_AMD64_IBSOPCTL2 => self.op.control2 = value,
            _ => {}
        }
        Ok(())
    }

    fn cpuid_leaves(&self) -> Vec<u32> {
        vec![EXTENDED_FEATURES, IBS_CPUID_FEATURES]
    }

    fn cpuid(&self, leaf: u32, _subleaf: u32, answer: &mut Leaf) {
        const HAS_IBS: u32 = 1 << 10;
        if leaf == EXTENDED_FEATURES {
            answer.ecx |= HAS_IBS;
        } else {
            *answer = Leaf { eax: self.capabilities, ..Leaf::default() };
        }
    }

    fn advance(&mut self, work: &Work, cpu: &mut dyn Cpu) {
        let op_events =
            if self.op.control & op::COUNT_OPS == 0 { work.cycles.total() } else { work.ops };
        let fetched = self.fetch.advance(fetch::ENABLE, fetch::VALID, work.fetches)
            && self.tag_fetch(cpu.instruction());
        let executed =
            self.op.advance(op::ENABLE, op::VALID, op_events) && self.tag_op(cpu.instruction());
        if (fetched || executed) && self.fault != Some(Fault::LostInterrupt) {
            cpu.raise(Interrupt::Ibs);
        }
    }

    fn quiet_for(&self) -> Option<u64> {
        let distances = [
            self.fetch.distance(fetch::ENABLE, fetch::VALID),
            self.op.distance(op::ENABLE, op::VALID),
        ];
        distances.into_iter().flatten().min()
    }

    fn flush_line(&mut self, address: u64) {
        self.flushed_line = Some(address / CACHE_LINE);
    }
}
