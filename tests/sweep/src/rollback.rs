//! A group that fails at each of its members in turn leaves nothing behind.

use crate::support::overflow::{Overflow, instructions, overflows, user_instructions};
use harness::prelude::*;
use workload::{Pages, spin};

const WORK: u64 = 100_000;

/// Whose group it is.
#[derive(Clone, Copy, Debug)]
enum Owner {
    Task,
    Cpu,
}

/// A group with a software event in front of `size` counters, and one behind them.
fn group(size: usize, flags: u64, target: Target) -> Result<Vec<Event>> {
    let faults = Attr::software(software::PAGE_FAULTS).read_format(format::TIMES);
    let mut events = vec![user_instructions().with(flag::DISABLED | flags).open(target)?];
    let members = [faults].into_iter().chain(vec![user_instructions(); size - 1]).chain([faults]);
    for attr in members {
        events.push(attr.open_in(&events[0])?);
    }
    Ok(events)
}

fn work() -> Result<()> {
    Pages::new(2)?.touch(0..2);
    spin(WORK);
    Ok(())
}

/// Each event of a group has counted the work, if `has_run`, and else nothing at all.
fn check(group: &[Event], has_run: bool, when: &str) -> Result<()> {
    for (nth, event) in group.iter().enumerate() {
        // A pinned group that found no room reads as the end of a file.
        let (count, running) = event.try_read()?.map_or((0, 0), |it| (it.count(), it.times().1));
        let least = if event.attr().kind == kind::SOFTWARE { 2 } else { WORK - WORK / 100 };
        let is_right = if has_run { count >= least } else { count == 0 && running == 0 };
        ensure!(is_right, "{when}, member {nth} counted {count} in {running} ns");
    }
    Ok(())
}

/// With each number of counters taken, a group of all the counters counts nothing and a smaller one
/// behind it still runs. Once they are given back, the whole group counts. The result is whether
/// the group failed at more than one member.
#[pmu_case(overflows(Overflow::Plain), whole_pmu)]
#[whether("the group failed at more than one member")]
#[test_case(Owner::Task, 0 => true; "task")]
#[test_case(Owner::Task, flag::PINNED => true; "task pinned")]
#[test_case(Owner::Cpu, 0 => true; "cpu")]
#[test_case(Owner::Cpu, flag::PINNED => true; "cpu pinned")]
fn group_without_room(owner: Owner, flags: u64) -> Result<bool> {
    let (cpu, _alone) = (pin()?, Alone::start());
    let target = if matches!(owner, Owner::Cpu) { Target::cpu(cpu) } else { Target::SELF };
    let room = largest_group(user_instructions(), target)?;
    for taken in 1..room {
        let when = format!("with {taken} of {room} counters taken");
        let holder = || instructions().with(flag::PINNED).open(Target::cpu(cpu));
        let holders = (0..taken).map(|_| holder()).collect::<Result<Vec<_>, _>>()?;
        let (large, small) =
            (group(room, flags, target)?, group(room - taken, flag::PINNED, target)?);
        large[0].enable(Scope::One)?;
        small[0].during(work)??;
        check(&large, false, &when)?;
        check(&small, true, &format!("{when} and the rest in a group"))?;
        large[0].disable(Scope::One)?;
        drop((holders, small));
        large[0].during(work)??;
        check(&large, true, &format!("{when} and given back"))?;
    }
    Ok(room > 2)
}
