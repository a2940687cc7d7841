//! Which event codes, and which groups of them, the driver accepts.

use crate::support::observe::{INSTRUCTIONS_ON_PMC5, quiet, sampling};
use crate::support::platform::*;
use cpu::power::{BHRB_BIT, Bits};
use cpuinfo::Pvr;
use harness::prelude::*;

fn raw(code: u64) -> Attr {
    quiet(Attr::raw(code))
}

fn beside(twin: u64, code: u64) -> Result<Answer> {
    open_beside(raw(twin), raw(code), Target::SELF)
}

/// Marked instructions completed, on PMC4.
const MARKED: u64 = 0x4_01e0;

/// The reserved encodings of sampling mode and eligibility are refused.
#[pmu_case(native)]
#[test_case(0x03 => Refused(EINVAL).since("power-reserved-encodings", Accepted))]
#[test_case(0x05 => Refused(EINVAL).since("power-reserved-encodings", Accepted))]
#[test_case(0x09 => Refused(EINVAL).since("power-reserved-encodings", Accepted))]
#[test_case(0x0d => Refused(EINVAL).since("power-reserved-encodings", Accepted))]
#[test_case(0x19 => Refused(EINVAL).since("power-reserved-encodings", Accepted))]
#[test_case(0x1a => Refused(EINVAL).since("power-reserved-encodings", Accepted))]
#[test_case(0x1d => Refused(EINVAL).since("power-reserved-encodings", Accepted))]
#[test_case(0x1e => Refused(EINVAL).since("power-reserved-encodings", Accepted))]
#[test_case(0x0c => Refused(EINVAL).since("power-reserved-encodings", Accepted).needs(power9_driver))]
#[test_case(0x10 => Refused(EINVAL).since("power-reserved-encodings", Accepted).needs(power10_driver))]
fn reserved_sample_mode(mode: u64) -> Result<Answer> {
    const SAMPLE: Bits = Bits::at(24, 5);
    beside(SAMPLE.put(MARKED, 0x14), SAMPLE.put(MARKED, mode))
}

/// A code is refused although its twin, which differs in one field, is accepted.
#[pmu_case(native)]
#[test_case(0x35_3404_01e0, 0xf5_3404_01e0 => Refused(EINVAL).since("power-reserved-encodings", Accepted); "threshold start")]
#[test_case(0x35_3404_01e0, 0x3f_3404_01e0 => Refused(EINVAL).since("power-reserved-encodings", Accepted); "threshold stop")]
#[test_case(0xa035_3404_01e0, 0x8135_3404_01e0 => Refused(EINVAL).needs(isa_3_0); "denormal threshold")]
#[test_case(0x4_001e, 0x7_001e => Refused(EINVAL); "seventh counter")]
#[test_case(0x5_00fa, 0x5_001e => Refused(EINVAL); "another event on pmc5")]
#[test_case(0x6_00f4, 0x6_001e => Refused(EINVAL); "another event on pmc6")]
#[test_case(0x5_00fa, 0x5_01fa => Refused(EINVAL); "marked on pmc5")]
#[test_case(0x5_00fa, 0x25_00fa => Refused(EINVAL); "cache bits on pmc5")]
#[test_case(0x6_00f4, 0x35_0006_00f4 => Refused(EINVAL); "threshold on pmc6")]
#[test_case(0x1_001e, 0x1_001e | BHRB_BIT => Refused(EINVAL); "branch history without ebb")]
#[test_case(0x1_4042, 0x1_4242 => Refused(EINVAL).needs(isa_3_0); "radix scope on power9")]
#[test_case(0x1_c040, 0x10_0000_0001_c040 => Refused(EINVAL).needs(isa_3_0); "lowest mmcr3 only bit on power9")]
#[test_case(0x1_c040, 0x800_0000_0001_c040 => Refused(EINVAL).needs(isa_3_0); "highest mmcr3 only bit on power9")]
#[test_case(0x4_6080, 0x2_6080 => Refused(EINVAL).needs(power9_driver); "l2 event without pmc4")]
#[test_case(0x4_918f, 0x84_918f => Accepted; "l3 bank bit")]
fn code(twin: u64, code: u64) -> Result<Answer> {
    beside(twin, code)
}

/// Only the scale-out POWER9 of revisions 2.1 and 2.2 has events that must not be used.
fn revision_with_errata(host: &Host, minors: &[u32]) -> Gate {
    const SCALE_UP: u32 = 0x2000;
    let affected = |pvr: Pvr| {
        pvr.version() == Pvr::POWER9
            && pvr.0 & SCALE_UP == 0
            && minors.iter().any(|minor| pvr.revision() == (2, *minor))
    };
    require(
        host.cpu.pvr().is_some_and(affected),
        "the row is for the errata of one POWER9 revision",
        use_the_lab("power9"),
    )
}

/// Events with errata are refused on the revisions that have them. The twin has the next selector.
#[pmu_case(native, revision_with_errata(_minors))]
#[test_case(0x4_003c, &[1, 2] => Refused(EINVAL); "dispatch held")]
#[test_case(0x4_c05a, &[2] => Refused(EINVAL); "dtlb miss")]
#[test_case(0x3_d156, &[2] => Refused(EINVAL); "marked dtlb miss")]
fn blacklisted(code: u64, _minors: &'static [u32]) -> Result<Answer> {
    beside(code + 2, code)
}

/// The answer for the last of `members`, once the others are a group.
fn join(members: impl IntoIterator<Item = Attr>, target: Target) -> Result<Answer> {
    let mut members = members.into_iter().peekable();
    let leader = members
        .next()
        .context("the group is empty")?
        .open(target)
        .context("the leader was refused")?;
    let mut joined = Vec::new();
    while let Some(member) = members.next() {
        // The driver leaves disabled members out of its check.
        let opened = member.without(flag::DISABLED).open_in(&leader);
        if members.peek().is_none() {
            return Ok(Answer::of(opened));
        }
        joined.push(opened.context("an earlier member was refused")?);
    }
    Ok(Accepted)
}

fn join_beside(group: &[Attr], twin: Attr, member: Attr) -> Result<Answer> {
    let with = |last| join(group.iter().copied().chain([last]), Target::SELF);
    ensure!(with(twin)? == Accepted, "the valid twin was refused");
    with(member)
}

/// Members share the registers, so one that disagrees with its group in a shared field is refused.
/// Its twin agrees.
#[pmu_case(native)]
#[test_case(&[0x11_00fc], 0x13_e054, 0x23_e054 => Refused(EINVAL); "cache")]
#[test_case(&[0x35_3404_01e0], 0x35_3401_01ec, 0x35_3c01_01ec => Refused(EINVAL); "sample mode")]
#[test_case(&[0x35_3404_01e0], 0x35_3401_01ec, 0x35_5401_01ec => Refused(EINVAL); "threshold select")]
#[test_case(&[0x35_3404_01e0], 0x35_3401_01ec, 0x34_3401_01ec => Refused(EINVAL); "threshold stop")]
#[test_case(&[0x35_3404_01e0], 0x35_3401_01ec, 0x45_3401_01ec => Refused(EINVAL); "threshold start")]
#[test_case(&[0x1_3e35_3404_01e0], 0x1_3e35_3401_01ec, 0x1_7d35_3401_01ec => Refused(EINVAL).since("power9-thresh-cmp", Accepted).needs(isa_3_0); "threshold compare")]
#[test_case(&[0x100_0004_6080], 0x100_0002_6880, 0x2_6880 => Refused(EINVAL).since("power10-l2l3-group", Accepted).needs(isa_3_1); "l2l3 select")]
#[test_case(&[0x1_4242], 0x2_4242, 0x2_4042 => Refused(EINVAL).since("power10-radix-scope", Accepted).needs(isa_3_1); "radix scope")]
#[test_case(&[0x4_6080], 0x2_6080, 0x2_6082 => Refused(EINVAL).needs(isa_3_0); "l2 bus")]
#[test_case(&[0x2_0054], 0x3_00fc, 0x2_00fc => Refused(EINVAL); "same counter")]
#[test_case(&[0x1_00fc, 0x2_00fc, 0x3_00fc, 0x4_00fc], 0x5_00fa, 0x4080 => Refused(EINVAL); "fifth programmable event")]
fn conflict(group: &'static [u64], twin: u64, member: u64) -> Result<Answer> {
    join_beside(&group.iter().copied().map(raw).collect::<Vec<_>>(), raw(twin), raw(member))
}

/// From POWER10 on the threshold is in `config1`, and a group must agree on it there.
#[pmu_case(native, isa_3_1)]
#[test_case(1000, 2000 => Refused(EINVAL).since("power10-thresh-cmp", Accepted))]
fn threshold_conflict(leaders: u64, members: u64) -> Result<Answer> {
    let (leader, member) = (raw(0x35_3404_01e0).config1(leaders), raw(0x35_3401_01ec));
    join_beside(&[leader], member.config1(leaders), member.config1(members))
}

/// A group fits if an event can move to another counter under another code, and the fixed counters
/// constrain nothing.
///
/// The events are CPU-wide, since a task's events have further alternatives that would hide a
/// broken table.
#[pmu_case(native, system_wide)]
#[test_case(&[0x2_00f4, 0x2_00fa] => Accepted.needs(power9_driver); "run cycles")]
#[test_case(&[0x2_00f2, 0x2_00fa] => Accepted.needs(power9_driver); "dispatched")]
#[test_case(&[0x4_00fa, 0x4_00f6] => Accepted.needs(power9_driver); "run instructions")]
#[test_case(&[0x2_0036, 0x2_00fa] => Accepted.since("power9-alternatives", Refused(EINVAL)).needs(power9_driver); "two path branches")]
#[test_case(&[0x3_e054, 0x3_00fc] => Accepted.since("power9-alternatives", Refused(EINVAL)).needs(power9_driver); "l1 misses")]
#[test_case(&[0x1e, 0x1_00fc, 0x2_00fa, 0x3_00fc, 0x4_00fc] => Accepted.needs(power10_driver); "cycles")]
#[test_case(&[0x02, 0x1_00fc, 0x2_00fa, 0x3_00fc, 0x4_00fc] => Accepted.since("power10-alternatives", Refused(EINVAL)).needs(power10_driver); "instructions")]
#[test_case(&[0x5_00fa, 0x6_00f4, 0x22_c040] => Accepted.since("power-pmc56-constraints", Refused(EINVAL)); "fixed counters")]
fn fitting_group(codes: &'static [u64]) -> Result<Answer> {
    join(codes.iter().copied().map(raw), Target::cpu(pin()?))
}

/// A task's event counts only while the task runs, so the fixed counters can take its cycles and
/// instructions. A CPU's event on POWER9 has no such second code.
#[pmu_case(native, power9_driver, system_wide)]
#[test_case(0x1e, true => Accepted; "cycles of a task")]
#[test_case(0x02, true => Accepted; "instructions of a task")]
#[test_case(0x1e, false => Refused(EINVAL); "cycles of a cpu")]
#[test_case(0x02, false => Refused(EINVAL); "instructions of a cpu")]
fn fifth_event(code: u64, is_of_a_task: bool) -> Result<Answer> {
    let target = if is_of_a_task { Target::SELF } else { Target::cpu(pin()?) };
    join([0x1_00fc, 0x2_00fa, 0x3_00fc, 0x4_00fc, code].map(raw), target)
}

/// A group has room for six events, whatever leads it. A member that is disabled takes none.
#[pmu_case(native)]
#[test_case(raw(0x1_00fc), 0 => 6; "led by a counter")]
#[test_case(quiet(Attr::software(software::DUMMY)), 0 => 7; "led by a software event")]
#[test_case(raw(0x1_00fc), flag::DISABLED => 9; "disabled members")]
fn group_size(leader: Attr, flags: u64) -> Result<usize> {
    const MEMBERS: [u64; 8] = [0x2_00fa, 0x3_00fc, 0x4_00fc, 0x5_00fa, 0x6_00f4, 0x44, 0x44, 0x44];
    let mut group = vec![leader.open(Target::SELF)?];
    for code in MEMBERS {
        match raw(code).without(flag::DISABLED).with(flags).open_in(&group[0]) {
            Ok(member) => group.push(member),
            Err(error) => ensure!(error.errno == EINVAL, error),
        }
    }
    Ok(group.len())
}

/// The hardware has one filter at a time, and only some kinds.
#[pmu_case(native)]
#[test_case(branch::ANY_RETURN => Refused(EOPNOTSUPP))]
#[test_case(branch::CALL => Refused(EOPNOTSUPP))]
#[test_case(branch::IND_JUMP => Refused(EOPNOTSUPP))]
#[test_case(branch::ABORT_TX => Refused(EOPNOTSUPP))]
#[test_case(branch::IND_CALL => Refused(EOPNOTSUPP).needs(power9_driver))]
#[test_case(branch::COND => Refused(EOPNOTSUPP).needs(power9_driver))]
#[test_case(branch::ANY | branch::ANY_CALL => Refused(EOPNOTSUPP).since("power-one-branch-filter", Accepted))]
fn branch_filter(filter: u64) -> Result<Answer> {
    let event = sampling(INSTRUCTIONS_ON_PMC5).sample(sample::BRANCH_STACK);
    open_beside(
        event.branch_sample_type(branch::USER | branch::ANY),
        event.branch_sample_type(branch::USER | filter),
        Target::SELF,
    )
}
