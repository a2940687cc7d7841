//! Starts a counter from a chosen value, and watches its status bit.

use crate::support::bank::*;
use crate::support::by_msr::{DirectCounters, is_in_use, read_on_test_cpu, writable};
use crate::support::events::*;
use cpu::msr::*;
use cpuinfo::Cpuid;
use harness::prelude::*;

fn is_ibs_sampling(host: &Host) -> bool {
    const IBS_FETCH_ENABLE: u64 = 1 << 48;
    const IBS_OP_ENABLE: u64 = 1 << 17;
    /// With `IBS_CAPS_DIS`, the driver stops a unit by a bit of its second control, and may leave
    /// the first one enabled.
    const IBS_CAPS_DIS: u32 = 1 << 13;
    const DISABLED: u64 = 1 << 0;
    let is_set = |register, bit: u64| {
        read_on_test_cpu(host, register).is_some_and(|control| control & bit != 0)
    };
    let has_second_control = host.probes.cpuid.leaf(Cpuid::IBS).eax & IBS_CAPS_DIS != 0;
    let runs = |control, enable, second| {
        is_set(control, enable) && !(has_second_control && is_set(second, DISABLED))
    };
    host.cpu.has_flag("ibs")
        && (runs(MSR_AMD64_IBSFETCHCTL, IBS_FETCH_ENABLE, MSR_AMD64_IBSFETCHCTL2)
            || runs(MSR_AMD64_IBSOPCTL, IBS_OP_ENABLE, MSR_AMD64_IBSOPCTL2))
}

/// The counter's status bit may be raised behind the driver's back, since no NMI is to be expected
/// meanwhile.
///
/// The driver looks at the status register in every NMI. AMD's warns of a bit that is not its own,
/// and Intel's clears it.
pub fn may_overflow(host: &Host, counter: Counter) -> Gate {
    writable(host, counter)?;
    let expects_nmis = counters(host, EVERY_BANK).into_iter().any(|other| is_in_use(host, other))
        || is_ibs_sampling(host);
    let cause = "a counter is running whose next NMI would show the driver the row's overflow";
    require_free(
        host,
        counter.bank.global(host).is_some() && expects_nmis,
        cause,
        Shared::CoreCounters,
    )
}

pub fn start(direct: &DirectCounters, counter: Counter, from: u64) -> Result<()> {
    direct.load(counter, from)?;
    direct.program(counter, Kind::usual_for(counter).code(counter.bank)?, true, false)
}

/// Whether the counter's status bit rises when it overflows from `preload`. It must then be
/// possible to clear it.
pub fn status_rises(counter: Counter, preload: u64) -> Result<bool> {
    let Global { status, clear, .. } =
        counter.bank.global(host::current()).context("there is no status register")?;
    let direct = DirectCounters::take(&[counter])?;
    let is_set = || direct.msrs.read(status).map(|bits| bits & counter.global_bit() != 0);
    let clear_it = || {
        direct.msrs.write_through(clear, status, counter.global_bit())?;
        ensure!(!is_set()?, blame("the status bit cannot be cleared"));
        Ok(())
    };
    clear_it()?;
    start(&direct, counter, preload)?;
    workload::spin(N);
    direct.stop(counter)?;
    let rose = is_set()?;
    clear_it()?;
    Ok(rose)
}
