//! Routes one CPU's MSR accesses and CPUID leaves to the units that claim them.

use crate::unit::{Branch, Cpu, Gp, Leaf, Unit, Work, World};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard};

/// A unit that one CPU has to itself, or that is on the bus of each CPU of a package.
pub type SharedUnit = Arc<Mutex<dyn Unit>>;

fn lock(unit: &SharedUnit) -> MutexGuard<'_, dyn Unit + 'static> {
    unit.lock().expect("a panic in the plugin ends QEMU")
}

/// The units that one CPU can reach.
#[derive(Default)]
pub struct Bus {
    units: Vec<SharedUnit>,
    /// Each claim, with the index of its unit.
    msrs: Vec<(RangeInclusive<u32>, usize)>,
    cpuid_leaves: Vec<(u32, usize)>,
    /// The MSRs that raise #GP unless a unit claims them.
    pub absent: &'static [RangeInclusive<u32>],
}

impl Bus {
    /// Adds a unit, unless it claims an MSR that another has claimed.
    pub fn attach(&mut self, unit: SharedUnit) -> Result<(), String> {
        let index = self.units.len();
        for range in lock(&unit).msrs() {
            if let Some(msr) = range.clone().find(|msr| self.owner(*msr).is_some()) {
                return Err(format!("two units claim MSR {msr:#x}"));
            }
            self.msrs.push((range, index));
        }
        self.cpuid_leaves.extend(lock(&unit).cpuid_leaves().into_iter().map(|leaf| (leaf, index)));
        self.units.push(unit);
        Ok(())
    }

    fn owner(&self, msr: u32) -> Option<&SharedUnit> {
        let (_, index) = self.msrs.iter().find(|(range, _)| range.contains(&msr))?;
        Some(&self.units[*index])
    }

    fn access<T>(
        &self,
        msr: u32,
        serve: impl FnOnce(&mut dyn Unit) -> Result<T, Gp>,
    ) -> Option<Result<T, Gp>> {
        match self.owner(msr) {
            Some(unit) => Some(serve(&mut *lock(unit))),
            None => self.absent.iter().any(|range| range.contains(&msr)).then_some(Err(Gp)),
        }
    }

    /// `None` leaves the MSR to QEMU.
    pub fn read_msr(&self, msr: u32) -> Option<Result<u64, Gp>> {
        self.access(msr, |unit| unit.read_msr(msr))
    }

    /// `None` leaves the MSR to QEMU.
    pub fn write_msr(&self, msr: u32, value: u64) -> Option<Result<(), Gp>> {
        self.access(msr, |unit| unit.write_msr(msr, value))
    }

    pub fn cpuid(&self, leaf: u32, subleaf: u32, answer: &mut Leaf) {
        for (_, index) in self.cpuid_leaves.iter().filter(|(claimed, _)| *claimed == leaf) {
            lock(&self.units[*index]).cpuid(leaf, subleaf, answer);
        }
    }

    pub fn rdpmc(&self, number: u32) -> Result<u64, Gp> {
        self.units.iter().find_map(|unit| lock(unit).rdpmc(number)).ok_or(Gp)
    }

    pub fn advance(&self, work: &Work, cpu: &mut dyn Cpu) {
        self.units.iter().for_each(|unit| lock(unit).advance(work, cpu));
    }

    pub fn branch(&self, branch: Branch, cpu: &mut dyn Cpu) {
        self.units.iter().for_each(|unit| lock(unit).branch(branch, cpu));
    }

    /// No interrupt can be due in fewer events than this.
    pub fn quiet_for(&self) -> Option<u64> {
        self.units.iter().filter_map(|unit| lock(unit).quiet_for()).min()
    }

    pub fn enter(&self, world: World) {
        self.units.iter().for_each(|unit| lock(unit).enter(world));
    }

    pub fn flush_line(&self, address: u64) {
        self.units.iter().for_each(|unit| lock(unit).flush_line(address));
    }
}
