//! Registers with nothing behind them: those that count by themselves, and those that are absent.

use crate::unit::{Cpu, Gp, Unit, Work};
use cpu::msr::*;
use lab_link::ReadOnly;
use std::ops::RangeInclusive;

/// The MSRs of both vendors' PMUs. QEMU would read each as zero, and ignore a write. One that no
/// unit claims raises #GP instead, as on a processor that lacks it.
pub const OF_A_PMU: &[RangeInclusive<u32>] = &[
    MSR_LBR_CORE_FROM..=MSR_LBR_CORE_FROM + 7,
    MSR_LBR_CORE_TO..=MSR_LBR_CORE_TO + 7,
    MSR_ARCH_PERFMON_PERFCTR0..=MSR_ARCH_PERFMON_PERFCTR0 + 11,
    MSR_ARCH_PERFMON_EVENTSEL0..=MSR_ARCH_PERFMON_EVENTSEL0 + 11,
    MSR_OFFCORE_RSP_0..=MSR_OFFCORE_RSP_1,
    MSR_LBR_SELECT..=MSR_LBR_TOS,
    MSR_ARCH_PERFMON_FIXED_CTR0..=MSR_ARCH_PERFMON_FIXED_CTR0 + 15,
    MSR_PERF_METRICS..=MSR_PERF_METRICS,
    MSR_ARCH_PERFMON_FIXED_CTR_CTRL..=MSR_CORE_PERF_GLOBAL_STATUS_SET,
    MSR_OMR_0..=MSR_OMR_0 + 3,
    MSR_IA32_PEBS_ENABLE..=MSR_PKG_C7_RESIDENCY,
    MSR_CORE_C3_RESIDENCY..=MSR_CORE_C7_RESIDENCY,
    MSR_IA32_PMC0..=MSR_IA32_PMC0 + 15,
    MSR_IA32_DS_AREA..=MSR_IA32_DS_AREA,
    MSR_PKG_C2_RESIDENCY..=MSR_PKG_C2_RESIDENCY,
    MSR_PKG_C8_RESIDENCY..=MSR_PKG_C10_RESIDENCY,
    MSR_CORE_C1_RES..=MSR_MODULE_C6_RES_MS,
    MSR_LBR_NHM_FROM..=MSR_LBR_NHM_FROM + 31,
    MSR_LBR_NHM_TO..=MSR_LBR_NHM_TO + 31,
    MSR_LBR_INFO_0..=MSR_LBR_INFO_0 + 31,
    MSR_ARCH_LBR_INFO_0..=MSR_ARCH_LBR_INFO_0 + 63,
    MSR_RELOAD_FIXED_CTR0..=MSR_RELOAD_FIXED_CTR0 + 2,
    MSR_SNOOP_RSP_0..=MSR_SNOOP_RSP_0 + 1,
    MSR_RELOAD_PMC0..=MSR_RELOAD_PMC0 + 7,
    MSR_ARCH_LBR_CTL..=MSR_ARCH_LBR_DEPTH,
    MSR_ARCH_LBR_FROM_0..=MSR_ARCH_LBR_FROM_0 + 63,
    MSR_ARCH_LBR_TO_0..=MSR_ARCH_LBR_TO_0 + 63,
    MSR_IA32_PMC_V6_GP0_CTR..=MSR_IA32_PMC_V6_FX0_CTR + 0x7f,
    MSR_AMD64_LBR_SELECT..=MSR_AMD_DBG_EXTN_CFG,
    MSR_AMD64_PERF_CNTR_GLOBAL_STATUS..=MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_SET,
    MSR_K7_EVNTSEL0..=MSR_K7_PERFCTR3,
    MSR_F15H_PERF_CTL..=MSR_F15H_NB_PERF_CTL + 0x1f,
    MSR_AMD_RAPL_POWER_UNIT..=MSR_AMD_PKG_ENERGY_STATUS,
    MSR_AMD_SAMP_BR_FROM..=MSR_AMD_SAMP_BR_FROM + 31,
    MSR_F19H_UMC_PERF_CTL..=MSR_F19H_UMC_PERF_CTL + 0x7f,
    MSR_AMD64_IBSFETCHCTL..=MSR_AMD64_IBSFETCHCTL2,
];

/// Each register follows the instructions at a pace of its own, so a driver that reads the wrong
/// one shows.
pub struct FreeRunning {
    registers: Vec<ReadOnly>,
    instructions: u64,
}

impl FreeRunning {
    pub fn new(registers: &[ReadOnly]) -> Self {
        Self { registers: registers.into(), instructions: 0 }
    }
}

impl Unit for FreeRunning {
    fn msrs(&self) -> Vec<RangeInclusive<u32>> {
        self.registers.iter().map(|register| register.msr..=register.msr).collect()
    }

    fn read_msr(&mut self, msr: u32) -> Result<u64, Gp> {
        let register = self.registers.iter().find(|register| register.msr == msr).ok_or(Gp)?;
        Ok(register.value + self.instructions.checked_div(register.every).unwrap_or(0))
    }

    fn write_msr(&mut self, _: u32, _: u64) -> Result<(), Gp> {
        Err(Gp)
    }

    fn advance(&mut self, work: &Work, _: &mut dyn Cpu) {
        self.instructions += work.instructions.total();
    }
}
