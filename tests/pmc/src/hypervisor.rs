//! Defects that KVM's virtual PMU for AMD has had. A guest cannot see its host's version, so each
//! is a plain failure.

use crate::support::access::{Access, Method, reachable};
use crate::support::bank::*;
use crate::support::by_msr::{DirectCounters, writable};
use crate::support::events::*;
use crate::support::overflow::{may_overflow, status_rises};
use cpu::msr::MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_SET;
use cpuinfo::Cpuid;
use harness::prelude::*;
use msr_dev::{Error::Faulted, Msr};

/// Bits 35:32 of a select register hold bits 11:8 of the event.
const EVENT_HIGH_NIBBLE: u64 = 0xf << 32;

fn amd_guest(host: &Host) -> Gate {
    require(
        host.cpu.vendor() == Vendor::Amd && host.cpu.is_guest(),
        "not a guest on an AMD processor",
        use_the_lab("zen4"),
    )?;
    core_pmu(host)
}

fn kvm(host: &Host) -> Gate {
    require(host.probes.cpuid.is_kvm(), "the row describes KVM alone", "run it in a KVM guest")
}

fn perfmon_v2(host: &Host) -> Gate {
    require(has_perfmon_v2(host), "the processor lacks PerfMonV2", use_the_lab("zen4"))
}

/// The last counter, which the NMI watchdog is least likely to hold.
fn spare(host: &Host) -> Counter {
    let bank = if Core.size(host) > 0 { Core } else { Legacy };
    Counter { bank, index: bank.size(host).saturating_sub(1) }
}

fn spare_by_perf(host: &Host) -> Access {
    Access { method: Method::Perf, counter: spare(host) }
}

/// A select register with its enable bit clear reads back as this after a write; `None` is a fault.
#[pmu_case(amd_guest, writable(spare(host)))]
#[uses(Registers)]
#[test_case(EVENT_HIGH_NIBBLE => Some(Hex(EVENT_HIGH_NIBBLE)).since("kvm-high-event-bits", None))]
#[test_case(1 << 19 | 1 << 21 => Some(Hex(0)).since("kvm-reserved-select-bits", None).needs(kvm); "reserved bits")]
fn msr_select(value: u64) -> Result<Option<Hex>> {
    let counter = spare(host::current());
    let direct = DirectCounters::take(&[counter])?;
    direct.stop(counter).context("the valid twin was refused")?;
    match direct.msrs.write(counter.select(), value) {
        Err(Faulted(_)) => Ok(None),
        written => Ok(Some(Hex(written.and_then(|()| direct.msrs.read(counter.select()))?))),
    }
}

/// Whether event 0x1c2 counts the reference loop's branches, as it does if its high nibble is lost.
#[pmu_case(amd_guest, reachable(spare_by_perf(host)))]
#[whether("event 0x1c2 counts the branches")]
#[test_case(=> false.since("kvm-event-truncation", true))]
fn event_truncated() -> Result<bool> {
    let (access, reference) = (spare_by_perf(host::current()), Reference::for_counting(Branches)?);
    let counts_branches = |code| {
        access.count(code, || reference.run()).map(|count| Within(N, 11 * N / 10).matches(&count))
    };
    let branches = Branches.code(Core)?;
    ensure!(counts_branches(branches)?, blame("the control event did not count the branches"));
    counts_branches(1 << 32 | branches)
}

/// Whether a counter overflows on time when it was loaded with bits above its width set.
#[pmu_case(amd_guest, perfmon_v2, may_overflow(spare(host)))]
#[uses(Registers)]
#[whether("the counter overflows on time")]
#[test_case(=> true.since("kvm-counter-width", false))]
fn msr_overflow_after_wide_write() -> Result<bool> {
    let (counter, minus_1000) = (spare(host::current()), 1000u64.wrapping_neg());
    ensure!(
        status_rises(counter, minus_1000 & Core.mask(host::current()))?,
        blame("even an ordinary overflow sets no status bit")
    );
    status_rises(counter, minus_1000)
}

/// Whether the status-set register works: it reads as zero, and a bit written to it shows in the
/// status.
#[pmu_case(amd_guest, perfmon_v2, may_overflow(spare(host)))]
#[uses(Registers)]
#[whether("the status-set register works")]
#[test_case(=> true.since("kvm-status-set", false))]
fn msr_status_set() -> Result<bool> {
    let counter = spare(host::current());
    let direct = DirectCounters::take(&[counter])?;
    let msrs = &direct.msrs;
    msrs.write_through(AMD_GLOBAL.clear, AMD_GLOBAL.status, counter.global_bit())?;
    let works = msrs.read(MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_SET) == Ok(0)
        && msrs
            .write_through(
                MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_SET,
                AMD_GLOBAL.status,
                counter.global_bit(),
            )
            .is_ok();
    Ok(works && msrs.read(AMD_GLOBAL.status)? & counter.global_bit() != 0)
}

fn can_check_perfmon_v2(host: &Host) -> Gate {
    if has_perfmon_v2(host) { msr_reads(host) } else { Ok(()) }
}

/// Whether CPUID 8000_0022 tells the truth: it is all zeros, or PerfMonV2's registers are there.
#[pmu_case(amd_guest, can_check_perfmon_v2)]
#[uses(NoEvent)]
#[whether("CPUID tells the truth")]
#[test_case(=> true.since("kvm-perfmon-v2-cpuid", false))]
fn cpuid_perfmon_v2() -> Result<bool> {
    let leaf = host::current().probes.cpuid.leaf(Cpuid::PERFMON_V2);
    if has_perfmon_v2(host::current()) {
        Ok(Msr::open(pin()?)?.read(AMD_GLOBAL.control).is_ok())
    } else {
        Ok((leaf.eax, leaf.ebx) == (0, 0))
    }
}
