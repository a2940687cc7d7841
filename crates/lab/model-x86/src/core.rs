//! How a core turns instructions into cycles, ops and fetches, and how soon it takes an interrupt.
//!
//! An ideal core has one of each per instruction, and no skid. A rough one is as unkind as silicon.

use crate::random::Random;
use crate::unit::{Branches, ByMode, Interrupt, Work};

/// Rates are in sixteenths of an event per instruction.
const ONE: u64 = 16;
/// No event is more frequent than this.
const MOST_PER_INSTRUCTION: u64 = 2;
/// A rough core changes its pace after this many instructions, as one that shares its caches and
/// its sibling does.
const PHASE: u64 = 100_000;

/// Events that come at some rate, with the fraction that is left over.
#[derive(Default)]
struct Meter(u64);

impl Meter {
    fn events(&mut self, instructions: u64, rate: u64) -> u64 {
        let sixteenths = self.0 + instructions * rate;
        self.0 = sixteenths % ONE;
        sixteenths / ONE
    }
}

#[derive(Default)]
struct Rough {
    random: Random,
    user_cycle_rate: u64,
    left_in_phase: u64,
    user_cycles: Meter,
    ops: Meter,
    fetches: Meter,
}

/// One CPU's core.
#[derive(Default)]
pub struct Core {
    rough: Option<Rough>,
    /// The interrupts on their way, each with the instructions that it has still to wait.
    on_the_way: Vec<(Interrupt, u64)>,
}

impl Core {
    /// With a seed, the core is rough.
    pub fn new(seed: Option<u64>) -> Self {
        Self {
            rough: seed.map(|seed| Rough { random: Random(seed), ..Rough::default() }),
            on_the_way: vec![],
        }
    }

    /// Lets these instructions run.
    pub fn execute(&mut self, instructions: ByMode, branches: Branches) -> Work {
        let total = instructions.total();
        for (_, wait) in &mut self.on_the_way {
            *wait = wait.saturating_sub(total);
        }
        let ideal = Work {
            instructions,
            branches,
            cycles: instructions,
            ops: total,
            fetches: total,
            ..Work::default()
        };
        let Some(rough) = &mut self.rough else { return ideal };
        rough.left_in_phase = rough.left_in_phase.saturating_sub(total);
        if rough.left_in_phase == 0 {
            // From 2.0 to 2.7 instructions per cycle.
            (rough.user_cycle_rate, rough.left_in_phase) = (6 + rough.random.below(3), PHASE);
        }
        let user = rough.user_cycles.events(instructions.user, rough.user_cycle_rate);
        let cycles = ByMode { kernel: MOST_PER_INSTRUCTION * instructions.kernel, user };
        Work {
            cycles,
            ops: rough.ops.events(total, ONE + 2),
            fetches: rough.fetches.events(total, ONE / 4),
            ..ideal
        }
    }

    /// AMD's processors count `vmrun` as an instruction and a branch of the guest's. Only a rough
    /// core does that.
    pub fn charges_vmrun_to_the_guest(&self) -> bool {
        self.rough.is_some()
    }

    /// Which of a block's `length` instructions IBS tags.
    pub fn tagged_among(&mut self, length: usize) -> usize {
        self.rough.as_mut().map_or(0, |rough| rough.random.below(length as u64) as usize)
    }

    /// Sends an interrupt on its way. It arrives even if its counter is turned off meanwhile.
    pub fn raise(&mut self, interrupt: Interrupt) {
        const USUAL_SKID: u64 = 100;
        const LATE: u64 = 3000;
        const ONE_LATE_IN: u64 = 16;
        let wait = self.rough.as_mut().map_or(0, |Rough { random, .. }| {
            let bound = if random.below(ONE_LATE_IN) == 0 { LATE } else { USUAL_SKID };
            random.below(bound)
        });
        if self.on_the_way.iter().all(|(other, _)| *other != interrupt) {
            self.on_the_way.push((interrupt, wait));
        }
    }

    /// Lets the time of so many instructions pass, in which none is executed.
    pub fn stall(&mut self, instructions: u64) {
        self.on_the_way.iter_mut().for_each(|(_, wait)| *wait = wait.saturating_sub(instructions));
    }

    /// Takes an interrupt that has arrived.
    pub fn take_arrived(&mut self) -> Option<Interrupt> {
        let index = self.on_the_way.iter().position(|(_, wait)| *wait == 0)?;
        Some(self.on_the_way.remove(index).0)
    }

    /// How many instructions can run before an interrupt arrives, or before `events` more of any
    /// kind have happened.
    pub fn quiet_for(&self, events: Option<u64>) -> Option<u64> {
        let per_instruction = if self.rough.is_some() { MOST_PER_INSTRUCTION } else { 1 };
        let waits = self.on_the_way.iter().map(|(_, wait)| *wait);
        waits.chain(events.map(|events| events.div_ceil(per_instruction))).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USER: ByMode = ByMode { kernel: 0, user: 1600 };

    #[test]
    fn only_a_rough_core_tells_cycles_ops_and_fetches_apart() {
        let amounts = |seed| {
            let work = Core::new(seed).execute(USER, Branches::default());
            (work.cycles.user, work.ops, work.fetches)
        };
        assert_eq!(amounts(None), (1600, 1600, 1600));
        assert!(matches!(amounts(Some(1)), (600..=800, 1800, 400)));
    }

    #[test]
    fn skid_follows_the_seed_and_is_sometimes_long() {
        let skids = |seed| {
            let mut core = Core::new(seed);
            let skid = |_| {
                core.raise(Interrupt::Ibs);
                let skid = core.quiet_for(None).unwrap();
                assert!(skid == 0 || core.take_arrived().is_none());
                core.execute(ByMode { kernel: 0, user: skid }, Branches::default());
                core.take_arrived().map(|_| skid).unwrap()
            };
            (0..200).map(skid).collect::<Vec<_>>()
        };
        assert_eq!(skids(None), [0; 200]);
        assert!(skids(Some(1)) == skids(Some(1)) && skids(Some(1)) != skids(Some(2)));
        assert!(skids(Some(1)).iter().any(|skid| *skid > 1000));
    }
}
