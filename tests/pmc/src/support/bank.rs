//! The banks of counters that CPUID advertises, and where their registers are.

use cpu::msr::*;
use cpuinfo::Cpuid;
use harness::prelude::*;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bank {
    /// AMD's first four counters.
    Legacy,
    /// AMD's six or more, whose first four are the legacy ones.
    Core,
    /// Intel's programmable counters.
    General,
    /// Intel's counters of one event each.
    Fixed,
}

pub use Bank::*;

/// The registers that cover every counter.
#[derive(Clone, Copy)]
pub struct Global {
    pub status: u32,
    pub control: u32,
    pub clear: u32,
}

pub const AMD_GLOBAL: Global = Global {
    status: MSR_AMD64_PERF_CNTR_GLOBAL_STATUS,
    control: MSR_AMD64_PERF_CNTR_GLOBAL_CTL,
    clear: MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_CLR,
};
const INTEL_GLOBAL: Global = Global {
    status: MSR_CORE_PERF_GLOBAL_STATUS,
    control: MSR_CORE_PERF_GLOBAL_CTRL,
    clear: MSR_CORE_PERF_GLOBAL_OVF_CTRL,
};

fn field(register: u32, shift: u32, width: u32) -> u32 {
    register >> shift & ((1 << width) - 1)
}

pub fn has_perfmon_v2(host: &Host) -> bool {
    host.probes.cpuid.leaf(Cpuid::PERFMON_V2).eax & 1 == 1
}

impl Bank {
    /// How many counters it has here.
    pub fn size(self, host: &Host) -> u32 {
        const PERFCTR_CORE: u32 = 1 << 23;
        /// Later fixed counters have events that the reference loop gives no bounds for.
        const KNOWN_FIXED: u32 = 3;
        let cpuid = &host.probes.cpuid;
        let perfmon = cpuid.leaf(Cpuid::ARCH_PERFMON);
        let has_core = cpuid.leaf(Cpuid::EXTENDED_FEATURES).ecx & PERFCTR_CORE != 0
            || host.cpu.has_flag("perfctr_core");
        let architectural = field(perfmon.eax, 0, 8) >= 2;
        match (self, host.cpu.vendor()) {
            _ if host.core_pmu().is_err() => 0,
            (Legacy, Vendor::Amd) => 4,
            (Core, Vendor::Amd) if has_core && has_perfmon_v2(host) => {
                field(cpuid.leaf(Cpuid::PERFMON_V2).ebx, 0, 4)
            }
            (Core, Vendor::Amd) if has_core => 6,
            // Beyond eight, the registers are at other addresses.
            (General, Vendor::Intel) if architectural => field(perfmon.eax, 8, 8).min(8),
            (Fixed, Vendor::Intel) if architectural => field(perfmon.edx, 0, 5).min(KNOWN_FIXED),
            _ => 0,
        }
    }

    pub fn counters(self, host: &Host) -> impl Iterator<Item = Counter> + use<> {
        (0..self.size(host)).map(move |index| Counter { bank: self, index })
    }

    /// Whether the driver uses it. Where AMD's core bank exists, the legacy one is reached only
    /// through MSRs.
    pub fn is_driven(self, host: &Host) -> bool {
        self != Legacy || Core.size(host) == 0
    }

    /// The width of its counters in bits.
    pub fn width(self, host: &Host) -> u32 {
        let perfmon = host.probes.cpuid.leaf(Cpuid::ARCH_PERFMON);
        match self {
            Legacy | Core => 48,
            General => field(perfmon.eax, 16, 8),
            Fixed => field(perfmon.edx, 5, 8),
        }
    }

    pub fn mask(self, host: &Host) -> u64 {
        1u64.checked_shl(self.width(host)).map_or(u64::MAX, |modulus| modulus - 1)
    }

    pub fn global(self, host: &Host) -> Option<Global> {
        if matches!(self, General | Fixed) {
            Some(INTEL_GLOBAL)
        } else {
            has_perfmon_v2(host).then_some(AMD_GLOBAL)
        }
    }
}

impl fmt::Display for Bank {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The counters of these banks.
pub fn counters(host: &Host, banks: &[Bank]) -> Vec<Counter> {
    banks.iter().flat_map(|bank| bank.counters(host)).collect()
}

/// Those of these banks that exist here, and that the driver uses.
pub fn driven_banks(host: &Host, banks: &[Bank]) -> Vec<Bank> {
    banks.iter().copied().filter(|bank| bank.size(host) > 0 && bank.is_driven(host)).collect()
}

/// The bank of the counters that can count any event, as the driver reaches them.
pub fn general_bank(host: &Host) -> Result<Bank> {
    driven_banks(host, &[Legacy, Core, General]).pop().context("CPUID advertises no counters")
}

fn made_by(host: &Host, vendor: Vendor, machine: &str) -> Gate {
    require(
        host.cpu.vendor() == vendor,
        format!("the row is for {vendor:?} processors"),
        use_the_lab(machine),
    )?;
    own_task(host)?;
    core_pmu(host)?;
    require(general_bank(host).is_ok(), "CPUID advertises no counters", use_the_lab(machine))
}

/// The row may count on AMD's core PMU.
pub fn amd(host: &Host) -> Gate {
    made_by(host, Vendor::Amd, "zen4")
}

/// The row may count on Intel's core PMU.
pub fn intel(host: &Host) -> Gate {
    made_by(host, Vendor::Intel, "snowridge")
}

/// The row may count on either vendor's core PMU.
pub fn amd_or_intel(host: &Host) -> Gate {
    if host.cpu.vendor() == Vendor::Intel { intel(host) } else { amd(host) }
}

pub const EVERY_BANK: &[Bank] = &[Legacy, Core, General, Fixed];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    pub bank: Bank,
    pub index: u32,
}

impl Counter {
    /// The register that selects its event. The fixed counters share one, with four bits each.
    pub fn select(self) -> u32 {
        match self.bank {
            Legacy => MSR_K7_EVNTSEL0 + self.index,
            Core => MSR_F15H_PERF_CTL + 2 * self.index,
            General => MSR_ARCH_PERFMON_EVENTSEL0 + self.index,
            Fixed => MSR_ARCH_PERFMON_FIXED_CTR_CTRL,
        }
    }

    /// The register that holds its count.
    pub fn count(self) -> u32 {
        match self.bank {
            Legacy => MSR_K7_PERFCTR0 + self.index,
            Core => MSR_F15H_PERF_CTR + 2 * self.index,
            General => MSR_ARCH_PERFMON_PERFCTR0 + self.index,
            Fixed => MSR_ARCH_PERFMON_FIXED_CTR0 + self.index,
        }
    }

    /// The alias of an Intel general counter that takes more than 32 bits.
    pub fn full_width_alias(self) -> u32 {
        MSR_IA32_PMC0 + self.index
    }

    pub fn global_bit(self) -> u64 {
        1 << (self.index + if self.bank == Fixed { 32 } else { 0 })
    }

    pub fn rdpmc_number(self) -> u32 {
        self.index | if self.bank == Fixed { 1 << 30 } else { 0 }
    }
}

impl fmt::Display for Counter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}_{}", self.bank, self.index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_core_bank_interleaves_its_registers_but_not_its_numbers() {
        let last = Counter { bank: Core, index: 5 };
        assert_eq!(
            (last.select(), last.count(), last.rdpmc_number(), last.global_bit()),
            (0xc001_020a, 0xc001_020b, 5, 1 << 5)
        );
    }
}
