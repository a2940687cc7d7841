//! The ways to give an event its period, and the limits on each.

use crate::support::outcome::*;
use crate::support::pacing::{self, L3_MISS_HERTZ, Misses};
use crate::support::sampling::prepare;
use crate::support::unit::*;
use harness::prelude::*;

/// What an event is opened with before an ioctl changes it, as a period or as a frequency.
const FIRST_VALUE: u64 = 1000;
/// The rows' frequency that stands for "above the limit".
const EXCESSIVE_HERTZ: u64 = 0x7f_ffff;

fn extended_count(host: &Host) -> Gate {
    has(host, EXTENDED_COUNT)
}

/// The kernel's limit is on the side of `hertz` that the row assumes. A row never adapts its
/// expectation instead.
fn rate_limit(host: &Host, hertz: u64) -> Gate {
    if hertz != EXCESSIVE_HERTZ {
        return sample_rate(host, hertz);
    }
    let cause = "perf_event_max_sample_rate is so high that the row's frequency is allowed";
    require(
        host.sample_rate_limit() < Some(hertz),
        cause,
        "sysctl kernel.perf_event_max_sample_rate=100000",
    )
}

/// With no `sample_period`, bits 15:0 of `config` hold a sixteenth of the period, and on op bits
/// 26:20 hold those bits of it. Below the unit's minimum is refused.
#[pmu_case(ibs(unit), system_wide)]
#[test_case(Fetch, 0xffff => Samples(0xffff0))]
#[test_case(Fetch, 0x1000 => Samples(0x10000))]
#[test_case(Fetch, 0xff => Samples(0xff0))]
#[test_case(Fetch, 0x1 => Samples(0x10))]
#[test_case(Fetch, 0x0 => Refused(EINVAL))]
#[test_case(Fetch, 0x10000 => Refused(EINVAL))]
#[test_case(Op, 0x0 => Refused(EINVAL))]
#[test_case(Op, 0x1 => Refused(EINVAL).since("ibs-min-period", Accepted))]
#[test_case(Op, 0x8 => Refused(EINVAL).since("ibs-min-period", Accepted))]
#[test_case(Op, 0x9 => Samples(0x90))]
#[test_case(Op, 0xf => Samples(0xf0))]
#[test_case(Op, 0x1000 => Samples(0x10000))]
#[test_case(Op, 0xffff => Samples(0xffff0))]
#[test_case(Op, 0x10000 => Refused(EINVAL))]
#[test_case(Op, 0x100000 => Samples(0x100000).since("ibs-op-maxcnt-ext", Late(0x1000000)).needs(extended_count))]
#[test_case(Op, 0xf00000 => Samples(0xf00000).since("ibs-op-maxcnt-ext", Late(0xf000000)).needs(extended_count))]
#[test_case(Op, 0xf0ffff => Samples(0xfffff0).since("ibs-op-maxcnt-ext", Late(0xf0ffff0)).needs(extended_count))]
#[test_case(Op, 0x1f0ffff => Samples(0x1fffff0).since("ibs-op-maxcnt-ext", Late(0x1f0ffff0)).needs(extended_count))]
#[test_case(Op, 0x7f0ffff => Samples(0x7fffff0).since("ibs-op-maxcnt-ext", Late(0x7f0ffff0)).needs(extended_count))]
#[test_case(Op, 0x8f0ffff => Refused(EINVAL))]
#[test_case(Op, 0x17f0ffff => Refused(EINVAL))]
fn config(unit: Unit, config: u64) -> Result<Outcome> {
    const EXTENDED_BITS: u64 = 0x7f << 20;
    pacing::at_period(
        unit,
        unit.event()?.config(config),
        (config & 0xffff) << 4 | config & EXTENDED_BITS,
    )
}

/// The driver drops the low four bits of a period, refuses one below the unit's minimum, and chains
/// one above its maximum.
#[pmu_case(ibs(unit), system_wide)]
#[test_case(Fetch, 0x0 => Refused(EINVAL))]
#[test_case(Fetch, 0x1 => Refused(EINVAL).since("ibs-min-period", Accepted))]
#[test_case(Fetch, 0xf => Refused(EINVAL).since("ibs-min-period", Accepted))]
#[test_case(Fetch, 0x10 => Samples(0x10))]
#[test_case(Fetch, 0x11 => Samples(0x10))]
#[test_case(Fetch, 0x8f => Samples(0x80))]
#[test_case(Fetch, 0x90 => Samples(0x90))]
#[test_case(Fetch, 0x91 => Samples(0x90))]
#[test_case(Fetch, 0x4d2 => Samples(0x4d0))]
#[test_case(Fetch, 0x1007 => Samples(0x1000))]
#[test_case(Fetch, 0xfff0 => Samples(0xfff0))]
#[test_case(Fetch, 0xffff => Samples(0xfff0))]
#[test_case(Fetch, 0x10010 => Samples(0x10010))]
#[test_case(Fetch, 0x7fffff => Samples(0x7ffff0))]
#[test_case(Fetch, 0xfffffff => Samples(0xffffff0))]
#[test_case(Op, 0x0 => Refused(EINVAL))]
#[test_case(Op, 0x1 => Refused(EINVAL).since("ibs-min-period", Accepted))]
#[test_case(Op, 0xf => Refused(EINVAL).since("ibs-min-period", Accepted))]
#[test_case(Op, 0x10 => Refused(EINVAL).since("ibs-min-period", Accepted))]
#[test_case(Op, 0x11 => Refused(EINVAL).since("ibs-min-period", Accepted))]
#[test_case(Op, 0x8f => Refused(EINVAL).since("ibs-min-period", Accepted))]
#[test_case(Op, 0x90 => Samples(0x90))]
#[test_case(Op, 0x91 => Samples(0x90))]
#[test_case(Op, 0x4d2 => Samples(0x4d0))]
#[test_case(Op, 0x1007 => Samples(0x1000))]
#[test_case(Op, 0xfff0 => Samples(0xfff0))]
#[test_case(Op, 0xffff => Samples(0xfff0))]
#[test_case(Op, 0x10010 => Samples(0x10010))]
#[test_case(Op, 0x7fffff => Samples(0x7ffff0))]
#[test_case(Op, 0xfffffff => Samples(0xffffff0))]
fn period(unit: Unit, period: u64) -> Result<Outcome> {
    pacing::at_period(unit, unit.event()?.period(period), period)
}

/// In frequency mode no period is below the unit's minimum. Zero is refused, and so is anything
/// above the kernel's limit.
#[pmu_case(ibs(unit), system_wide, rate_limit(hertz))]
#[test_case(Fetch, 0x0 => Refused(EINVAL))]
#[test_case(Fetch, 0x1 => AtLeast(0x10))]
#[test_case(Fetch, 0xf => AtLeast(0x10))]
#[test_case(Fetch, 0x10 => AtLeast(0x10))]
#[test_case(Fetch, 0x11 => AtLeast(0x10))]
#[test_case(Fetch, 0x8f => AtLeast(0x10))]
#[test_case(Fetch, 0x90 => AtLeast(0x10))]
#[test_case(Fetch, 0x91 => AtLeast(0x10))]
#[test_case(Fetch, 0x4d2 => AtLeast(0x10))]
#[test_case(Fetch, 0x1007 => AtLeast(0x10))]
#[test_case(Fetch, 0xfff0 => AtLeast(0x10))]
#[test_case(Fetch, 0xffff => AtLeast(0x10))]
#[test_case(Fetch, 0x10010 => AtLeast(0x10))]
#[test_case(Fetch, 0x7fffff => Refused(EINVAL))]
#[test_case(Op, 0x0 => Refused(EINVAL))]
#[test_case(Op, 0x1 => AtLeast(0x90).since("ibs-min-period", Below(0x90)))]
#[test_case(Op, 0xf => AtLeast(0x90).since("ibs-min-period", Below(0x90)))]
#[test_case(Op, 0x10 => AtLeast(0x90).since("ibs-min-period", Below(0x90)))]
#[test_case(Op, 0x11 => AtLeast(0x90).since("ibs-min-period", Below(0x90)))]
#[test_case(Op, 0x8f => AtLeast(0x90).since("ibs-min-period", Below(0x90)))]
#[test_case(Op, 0x90 => AtLeast(0x90).since("ibs-min-period", Below(0x90)))]
#[test_case(Op, 0x91 => AtLeast(0x90).since("ibs-min-period", Below(0x90)))]
#[test_case(Op, 0x4d2 => AtLeast(0x90).since("ibs-min-period", Below(0x90)))]
#[test_case(Op, 0x1007 => AtLeast(0x90).since("ibs-min-period", Below(0x90)))]
#[test_case(Op, 0xfff0 => AtLeast(0x90).since("ibs-min-period", Below(0x90)))]
#[test_case(Op, 0xffff => AtLeast(0x90).since("ibs-min-period", Below(0x90)))]
#[test_case(Op, 0x10010 => AtLeast(0x90).since("ibs-min-period", Below(0x90)))]
#[test_case(Op, 0x7fffff => Refused(EINVAL))]
fn freq(unit: Unit, hertz: u64) -> Result<Outcome> {
    pacing::at_frequency(unit, hertz)
}

/// Unlike open, the ioctl refuses a period whose low four bits are set, as well as one below the
/// unit's minimum.
#[pmu_case(ibs(unit), system_wide)]
#[test_case(Fetch, 0x0 => Refused(EINVAL))]
#[test_case(Fetch, 0x1 => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Fetch, 0xf => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Fetch, 0x10 => Accepted)]
#[test_case(Fetch, 0x11 => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Fetch, 0x1f => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Fetch, 0x20 => Accepted)]
#[test_case(Fetch, 0x80 => Accepted)]
#[test_case(Fetch, 0x8f => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Fetch, 0x90 => Accepted)]
#[test_case(Fetch, 0x91 => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Fetch, 0x100 => Accepted)]
#[test_case(Fetch, 0xfff0 => Accepted)]
#[test_case(Fetch, 0xffff => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Fetch, 0x10000 => Accepted)]
#[test_case(Fetch, 0x1fff0 => Accepted)]
#[test_case(Fetch, 0x1fff5 => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Op, 0x0 => Refused(EINVAL))]
#[test_case(Op, 0x1 => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Op, 0xf => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Op, 0x10 => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Op, 0x11 => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Op, 0x1f => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Op, 0x20 => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Op, 0x80 => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Op, 0x8f => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Op, 0x90 => Accepted)]
#[test_case(Op, 0x91 => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Op, 0x100 => Accepted)]
#[test_case(Op, 0xfff0 => Accepted)]
#[test_case(Op, 0xffff => Refused(EINVAL).since("ibs-check-period", Accepted))]
#[test_case(Op, 0x10000 => Accepted)]
#[test_case(Op, 0x1fff0 => Accepted)]
#[test_case(Op, 0x1fff5 => Refused(EINVAL).since("ibs-check-period", Accepted))]
fn ioctl_period(unit: Unit, period: u64) -> Result<Answer> {
    let event = unit.event()?.period(FIRST_VALUE).open(prepare(unit)?)?;
    Answer::beside(event.set_period(CALM_PERIOD), || event.set_period(period))
}

/// In frequency mode the ioctl takes a frequency, to which the rules for periods do not apply.
#[pmu_case(ibs(unit), system_wide, sample_rate(FIRST_VALUE))]
#[test_case(Fetch, 0x0 => Refused(EINVAL))]
#[test_case(Fetch, 0x1 => Accepted)]
#[test_case(Fetch, 0xf => Accepted)]
#[test_case(Fetch, 0x10 => Accepted)]
#[test_case(Fetch, 0x11 => Accepted)]
#[test_case(Fetch, 0x1f => Accepted)]
#[test_case(Fetch, 0x20 => Accepted)]
#[test_case(Fetch, 0x80 => Accepted)]
#[test_case(Fetch, 0x8f => Accepted)]
#[test_case(Fetch, 0x90 => Accepted)]
#[test_case(Fetch, 0x91 => Accepted)]
#[test_case(Fetch, 0x100 => Accepted)]
#[test_case(Op, 0x0 => Refused(EINVAL))]
#[test_case(Op, 0x1 => Accepted)]
#[test_case(Op, 0xf => Accepted)]
#[test_case(Op, 0x10 => Accepted)]
#[test_case(Op, 0x11 => Accepted)]
#[test_case(Op, 0x1f => Accepted)]
#[test_case(Op, 0x20 => Accepted)]
#[test_case(Op, 0x80 => Accepted)]
#[test_case(Op, 0x8f => Accepted)]
#[test_case(Op, 0x90 => Accepted)]
#[test_case(Op, 0x91 => Accepted)]
#[test_case(Op, 0x100 => Accepted)]
fn ioctl_freq(unit: Unit, hertz: u64) -> Result<Answer> {
    let changed = unit
        .event()?
        .frequency(FIRST_VALUE)
        .open(prepare(unit)?)
        .and_then(|event| event.set_period(FIRST_VALUE).map(|()| event));
    pacing::still_allowed(FIRST_VALUE)?;
    let event = changed.context("the valid twin was refused")?;
    Ok(Answer::of(event.set_period(hertz)))
}

/// Frequency mode with the value in `config` is refused: it would get round the kernel's limit.
#[pmu_case(ibs(unit), system_wide)]
#[test_case(Op, 0x300d40 => Refused(EINVAL).since("ibs-freq-in-config", Accepted).needs(extended_count))]
#[test_case(Op, 0x1000 => Refused(EINVAL).since("ibs-freq-in-config", Accepted))]
fn freq_in_config(unit: Unit, config: u64) -> Result<Answer> {
    let twin = unit.event()?.config(config);
    open_beside(twin, twin.frequency(0), prepare(unit)?)
}

/// When the hardware discards most tags, the kernel drives the period down to keep up the
/// frequency. It must stop at the unit's minimum.
#[pmu_case(
    ibs(unit),
    has(ZEN4),
    offers(unit, "l3missonly"),
    system_wide,
    sample_rate(L3_MISS_HERTZ)
)]
#[test_case(Fetch, Misses::Steady => AtLeast(0x10); "fetch")]
#[test_case(Op, Misses::Dwindling => AtLeast(0x90).since("ibs-ceil-period", SinksBelow(0x90)); "op")]
fn l3missonly(unit: Unit, misses: Misses) -> Result<Outcome> {
    pacing::with_l3_filter(unit, misses)
}
