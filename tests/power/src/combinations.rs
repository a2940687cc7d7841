//! Codes and groups that nobody chose, held to what `pmucheck decode` says of each member.

use crate::support::observe::*;
use crate::support::platform::*;
use cpu::power::Field::{self, *};
use cpu::power::Mmcr::*;
use cpu::power::{Code, Layout, Registers};
use fastrand::Rng;
use harness::prelude::*;

/// Each row draws so many.
const DRAWS: usize = 400;
/// The events of the L2 and L3 caches.
const CACHE_UNITS: std::ops::RangeInclusive<u64> = 6..=9;

fn attr(code: Code) -> Attr {
    Attr::raw(code.config).config1(code.config1)
}

fn get(code: Code, field: Field) -> u64 {
    code.get(field).unwrap_or(0)
}

/// A code with a few of its fields set. Its selector is odd, which that of no event with errata or
/// with another code is.
fn draw(random: &mut Rng, layout: Layout) -> Code {
    let mut code = Code::new(layout, 0);
    for field in Field::ALL {
        let Some(bits) = field.bits(layout) else { continue };
        let value = match field {
            Pmcxsel => random.u64(..256) | 1,
            Pmc => random.u64(0..=4),
            // POWER9 has further rules for these, which other rows have.
            Unit if layout == Layout::Power9 => random.choice([0, 3, 5, 10, 15]).unwrap_or(0),
            Unit if random.bool() => random.u64(5..=10),
            _ if random.bool() => random.u64(..1 << bits.width),
            _ => 0,
        };
        code = code.with(field, value).unwrap_or(code);
    }
    code
}

/// A code is refused just if it has a reserved bit or encoding. The result is the percentage that
/// were.
#[pmu_case(native, not_in_compatibility_mode)]
#[test_case(=> 25..=75)]
fn any_code() -> Result<u64> {
    let (mut random, layout, mut refused) = (Rng::with_seed(1), layout(host::current()), 0);
    for nth in 0..DRAWS {
        let mut code = draw(&mut random, layout);
        // The upper bits of the counter's number, and those that no field has.
        code.config ^= if nth % 4 == 0 { 1 << random.u32(16..60) } else { 0 };
        let (objections, answer) =
            (code.objections(), Answer::of(quiet(attr(code)).open(Target::SELF)));
        ensure!(
            answer == if objections.is_empty() { Accepted } else { Refused(EINVAL) },
            "{:#x} with config1 {:#x} is {answer:?}, and the objections are {objections:?}",
            code.config,
            code.config1
        );
        refused += u64::from(answer != Accepted);
    }
    Ok(100 * refused / DRAWS as u64)
}

/// The fields of which the PMU has only one, each with whether this code uses it.
fn shared_fields(code: Code) -> [(Field, bool); 9] {
    let has_threshold = get(code, ThreshSel) != 0;
    [
        (Cache, !CACHE_UNITS.contains(&get(code, Unit))),
        (L2l3Sel, get(code, Unit) == *CACHE_UNITS.start()),
        (RadixScope, true),
        (Sample, get(code, Marked) == 1),
        (ThreshStart, has_threshold),
        (ThreshStop, has_threshold),
        (ThreshCmp, has_threshold),
        (ThreshSel, has_threshold),
        (SdarMode, false),
    ]
}

/// A valid code that has nothing in a shared field which it does not use. Most often it has the
/// values of `model` in the others.
fn draw_member(random: &mut Rng, model: Code) -> Code {
    loop {
        let mut code = draw(random, model.layout);
        let differing = random.usize(..12);
        for (nth, (field, is_used)) in shared_fields(code).into_iter().enumerate() {
            let value = if nth == differing { get(code, field) } else { get(model, field) };
            // The upper bits of POWER9's cache field are for older processors.
            let value = if field == Cache { value & 3 } else { value };
            code = code.with(field, if is_used { value } else { 0 }).unwrap_or(code);
        }
        let is_tidy =
            shared_fields(code).iter().all(|(it, is_used)| *is_used || get(code, *it) == 0);
        if is_tidy && code.objections().is_empty() {
            return code;
        }
    }
}

/// Whether two events can be on the PMU at once.
fn can_share(one: Code, other: Code) -> bool {
    let programmed = |code: Code, field: Field| {
        field.destination(1).map(|(register, bits)| bits.of(code.registers()[register]))
    };
    let both = shared_fields(one).into_iter().zip(shared_fields(other));
    let mut common = both.filter(|((_, in_one), (_, in_other))| *in_one && *in_other);
    let is_same_counter = get(one, Pmc) != 0 && get(one, Pmc) == get(other, Pmc);
    !is_same_counter && common.all(|((it, _), _)| programmed(one, it) == programmed(other, it))
}

/// Up to five events, and whether the last can join the others.
fn draw_group(random: &mut Rng) -> (Vec<Code>, bool) {
    let (model, size) = (draw(random, layout(host::current())), random.usize(2..=5));
    let mut group: Vec<Code> = Vec::new();
    loop {
        let member = draw_member(random, model);
        let fits = group.len() < 4 && group.iter().all(|other| can_share(*other, member));
        if fits || group.len() + 1 == size {
            group.push(member);
        }
        if group.len() == size {
            return (group, fits);
        }
    }
}

fn described(group: &[Code]) -> String {
    format!("{:x?}", Vec::from_iter(group.iter().map(|code| (code.config, code.config1))))
}

/// An event joins a group just if a counter is left for it, and it agrees with each member in every
/// shared field that both use. The result is the percentage that did.
#[pmu_case(native, not_in_compatibility_mode)]
#[test_case(=> 25..=75)]
fn any_group() -> Result<u64> {
    let (mut random, mut joined) = (Rng::with_seed(2), 0);
    for _ in 0..DRAWS / 2 {
        let (group, fits) = draw_group(&mut random);
        let mut events = vec![quiet(attr(group[0])).open(Target::SELF)?];
        for code in &group[1..] {
            events.extend(attr(*code).with(flag::EXCLUDE_KERNEL).open_in(&events[0]).ok());
        }
        let wanted = group.len() - usize::from(!fits);
        ensure!(events.len() == wanted, "{} of {} are a group", events.len(), described(&group));
        joined += u64::from(fits);
    }
    Ok(200 * joined / DRAWS as u64)
}

/// What a group asks of the registers. An event that names no counter takes the first that is free.
fn registers_of(group: &[Code]) -> Registers {
    let mut free = (1..=4).filter(|pmc| group.iter().all(|code| get(*code, Pmc) != *pmc));
    let mut all = Registers::default();
    for code in group {
        let pmc = if get(*code, Pmc) == 0 { free.next() } else { None };
        let own = pmc.and_then(|pmc| code.with(Pmc, pmc)).unwrap_or(*code).registers();
        [Mmcr1, Mmcr2, Mmcr3, Mmcra].into_iter().for_each(|it| all[it] |= own[it]);
    }
    all
}

/// While a group runs, the registers hold what its members ask for, and nothing else.
#[pmu_case(observable, not_in_compatibility_mode)]
#[test_case(=> Holds)]
fn any_group_in_registers() -> Result<Holds> {
    let mut random = Rng::with_seed(3);
    for _ in 0..DRAWS / 16 {
        let (mut group, fits) = draw_group(&mut random);
        group.truncate(group.len() - usize::from(!fits));
        let members = Vec::from_iter(group.iter().copied().map(attr));
        let (mut asked, seen) =
            (registers_of(&group), registers(sampling(INSTRUCTIONS_ON_PMC5), &members)?);
        // One marked event turns the updates of SDAR off for all.
        if group.iter().any(|code| get(*code, Marked) == 1) {
            let (_, sdar_mode) = SdarMode.destination(1).context("the field has no register")?;
            asked[Mmcra] &= !sdar_mode.mask();
        }
        ensure_programmed(asked, seen).with_context(|| described(&group))?;
    }
    Ok(Holds)
}
