//! AMD's uncore PMUs, and work that they can count.

use harness::prelude::*;
use std::fmt;
use workload::x86::load_from_memory;

/// Loads that miss every cache, in one piece of work.
pub const MISSES: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    L3,
    Fabric,
    MemoryController,
}
pub use Unit::*;

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            L3 => "amd_l3",
            Fabric => "amd_df",
            MemoryController => "amd_umc_0",
        })
    }
}

/// `L3LookupState`, for misses.
pub const L3_MISSES: u64 = 0x0104;
/// A memory controller's clock, and its CAS commands that read.
pub const MEMORY_CLOCKS: u64 = 0x00;
pub const MEMORY_READS: u64 = 0x010a;

/// The data beats that the local processor reads from one of the fabric's twelve channels.
pub const fn read_beats(channel: u64) -> u64 {
    const UNIT_MASK: u64 = 0x0700_fe00;
    let event = 0x1f + 0x40 * channel;
    event & 0xff | (event >> 8) << 32 | UNIT_MASK
}

impl Unit {
    pub fn pmu(self) -> Result<&'static Pmu> {
        host::current().pmu(&self.to_string()).with_context(|| format!("there is no {self}"))
    }

    /// Some event of the unit's, which starts enabled.
    pub fn event(self) -> Result<Attr> {
        let code = match self {
            L3 => L3_MISSES,
            Fabric => read_beats(0),
            MemoryController => MEMORY_CLOCKS,
        };
        Ok(self.pmu()?.event(code).read_format(format::TIMES))
    }

    pub fn cpumask(self) -> Result<Vec<usize>> {
        self.pmu()?.cpus("cpumask").filter(|cpus| !cpus.is_empty()).context("the cpumask is empty")
    }

    /// The first instance's CPU, to which the row is then pinned.
    pub fn pin(self) -> Result<Target> {
        let cpu = self.cpumask()?[0];
        move_to(cpu).map(|()| Target::cpu(cpu))
    }
}

pub fn move_to(cpu: usize) -> Result<()> {
    affinity::pin_to(cpu)
        .map_err(|error| inconclusive(format!("could not move to CPU {cpu}: {error}")))
}

/// The events and the numbers of counters that the rows know are those of Zen 4's server parts.
pub fn registered(host: &Host, unit: Unit) -> Gate {
    let is_genoa = host.cpu.vendor() == Vendor::Amd
        && matches!(host.cpu.family_and_model(), Some((0x19, 0x10..=0x1f | 0xa0..=0xaf)));
    require(
        is_genoa,
        "the row is for the uncore of Zen 4's server processors",
        use_the_lab("zen4-uncore"),
    )?;
    host.sysfs()?;
    let remedy = Remedy::in_the_lab(
        Lack::Other,
        "modprobe amd-uncore, on bare metal; or",
        "--machine zen4-uncore",
    );
    require(
        host.pmu(&unit.to_string()).is_some(),
        format!("the kernel registered no {unit}"),
        remedy,
    )
}

pub fn amd_uncore(host: &Host, unit: Unit) -> Gate {
    registered(host, unit)?;
    let has_old_format = |pmu: &Pmu| pmu.read("format/umask").as_deref() == Some("config:8-15");
    let is_outdated = unit == Fabric && host.pmu("amd_df").is_some_and(has_old_format);
    require(!is_outdated, "the driver knows only the fabric of Zen 3", "boot Linux 6.0 or later")?;
    system_wide(host)
}

/// Loads one word [`MISSES`] times from memory that is near the CPU which first touched it.
pub fn miss(word: &u64) {
    load_from_memory(word, MISSES);
}
