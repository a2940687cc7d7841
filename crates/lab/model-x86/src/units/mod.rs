//! The units, and how they are put together into a machine.

mod amd;
mod amd_brs;
mod amd_lbr;
mod amd_uncore;
mod branch_stack;
mod bts;
mod counters;
mod energy;
mod ibs;
mod intel;
mod intel_cpuid;
mod intel_lbr;
mod pebs;
mod plain;
mod topdown;
mod uncore;

use crate::bus::{Bus, SharedUnit};
use crate::core::Core;
use crate::unit::Unit;
use lab_link::{PluginSettings, Scope, Unit as Description};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

fn shared(unit: impl Unit + 'static) -> SharedUnit {
    Arc::new(Mutex::new(unit))
}

fn build(
    description: &Description,
    cpu: u32,
    settings: &PluginSettings,
) -> Result<(Scope, SharedUnit), String> {
    let fault = settings.fault;
    Ok(match *description {
        Description::AmdCounters { generation, branches, stray_status, slots, .. } => {
            let counters = amd::AmdCounters::new(generation, branches, slots, settings);
            (Scope::Cpu, shared(counters.with_stray_status(stray_status)))
        }
        Description::AmdUncore {} => (Scope::Package, shared(amd_uncore::AmdUncore::new(fault))),
        Description::AmdPackageEnergy {} => {
            (Scope::Package, shared(energy::Energy::of_package(fault)))
        }
        Description::AmdCoreEnergy {} => (Scope::Cpu, shared(energy::Energy::of_core())),
        Description::IntelCounters { ref cores } => {
            let core = cores.iter().cycle().nth(cpu as usize).ok_or("there is no kind of core")?;
            (Scope::Cpu, shared(intel::IntelCounters::new(core.clone(), settings)))
        }
        Description::FreeRunning { scope, ref registers } => {
            (scope, shared(plain::FreeRunning::new(registers)))
        }
        Description::Ibs { capabilities } => {
            (Scope::Cpu, shared(ibs::Ibs::new(capabilities, fault)))
        }
        Description::UncoreMsrs(ref layout) => {
            (Scope::Package, shared(uncore::MsrBoxes::new(layout, fault)))
        }
        _ => return Err(format!("the plugin does not model {description:?}")),
    })
}

/// A machine's units, made as its CPUs start.
pub struct Wiring {
    settings: PluginSettings,
    /// The units that CPUs share, by package and by their place in the settings.
    package_units: BTreeMap<(u32, usize), SharedUnit>,
}

impl Wiring {
    pub fn new(settings: PluginSettings) -> Self {
        Self { settings, package_units: BTreeMap::new() }
    }

    /// The core of a CPU that is starting.
    pub fn core_for(&self, cpu: u32) -> Core {
        Core::new(self.settings.rough.map(|seed| seed ^ u64::from(cpu) << 32))
    }

    /// The bus of a CPU that is starting.
    pub fn bus_for(&mut self, cpu: u32) -> Result<Bus, String> {
        let package = cpu / self.settings.cpus_per_package.max(1);
        let mut bus = Bus::default();
        bus.absent = plain::OF_A_PMU;
        for (place, description) in self.settings.units.iter().enumerate() {
            bus.attach(match build(description, cpu, &self.settings)? {
                (Scope::Cpu, unit) => unit,
                (Scope::Package, unit) => {
                    self.package_units.entry((package, place)).or_insert(unit).clone()
                }
            })?;
        }
        Ok(bus)
    }
}

#[cfg(test)]
mod tests;
