//! Reads a box's registers behind the driver's back, as root can on a real machine.

use crate::support::unit::*;
use harness::prelude::*;
use msr_dev::Msr;
use os::mmio;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// Bit 22 of a control.
pub const ENABLE: u64 = 1 << 22;
/// Bit 8 of the box control.
pub const FREEZE: u64 = 1 << 8;
/// Counters are 48 bits wide.
pub const WRAP: u64 = 1 << 48;

const INTEL: u16 = 0x8086;
const EXTENDED_CONFIG_SIZE: u64 = 4096;

/// Where a box's registers are: offsets in PCI or MMIO space, or MSR numbers.
pub struct Layout {
    pub box_control: u64,
    pub counters: u64,
    counter_stride: u64,
    pub controls: u64,
    control_stride: u64,
}

impl Unit {
    pub fn layout(self) -> Layout {
        let (box_control, counters, counter_stride, controls, control_stride) = match self {
            Pcie3 => (0x4e0, 0x4e8, 8, 0x508, 8),
            M2m => (0x438, 0x440, 8, 0x468, 8),
            Imc => (0x2_2800, 0x2_2808, 8, 0x2_2840, 4),
            Cha => (0x1c00, 0x1c08, 1, 0x1c01, 1),
            Iio => (0x1e00, 0x1e01, 1, 0x1e08, 1),
        };
        Layout { box_control, counters, counter_stride, controls, control_stride }
    }

    /// The sysfs directory of the PCI function that has the box, or says where it is.
    pub fn function(self, host: &Host) -> Option<PathBuf> {
        let device = match self {
            Pcie3 => 0x334a,
            M2m => 0x344a,
            Imc => 0x3451,
            Cha | Iio => return None,
        };
        host.pci_functions(INTEL, device).into_iter().next()
    }

    /// Whether that function's extended configuration space is within reach. A capture cannot say,
    /// and is trusted.
    pub fn has_extended_config(self, host: &Host) -> bool {
        let size = self
            .function(host)
            .and_then(|function| function.join("config").metadata().ok())
            .map(|file| file.len());
        !host.is_live || size == Some(EXTENDED_CONFIG_SIZE)
    }
}

pub fn extended_config(host: &Host, unit: Unit) -> Gate {
    require(
        unit.has_extended_config(host),
        "extended PCI configuration space is out of reach",
        "boot without pci=nommconf",
    )
}

/// Nobody else is using the box, as far as its registers can be read.
pub fn idle(host: &Host, unit: Unit) -> Gate {
    usable(host, unit)?;
    let is_readable = host.is_live && reachable(host, unit).is_ok();
    let is_in_use = is_readable
        && Registers::open(unit).is_ok_and(|registers| registers.is_counting().unwrap_or(false));
    require_free(
        host,
        is_in_use,
        &format!("a counter of the {unit} box is enabled"),
        Shared::OtherUnit,
    )
}

/// For a row that needs all of the box's counters, and could not see whether they were free.
pub fn allow_for_unseen_users(unit: Unit) {
    if reachable(host::current(), unit).is_err() {
        allow_for_others("the box's registers cannot be read", Shared::OtherUnit);
    }
}

/// The registers can be read, and show only what the row does.
pub fn readable(host: &Host, unit: Unit) -> Gate {
    reachable(host, unit)?;
    idle(host, unit)?;
    // One row reports that defect, and these can tell nothing more while it is there.
    let is_dead = unit == Imc
        && host.is_live
        && one_cpu(host).is_ok()
        && is_programmed(Imc).is_ok_and(|is| !is);
    require(
        !is_dead,
        "the driver has not set the IMC up, as uncore::imc_with_one_cpu shows",
        "boot with a second CPU",
    )
}

/// Only one CPU is online, and so only one in its die.
pub fn one_cpu(host: &Host) -> Gate {
    let online = host.read(host::path::ONLINE).unwrap_or_default();
    require(
        online.parse::<usize>().is_ok(),
        "the row is for a die with only one CPU online",
        use_the_lab("snowridge"),
    )
}

/// Whether an event reaches the box's first control.
pub fn is_programmed(unit: Unit) -> Result<bool> {
    let registers = Registers::of_idle(unit)?;
    let _event = unit.open(unit.selector(0))?;
    Ok(registers.controls()?[0] & ENABLE != 0)
}

/// The registers can be read.
pub fn reachable(host: &Host, unit: Unit) -> Gate {
    usable(host, unit)?;
    root(host)?;
    match unit {
        Pcie3 | M2m => extended_config(host, unit),
        Cha | Iio => msr_reads(host),
        Imc => {
            let reachable = !host.is_live
                || Registers::open(unit).is_ok_and(|registers| registers.box_control().is_ok());
            if !reachable
                && host.path("sys/class/mem/mem").exists()
                && !host.path("dev/mem").exists()
            {
                return Err(missing_node("mem", "/dev/mem"));
            }
            no_lockdown(host, "reading /dev/mem")?;
            require(
                reachable,
                "the IMC's registers cannot be read through /dev/mem",
                "boot with CONFIG_DEVMEM, iomem=relaxed and no lockdown",
            )
        }
    }
}

/// A PCI function's configuration space.
pub struct Config(pub File);

impl Config {
    pub fn open(unit: Unit, write: bool) -> Result<Self> {
        let function = unit.function(host::current()).context("the PCI function has gone")?;
        Ok(Self(File::options().read(true).write(write).open(function.join("config"))?))
    }

    pub fn read(&self, offset: u64) -> Result<u32> {
        let mut bytes = [0; 4];
        self.0.read_exact_at(&mut bytes, offset)?;
        Ok(u32::from_le_bytes(bytes))
    }
}

enum Bus {
    Config(Config),
    Memory(u64),
    Msr(Msr),
}

pub struct Registers {
    bus: Bus,
    layout: Layout,
}

/// The physical address of the first memory controller's registers, from two fields of its PCI
/// function.
fn imc_base() -> Result<u64> {
    const BASE_IN_8_MIB: u64 = 0xd0;
    const OFFSET_IN_4_KIB: u64 = 0xd8;
    let config = Config::open(Imc, false)?;
    Ok(u64::from(config.read(BASE_IN_8_MIB)? & 0x1fff_ffff) << 23
        | u64::from(config.read(OFFSET_IN_4_KIB)? & 0x7ff) << 12)
}

impl Registers {
    fn open(unit: Unit) -> Result<Self> {
        let bus = match unit {
            Pcie3 | M2m => Bus::Config(Config::open(unit, false)?),
            Imc => Bus::Memory(imc_base()?),
            Cha | Iio => Bus::Msr(Msr::open(unit.event(0)?.1.cpu.try_into()?)?),
        };
        Ok(Self { bus, layout: unit.layout() })
    }

    /// The registers of a box that nobody else is using, so that a row's events take its counters
    /// in order.
    pub fn of_idle(unit: Unit) -> Result<Self> {
        let registers = Self::open(unit)?;
        if registers.is_counting()? {
            return Err(found_taken("a counter of the box is enabled", Shared::OtherUnit));
        }
        Ok(registers)
    }

    fn is_counting(&self) -> Result<bool> {
        Ok(self.controls()?.iter().any(|control| control & ENABLE != 0))
    }

    fn read(&self, at: u64, wide: bool) -> Result<u64> {
        let halves = |read: &dyn Fn(u64) -> Result<u32>| {
            Ok(u64::from(read(at)?) | if wide { u64::from(read(at + 4)?) << 32 } else { 0 })
        };
        match &self.bus {
            Bus::Config(config) => halves(&|offset| config.read(offset)),
            Bus::Memory(base) => halves(&|offset| Ok(mmio::read32(base + offset)?)),
            Bus::Msr(msr) => Ok(msr.read(at.try_into()?)?),
        }
    }

    fn row(&self, first: u64, stride: u64) -> Result<Vec<u64>> {
        (0..COUNTERS as u64).map(|index| self.read(first + index * stride, stride != 4)).collect()
    }

    pub fn box_control(&self) -> Result<u64> {
        self.read(self.layout.box_control, false)
    }

    pub fn controls(&self) -> Result<Vec<u64>> {
        self.row(self.layout.controls, self.layout.control_stride)
    }

    pub fn counters(&self) -> Result<Vec<u64>> {
        self.row(self.layout.counters, self.layout.counter_stride)
    }

    /// How far each counter has moved since it read `before`.
    pub fn moved_since(&self, before: &[u64]) -> Result<Vec<u64>> {
        Ok(self
            .counters()?
            .into_iter()
            .zip(before)
            .map(|(now, before)| now.wrapping_sub(*before) % WRAP)
            .collect())
    }
}
