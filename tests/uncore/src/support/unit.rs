//! The kinds of box, and what rows require of them.

use harness::prelude::*;
use host::path::UNCORE_MODULE;
use std::fmt;

/// A kind of box. Where there are several of a kind, rows use the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// The root ports' traffic, in the configuration space of root port A.
    Pcie3,
    /// The mesh's link to memory, in configuration space.
    M2m,
    /// A memory channel, in MMIO.
    Imc,
    /// A slice of the cache, in MSRs.
    Cha,
    /// An I/O stack, in MSRs.
    Iio,
}

pub use Unit::*;

pub const EVERY_UNIT: [Unit; 5] = [Pcie3, M2m, Imc, Cha, Iio];
pub const COUNTERS: usize = 4;

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Unit {
    fn pmu_name(self) -> String {
        if matches!(self, Pcie3 | M2m) {
            format!("uncore_{self}")
        } else {
            format!("uncore_{self}_0")
        }
    }

    pub fn pmu(self) -> Result<&'static Pmu> {
        host::current().pmu(&self.pmu_name()).context("the PMU has gone")
    }

    /// Whether the PMU is there now, which the host's snapshot does not tell once a row has
    /// unloaded the driver.
    pub fn is_registered(self) -> bool {
        host::current().read(&format!("{}/{}/type", host::path::PMUS, self.pmu_name())).is_some()
    }

    /// An event, and a CPU on which the box can be used.
    pub fn event(self, config: u64) -> Result<(Attr, Target)> {
        let pmu = self.pmu()?;
        // Reloading the driver may give the PMU a new type.
        let attr = Attr::new(pmu.read("type").context("the PMU has gone")?.parse()?, config)
            .read_format(format::TIMES);
        // Older kernels also list the CPUs of packages that lack the box.
        let targets: Vec<Target> =
            pmu.cpus("cpumask").unwrap_or_default().into_iter().map(Target::cpu).collect();
        let usable = |target: &&Target| {
            targets.len() == 1 || attr.config(0).with(flag::DISABLED).open(**target).is_ok()
        };
        Ok((
            attr,
            *targets.iter().find(usable).context("no CPU of the PMU's cpumask takes an event")?,
        ))
    }

    pub fn open(self, config: u64) -> Result<Event> {
        let (attr, target) = self.event(config)?;
        Ok(attr.open(target)?)
    }

    /// Configs that differ from each other in both halves, where the box has two.
    pub fn selector(self, index: usize) -> u64 {
        let upper =
            if matches!(self, Pcie3 | Cha | Iio) { (index as u64 + 1) << 36 | 7 << 44 } else { 0 };
        upper | 0x4210 | index as u64
    }

    /// An event with its own selector on each counter.
    pub fn fill(self) -> Result<Vec<Event>> {
        (0..COUNTERS).map(|index| self.open(self.selector(index))).collect()
    }
}

/// A Snow Ridge whose uncore driver is running.
pub fn driver(host: &Host) -> Gate {
    const SNOW_RIDGE: (u32, u32) = (6, 0x86);
    procfs(host)?;
    let is_snow_ridge =
        host.cpu.vendor() == Vendor::Intel && host.cpu.family_and_model() == Some(SNOW_RIDGE);
    require(is_snow_ridge, "not a Snow Ridge processor", use_the_lab("snowridge"))?;
    require(
        !host.cpu.is_guest(),
        "the uncore driver does not run under a hypervisor",
        use_the_lab("snowridge"),
    )?;
    host.sysfs()?;
    let loaded = host.read(UNCORE_MODULE).is_some()
        || host.pmus.iter().any(|pmu| pmu.name.starts_with("uncore_"));
    require(loaded, "the intel-uncore driver is not loaded", "modprobe intel-uncore")
}

/// The driver has registered the unit.
pub fn present(host: &Host, unit: Unit) -> Gate {
    driver(host)?;
    require(
        host.pmu(&unit.pmu_name()).is_some(),
        format!("the driver registered no {unit} box"),
        "check that firmware does not hide the device",
    )
}

/// And the row may use it.
pub fn usable(host: &Host, unit: Unit) -> Gate {
    present(host, unit)?;
    system_wide(host)
}
