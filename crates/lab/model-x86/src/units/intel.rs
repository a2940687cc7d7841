//! Intel's registers for the counters, and for the recorders that their overflow drives.

use super::branch_stack::{DEBUGCTLMSR_FREEZE_LBRS_ON_PMI, GLOBAL_STATUS_LBRS_FROZEN, Loser};
use super::counters::{Counters, ENABLE, FIRST_FIXED, INTERRUPT, KERNEL, Source, USER, bits};
use super::intel_lbr::{DEBUGCTLMSR_LBR, IntelLbr};
use super::pebs::{self, Cause, FROM_L1, Service};
use super::{bts, intel_cpuid, topdown};
use crate::decode::Transfer;
use crate::unit::{Branch, ByMode, Cpu, Gp, Interrupt, Leaf, Unit, Work, bit, is_user_address};
use cpu::msr::*;
use lab_link::{Fault, IntelCore, PluginSettings};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

const ICL_EVENTSEL_ADAPTIVE: u64 = bit(34);
const ARCH_PERFMON_EVENTSEL_BR_CNTR: u64 = bit(35);
const ARCH_PERFMON_EVENTSEL_EQ: u64 = bit(36);
const ARCH_PERFMON_EVENTSEL_UMASK2: u64 = 0xff << 40;
/// The bits of a select that name an event.
const EVENT_CODE: u64 = 0xffff | ARCH_PERFMON_EVENTSEL_UMASK2;
const CYCLES: u64 = 0x003c;
const INTEL_CPU_TYPE_ATOM: u32 = 0x20;
const MSR_IA32_PMC_V6_STEP: u32 = 4;
const GLOBAL_CTRL_EN_PERF_METRICS: u64 = bit(48);
const GLOBAL_STATUS_BUFFER_OVF: u64 = bit(62);
const SLOTS_COUNTER: usize = FIRST_FIXED + 3;
const CACHE_LINE: u64 = 64;

/// The registers that just hold what is written.
#[derive(Default)]
struct Settings {
    debugctl: u64,
    ds_area: u64,
    pebs_enable: u64,
    pebs_data_config: u64,
    latency_threshold: u64,
    /// Those of [`IntelCore::plain_registers`].
    plain: BTreeMap<u32, u64>,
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
    core: IntelCore,
    counters: Counters,
    /// The control of the fixed counters, as written.
    fixed_control: u64,
    settings: Settings,
    metrics: topdown::Metrics,
    lbr: Option<IntelLbr>,
    loser: Loser,
    /// The one cache line that the next load from it will miss.
    flushed_line: Option<u64>,
}

impl IntelCounters {
    pub fn new(core: IntelCore, settings: &PluginSettings) -> Self {
        let general = core.general_counters;
        let places = general.ilog2() as usize + 1;
        let mut counters = Counters::new(places, core.width, general.into(), CYCLES, settings);
        let is_small = core.native_model.is_some_and(|eax| eax >> 24 == INTEL_CPU_TYPE_ATOM);
        if settings.fault == Some(Fault::DeadSmallCore) && is_small {
            counters.fault = Some(Fault::CountsZero);
        }
        Self {
            lbr: core.lbr.filter(|_| !core.withholds_lbr).map(IntelLbr::new),
            core,
            counters,
            fixed_control: 0,
            settings: Settings::default(),
            metrics: topdown::Metrics::new(settings.fault),
            loser: Loser::new(settings.fault),
            flushed_line: None,
        }
    }

    /// `msr` must be one that the unit claims.
    fn decode(&mut self, msr: u32) -> Result<Register<'_>, Gp> {
        if self.core.plain_registers.iter().any(|[first, last]| (*first..=*last).contains(&msr)) {
            return Ok(Register::Setting(self.settings.plain.entry(msr).or_default()));
        }
        let offset = |first: u32| (msr - first) as usize;
        let is_in_bank = |first: u32| (first..first + 16).contains(&msr);
        Ok(match msr {
            MSR_IA32_DEBUGCTLMSR => Register::Setting(&mut self.settings.debugctl),
            MSR_IA32_DS_AREA => Register::Setting(&mut self.settings.ds_area),
            MSR_IA32_PEBS_ENABLE => Register::Setting(&mut self.settings.pebs_enable),
            MSR_PEBS_DATA_CFG => Register::Setting(&mut self.settings.pebs_data_config),
            MSR_PEBS_LD_LAT_THRESHOLD => Register::Setting(&mut self.settings.latency_threshold),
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
            // The fixed counters' aliases follow those of 32 general ones.
            MSR_IA32_PMC_V6_GP0_CTR..0x1a00 => {
                let counter = offset(MSR_IA32_PMC_V6_GP0_CTR) / MSR_IA32_PMC_V6_STEP as usize;
                if msr % 2 == 0 { Register::Count(counter) } else { Register::Select(counter) }
            }
            _ => Register::Lbr(self.lbr.as_mut().ok_or(Gp)?),
        })
    }

    fn every_counter(&self) -> u64 {
        u64::from(self.core.general_counters) | u64::from(self.core.fixed_counters) << FIRST_FIXED
    }

    fn has_debug_store(&self) -> bool {
        self.core.pebs_format() != 0
    }

    fn is_adaptive(&self) -> bool {
        self.core.pebs_format() >= 4
    }

    fn logged_counters(&self) -> u64 {
        self.lbr.as_ref().map_or(0, IntelLbr::logged_counters)
    }

    fn program_general(&mut self, index: usize, value: u64) -> Result<(), Gp> {
        let features = self.core.extended_features.unwrap_or(0);
        let optional = [
            (self.is_adaptive(), ICL_EVENTSEL_ADAPTIVE),
            (self.logged_counters() >> index & 1 == 1, ARCH_PERFMON_EVENTSEL_BR_CNTR),
            (features & 1 != 0, ARCH_PERFMON_EVENTSEL_UMASK2),
            (features & 2 != 0, ARCH_PERFMON_EVENTSEL_EQ),
        ];
        let optional: u64 = optional.iter().filter(|(has, _)| *has).map(|(_, bits)| bits).sum();
        let select = self.counters.defined_bits(value, u64::from(u32::MAX) | optional)?;
        let code = (select & 0xffff | select >> 24 & 0xff_0000) as u32;
        let event = self.core.events.iter().find(|(_, codes)| codes.contains(&code));
        let source = event.map(|(counted, _)| Source::from(*counted));
        self.counters.note_if_uncounted(select, source, EVENT_CODE);
        self.counters.program(index, select, source);
        Ok(())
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
        // The last three are the small cores' slots: of bad speculation, of the front end, and in
        // which an op retires.
        const SOURCES: [Source; 7] = [
            Source::Instructions,
            Source::Cycles,
            Source::ReferenceCycles,
            Source::Slots,
            Source::IdleSlots(0),
            Source::Cycles,
            Source::Instructions,
        ];
        let own_bits = 0xf | u64::from(self.is_adaptive()) << 32;
        let defined = bits(self.core.fixed_counters.into()).map(|index| own_bits << (4 * index));
        self.fixed_control = self.counters.defined_bits(value, defined.sum())?;
        for (index, source) in SOURCES.into_iter().enumerate() {
            let own_bits = self.fixed_control >> (4 * index);
            let set = MEANINGS.iter().filter(|(bit, _)| own_bits & bit != 0);
            let select = set.fold(0, |select, (_, meaning)| select | meaning);
            self.counters.program(FIRST_FIXED + index, select, Some(source));
        }
        Ok(())
    }

    /// The running counters whose overflow writes a PEBS record. Before adaptive records only the
    /// general ones can.
    fn precise(&self) -> u64 {
        let capable = if self.is_adaptive() { u64::MAX } else { self.core.general_counters.into() };
        self.counters.running() & self.settings.pebs_enable & capable
    }

    fn running_with(&self, source: Source) -> u64 {
        let running = bits(self.counters.running() & !self.counters.sees_every_access);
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
        self.lbr.as_ref().is_some_and(|lbr| lbr.is_on(self.settings.debugctl))
            && self.counters.global_status & GLOBAL_STATUS_LBRS_FROZEN == 0
    }

    /// Before version 4, freezing the LBR turns it off.
    fn interrupt(&mut self, cpu: &mut dyn Cpu) {
        if self.counters.fault == Some(Fault::LostInterrupt) {
            return;
        }
        match self.settings.debugctl & DEBUGCTLMSR_FREEZE_LBRS_ON_PMI {
            0 => {}
            _ if self.core.version < 4 => self.settings.debugctl &= !DEBUGCTLMSR_LBR,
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
        let format = self.core.pebs_format();
        let record = if self.is_adaptive() {
            let wanted = pebs::branches_wanted(data_config);
            let branches = self.lbr.as_mut().map(|lbr| lbr.newest(wanted)).unwrap_or_default();
            // The counter itself has just wrapped.
            let value_of =
                |index: usize| self.counters.all[index].value * u64::from(index != cause.counter);
            let metrics = [self.slots(), self.metrics.read(self.slots())];
            let snapshot =
                if format >= 6 { pebs::snapshot(data_config, value_of, metrics) } else { vec![] };
            let splits = self.core.splits_latency;
            pebs::adaptive_record(cause, &registers, data_config, splits, &branches, &snapshot)
        } else {
            pebs::basic_record(cause, &registers, format)
        };
        if pebs::append(&record, self.settings.ds_area, cpu) == Some(true) {
            self.counters.global_status |= GLOBAL_STATUS_BUFFER_OVF;
            self.interrupt(cpu);
        }
        self.counters.global_status &= !(1 << cause.counter);
        let reset = pebs::reset_value(cause.counter, format, self.settings.ds_area, cpu);
        self.counters.load(cause.counter, reset);
        self.counters.add(cause.counter, counter.value)
    }

    /// The records of a counter of instructions, cycles or branches that has wrapped.
    fn assist_all(&mut self, index: usize, cpu: &mut dyn Cpu) {
        loop {
            let counter = self.counters.all[index];
            let is_branch = matches!(counter.source, Some(Source::Branches(_) | Source::Taken(_)));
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
        if missed.is_some() { pebs::from_local_ram(self.core.memory_source) } else { FROM_L1 }
    }

    /// The counters of load latency that count a load which took so long. Before version 5 each
    /// needs a second enable.
    fn counting_as_slow(&self, service: Service) -> u64 {
        let enabled =
            if self.core.version < 5 { self.settings.pebs_enable >> 32 } else { u64::MAX };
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
        let version = self.core.version;
        let mut single = vec![MSR_IA32_PERF_CAPABILITIES];
        for index in bits(self.every_counter()).map(|index| index as u32) {
            let alias = MSR_IA32_PMC_V6_GP0_CTR + MSR_IA32_PMC_V6_STEP * index;
            single.extend((version >= 6).then_some(alias));
            if let Some(fixed) = index.checked_sub(FIRST_FIXED as u32) {
                single.push(MSR_ARCH_PERFMON_FIXED_CTR0 + fixed);
                continue;
            }
            let banks = [MSR_ARCH_PERFMON_PERFCTR0, MSR_ARCH_PERFMON_EVENTSEL0, MSR_IA32_PMC0];
            single.extend(banks.map(|first| first + index));
            single.extend((version >= 6).then_some(alias + 1));
        }
        if self.has_debug_store() {
            single.extend([MSR_IA32_DS_AREA, MSR_IA32_PEBS_ENABLE, MSR_PEBS_LD_LAT_THRESHOLD]);
        }
        single
            .extend((self.has_debug_store() || self.lbr.is_some()).then_some(MSR_IA32_DEBUGCTLMSR));
        single.extend(self.is_adaptive().then_some(MSR_PEBS_DATA_CFG));
        single.extend(self.core.has_metrics().then_some(MSR_PERF_METRICS));
        single.extend((version >= 4).then_some(MSR_CORE_PERF_GLOBAL_STATUS_SET));

        let mut msrs = vec![MSR_ARCH_PERFMON_FIXED_CTR_CTRL..=MSR_CORE_PERF_GLOBAL_OVF_CTRL];
        msrs.extend(single.into_iter().map(|msr| msr..=msr));
        msrs.extend(self.core.plain_registers.iter().map(|[first, last]| *first..=*last));
        msrs.extend(self.lbr.iter().flat_map(IntelLbr::msrs));
        msrs
    }

    fn read_msr(&mut self, msr: u32) -> Result<u64, Gp> {
        Ok(match self.decode(msr)? {
            Register::Setting(register) => *register,
            Register::Lbr(lbr) => lbr.read_msr(msr)?,
            Register::Select(i) => self.counters.all[i].select,
            Register::Count32(i) | Register::Count(i) => self.counters.all[i].value,
            Register::FixedControl => self.fixed_control,
            Register::Status => self.counters.global_status,
            Register::Control => self.counters.global_control,
            Register::StatusClear | Register::StatusSet => 0,
            Register::Metrics => self.metrics.read(self.slots()),
            Register::Capabilities => self.core.capabilities,
        })
    }

    fn write_msr(&mut self, msr: u32, value: u64) -> Result<(), Gp> {
        let width = self.core.width;
        match self.decode(msr)? {
            Register::Count(_) if value >> width != 0 => return Err(Gp),
            Register::Status | Register::Capabilities => return Err(Gp),
            Register::Setting(register) => *register = value,
            Register::Lbr(lbr) => lbr.write_msr(msr, value)?,
            Register::Select(i) => self.program_general(i, value)?,
            Register::Count32(i) => self.counters.load(i, i64::from(value as i32) as u64),
            Register::Count(i) => self.counters.load(i, value),
            Register::FixedControl => self.program_fixed(value)?,
            Register::Control => {
                let metrics = if self.core.has_metrics() { GLOBAL_CTRL_EN_PERF_METRICS } else { 0 };
                self.counters.global_control =
                    self.counters.defined_bits(value, self.every_counter() | metrics)?;
            }
            Register::StatusClear => self.counters.global_status &= !value,
            Register::StatusSet => self.counters.global_status |= value & self.every_counter(),
            Register::Metrics => self.metrics.write(value, self.slots()),
        }
        // A PEBS record needs to know which move it is of.
        if self.counters.has_accesses {
            self.counters.sees_every_access = !self.settings.pebs_enable;
        }
        Ok(())
    }

    fn cpuid_leaves(&self) -> Vec<u32> {
        intel_cpuid::LEAVES.into()
    }

    fn cpuid(&self, leaf: u32, subleaf: u32, answer: &mut Leaf) {
        intel_cpuid::amend(&self.core, leaf, subleaf, answer);
    }

    fn rdpmc(&self, number: u32) -> Option<u64> {
        const INTEL_PMC_FIXED_RDPMC_METRICS: u32 = 1 << 29;
        const INTEL_PMC_FIXED_RDPMC_BASE: u32 = 1 << 30;
        if number == INTEL_PMC_FIXED_RDPMC_METRICS && self.core.has_metrics() {
            return Some(self.metrics.read(self.slots()));
        }
        let (first, present) = match number & INTEL_PMC_FIXED_RDPMC_BASE {
            0 => (0, self.core.general_counters),
            _ => (FIRST_FIXED, self.core.fixed_counters),
        };
        let index = number & !INTEL_PMC_FIXED_RDPMC_BASE;
        if present.checked_shr(index)? & 1 == 0 {
            return None;
        }
        self.counters.rdpmc(first + index as usize)
    }

    fn advance(&mut self, work: &Work, cpu: &mut dyn Cpu) {
        let counted: [u64; 4] = std::array::from_fn(|index| self.counters.all[index].counted);
        let shares_out_slots = self.counters.global_control & GLOBAL_CTRL_EN_PERF_METRICS != 0;
        if shares_out_slots && self.counters.running() >> SLOTS_COUNTER & 1 == 1 {
            self.metrics.retiring += self.counters.all[SLOTS_COUNTER].filtered(work.instructions);
        }
        let mut wrapped = self.counters.advance(work);
        if let Some(lbr) = &mut self.lbr {
            lbr.cycles += work.cycles.total();
            for index in bits(lbr.logged_counters()) {
                let counter = &self.counters.all[index];
                if counter.select & ARCH_PERFMON_EVENTSEL_BR_CNTR != 0 {
                    lbr.events[index] += counter.counted - counted[index];
                }
            }
        }
        for index in bits(wrapped & self.precise()) {
            self.assist_all(index, cpu);
        }
        if self.counts_moves() {
            wrapped |= self.count_moves(cpu);
        }
        if self.counters.interrupts_for(wrapped) {
            self.interrupt(cpu);
        }
    }

    fn branch(&mut self, branch: Branch, cpu: &mut dyn Cpu) {
        let wrapped = self.counters.count_taken(branch);
        for index in bits(wrapped & self.precise()) {
            self.assist_all(index, cpu);
        }
        if self.counters.interrupts_for(wrapped) {
            self.interrupt(cpu);
        }
        if self.loser.loses_next() {
            return;
        }
        if self.lbr_is_recording() {
            self.lbr.iter_mut().for_each(|lbr| lbr.record(branch));
        }
        if bts::record(branch, self.settings.debugctl, self.settings.ds_area, cpu) == Some(true) {
            self.interrupt(cpu);
        }
    }

    fn quiet_for(&self) -> Option<u64> {
        let records_branches = || self.lbr_is_recording() || bts::is_on(self.settings.debugctl);
        let needs_each_block = records_branches() || self.precise() != 0 || self.counts_moves();
        if needs_each_block { Some(0) } else { self.counters.quiet_for() }
    }

    fn flush_line(&mut self, address: u64) {
        self.flushed_line = Some(address / CACHE_LINE);
    }
}
