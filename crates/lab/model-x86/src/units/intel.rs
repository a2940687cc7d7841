//! Intel's registers for the counters, and for the recorders that their overflow drives.

use super::branch_stack::{DEBUGCTLMSR_FREEZE_LBRS_ON_PMI, GLOBAL_STATUS_LBRS_FROZEN, Loser};
use super::counters::{
    Counters, ENABLE, FIRST_FIXED, INTERRUPT, KERNEL, Source, USER, WIDTH, bits,
};
use super::intel_cores::{CYCLES, CoreType, Design, LEAVES};
use super::intel_lbr::{DEBUGCTLMSR_LBR, IntelLbr};
use super::pebs::{self, Cause, FROM_L1, FROM_LOCAL_RAM, Service};
use super::{bts, topdown};
use crate::decode::Transfer;
use crate::unit::{Branch, ByMode, Cpu, Gp, Interrupt, Leaf, Unit, Work, bit, is_user_address};
use cpu::msr::*;
use lab_link::{Fault, PluginSettings};
use std::ops::RangeInclusive;

const ICL_EVENTSEL_ADAPTIVE: u64 = bit(34);
const GLOBAL_CTRL_EN_PERF_METRICS: u64 = bit(48);
const GLOBAL_STATUS_BUFFER_OVF: u64 = bit(62);
const SLOTS_COUNTER: usize = FIRST_FIXED + 3;
const CACHE_LINE: u64 = 64;

/// The registers that just hold what is written. With no caches and no front end, the events of the
/// last three count nothing.
#[derive(Default)]
struct Settings {
    debugctl: u64,
    ds_area: u64,
    pebs_enable: u64,
    pebs_data_config: u64,
    latency_threshold: u64,
    offcore_responses: [u64; 2],
    front_end: u64,
}

enum Register<'a> {
    Setting(&'a mut u64),
    Lbr(&'a mut IntelLbr),
    Select(usize),
    /// Takes 32 bits and extends their sign.
    Count32(usize),
    Count(usize),
    FixedControl,
    Status,
    Control,
    StatusClear,
    StatusSet,
    Metrics,
    Capabilities,
}

pub struct IntelCounters {
    design: Design,
    counters: Counters,
    /// The control of the fixed counters, as written.
    fixed_control: u64,
    settings: Settings,
    metrics: topdown::Metrics,
    lbr: IntelLbr,
    loser: Loser,
    /// The one cache line that the next load from it will miss.
    flushed_line: Option<u64>,
}

impl IntelCounters {
    pub fn new(design: Design, settings: &PluginSettings) -> Self {
        let general = design.general_counters;
        let mut counters = Counters::new(general as usize, bit(general) - 1, CYCLES, settings);
        if settings.fault == Some(Fault::DeadSmallCore) && design.core_type == Some(CoreType::Atom)
        {
            counters.fault = Some(Fault::CountsZero);
        }
        Self {
            design,
            counters,
            fixed_control: 0,
            settings: Settings::default(),
            metrics: topdown::Metrics::new(settings.fault),
            lbr: IntelLbr::new(design.is_adaptive()),
            loser: Loser::new(settings.fault),
            flushed_line: None,
        }
    }

    /// `msr` must be one that the unit claims.
    fn decode(&mut self, msr: u32) -> Register<'_> {
        let offset = |first: u32| (msr - first) as usize;
        let is_in_bank = |first: u32| (first..first + 8).contains(&msr);
        match msr {
            MSR_IA32_DEBUGCTLMSR => Register::Setting(&mut self.settings.debugctl),
            MSR_IA32_DS_AREA => Register::Setting(&mut self.settings.ds_area),
            MSR_IA32_PEBS_ENABLE => Register::Setting(&mut self.settings.pebs_enable),
            MSR_PEBS_DATA_CFG => Register::Setting(&mut self.settings.pebs_data_config),
            MSR_PEBS_LD_LAT_THRESHOLD => Register::Setting(&mut self.settings.latency_threshold),
            MSR_PEBS_FRONTEND => Register::Setting(&mut self.settings.front_end),
            MSR_OFFCORE_RSP_0 => Register::Setting(&mut self.settings.offcore_responses[0]),
            MSR_OFFCORE_RSP_1 => Register::Setting(&mut self.settings.offcore_responses[1]),
            MSR_PERF_METRICS => Register::Metrics,
            MSR_IA32_PERF_CAPABILITIES => Register::Capabilities,
            MSR_ARCH_PERFMON_FIXED_CTR_CTRL => Register::FixedControl,
            MSR_CORE_PERF_GLOBAL_STATUS => Register::Status,
            MSR_CORE_PERF_GLOBAL_CTRL => Register::Control,
            MSR_CORE_PERF_GLOBAL_OVF_CTRL => Register::StatusClear,
            MSR_CORE_PERF_GLOBAL_STATUS_SET => Register::StatusSet,
            _ if is_in_bank(MSR_IA32_PMC0) => Register::Count(offset(MSR_IA32_PMC0)),
            _ if is_in_bank(MSR_ARCH_PERFMON_FIXED_CTR0) => {
                Register::Count(FIRST_FIXED + offset(MSR_ARCH_PERFMON_FIXED_CTR0))
            }
            _ if is_in_bank(MSR_ARCH_PERFMON_EVENTSEL0) => {
                Register::Select(offset(MSR_ARCH_PERFMON_EVENTSEL0))
            }
            _ if is_in_bank(MSR_ARCH_PERFMON_PERFCTR0) => {
                Register::Count32(offset(MSR_ARCH_PERFMON_PERFCTR0))
            }
            _ => Register::Lbr(&mut self.lbr),
        }
    }

    fn every_counter(&self) -> u64 {
        (bit(self.design.general_counters) - 1)
            | (bit(self.design.fixed_counters) - 1) << FIRST_FIXED
    }

    fn slots(&self) -> u64 {
        self.counters.all[SLOTS_COUNTER].value
    }

    /// Each fixed counter has four bits of the control, and one in its upper half, which stand for
    /// bits of a select register.
    fn program_fixed(&mut self, value: u64) -> Result<(), Gp> {
        const MEANINGS: [(u64, u64); 4] = [
            (bit(0), KERNEL | ENABLE),
            (bit(1), USER | ENABLE),
            (bit(3), INTERRUPT),
            (bit(32), ICL_EVENTSEL_ADAPTIVE),
        ];
        const SOURCES: [Source; 4] =
            [Source::Instructions, Source::Cycles, Source::ReferenceCycles, Source::Slots];
        let lower_half = bit(4 * self.design.fixed_counters) - 1;
        let upper_half = if self.design.is_adaptive() { (lower_half & 0x1111) << 32 } else { 0 };
        self.fixed_control = self.counters.defined_bits(value, lower_half | upper_half)?;
        for (index, source) in SOURCES.into_iter().enumerate() {
            let own_bits = self.fixed_control >> (4 * index);
            let set = MEANINGS.iter().filter(|(bit, _)| own_bits & bit != 0);
            let select = set.fold(0, |select, (_, meaning)| select | meaning);
            self.counters.program(FIRST_FIXED + index, select, Some(source));
        }
        Ok(())
    }

    /// The running counters whose overflow writes a PEBS record. Before version 5 only the general
    /// ones can.
    fn precise(&self) -> u64 {
        let capable = if self.design.is_adaptive() {
            u64::MAX
        } else {
            bit(self.design.general_counters) - 1
        };
        self.counters.running() & self.settings.pebs_enable & capable
    }

    fn running_with(&self, source: Source) -> u64 {
        let running = bits(self.counters.running());
        running
            .filter(|index| self.counters.all[*index].source == Some(source))
            .map(|index| 1 << index)
            .sum()
    }

    fn counts_moves(&self) -> bool {
        [Source::Loads, Source::SlowLoads, Source::Stores]
            .into_iter()
            .any(|source| self.running_with(source) != 0)
    }

    fn lbr_is_recording(&self) -> bool {
        self.lbr.is_on(self.settings.debugctl)
            && self.counters.global_status & GLOBAL_STATUS_LBRS_FROZEN == 0
    }

    /// Before version 4, freezing the LBR turns it off.
    fn interrupt(&mut self, cpu: &mut dyn Cpu) {
        if self.counters.fault == Some(Fault::LostInterrupt) {
            return;
        }
        match self.settings.debugctl & DEBUGCTLMSR_FREEZE_LBRS_ON_PMI {
            0 => {}
            _ if self.design.version < 4 => self.settings.debugctl &= !DEBUGCTLMSR_LBR,
            _ => self.counters.global_status |= GLOBAL_STATUS_LBRS_FROZEN,
        }
        cpu.raise(Interrupt::Overflow { masks_entry: true });
    }

    /// Writes a record and reloads the counter, which keeps what it has counted since it wrapped.
    /// Returns whether that makes it wrap again.
    fn assist(&mut self, mut cause: Cause, cpu: &mut dyn Cpu) -> bool {
        if self.counters.fault == Some(Fault::PebsSkid) {
            cause.instruction.rip = cause.instruction.next_rip;
        }
        let (counter, registers) = (self.counters.all[cause.counter], cpu.registers());
        let data_config = if counter.select & ICL_EVENTSEL_ADAPTIVE != 0 {
            self.settings.pebs_data_config
        } else {
            0
        };
        let record = match self.design.is_adaptive() {
            true => {
                let branches = self.lbr.newest(pebs::branches_wanted(data_config));
                pebs::adaptive_record(cause, &registers, data_config, &branches)
            }
            false => pebs::basic_record(cause, &registers),
        };
        if pebs::append(&record, self.settings.ds_area, cpu) == Some(true) {
            self.counters.global_status |= GLOBAL_STATUS_BUFFER_OVF;
            self.interrupt(cpu);
        }
        self.counters.global_status &= !(1 << cause.counter);
        self.counters
            .load(cause.counter, pebs::reset_value(cause.counter, self.settings.ds_area, cpu));
        self.counters.add(cause.counter, counter.value)
    }

    /// The records of a counter of instructions, cycles or branches that has wrapped.
    fn assist_all(&mut self, index: usize, cpu: &mut dyn Cpu) {
        loop {
            let counter = self.counters.all[index];
            let is_branch = counter.source == Some(Source::Branches);
            let instruction =
                if is_branch { cpu.last_branch() } else { cpu.instruction_before(counter.value) };
            if !self.assist(Cause { counter: index, instruction, service: None }, cpu) {
                return;
            }
        }
    }

    fn serve_load(&mut self, address: Option<u64>) -> Service {
        let missed = self
            .flushed_line
            .take_if(|line| Some(*line) == address.map(|address| address / CACHE_LINE));
        if missed.is_some() { FROM_LOCAL_RAM } else { FROM_L1 }
    }

    /// The counters of load latency that count a load which took so long. Before version 5 each
    /// needs a second enable.
    fn counting_as_slow(&self, service: Service) -> u64 {
        let enabled =
            if self.design.version < 5 { self.settings.pebs_enable >> 32 } else { u64::MAX };
        let is_slow = service.latency > self.settings.latency_threshold;
        if is_slow { self.running_with(Source::SlowLoads) & enabled } else { 0 }
    }

    /// Counts the block's loads and stores. Returns the counters that have wrapped and are not
    /// precise.
    fn count_moves(&mut self, cpu: &mut dyn Cpu) -> u64 {
        let mut wrapped = 0;
        for instruction in cpu.moves() {
            let Some(data) = instruction.data else { continue };
            let (service, counting) = match data.transfer {
                Transfer::Load => {
                    let service = self.serve_load(data.linear);
                    (service, self.running_with(Source::Loads) | self.counting_as_slow(service))
                }
                Transfer::Store | Transfer::StreamingStore => {
                    (FROM_L1, self.running_with(Source::Stores))
                }
            };
            let user = u64::from(is_user_address(instruction.rip));
            for counter in bits(counting) {
                let gain = self.counters.all[counter].filtered(ByMode { kernel: 1 - user, user });
                match self.counters.add(counter, gain) {
                    false => {}
                    true if self.precise() >> counter & 1 == 0 => wrapped |= 1 << counter,
                    true => {
                        _ = self.assist(Cause { counter, instruction, service: Some(service) }, cpu)
                    }
                }
            }
        }
        wrapped
    }
}

impl Unit for IntelCounters {
    fn msrs(&self) -> Vec<RangeInclusive<u32>> {
        let Design { version, general_counters, fixed_counters, recorders, has_metrics, .. } =
            self.design;
        let bank = |first: u32, counters: u32| first..=first + counters - 1;
        let last_global = if version < 4 {
            MSR_CORE_PERF_GLOBAL_OVF_CTRL
        } else {
            MSR_CORE_PERF_GLOBAL_STATUS_SET
        };
        let mut msrs = vec![
            bank(MSR_ARCH_PERFMON_PERFCTR0, general_counters),
            bank(MSR_ARCH_PERFMON_EVENTSEL0, general_counters),
            bank(MSR_IA32_PMC0, general_counters),
            bank(MSR_ARCH_PERFMON_FIXED_CTR0, fixed_counters),
            MSR_OFFCORE_RSP_0..=MSR_OFFCORE_RSP_1,
            bank(MSR_IA32_PERF_CAPABILITIES, 1),
            MSR_ARCH_PERFMON_FIXED_CTR_CTRL..=last_global,
        ];
        if recorders.is_some() {
            let single = [
                MSR_IA32_DEBUGCTLMSR,
                MSR_IA32_DS_AREA,
                MSR_IA32_PEBS_ENABLE,
                MSR_PEBS_LD_LAT_THRESHOLD,
            ];
            msrs.extend(single.map(|msr| msr..=msr).into_iter().chain(self.lbr.msrs()));
        }
        if self.design.is_adaptive() {
            msrs.extend([bank(MSR_PEBS_DATA_CFG, 1), bank(MSR_PEBS_FRONTEND, 1)]);
        }
        msrs.extend(has_metrics.then(|| bank(MSR_PERF_METRICS, 1)));
        msrs
    }

    fn read_msr(&mut self, msr: u32) -> Result<u64, Gp> {
        Ok(match self.decode(msr) {
            Register::Setting(register) => *register,
            Register::Lbr(lbr) => lbr.read_msr(msr)?,
            Register::Select(i) => self.counters.all[i].select,
            Register::Count32(i) | Register::Count(i) => self.counters.all[i].value,
            Register::FixedControl => self.fixed_control,
            Register::Status => self.counters.global_status,
            Register::Control => self.counters.global_control,
            Register::StatusClear | Register::StatusSet => 0,
            Register::Metrics => self.metrics.read(self.slots()),
            Register::Capabilities => self.design.capabilities(),
        })
    }

    fn write_msr(&mut self, msr: u32, value: u64) -> Result<(), Gp> {
        match self.decode(msr) {
            Register::Count(_) if value >> WIDTH != 0 => return Err(Gp),
            Register::Status | Register::Capabilities => return Err(Gp),
            Register::Setting(register) => *register = value,
            Register::Lbr(lbr) => lbr.write_msr(msr, value)?,
            Register::Select(i) => {
                let adaptive = if self.design.is_adaptive() { ICL_EVENTSEL_ADAPTIVE } else { 0 };
                let select = self.counters.defined_bits(value, u64::from(u32::MAX) | adaptive)?;
                self.counters.program(i, select, self.design.source(select));
            }
            Register::Count32(i) => self.counters.load(i, i64::from(value as i32) as u64),
            Register::Count(i) => self.counters.load(i, value),
            Register::FixedControl => self.program_fixed(value)?,
            Register::Control => {
                let metrics = if self.design.has_metrics { GLOBAL_CTRL_EN_PERF_METRICS } else { 0 };
                self.counters.global_control =
                    self.counters.defined_bits(value, self.every_counter() | metrics)?;
            }
            Register::StatusClear => self.counters.global_status &= !value,
            Register::StatusSet => self.counters.global_status |= value & self.every_counter(),
            Register::Metrics => self.metrics.write(value, self.slots()),
        }
        Ok(())
    }

    fn cpuid_leaves(&self) -> Vec<u32> {
        LEAVES.into()
    }

    fn cpuid(&self, leaf: u32, subleaf: u32, answer: &mut Leaf) {
        self.design.cpuid(leaf, subleaf, answer);
    }

    fn rdpmc(&self, number: u32) -> Option<u64> {
        const INTEL_PMC_FIXED_RDPMC_METRICS: u32 = 1 << 29;
        const INTEL_PMC_FIXED_RDPMC_BASE: u32 = 1 << 30;
        if number == INTEL_PMC_FIXED_RDPMC_METRICS && self.design.has_metrics {
            return Some(self.metrics.read(self.slots()));
        }
        let (first, present) = match number & INTEL_PMC_FIXED_RDPMC_BASE {
            0 => (0, self.design.general_counters),
            _ => (FIRST_FIXED, self.design.fixed_counters),
        };
        let index = Some(number & !INTEL_PMC_FIXED_RDPMC_BASE).filter(|index| *index < present)?;
        self.counters.rdpmc(first + index as usize)
    }

    fn advance(&mut self, work: &Work, cpu: &mut dyn Cpu) {
        self.lbr.cycles += work.cycles.total();
        let shares_out_slots = self.counters.global_control & GLOBAL_CTRL_EN_PERF_METRICS != 0;
        if shares_out_slots && self.counters.running() >> SLOTS_COUNTER & 1 == 1 {
            self.metrics.retiring += self.counters.all[SLOTS_COUNTER].filtered(work.instructions);
        }
        let mut wrapped = self.counters.advance(work);
        for index in bits(wrapped & self.precise()) {
            self.assist_all(index, cpu);
        }
        if self.design.recorders.is_some() && self.counts_moves() {
            wrapped |= self.count_moves(cpu);
        }
        if self.counters.interrupts_for(wrapped) {
            self.interrupt(cpu);
        }
    }

    fn branch(&mut self, branch: Branch, cpu: &mut dyn Cpu) {
        if self.loser.loses_next() {
            return;
        }
        if self.lbr_is_recording() {
            self.lbr.record(branch);
        }
        if bts::record(branch, self.settings.debugctl, self.settings.ds_area, cpu) == Some(true) {
            self.interrupt(cpu);
        }
    }

    fn quiet_for(&self) -> Option<u64> {
        let records_branches = || self.lbr_is_recording() || bts::is_on(self.settings.debugctl);
        let needs_each_block = self.design.recorders.is_some()
            && (records_branches() || self.precise() != 0 || self.counts_moves());
        if needs_each_block { Some(0) } else { self.counters.quiet_for() }
    }

    fn flush_line(&mut self, address: u64) {
        self.flushed_line = Some(address / CACHE_LINE);
    }
}
