//! Watchpoints, and accesses for them to see.

use crate::support::rig::dummy;
use harness::prelude::*;
use workload::Pages;

pub const WORD: u64 = 8;
/// Some aligned user address, for breakpoints that are never enabled.
pub const ANYWHERE: u64 = 0x10_0000;
/// The start of the x86 kernel's image.
pub const KERNEL_ADDRESS: u64 = 0xffff_ffff_8000_0000;

pub fn watch(access: u32, address: u64) -> Attr {
    Attr { kind: kind::BREAKPOINT, ..dummy() }
        .config(0)
        .bp_type(access)
        .config1(address)
        .config2(WORD)
}

pub fn idle() -> Attr {
    watch(breakpoint::WRITE, ANYWHERE)
}

pub fn watchpoints(host: &Host) -> Gate {
    let remedy = "boot a kernel with CONFIG_HAVE_HW_BREAKPOINT";
    require(host.pmu("breakpoint").is_some(), "the kernel has no breakpoint PMU", remedy)?;
    match host.is_live.then(|| Answer::of(idle().open(Target::SELF))) {
        // A processor that has none gives the same errno, and only on x86 is every processor known
        // to have some.
        Some(Refused(ENOSPC)) if host.cpu.is_x86() => {
            require_free(host, true, "every debug register is in use", Shared::OtherUnit)
        }
        Some(Refused(errno @ (ENODEV | ENOSPC | EOPNOTSUPP))) => Err(Unmet::new(
            format!("the processor or hypervisor offers no free watchpoint ({errno:?})"),
            use_the_lab("no-pmu"),
        )),
        _ => Ok(()),
    }
}

/// QEMU's POWER model takes the user-mode bit of a watchpoint from the kernel-mode one.
pub fn user_only_watchpoints(host: &Host) -> Gate {
    watchpoints(host)?;
    without_qemu_power_erratum(host, "never fires a watchpoint that excludes the kernel on POWER")
}

/// Two pages that are present already, so that no access has to be repeated after a fault.
pub fn present_pages() -> Result<Pages> {
    let pages = Pages::new(2)?;
    pages.touch(0..2);
    Ok(pages)
}

/// Writes the first page three times and the second five times, and reads the first four times.
pub fn exercise(pages: &Pages) {
    (0..3).for_each(|_| pages.touch(0..1));
    (0..5).for_each(|_| pages.touch(1..2));
    (0..4).for_each(|_| _ = pages.read(0));
}
