//! The two sampling units, and what rows require of them.

use cpuinfo::Cpuid;
use harness::prelude::*;
use std::fmt;

/// A sampling unit, each of which is a PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Fetch,
    Op,
}

pub use Unit::*;

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Fetch { "fetch" } else { "op" })
    }
}

/// A period that both units take, and that causes no interrupt storm.
pub const CALM_PERIOD: u64 = 0x1_0000;

impl Unit {
    pub fn on(self, host: &Host) -> Option<&Pmu> {
        host.pmu(&format!("ibs_{self}"))
    }

    pub fn pmu(self) -> Result<&'static Pmu> {
        self.on(host::current()).context("the PMU has gone")
    }

    /// The shortest period that the hardware supports.
    pub fn min_period(self) -> u64 {
        if self == Fetch { 0x10 } else { 0x90 }
    }

    /// A disabled event with no period yet. It sets no exclude bit, which IBS would refuse.
    ///
    /// It is pinned, so that it has the unit all the time or says that it lost it.
    pub fn event(self) -> Result<Attr> {
        Ok(self
            .pmu()?
            .event(0)
            .with(flag::DISABLED | flag::PINNED)
            .sample(sample::PERIOD)
            .read_format(format::TIMES))
    }

    /// An event that every kernel accepts.
    pub fn calm(self) -> Result<Attr> {
        Ok(self.event()?.period(CALM_PERIOD))
    }

    /// `attr` with a field set, at the place that sysfs gives for it.
    pub fn set(self, attr: Attr, name: &str, value: u64) -> Result<Attr> {
        self.pmu()?
            .format(name)
            .and_then(|format| format.set(attr, value))
            .with_context(|| format!("{name} cannot hold {value}"))
    }
}

/// A bit of CPUID 8000_001B EAX.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capability {
    bit: u32,
    name: &'static str,
}

pub const OP_COUNTING: Capability = Capability { bit: 4, name: "cnt_ctl" };
pub const BRANCH_TARGET: Capability = Capability { bit: 5, name: "branch target" };
pub const EXTENDED_COUNT: Capability = Capability { bit: 6, name: "extended MaxCnt" };
pub const FETCH_EXTENDED: Capability = Capability { bit: 9, name: "extended fetch control" };
pub const OP_DATA4: Capability = Capability { bit: 10, name: "OpData4" };
pub const ZEN4: Capability = Capability { bit: 11, name: "l3missonly" };
pub const LOAD_LATENCY: Capability = Capability { bit: 12, name: "ldlat" };
pub const FETCH_LATENCY: Capability = Capability { bit: 14, name: "fetchlat" };
pub const PRIVILEGE_FILTER: Capability = Capability { bit: 15, name: "privilege filter" };
pub const STREAMING: Capability = Capability { bit: 16, name: "strmst" };
pub const PAGE_SIZE: Capability = Capability { bit: 19, name: "dtlb_pgsize" };

impl Capability {
    pub fn is_on(self, host: &Host) -> bool {
        host.probes.cpuid.leaf(Cpuid::IBS).eax >> self.bit & 1 == 1
    }
}

/// The row may run events on the unit, each of which interrupts.
pub fn ibs(host: &Host, unit: Unit) -> Gate {
    registered(host, unit)?;
    may_interrupt(host)
}

/// The unit's PMU is registered. If not, the cause tells the processor, firmware, hypervisor and
/// driver apart.
pub fn registered(host: &Host, unit: Unit) -> Gate {
    /// IBS came with family 10h. Family 11h is a K8 too.
    const BEFORE_IBS: [std::ops::RangeInclusive<u32>; 2] = [0..=0xf, 0x11..=0x11];
    let (family, _) = host.cpu.family_and_model().unwrap_or((u32::MAX, 0));
    let (cause, remedy) = match (host.cpu.vendor(), host.cpu.has_flag("ibs"), host.cpu.is_guest()) {
        _ if unit.on(host).is_some() => return Ok(()),
        (Vendor::Amd, ..) if host.sysfs().is_err() => return host.sysfs(),
        (Vendor::Other, ..) if procfs(host).is_err() => return procfs(host),
        (Vendor::Amd, true, _) => {
            let lacks = if lacks_interrupt(host) { Lack::Interrupt } else { Lack::Other };
            (
                "the CPU has IBS but the driver did not register",
                Remedy::new(lacks, "look for IBS in the kernel log"),
            )
        }
        (Vendor::Amd, false, false)
            if BEFORE_IBS.iter().any(|families| families.contains(&family)) =>
        {
            ("the processor has no IBS, which came with family 10h", use_the_lab("zen4"))
        }
        (Vendor::Amd, false, false) if family < 0x17 || family == 0x18 => {
            ("the processor offers no IBS", use_the_lab("zen4"))
        }
        (Vendor::Amd, false, true) => ("the hypervisor does not expose IBS", use_the_lab("zen4")),
        (Vendor::Amd, false, false) => {
            ("IBS is turned off in firmware", "turn on IBS in the firmware's CPU options".into())
        }
        _ => ("not an AMD processor", other_vendor("zen4")),
    };
    Err(Unmet::new(cause, remedy))
}

pub fn has(host: &Host, capability: Capability) -> Gate {
    let Capability { bit, name } = capability;
    require(
        capability.is_on(host),
        format!("this IBS lacks {name} (capability bit {bit})"),
        use_the_lab("ibs-all"),
    )
}

pub fn lacks(host: &Host, capability: Capability) -> Gate {
    require(
        !capability.is_on(host),
        format!("the row is for an IBS without {}", capability.name),
        use_the_lab("k10"),
    )
}

/// The driver offers this field.
pub fn offers(host: &Host, unit: Unit, name: &str) -> Gate {
    let offered = unit.on(host).is_some_and(|pmu| pmu.format(name).is_some());
    require(offered, format!("the IBS driver has no {name} format"), "boot a newer kernel")
}
