//! AMD's RAPL counters. A running core draws 7.5 W, and its package as much again; an idle one
//! draws nothing.

use crate::unit::{Cpu, Gp, Leaf, Unit, Work};
use cpu::msr::*;
use lab_link::Fault;
use std::ops::RangeInclusive;

const POWER_MANAGEMENT: u32 = 0x8000_0007;

/// The counters' unit is a joule divided by two to this power.
const ENERGY_STATUS_UNITS: u64 = 16;

pub struct Energy {
    msr: u32,
    /// What `MSR_AMD_RAPL_POWER_UNIT` says, if the unit has that register.
    stated_units: Option<u64>,
    instructions_per_unit: u64,
    instructions: u64,
}

impl Energy {
    /// Firmware has used some energy already, and the driver takes a counter that reads zero for
    /// absent.
    fn new(msr: u32, stated_units: Option<u64>, instructions_per_unit: u64) -> Self {
        Self { msr, stated_units, instructions_per_unit, instructions: 1 << 30 }
    }

    pub fn of_package(fault: Option<Fault>) -> Self {
        let error = if fault == Some(Fault::EnergyUnit) { 10 } else { 0 };
        Self::new(MSR_AMD_PKG_ENERGY_STATUS, Some(ENERGY_STATUS_UNITS - error), 1024)
    }

    pub fn of_core() -> Self {
        Self::new(MSR_AMD_CORE_ENERGY_STATUS, None, 2048)
    }
}

impl Unit for Energy {
    fn msrs(&self) -> Vec<RangeInclusive<u32>> {
        let units = self.stated_units.map(|_| MSR_AMD_RAPL_POWER_UNIT);
        units.into_iter().chain([self.msr]).map(|msr| msr..=msr).collect()
    }

    fn read_msr(&mut self, msr: u32) -> Result<u64, Gp> {
        match self.stated_units {
            Some(units) if msr == MSR_AMD_RAPL_POWER_UNIT => Ok(units << 8),
            _ => Ok((self.instructions / self.instructions_per_unit) & u64::from(u32::MAX)),
        }
    }

    /// A processor's counter cannot be written. This is the model's test port, by which a row
    /// reaches the wrap.
    fn write_msr(&mut self, msr: u32, value: u64) -> Result<(), Gp> {
        let count = u32::try_from(value).ok().filter(|_| msr == self.msr).ok_or(Gp)?;
        self.instructions = u64::from(count) * self.instructions_per_unit;
        Ok(())
    }

    fn cpuid_leaves(&self) -> Vec<u32> {
        vec![POWER_MANAGEMENT]
    }

    fn cpuid(&self, _leaf: u32, _subleaf: u32, answer: &mut Leaf) {
        const RAPL: u32 = 1 << 14;
        answer.edx |= RAPL;
    }

    fn advance(&mut self, work: &Work, _: &mut dyn Cpu) {
        self.instructions += work.instructions.total();
    }
}
