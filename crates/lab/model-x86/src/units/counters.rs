//! How core counters count, whichever vendor's registers control them.

use crate::decode::BranchKind;
use crate::unit::{Branch, ByMode, Gp, LOAD_OP_STORES, LOADS, STORES, Work, bit, is_user_address};
use lab_link::{Counted, Fault, PluginSettings, UNCOUNTED_FILE};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;

/// That of AMD's counters.
pub const WIDTH: u32 = 48;
/// Where Intel's fixed counters are in the global registers, and so in [`Counters::all`].
pub const FIRST_FIXED: usize = 32;

/// Bits of an event select register: `ARCH_PERFMON_EVENTSEL_USR`, `_OS`, `_INT`, `_ENABLE` and
/// `_INV`.
pub const USER: u64 = bit(16);
pub const KERNEL: u64 = bit(17);
pub const INTERRUPT: u64 = bit(20);
pub const ENABLE: u64 = bit(22);
const INVERT: u64 = bit(23);
const COUNTER_MASK_SHIFT: u32 = 24;

pub const SLOTS_PER_CYCLE: u64 = 6;

/// The counter of [`Fault::FirmwareCounter`].
const FIRMWARES: usize = 1;

/// What an event counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Cycles,
    /// These keep pace with the time-stamp counter, which follows the instruction clock.
    ReferenceCycles,
    Instructions,
    /// The branches whose bits are set, by the numbers of [`BranchKind`].
    Branches(u64),
    /// Those of them that are taken, which are counted one by one.
    Taken(u64),
    /// What the ops leave of so many slots in each cycle.
    IdleSlots(u64),
    /// The kinds of [`Work::accesses`] whose bits are set.
    Accesses(u64),
    /// The pipeline's places for an op, of which each cycle has [`SLOTS_PER_CYCLE`].
    Slots,
    /// Plain moves from memory. These three are counted one by one, with [`Counters::add`], unless
    /// the counter is one of [`Counters::sees_every_access`].
    Loads,
    /// Those that take longer than a threshold.
    SlowLoads,
    Stores,
}

impl From<Counted> for Source {
    fn from(counted: Counted) -> Self {
        use BranchKind::*;
        let mask = |kinds: &[BranchKind]| kinds.iter().map(|kind| 1 << *kind as u32).sum();
        match counted {
            Counted::Cycles => Self::Cycles,
            Counted::ReferenceCycles => Self::ReferenceCycles,
            Counted::Instructions => Self::Instructions,
            Counted::Branches => Self::Branches(u64::MAX),
            Counted::ConditionalBranches => Self::Branches(mask(&[Conditional])),
            Counted::TakenConditionalBranches => Self::Taken(mask(&[Conditional])),
            Counted::TakenBranches => Self::Taken(u64::MAX),
            Counted::Calls => Self::Branches(mask(&[Call, IndirectCall])),
            Counted::Returns => Self::Branches(mask(&[Return])),
            Counted::FarBranches => Self::Branches(mask(&[Far])),
            Counted::Slots => Self::Slots,
            Counted::Loads => Self::Loads,
            Counted::SlowLoads => Self::SlowLoads,
            Counted::Stores => Self::Stores,
        }
    }
}

/// The sum of the amounts whose bits are set.
fn sum_of(amounts: &[ByMode], mask: u64) -> ByMode {
    let chosen = (0..amounts.len()).filter(|kind| mask >> kind & 1 != 0);
    chosen.map(|kind| amounts[kind]).fold(ByMode::default(), ByMode::plus)
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counter {
    pub select: u64,
    /// `None` for an event that the model does not count.
    pub source: Option<Source>,
    pub value: u64,
    /// All that it has counted. A context switch programs it again, so that must not start this
    /// afresh.
    pub counted: u64,
}

/// The number of cycles with at least `mask` events, if `events` are spread over `cycles` as evenly
/// as can be.
fn cycles_with_at_least(mask: u64, events: u64, cycles: u64) -> u64 {
    events.saturating_sub((mask - 1) * cycles).min(cycles)
}

/// The numbers of the bits that are set in `mask`.
pub fn bits(mut mask: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let index = (mask != 0).then(|| mask.trailing_zeros())?;
        mask &= !bit(index);
        Some(index as usize)
    })
}

impl Counter {
    /// The part of `amounts` that its privilege filter lets through.
    pub fn filtered(&self, amounts: ByMode) -> u64 {
        amounts.kernel * u64::from(self.select & KERNEL != 0)
            + amounts.user * u64::from(self.select & USER != 0)
    }

    /// What it counts of `work`, in each mode.
    fn events(&self, work: &Work, sees_every_access: bool) -> ByMode {
        let accesses = |kind: usize| work.accesses[kind].plus(work.accesses[LOAD_OP_STORES]);
        let events = match self.source {
            Some(Source::Cycles) => work.cycles,
            Some(Source::Instructions | Source::ReferenceCycles) => work.instructions,
            Some(Source::Branches(kinds)) => sum_of(&work.branches, kinds),
            Some(Source::Accesses(kinds)) => sum_of(&work.accesses, kinds),
            Some(Source::Loads) if sees_every_access => accesses(LOADS),
            Some(Source::Stores) if sees_every_access => accesses(STORES),
            Some(Source::IdleSlots(slots)) => ByMode {
                kernel: (slots * work.cycles.kernel).saturating_sub(work.instructions.kernel),
                user: (slots * work.cycles.user).saturating_sub(work.instructions.user),
            },
            Some(Source::Slots) => ByMode {
                kernel: SLOTS_PER_CYCLE * work.cycles.kernel,
                user: SLOTS_PER_CYCLE * work.cycles.user,
            },
            Some(Source::Loads | Source::SlowLoads | Source::Stores | Source::Taken(_)) | None => {
                ByMode::default()
            }
        };
        let masked = |events, cycles| match self.select >> COUNTER_MASK_SHIFT & 0xff {
            0 => events,
            mask if self.select & INVERT == 0 => cycles_with_at_least(mask, events, cycles),
            mask => cycles - cycles_with_at_least(mask, events, cycles),
        };
        ByMode {
            kernel: masked(events.kernel, work.cycles.kernel),
            user: masked(events.user, work.cycles.user),
        }
    }
}

pub struct Counters {
    pub fault: Option<Fault>,
    /// Indexed by the counter's bit in the global registers.
    pub all: [Counter; FIRST_FIXED + 8],
    pub global_control: u64,
    pub global_status: u64,
    /// Whether [`Work::accesses`] is filled.
    pub has_accesses: bool,
    /// The counters that take their loads and stores from there.
    pub sees_every_access: u64,
    width: u32,
    /// The codes of the events that it could not count, if it is to note them.
    uncounted: Option<BTreeSet<u64>>,
    /// The counters whose own controls let them count.
    enabled: u64,
    last_general: usize,
    faults_on_reserved_bits: bool,
}

impl Counters {
    /// Out of reset the general counters are enabled globally, for software that knows of no global
    /// control.
    ///
    /// `cycles_event` is the vendor's code for cycles, which firmware may have programmed.
    pub fn new(
        general_counters: usize,
        width: u32,
        global_control: u64,
        cycles_event: u64,
        settings: &PluginSettings,
    ) -> Self {
        let mut counters = Self {
            fault: None,
            all: [Counter::default(); FIRST_FIXED + 8],
            global_control,
            global_status: 0,
            has_accesses: settings.has_memory_events(),
            sees_every_access: 0,
            width,
            uncounted: settings.is_thorough.then(BTreeSet::new),
            enabled: 0,
            last_general: general_counters - 1,
            faults_on_reserved_bits: settings.rough.is_some(),
        };
        if settings.fault == Some(Fault::FirmwareCounter) {
            counters.program(
                FIRMWARES,
                cycles_event | USER | KERNEL | ENABLE,
                Some(Source::Cycles),
            );
        }
        Self { fault: settings.fault, ..counters }
    }

    pub fn modulus(&self) -> u64 {
        bit(if self.fault == Some(Fault::NarrowCounter) { 32 } else { self.width })
    }

    /// The bits of `value` that a register has. A rough model faults if any other is set.
    pub fn defined_bits(&self, value: u64, defined: u64) -> Result<u64, Gp> {
        if self.faults_on_reserved_bits && value & !defined != 0 {
            Err(Gp)
        } else {
            Ok(value & defined)
        }
    }

    pub fn program(&mut self, index: usize, select: u64, source: Option<Source>) {
        if self.fault == Some(Fault::FirmwareCounter) && index == FIRMWARES {
            return;
        }
        self.all[index] = Counter { select, source, ..self.all[index] };
        self.enabled &= !(1 << index);
        if select & ENABLE != 0 && source.is_some() {
            self.enabled |= 1 << index;
        }
    }

    /// Tells the lab of an event that is enabled and counts nothing. `code` has the bits of a
    /// select that name an event.
    pub fn note_if_uncounted(&mut self, select: u64, source: Option<Source>, code: u64) {
        let (code, is_uncounted) = (select & code, select & ENABLE != 0 && source.is_none());
        if is_uncounted && self.uncounted.as_mut().is_some_and(|known| known.insert(code)) {
            let file = File::options().create(true).append(true).open(UNCOUNTED_FILE);
            if let Err(error) =
                file.and_then(|mut it| it.write_all(format!("{code:x}\n").as_bytes()))
            {
                eprintln!("pmucheck's PMU model: {UNCOUNTED_FILE}: {error}");
            }
        }
    }

    pub fn load(&mut self, index: usize, value: u64) {
        self.all[index].value = value % self.modulus();
    }

    /// The counters that are counting, as a mask.
    pub fn running(&self) -> u64 {
        self.enabled & self.global_control
    }

    /// What a counter gains from `work`, after its privilege filter and any fault.
    fn gain(&mut self, index: usize, work: &Work) -> u64 {
        /// A wild value comes only after so much counting, so that it lands in a measurement.
        const LONG_COUNT: u64 = 5_000_000;
        let counter = self.all[index];
        let events = counter.events(work, self.sees_every_access >> index & 1 == 1);
        let filtered = counter.filtered(events);
        let counts_user_instructions =
            counter.source == Some(Source::Instructions) && counter.select & KERNEL == 0;
        match self.fault {
            Some(Fault::CountsZero) => 0,
            Some(Fault::DeadCounter) if index == self.last_general => 0,
            Some(Fault::CountsDouble) => 2 * filtered,
            Some(Fault::NoPrivilegeFilter) => events.total(),
            Some(Fault::WildValue)
                if counts_user_instructions && counter.counted + filtered >= LONG_COUNT =>
            {
                self.fault = None;
                filtered + 30 * LONG_COUNT
            }
            _ => filtered,
        }
    }

    /// What `rdpmc` gets from a counter.
    pub fn rdpmc(&self, index: usize) -> Option<u64> {
        (self.fault != Some(Fault::FaultingRdpmc)).then(|| self.all[index].value)
    }

    /// Adds to a counter, and returns whether it has wrapped.
    pub fn add(&mut self, index: usize, gain: u64) -> bool {
        let sum = self.all[index].value + gain;
        self.all[index].counted += gain;
        self.load(index, sum);
        let has_wrapped = sum >= self.modulus();
        self.global_status |= u64::from(has_wrapped) << index;
        has_wrapped
    }

    /// Returns the counters that have wrapped, as a mask.
    pub fn advance(&mut self, work: &Work) -> u64 {
        let mut wrapped = 0;
        for index in bits(self.running()) {
            let gain = self.gain(index, work);
            wrapped |= u64::from(self.add(index, gain)) << index;
        }
        wrapped
    }

    /// Counts a branch that was taken. Returns the counters that have wrapped.
    pub fn count_taken(&mut self, branch: Branch) -> u64 {
        let (mut wrapped, user) = (0, u64::from(is_user_address(branch.from)));
        for index in bits(self.running()) {
            let counter = self.all[index];
            if matches!(counter.source, Some(Source::Taken(kinds)) if kinds >> branch.kind as u32 & 1 == 1)
            {
                let gain = counter.filtered(ByMode { kernel: 1 - user, user });
                wrapped |= u64::from(self.add(index, gain)) << index;
            }
        }
        wrapped
    }

    /// Whether the overflow of these counters asks for the interrupt.
    pub fn interrupts_for(&self, wrapped: u64) -> bool {
        bits(wrapped).any(|index| self.all[index].select & INTERRUPT != 0)
            && self.fault != Some(Fault::LostInterrupt)
    }

    pub fn quiet_for(&self) -> Option<u64> {
        let running = bits(self.running()).map(|index| self.all[index]);
        if running.clone().any(|counter| matches!(counter.source, Some(Source::Taken(_)))) {
            return Some(0);
        }
        let events_left = |counter: Counter| {
            let at_a_time = match counter.source {
                Some(Source::Slots) => SLOTS_PER_CYCLE,
                Some(Source::IdleSlots(slots)) => slots.max(1),
                _ => 1,
            };
            (self.modulus() - counter.value).div_ceil(at_a_time)
        };
        running.filter(|counter| counter.select & INTERRUPT != 0).map(events_left).min()
    }
}
