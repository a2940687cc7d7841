//! Precise events, and what the tables require.

use harness::prelude::*;
use needs::IntelCore::{self, *};
use ring::{Ring, Sample};
use workload::landmarks::MarkedLoop;
use workload::x86_paths::marked_loop;

/// In turns of the marked loop. It is far above any minimum.
pub const PERIOD: u64 = 1009;
pub const PERIODS: u64 = 8;
pub const TURNS: u64 = PERIODS * PERIOD + PERIOD / 2;

const ADAPTIVE: [IntelCore; 7] =
    [GoldenCove, IceLake, Gracemont, RedwoodCove, Crestmont, LionCove, Skymont];

fn every_core() -> Vec<IntelCore> {
    [&ADAPTIVE[..], &[Haswell, Broadwell, Skylake]].concat()
}

/// The row may take precise samples of itself, of any event and with every field.
///
/// KVM hides `PERF_CAP_PEBS_BASELINE` from every guest. The driver of an adaptive core then has
/// only an address and a time in each record, and only a few precise events.
pub fn pebs(host: &Host) -> Gate {
    basic_pebs(host)?;
    let is_basic = host.is_guest() && adaptive(host).is_ok();
    require(
        !is_basic,
        "a hypervisor hides adaptive PEBS, which leaves basic records",
        use_the_lab("sapphirerapids"),
    )
}

/// There is PEBS of some kind.
pub fn basic_pebs(host: &Host) -> Gate {
    intel_silicon(host, &every_core())?;
    require(
        host.cpu.has_flag("pebs"),
        "the processor offers no PEBS",
        use_the_lab("sapphirerapids"),
    )?;
    pmu_interrupt(host)
}

/// The kernel knows the core's own events.
pub fn known_core(host: &Host) -> Gate {
    intel_core(host, &every_core())
}

pub fn adaptive(host: &Host) -> Gate {
    intel_silicon(host, &ADAPTIVE)
}

pub fn haswell(host: &Host) -> Gate {
    intel_core(host, &[Haswell, Broadwell])
}

pub fn golden_cove(host: &Host) -> Gate {
    intel_core(host, &[GoldenCove])
}

pub fn gracemont(host: &Host) -> Gate {
    intel_core(host, &[Gracemont])
}

/// A disabled event that samples its user mode, with `precise_ip` at 2.
pub fn precise(code: u64) -> Result<Attr> {
    Ok(precise_on(the_core_pmu()?, code))
}

/// The same on a PMU that may be another kind of core's.
pub fn precise_on(pmu: &host::Pmu, code: u64) -> Attr {
    let attr = pmu.event(code).period(PERIOD).read_format(format::TIMES).sample(sample::IP);
    attr.with(flag::DISABLED | flag::EXCLUDE_KERNEL | flag::EXCLUDE_GUEST | flag::precise_ip(2))
}

pub fn at_level(attr: Attr, level: u64) -> Attr {
    attr.without(flag::precise_ip(3)).with(flag::precise_ip(level))
}

/// `BR_INST_RETIRED.ALL_BRANCHES`, whose precise form had a unit mask of its own before Ice Lake.
pub fn branches() -> Result<Attr> {
    precise(if adaptive(host::current()).is_ok() { 0x00c4 } else { 0x04c4 })
}

/// Runs `turns` of the marked loop on a word that is of no interest.
pub fn run_loop(turns: u64) -> MarkedLoop {
    marked_loop(&mut 0, turns)
}

/// The samples that `event`, or the group that `leader` leads, takes of `work`.
pub fn samples_in_group(leader: &Event, event: &Event, work: impl FnOnce()) -> Result<Vec<Sample>> {
    let mut ring = Ring::map(event)?;
    leader.during(work)?;
    undisturbed_count(event)?;
    Ok(ring.samples()?)
}

/// The samples that lie in the marked loop, which must be most of those that it should give.
pub fn within(marked: MarkedLoop, mut samples: Vec<Sample>) -> Result<Vec<Sample>> {
    let all = samples.len();
    samples.retain(|sample| sample.ip.is_some_and(|ip| marked.contains(ip)));
    ensure!(
        samples.len() as u64 >= PERIODS / 2,
        "{} of {all} samples lie in a loop of {PERIODS} periods",
        samples.len()
    );
    Ok(samples)
}

/// The samples that `attr` takes in the marked loop, whose loads and stores go to `word`.
pub fn sample_loop(attr: Attr, word: &mut u64) -> Result<(MarkedLoop, Vec<Sample>)> {
    pin()?;
    let (event, mut marked) = (attr.open(Target::SELF)?, MarkedLoop::default());
    let samples = samples_in_group(&event, &event, || marked = marked_loop(word, TURNS))?;
    Ok((marked, within(marked, samples)?))
}

/// The one value that all samples have.
pub fn common<T: PartialEq + std::fmt::Debug>(
    samples: &[Sample],
    value: impl Fn(&Sample) -> T,
) -> Result<T> {
    let mut values: Vec<T> = samples.iter().map(value).collect();
    values.dedup();
    ensure!(values.len() == 1, "the samples do not agree: {values:x?}");
    Ok(values.remove(0))
}
