//! What the processor is and has.

use crate::needs::access::own_task;
use crate::needs::gate::{other_vendor, require, use_the_lab};
use anyhow::{Result, anyhow};
use cpuinfo::Vendor;
use event::Open;
use event::abi::{flag, hardware};
use event::{Errno, Target};
use host::{Gate, Host, Pmu, Remedy};
use report::Lack;

/// There is a core PMU, and it has not been declared unable to count.
pub fn core_pmu(host: &Host) -> Gate {
    host.core_pmu()?;
    let has_none = [hardware::CYCLES, hardware::INSTRUCTIONS]
        .iter()
        .all(|config| is_marked_absent(host, *config));
    let remedy = Remedy::outside_the_lab(
        Lack::Hardware,
        "turn on the guest's virtual counters, or use `cargo xtask lab`",
    );
    require(
        !has_none,
        "CPUID marks even cycles and instructions as absent, as a hypervisor without counters does",
        remedy,
    )
}

fn is_marked_absent(host: &Host, generic_event: u64) -> bool {
    let bit = match generic_event {
        hardware::CYCLES => 0,
        hardware::INSTRUCTIONS => 1,
        hardware::BRANCHES => 5,
        _ => return false,
    };
    host.cpu.vendor() == Vendor::Intel && host.probes.cpuid.marks_absent(bit)
}

/// The errno with which the core PMU refuses a generic event with this period, if the machine can
/// be asked.
fn refusal(host: &Host, config: u64, period: u64) -> Option<Errno> {
    let attr = host
        .generic_event(config)
        .period(period)
        .with(flag::DISABLED | flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV);
    host.is_live.then(|| attr.open(Target::SELF))?.err().map(|error| error.errno)
}

/// The row may count this generic hardware event in its own user mode.
pub fn generic_event(host: &Host, config: u64) -> Gate {
    own_task(host)?;
    core_pmu(host)?;
    crate::needs::properties::private_counters(host)?;
    require(
        !is_marked_absent(host, config),
        "CPUID marks the event as absent",
        Remedy::new(Lack::Hardware, "run on a processor that has it"),
    )?;
    // The drivers that we know must take it. Others may lack the event, or be unable to tell user
    // mode from the kernel.
    let is_declined = host.cpu.vendor() == Vendor::Other
        && !(config == hardware::CYCLES && host.core_pmus().len() == 1 && pmuv3(host).is_ok())
        && matches!(
            refusal(host, config, 0),
            Some(Errno::ENOENT | Errno::EOPNOTSUPP | Errno::EINVAL)
        );
    let cause = format!("{} does not count this generic event in user mode", host.core_pmu()?.name);
    require(!is_declined, cause, use_the_lab("zen4"))
}

/// Whether the core PMU counts, but cannot sample.
pub fn lacks_interrupt(host: &Host) -> bool {
    const ANY_PERIOD: u64 = 1 << 24;
    own_task(host).is_ok()
        && refusal(host, hardware::CYCLES, ANY_PERIOD) == Some(Errno::EOPNOTSUPP)
        && refusal(host, hardware::CYCLES, 0).is_none()
}

/// The core PMU takes a sampling event. The row does not run one.
pub fn takes_a_period(host: &Host) -> Gate {
    own_task(host)?;
    core_pmu(host)?;
    require(
        !lacks_interrupt(host),
        "the core PMU has no interrupt: it counts, but cannot sample",
        Remedy::new(Lack::Interrupt, "run on a machine whose PMU has one"),
    )
}

/// The row may sample on the core PMU.
pub fn pmu_interrupt(host: &Host) -> Gate {
    takes_a_period(host)?;
    crate::needs::kernel::may_interrupt(host)
}

/// The core PMU, for the body of a row that requires [`core_pmu`].
pub fn the_core_pmu() -> Result<&'static Pmu> {
    host::current().core_pmu().map_err(|unmet| anyhow!(unmet.cause))
}

/// The processor is an x86 one, whoever made it.
pub fn x86(host: &Host) -> Gate {
    crate::needs::access::procfs(host)?;
    require(host.cpu.is_x86(), "not an x86 processor", other_vendor("zen4"))
}

/// The processor is a POWER one, of any generation.
pub fn powerpc(host: &Host) -> Gate {
    require(host.cpu.vendor() == Vendor::Power, "not a POWER processor", other_vendor("power10"))
}

/// The processor is a 64-bit Arm one.
pub fn arm64(host: &Host) -> Gate {
    crate::needs::access::procfs(host)?;
    let is_arm64 =
        host.cpu.midr().is_some() && host.arch().is_none_or(|arch| arch.starts_with("aarch64"));
    require(is_arm64, "not a 64-bit Arm processor", other_vendor("neoverse-n2"))
}

/// Its core PMU is Arm's architectural one, which Linux names after the core.
pub fn pmuv3(host: &Host) -> Gate {
    arm64(host)?;
    let name = &host.core_pmu()?.name;
    let is_pmuv3 = name.starts_with("armv8_") || name.starts_with("armv9_");
    require(is_pmuv3, format!("the core PMU, {name}, is not a PMUv3"), use_the_lab("neoverse-n2"))
}

/// The processor is not a hybrid one. `machine` is a machine of the lab on which the row runs.
pub fn one_kind_of_core(host: &Host, machine: &str) -> Gate {
    require(
        host.core_pmus().len() == 1,
        "the processor has several kinds of core",
        use_the_lab(machine),
    )
}

/// The row can be on one CPU while its event is bound to another.
pub fn two_cpus(host: &Host) -> Gate {
    require(
        host.usable_cpus().len() > 1,
        "only one CPU is usable",
        "allow the process a second CPU",
    )
}

/// AMD's HostOnly and GuestOnly bits reach the processor. A hypervisor keeps them for itself.
pub fn guest_only_bit(host: &Host) -> Gate {
    require(
        !host.has_virtual_pmu(),
        "a hypervisor may drop the HostOnly and GuestOnly bits",
        "run on bare metal",
    )
}
