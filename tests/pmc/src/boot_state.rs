//! What the counters hold that no event of a program's has put there.

use cpu::msr::*;
use harness::prelude::*;
use msr_dev::{Msr, Restore, SavedMsrs};

fn perfmon_v2(host: &Host) -> Gate {
    let is_there = host.cpu.has_flag("perfmon_v2") && !host.has_virtual_pmu();
    require(is_there, "the processor has no global status of AMD's", use_the_lab("zen4-smp"))
}

/// A CPU that starts has no overflow pending, whatever an earlier kernel has left. The result is
/// its global status.
#[pmu_case(core_pmu, perfmon_v2, hotplug, msr_writes, whole_pmu)]
#[uses(Registers)]
#[test_case(=> Hex(0))]
fn msr_status_after_hotplug() -> Result<Hex> {
    const OVERFLOWS: u64 = 0b10_0101;
    pin()?;
    let cpu = spare_cpu(host::current()).context("no CPU can go offline")?;
    let (register, clear) =
        (MSR_AMD64_PERF_CNTR_GLOBAL_STATUS, MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_CLR);
    let saved = SavedMsrs::take(cpu, &[Restore::Status { register, clear, bits: OVERFLOWS }])?;
    saved.write_through(MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_SET, register, OVERFLOWS)?;
    ensure!(saved.read(register)? == OVERFLOWS, "no overflow was set");
    drop(offline(cpu)?);
    Ok(Hex(Msr::open(cpu)?.read(register)?))
}

fn watchdog_with(host: &Host, option: &str) -> Gate {
    let word = format!("nmi_watchdog={option}");
    let is_chosen = host.command_line.split_whitespace().any(|own| own == word);
    let is_on = host.cpu.has_flag("perfctr_core") && host.watchdog_holds_a_counter();
    let cause = format!("the row is for an AMD processor that was booted with {word}");
    require(is_chosen && is_on, cause, use_the_lab("zen4-errata"))?;
    msr_reads(host)
}

/// The watchdog counts the event that the command line names. The result is the first counter's.
#[pmu_case(core_pmu, watchdog_with(_option))]
#[uses(NoEvent)]
#[test_case("rc0,1" => Hex(0xc0).since("watchdog-raw-event", Hex(0x76)).since("watchdog-raw-digit", Hex(0xc)); "before another option")]
fn watchdog_event(_option: &'static str) -> Result<Hex> {
    Ok(Hex(Msr::open(pin()?)?.read(MSR_F15H_PERF_CTL)? & 0xffff))
}
