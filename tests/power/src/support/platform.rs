//! Which POWER this is, which driver it has, and what rows require of both.

use cpu::power::Layout;
use cpuinfo::Pvr;
use harness::prelude::*;

/// Bits of `AT_HWCAP2`.
const ISA_3_0: u64 = 0x0080_0000;
const ISA_3_1: u64 = 0x0004_0000;
const HAS_EBB: u64 = 0x1000_0000;

/// The arrangement of event codes. It follows the mode that the processor runs in, not its PVR.
pub fn layout(host: &Host) -> Layout {
    if host.probes.hwcap2 & ISA_3_1 != 0 { Layout::Power10 } else { Layout::Power9 }
}

/// POWER9 or later, with some core driver.
pub fn power(host: &Host) -> Gate {
    powerpc(host)?;
    require(
        !host.cpu.is_mambo(),
        "the Mambo simulator does not model the PMU",
        use_the_lab("power10"),
    )?;
    let can_run = !host.is_live || cfg!(target_endian = "little");
    require(can_run, "the workloads are for little-endian POWER", use_the_lab("power10"))?;
    core_pmu(host)?;
    require(
        host.probes.hwcap2 & ISA_3_0 != 0,
        "the processor runs in a mode older than POWER9",
        use_the_lab("power10"),
    )
}

/// The layout that the processor's own driver is written for; `None` for the generic driver.
fn driver(host: &Host) -> Option<Layout> {
    let pmu = host.core_pmu().ok()?;
    match pmu.read("caps/pmu_name").as_deref() {
        Some("POWER9") => Some(Layout::Power9),
        Some("POWER10" | "Power11" | "Power12") => Some(Layout::Power10),
        Some(_) => None,
        // Older kernels have no name, but only the generic driver has no threshold fields.
        None => pmu
            .format("thresh_sel")
            .and(host.cpu.pvr())
            .map(|pvr| if pvr.version() == Pvr::POWER9 { Layout::Power9 } else { Layout::Power10 }),
    }
}

/// The driver is the processor's own, and the row may measure itself.
pub fn native(host: &Host) -> Gate {
    power(host)?;
    let cause = "the kernel has only the generic ISAv3 driver, without MMCR sampling or this \
                 processor's event rules";
    require(driver(host).is_some(), cause, "boot a kernel that knows this processor")?;
    own_task(host)
}

pub fn isa_3_0(host: &Host) -> Gate {
    require(
        layout(host) == Layout::Power9,
        "the row is for POWER9's event codes",
        use_the_lab("power9"),
    )
}

pub fn isa_3_1(host: &Host) -> Gate {
    require(
        layout(host) == Layout::Power10,
        "the row is for the event codes of POWER10 and later",
        use_the_lab("power10"),
    )
}

pub fn power9_driver(host: &Host) -> Gate {
    require(
        driver(host) == Some(Layout::Power9),
        "the row is for the POWER9 driver",
        use_the_lab("power9"),
    )
}

pub fn power10_driver(host: &Host) -> Gate {
    require(
        driver(host) == Some(Layout::Power10),
        "the row is for the driver of POWER10 and later",
        use_the_lab("power10"),
    )
}

/// The processor runs as itself. In compatibility mode sysfs shows a newer layout than the one in
/// force.
pub fn not_in_compatibility_mode(host: &Host) -> Gate {
    require(
        driver(host) == Some(layout(host)),
        "the processor runs in compatibility mode",
        "set the partition's processor mode to default",
    )
}

/// Event-based branches. The generic driver has them too.
pub fn branches(host: &Host) -> Gate {
    power(host)?;
    require(
        host.probes.hwcap2 & HAS_EBB != 0,
        "the kernel does not offer event-based branches",
        "boot a kernel with a POWER PMU driver",
    )?;
    own_task(host)?;
    may_interrupt(host)
}
