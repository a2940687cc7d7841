//! Events that fit only some counters, and how the driver places them.

use crate::support::bank::*;
use crate::support::by_perf::{core_event, counters_of, open_group};
use crate::support::events::*;
use harness::prelude::*;
use msr_dev::Msr;
use ring::{Mode, Ring};

fn user_event(code: u64) -> Result<Attr> {
    core_event(code, true, false)
}

/// A group of these events, whose members are refused one by one if they do not fit.
fn group_of(codes: &[u64]) -> Result<event::Result<Vec<Event>>> {
    Ok(open_group(codes.iter().map(|code| user_event(*code)).collect::<Result<Vec<_>>>()?))
}

fn whole_pmu(host: &Host) -> Gate {
    rdpmc_is_on(host)?;
    needs::whole_pmu(host)
}

fn six_counters_of(host: &Host, is_wanted: fn(u32) -> bool, name: &str, machine: &str) -> Gate {
    amd(host)?;
    require(
        is_wanted(family(host)) && Core.size(host) == 6,
        format!("the row is for {name} with six counters"),
        use_the_lab(machine),
    )
}

fn zen(host: &Host) -> Gate {
    six_counters_of(host, |family| family >= 0x17, "Zen", "zen4")
}

fn bulldozer(host: &Host) -> Gate {
    six_counters_of(host, |family| family == 0x15, "AMD's family 15h", "bulldozer")
}

/// Retired SSE and AVX operations can be more than 15 in a cycle, so on Zen that event takes two
/// counters.
const FLOPS: u64 = 0xff03;
const BRANCHES: u64 = 0xc2;

/// An event that needs a pair of counters leaves room for two events fewer.
#[pmu_case(zen)]
#[test_case(&[FLOPS; 3] => Accepted; "three pairs")]
#[test_case(&[FLOPS; 4] => Refused(EINVAL); "four pairs")]
#[test_case(&[BRANCHES, BRANCHES, BRANCHES, BRANCHES, FLOPS] => Accepted; "four and a pair")]
#[test_case(&[BRANCHES, BRANCHES, BRANCHES, FLOPS, FLOPS] => Refused(EINVAL); "three and two pairs")]
fn counter_pairs(codes: &'static [u64]) -> Result<Answer> {
    group_of(&codes[..codes.len() - 1])?.context("the valid twin was refused")?;
    Ok(Answer::of(group_of(codes)?))
}

/// A pair starts at an even counter, and the odd one holds the merge event for just as long.
#[pmu_case(zen, rdpmc_is_on, msr_reads)]
#[whether("the odd counter has the merge event while the pair runs, and afterwards")]
#[test_case(=> (true, false))]
fn merge_event() -> Result<(bool, bool)> {
    /// `AMD_MERGE_EVENT_ENABLE`.
    const MERGE: u64 = 0xf_0040_00ff;
    let msr = Msr::open(pin()?)?;
    let group = group_of(&[BRANCHES, FLOPS])??;
    let [single, pair] = counters_of(&group)?[..] else { bail!("the group has not two members") };
    ensure!(
        pair % 2 == 0 && single / 2 != pair / 2,
        "the pair is at counter {pair}, and the other event at {single}"
    );
    let odd = Counter { bank: Core, index: pair + 1 }.select();
    let while_running = group[0].during(|| msr.read(odd))??;
    undisturbed_count(&group[0])?;
    Ok((while_running == MERGE, msr.read(odd)? == MERGE))
}

const FIRST_COUNTER_ONLY: u64 = 0x8f;

/// On family 15h, two events that need the same counter cannot be in one group.
#[pmu_case(bulldozer)]
#[test_case(=> Refused(EINVAL).since("amd-15h-constraints", Accepted))]
fn family_15h_conflict() -> Result<Answer> {
    group_of(&[FIRST_COUNTER_ONLY, BRANCHES])?.context("the valid twin was refused")?;
    Ok(Answer::of(group_of(&[FIRST_COUNTER_ONLY; 2])?))
}

/// The row above tells of a kernel that has lost the constraints, so the others need not.
fn constrained_bulldozer(host: &Host) -> Gate {
    bulldozer(host)?;
    let is_lost = host.is_live && matches!(group_of(&[FIRST_COUNTER_ONLY; 2]), Ok(Ok(_)));
    require(
        !is_lost,
        "the kernel has lost family 15h's event constraints",
        "build it with CONFIG_PERF_EVENTS_AMD_BRS",
    )
}

/// On family 15h, each event has its own set of counters. The result is those that a full group of
/// it gets.
#[pmu_case(constrained_bulldozer, whole_pmu)]
#[test_case(0x0100 => vec![3, 4, 5]; "one floating point pipe")]
#[test_case(0x1100 => vec![3]; "both kinds of floating point pipe")]
#[test_case(0x0304 => vec![3]; "several kinds of move")]
#[test_case(0x000b => vec![3]; "floating point 0b")]
#[test_case(0x0043 => vec![0, 1, 2]; "data cache refills")]
#[test_case(0x002e => vec![0, 3]; "load and store 2e")]
#[test_case(0x0131 => vec![0, 1, 2]; "load and store 31")]
#[test_case(0x00c0 => vec![0, 1, 2, 3, 4, 5]; "instructions")]
#[test_case(0x0076 => vec![0, 1, 2]; "cycles")]
#[test_case(0x008f => vec![0]; "instruction cache 8f")]
#[test_case(0x00db => vec![0, 1, 2, 3, 4, 5]; "floating point exceptions")]
#[test_case(0x00e0 => vec![]; "northbridge")]
fn family_15h_counters(code: u64) -> Result<Vec<u32>> {
    pin()?;
    group_of(&[BRANCHES])?.context("the valid twin was refused")?;
    for size in (1..=6).rev() {
        match group_of(&vec![code; size])? {
            Err(error) if error.errno == EINVAL => {}
            opened => return counters_of(&opened?),
        }
    }
    Ok(vec![])
}

/// Where sets of counters overlap, the driver goes back on a choice that leaves no room for the
/// others.
#[pmu_case(constrained_bulldozer, whole_pmu)]
#[test_case(&[0x2e, 0x76, 0x76, 0x76] => vec![3, 0, 1, 2])]
fn overlapping_constraints(codes: &'static [u64]) -> Result<Vec<u32>> {
    pin()?;
    counters_of(&group_of(codes)??)
}

/// A running event gives way to one that needs its counter, and loses no count by moving.
#[pmu_case(constrained_bulldozer, whole_pmu, system_wide)]
#[test_case(=> retired(host, 2 * N, 22 * N / 10))]
fn counter_changes_hands() -> Result<u64> {
    let (cpu, _alone) = (pin()?, Alone::start());
    let mover = user_event(Instructions.code(Core)?)?.with(flag::PINNED).open(Target::cpu(cpu))?;
    let page = Ring::map_pages(&mover, 0, Mode::Keep)?;
    let before = page.user_page().index;
    workload::spin(N);
    let newcomer = user_event(FIRST_COUNTER_ONLY)?.open(Target::SELF)?;
    workload::spin(N);
    undisturbed_count(&newcomer)?;
    if before != 1 {
        return Err(counter_taken("the event did not start on the first counter"));
    }
    ensure!(page.user_page().index > 1, "the event did not move");
    undisturbed_count(&mover)
}

/// Two cores of one node, whose core counters can count the northbridge's events.
fn shared_northbridge(host: &Host) -> Gate {
    amd(host)?;
    require(
        Core.size(host) == 0,
        "the processor has counters of its own for the northbridge",
        use_the_lab("k10-smp"),
    )?;
    two_cpus(host)?;
    let node =
        |cpu: usize| host.read(&format!("sys/devices/system/cpu/cpu{cpu}/topology/package_cpus"));
    let cpus = host.usable_cpus();
    require(
        node(cpus[0]) == node(cpus[1]),
        "the first two CPUs are in different packages",
        use_the_lab("k10-smp"),
    )
}

/// The cores of a node share four places for northbridge events. The result is whether one more
/// runs on the second core.
#[pmu_case(disposable, system_wide, shared_northbridge, whole_pmu)]
#[whether("one more event runs on the second core")]
#[test_case(3, 0 => true; "one place left")]
#[test_case(4, 0 => false; "none left")]
#[test_case(4, 1 => true; "one given back")]
fn northbridge_places(taken: usize, given_back: usize) -> Result<bool> {
    const DRAM_ACCESSES: u64 = 0x07e0;
    let (cpus, attr) =
        (host::current().usable_cpus(), user_event(DRAM_ACCESSES)?.with(flag::PINNED));
    let mut held =
        (0..taken).map(|_| attr.open(Target::cpu(cpus[0]))).collect::<Result<Vec<_>, _>>()?;
    held.iter().try_for_each(|event| undisturbed_count(event).map(drop))?;
    held.truncate(taken - given_back);
    undisturbed_count(&user_event(BRANCHES)?.with(flag::PINNED).open(Target::cpu(cpus[1]))?)?;
    Ok(attr.open(Target::cpu(cpus[1]))?.try_read()?.is_some())
}

/// On Intel, events that have a fixed counter take it first, and leave the general ones to the
/// rest.
#[pmu_case(intel, whole_pmu, unshared_pmu)]
#[test_case(=> Holds)]
fn fixed_counters_first() -> Result<Holds> {
    pin()?;
    let general = General.size(host::current()).min(4);
    let mut codes = vec![Branches.code(General)?; general as usize];
    codes.extend([Instructions.code(Fixed)?, Cycles.code(Fixed)?]);
    let mut seen = counters_of(&group_of(&codes)??)?;
    seen.sort_unstable();
    let wanted: Vec<u32> = (0..general)
        .chain(Fixed.counters(host::current()).take(2).map(Counter::rdpmc_number))
        .collect();
    ensure!(seen == wanted, "expected the counters {wanted:x?}, but saw {seen:x?}");
    Ok(Holds)
}
