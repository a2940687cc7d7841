//! AMD's registers for the core counters.

use super::amd_brs::AmdBrs;
use super::amd_lbr::{self, AmdLbr};
use super::branch_stack::{GLOBAL_STATUS_LBRS_FROZEN, Loser};
use super::counters::{Counters, Source, WIDTH};
use crate::unit::{Branch, Cpu, Gp, Interrupt, Leaf, Unit, Work, World, bit};
use cpu::msr::*;
use lab_link::{AmdBranches, AmdGeneration, Counted, Fault, PluginSettings};
use std::ops::RangeInclusive;

const EXTENDED_FEATURES: u32 = 0x8000_0001;
const EXTENDED_FEATURE_IDS: u32 = 0x8000_0008;
const EXT_PERFMON_DEBUG_FEATURES: u32 = 0x8000_0022;

const LEGACY_COUNTERS: usize = 4;
const CORE_COUNTERS: usize = 6;
const EVERY_COUNTER: u64 = bit(CORE_COUNTERS as u32) - 1;
/// Bits 19 and 21, and those above the event's high nibble apart from host-only and guest-only, are
/// reserved.
const SELECT_WRITABLE: u64 = 0x0000_030f_ffd7_ffff;
const AMD64_EVENTSEL_GUESTONLY: u64 = bit(40);
const AMD64_EVENTSEL_HOSTONLY: u64 = bit(41);
/// Real processors ignore these two reserved bits, which some software sets.
const SELECT_IGNORED: u64 = bit(19) | bit(21);
const CYCLES: u64 = 0x76;

enum Register {
    Select(usize),
    Count(usize),
    Status,
    Control,
    StatusClear,
    StatusSet,
}

/// With neither of the two bits a counter counts everywhere. With either, it counts only while SVM
/// is on.
fn counts_in(world: World, select: u64) -> bool {
    let own_bit = match world {
        World::WithoutSvm => 0,
        World::Host => AMD64_EVENTSEL_HOSTONLY,
        World::Guest => AMD64_EVENTSEL_GUESTONLY,
    };
    select & (AMD64_EVENTSEL_HOSTONLY | AMD64_EVENTSEL_GUESTONLY) == 0 || select & own_bit != 0
}

/// What an event counts on a core that dispatches up to `slots` ops in a cycle. The front end
/// leaves one slot of each cycle empty, the back end all others that no op fills, and nothing is
/// speculated.
fn source(select: u64, slots: u64, has_accesses: bool) -> Option<Source> {
    const LS_DISPATCH: u64 = 0x29;
    const LS_DC_ACCESSES: u64 = 0x40;
    const DE_SRC_OP_DISP: u64 = 0xaa;
    const DE_NO_DISPATCH_PER_SLOT: u64 = 0x1a0;
    let (event, umask) = (select & 0xff | select >> 24 & 0xf00, select >> 8 & 0xff);
    let counted = match (event, umask) {
        (LS_DISPATCH, _) => return has_accesses.then_some(Source::Accesses(umask)),
        (LS_DC_ACCESSES, 0) => return has_accesses.then_some(Source::Accesses(u64::MAX)),
        (DE_NO_DISPATCH_PER_SLOT, 0x1e) if slots > 0 => return Some(Source::IdleSlots(slots - 1)),
        // No other thread contends for a slot.
        (DE_NO_DISPATCH_PER_SLOT, 0x60) if slots > 0 => return Some(Source::IdleSlots(0)),
        (DE_NO_DISPATCH_PER_SLOT, 0x01) if slots > 0 => Counted::Cycles,
        (DE_SRC_OP_DISP, 0x07) if slots > 0 => Counted::Instructions,
        (CYCLES, _) => Counted::Cycles,
        (0x120, _) => Counted::ReferenceCycles,
        (0xc0 | 0xc1, _) => Counted::Instructions,
        (0xc2, _) => Counted::Branches,
        (0xc4, _) => Counted::TakenBranches,
        (0xc6, _) => Counted::FarBranches,
        (0xc8, _) => Counted::Returns,
        (0xd1, _) => Counted::ConditionalBranches,
        _ => return None,
    };
    Some(counted.into())
}

pub struct AmdCounters {
    slots: u64,
    generation: AmdGeneration,
    /// How many counters it has.
    present: usize,
    counters: Counters,
    world: World,
    lbr: Option<AmdLbr>,
    brs: Option<AmdBrs>,
    loser: Loser,
    stray_status: u64,
}

impl AmdCounters {
    pub fn new(
        generation: AmdGeneration,
        branches: Option<AmdBranches>,
        slots: u64,
        settings: &PluginSettings,
    ) -> Self {
        let global_control =
            if generation == AmdGeneration::PerfmonV2 { EVERY_COUNTER } else { u64::MAX };
        let present =
            if generation == AmdGeneration::Legacy { LEGACY_COUNTERS } else { CORE_COUNTERS };
        let counters = Counters::new(present, WIDTH, global_control, CYCLES, settings);
        let lbr = match branches {
            Some(AmdBranches::Lbr) => Some(AmdLbr::new(false)),
            Some(AmdBranches::LbrWithErrata) => Some(AmdLbr::new(true)),
            Some(AmdBranches::Brs) | None => None,
        };
        let brs = (branches == Some(AmdBranches::Brs)).then(AmdBrs::default);
        let (world, loser) = (World::default(), Loser::new(settings.fault));
        Self { slots, generation, present, counters, world, lbr, brs, loser, stray_status: 0 }
    }

    pub fn with_stray_status(self, stray_status: u64) -> Self {
        Self { stray_status, ..self }
    }

    fn program(&mut self, index: usize, select: u64) {
        let source = source(select, self.slots, self.counters.has_accesses);
        self.counters.note_if_uncounted(select, source, 0xf_0000_ffff);
        self.counters.program(index, select, source.filter(|_| counts_in(self.world, select)));
    }

    fn interrupt(&mut self, cpu: &mut dyn Cpu) {
        if self.lbr.as_ref().is_some_and(AmdLbr::freezes_on_interrupt) {
            self.counters.global_status |= GLOBAL_STATUS_LBRS_FROZEN;
        }
        self.counters.global_status |= self.stray_status;
        cpu.raise(Interrupt::Overflow { masks_entry: false });
    }

    /// Interrupts for the counters that have wrapped, or for an overflow that BRS has held.
    fn interrupt_if_due(&mut self, wrapped: u64, cpu: &mut dyn Cpu) {
        let mut is_due = self.counters.interrupts_for(wrapped);
        if let Some(brs) = &mut self.brs {
            is_due = brs.releases() || is_due && !brs.holds(wrapped);
        }
        if is_due {
            self.interrupt(cpu);
        }
    }

    fn lbr_register(&mut self, msr: u32) -> Option<&mut u64> {
        match (&mut self.lbr, &mut self.brs) {
            (Some(lbr), _) => lbr.register(msr),
            (None, brs) => brs.as_mut()?.register(msr),
        }
    }

    fn is_recording(&self) -> bool {
        self.lbr.as_ref().is_some_and(AmdLbr::is_on)
            && self.counters.global_status & GLOBAL_STATUS_LBRS_FROZEN == 0
    }

    /// The registers of a later generation fault.
    fn decode(&self, msr: u32) -> Result<Register, Gp> {
        let first_legacy =
            if self.counters.fault == Some(Fault::SplitAliases) { CORE_COUNTERS } else { 0 };
        let offset = |first: u32| (msr - first) as usize;
        Ok(match msr {
            MSR_K7_EVNTSEL0..MSR_K7_PERFCTR0 => {
                Register::Select(first_legacy + offset(MSR_K7_EVNTSEL0))
            }
            MSR_K7_PERFCTR0..=MSR_K7_PERFCTR3 => {
                Register::Count(first_legacy + offset(MSR_K7_PERFCTR0))
            }
            _ if self.generation == AmdGeneration::Legacy => return Err(Gp),
            MSR_F15H_PERF_CTL..=MSR_F15H_PERF_CTR5 if msr % 2 == 0 => {
                Register::Select(offset(MSR_F15H_PERF_CTL) / 2)
            }
            MSR_F15H_PERF_CTL..=MSR_F15H_PERF_CTR5 => {
                Register::Count(offset(MSR_F15H_PERF_CTL) / 2)
            }
            _ if self.generation == AmdGeneration::Core => return Err(Gp),
            MSR_AMD64_PERF_CNTR_GLOBAL_STATUS => Register::Status,
            MSR_AMD64_PERF_CNTR_GLOBAL_CTL => Register::Control,
            MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_CLR => Register::StatusClear,
            MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_SET => Register::StatusSet,
            _ => return Err(Gp),
        })
    }
}

impl Unit for AmdCounters {
    fn msrs(&self) -> Vec<RangeInclusive<u32>> {
        let own = [
            MSR_K7_EVNTSEL0..=MSR_K7_PERFCTR3,
            MSR_F15H_PERF_CTL..=MSR_F15H_PERF_CTR5,
            MSR_AMD64_PERF_CNTR_GLOBAL_STATUS..=MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_SET,
        ];
        let mut msrs = Vec::from(own);
        msrs.extend(self.lbr.iter().flat_map(|_| AmdLbr::msrs()));
        msrs.extend(self.brs.iter().flat_map(|_| AmdBrs::msrs()));
        msrs
    }

    fn read_msr(&mut self, msr: u32) -> Result<u64, Gp> {
        if let Some(register) = self.lbr_register(msr) {
            return Ok(*register);
        }
        Ok(match self.decode(msr)? {
            Register::Select(i) => self.counters.all[i].select,
            Register::Count(i) => self.counters.all[i].value,
            Register::Status => self.counters.global_status,
            Register::Control => self.counters.global_control,
            Register::StatusClear | Register::StatusSet => 0,
        })
    }

    fn write_msr(&mut self, msr: u32, value: u64) -> Result<(), Gp> {
        if let Some(register) = self.lbr_register(msr) {
            *register = value;
            return Ok(());
        }
        match self.decode(msr)? {
            Register::Select(i) => {
                let select =
                    self.counters.defined_bits(value & !SELECT_IGNORED, SELECT_WRITABLE)?;
                self.program(i, select);
            }
            Register::Count(i) => self.counters.load(i, value),
            Register::Status => {}
            Register::Control => {
                self.counters.global_control = self.counters.defined_bits(value, EVERY_COUNTER)?
            }
            Register::StatusClear => self.counters.global_status &= !value,
            Register::StatusSet => self.counters.global_status |= value & EVERY_COUNTER,
        }
        Ok(())
    }

    fn cpuid_leaves(&self) -> Vec<u32> {
        vec![EXTENDED_FEATURES, EXTENDED_FEATURE_IDS, EXT_PERFMON_DEBUG_FEATURES]
    }

    fn cpuid(&self, leaf: u32, _subleaf: u32, answer: &mut Leaf) {
        const PERFCTR_CORE: u32 = 1 << 23;
        const PERFMON_V2: u32 = 1 << 0;
        const AMD_LBR_V2: u32 = 1 << 1;
        const AMD_LBR_PMC_FREEZE: u32 = 1 << 2;
        const BRS: u32 = 1 << 31;
        if leaf == EXTENDED_FEATURE_IDS && self.brs.is_some() {
            answer.ebx |= BRS;
        }
        if leaf == EXTENDED_FEATURES && self.generation != AmdGeneration::Legacy {
            answer.ecx |= PERFCTR_CORE;
        }
        if leaf == EXT_PERFMON_DEBUG_FEATURES && self.generation == AmdGeneration::PerfmonV2 {
            *answer = Leaf { eax: PERFMON_V2, ebx: CORE_COUNTERS as u32, ecx: 0, edx: 0 };
            if let Some(lbr) = &self.lbr {
                answer.eax |= AMD_LBR_V2 | if lbr.can_freeze() { AMD_LBR_PMC_FREEZE } else { 0 };
                answer.ebx |= amd_lbr::DEPTH << 4;
            }
        }
    }

    fn rdpmc(&self, number: u32) -> Option<u64> {
        let index = Some(number as usize).filter(|index| *index < self.present)?;
        self.counters.rdpmc(index)
    }

    fn advance(&mut self, work: &Work, cpu: &mut dyn Cpu) {
        let wrapped = self.counters.advance(work);
        self.interrupt_if_due(wrapped, cpu);
    }

    fn branch(&mut self, branch: Branch, cpu: &mut dyn Cpu) {
        if self.brs.is_some() && !self.loser.loses_next() {
            self.brs.iter_mut().for_each(|brs| brs.record(branch));
        }
        let wrapped = self.counters.count_taken(branch);
        self.interrupt_if_due(wrapped, cpu);
        if self.is_recording() && !self.loser.loses_next() {
            self.lbr.iter_mut().for_each(|lbr| lbr.record(branch));
        }
    }

    fn enter(&mut self, world: World) {
        self.world = world;
        for index in 0..self.present {
            self.program(index, self.counters.all[index].select);
        }
    }

    fn quiet_for(&self) -> Option<u64> {
        let follows_branches =
            self.is_recording() || self.brs.as_ref().is_some_and(AmdBrs::is_holding);
        if follows_branches { Some(0) } else { self.counters.quiet_for() }
    }
}
