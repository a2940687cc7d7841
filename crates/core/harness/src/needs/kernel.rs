//! What the kernel has.

use crate::needs::access::own_task;
use crate::needs::gate::as_root;
use crate::needs::gate::require;
use anyhow::Result;
use event::Open;
use event::{Attr, Errno, Target};
use host::{Gate, Host, Property, Remedy, Unmet, path};
use nix::time::{ClockId, clock_getres};
use report::Lack;
use std::time::Duration;

/// The kernel has a feature, as shown by accepting `probe`. A capture cannot be asked, and is
/// assumed to.
pub fn feature(host: &Host, key: &str, probe: Attr) -> Gate {
    let release = || {
        catalogue::find(key)
            .and_then(|fix| fix.release)
            .map_or("a newer kernel".into(), |release| release.name() + " or later")
    };
    // A filter may kill whoever tries.
    own_task(host)?;
    match host.is_live.then(|| probe.open(Target::SELF)) {
        // A kernel refuses what it does not know with one of these. Any other errno is for the row
        // to meet and report.
        Some(Err(error))
            if matches!(
                error.errno,
                Errno::EINVAL | Errno::E2BIG | Errno::ENOENT | Errno::EOPNOTSUPP
            ) =>
        {
            Err(Unmet::new(format!("the kernel lacks {key}"), format!("boot {}", release())))
        }
        _ => Ok(()),
    }
}

/// The kernel's limit on sampling frequencies is, right now, at least `hertz`.
pub fn sample_rate(host: &Host, hertz: u64) -> Gate {
    let limit = host.sample_rate_limit().unwrap_or(u64::MAX);
    let remedy = "sysctl kernel.perf_event_max_sample_rate=100000";
    require(
        hertz <= limit,
        format!("perf_event_max_sample_rate is {limit}, below the row's frequency"),
        remedy,
    )
}

/// `CONFIG_HZ`. The coarse clocks advance once a tick.
pub fn ticks_per_second() -> Result<u64> {
    let tick = Duration::from(clock_getres(ClockId::CLOCK_MONOTONIC_COARSE)?);
    Ok((1.0 / tick.as_secs_f64()).round() as u64)
}

/// The row may make a PMU interrupt. If the kernel finds those interrupts slow, it lowers the
/// sample-rate limit of the whole machine, and only a user who can raise it again may risk that.
pub fn may_interrupt(host: &Host) -> Gate {
    let is_never_lowered =
        matches!(host.read(path::CPU_TIME_PERCENT).as_deref(), Some("0" | "100"));
    require(
        host.has(Property::Disposable) || is_never_lowered || host.may_set_sample_rate(),
        "the row's interrupts could make the kernel lower perf_event_max_sample_rate, which this \
         user cannot restore",
        as_root("run as root, or sysctl kernel.perf_cpu_time_max_percent=0"),
    )
}

/// Whether the kernel is built with `PREEMPT_RT`.
pub fn is_realtime(host: &Host) -> bool {
    path::BANNERS
        .iter()
        .any(|file| host.read(file).is_some_and(|banner| banner.contains("PREEMPT_RT")))
}

/// An `irq_work` runs before the task that queued it goes on. Perf sends its signals from one, and
/// disables an event whose REFRESH has run out.
pub fn prompt_irq_work(host: &Host) -> Gate {
    require(!is_realtime(host), "a realtime kernel leaves irq_work to a thread", "boot another")?;
    // That is `arch_irq_work_has_interrupt()`.
    require(
        !host.cpu.is_x86() || host.cpu.has_flag("apic"),
        "the CPU cannot interrupt itself, so irq_work waits for the next tick",
        Remedy::new(Lack::Interrupt, "boot with a local APIC"),
    )
}

/// A call chain may have so many frames, and so many markers of a context.
pub fn chains_hold(host: &Host, frames: u64, contexts: u64) -> Gate {
    for (name, least) in
        [("perf_event_max_stack", frames), ("perf_event_max_contexts_per_stack", contexts)]
    {
        let limit = host
            .read(&format!("proc/sys/kernel/{name}"))
            .and_then(|text| text.parse().ok())
            .unwrap_or(least);
        require(
            limit >= least,
            format!("{name} is {limit}, too little for the row"),
            format!("sysctl kernel.{name}={least}"),
        )?;
    }
    Ok(())
}
