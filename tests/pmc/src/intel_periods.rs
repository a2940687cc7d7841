//! The minimum periods of Haswell and Broadwell, and the first period in frequency mode.

use crate::support::bank::intel;
use crate::support::by_perf::core_event;
use harness::prelude::*;
use needs::IntelCore::{Broadwell, Haswell};
use ring::Ring;

/// `INST_RETIRED.ALL`, which erratum HSW11 keeps from short periods.
const INST_RETIRED_ALL: u64 = 0x01c0;
const BRANCHES: u64 = 0x00c4;

fn haswell(host: &Host) -> Gate {
    intel_core(host, &[Haswell])
}

fn broadwell(host: &Host) -> Gate {
    intel_core(host, &[Broadwell])
}

fn has_minimum_period(host: &Host) -> Gate {
    intel_core(host, &[Broadwell, Haswell])?;
    pmu_interrupt(host)
}

/// It is never enabled, so no short period ever interrupts.
fn disabled(code: u64) -> Result<Attr> {
    Ok(core_event(code, true, false)?.with(flag::DISABLED))
}

/// A period below the processor's minimum is refused. Zero is no period, but asks for counting.
#[pmu_case(has_minimum_period)]
#[test_case(BRANCHES, 31 => Refused(EINVAL).since("haswell-min-period", Accepted).needs(haswell); "haswell 31")]
#[test_case(BRANCHES, 32 => Accepted.needs(haswell); "haswell 32")]
#[test_case(BRANCHES, 31 => Accepted.needs(broadwell); "broadwell 31")]
#[test_case(INST_RETIRED_ALL, 127 => Refused(EINVAL).since("haswell-min-period", Accepted).needs(haswell); "haswell erratum 127")]
#[test_case(INST_RETIRED_ALL, 127 => Refused(EINVAL).needs(broadwell); "broadwell erratum 127")]
#[test_case(INST_RETIRED_ALL, 128 => Accepted; "erratum 128")]
#[test_case(INST_RETIRED_ALL, 0 => Accepted.since("counting-min-period", Refused(EINVAL)); "counting")]
fn minimum_period(code: u64, period: u64) -> Result<Answer> {
    open_beside(disabled(code)?.period(1 << 20), disabled(code)?.period(period), Target::SELF)
}

/// The minimum is of periods, and does not apply to a frequency.
#[pmu_case(has_minimum_period, broadwell, sample_rate(200))]
#[test_case(=> Accepted.since("low-freq-open", Refused(EINVAL)))]
fn lowest_frequency() -> Result<Answer> {
    let attr = disabled(INST_RETIRED_ALL)?;
    open_beside(attr.frequency(200), attr.frequency(1), Target::SELF)
}

/// `PERF_EVENT_IOC_PERIOD` holds a period to the minimum too, but not a frequency.
#[pmu_case(has_minimum_period, broadwell, sample_rate(200))]
#[test_case(0 => Refused(EINVAL); "period")]
#[test_case(flag::FREQ => Accepted.since("low-freq-ioctl", Refused(EINVAL)); "frequency")]
fn ioctl_below_minimum(mode: u64) -> Result<Answer> {
    let event = disabled(INST_RETIRED_ALL)?.period(200).with(mode).open(Target::SELF)?;
    Answer::beside(event.set_period(128), || event.set_period(127))
}

/// In frequency mode, cycles start with a period that suits the frequency, and not with a burst of
/// interrupts.
#[pmu_case(intel, pmu_interrupt, sample_rate(1000))]
#[test_case(=> (100_000..).since("intel-start-period", 1..=128))]
fn first_period_of_frequency() -> Result<u64> {
    pin()?;
    let cycles =
        host::current().generic_event(hardware::CYCLES).frequency(1000).sample(sample::PERIOD);
    let attr = cycles
        .with(flag::DISABLED | flag::EXCLUDE_KERNEL | flag::EXCLUDE_GUEST)
        .read_format(format::TIMES);
    let event = attr.open(Target::SELF)?;
    let mut ring = Ring::map(&event)?;
    event.during(|| workload::spin(30_000_000))?;
    undisturbed_count(&event)?;
    ring.samples()?.first().and_then(|sample| sample.period).context("the event gave no sample")
}
