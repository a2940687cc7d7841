//! How core counters count, whichever vendor's registers control them.

use crate::unit::{ByMode, Gp, Work, bit};
use lab_link::{Fault, PluginSettings};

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
    Branches,
    /// The kinds of [`Work::accesses`] whose bits are set.
    Accesses(u64),
    /// The pipeline's places for an op, of which each cycle has [`SLOTS_PER_CYCLE`].
    Slots,
    /// Plain moves from memory. These three are counted one by one, with [`Counters::add`].
    Loads,
    /// Those that take longer than a threshold.
    SlowLoads,
    Stores,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counter {
    pub select: u64,
    /// `None` for an event that the model does not count.
    pub source: Option<Source>,
    pub value: u64,
    /// All that it has counted. A context switch programs it again, so that must not start this
    /// afresh.
    counted: u64,
}

/// The number of cycles with at least `mask` events, if `events` are spread over `cycles` as evenly
/// as can be.
fn cycles_with_at_least(mask: u64, events: u64, cycles: u64) -> u64 {
    events.saturating_sub((mask - 1) * cycles).min(cycles)
}

/// The numbers of the bits that are set in `mask`.
pub fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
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
    fn events(&self, work: &Work) -> ByMode {
        let events = match self.source {
            Some(Source::Cycles) => work.cycles,
            Some(Source::Instructions | Source::ReferenceCycles) => work.instructions,
            Some(Source::Branches) => work.branches,
            Some(Source::Accesses(kinds)) => {
                let chosen = (0..work.accesses.len()).filter(|kind| kinds >> kind & 1 != 0);
                chosen.map(|kind| work.accesses[kind]).fold(ByMode::default(), ByMode::plus)
            }
            Some(Source::Slots) => ByMode {
                kernel: SLOTS_PER_CYCLE * work.cycles.kernel,
                user: SLOTS_PER_CYCLE * work.cycles.user,
            },
            Some(Source::Loads | Source::SlowLoads | Source::Stores) | None => ByMode::default(),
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
    pub all: [Counter; FIRST_FIXED + 4],
    pub global_control: u64,
    pub global_status: u64,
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
        global_control: u64,
        cycles_event: u64,
        settings: &PluginSettings,
    ) -> Self {
        let mut counters = Self {
            fault: None,
            all: [Counter::default(); FIRST_FIXED + 4],
            global_control,
            global_status: 0,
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
        bit(if self.fault == Some(Fault::NarrowCounter) { 32 } else { WIDTH })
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
        let events = counter.events(work);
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

    /// Whether the overflow of these counters asks for the interrupt.
    pub fn interrupts_for(&self, wrapped: u64) -> bool {
        bits(wrapped).any(|index| self.all[index].select & INTERRUPT != 0)
            && self.fault != Some(Fault::LostInterrupt)
    }

    pub fn quiet_for(&self) -> Option<u64> {
        let running = bits(self.running()).map(|index| self.all[index]);
        let events_left = |counter: Counter| {
            let at_a_time = if counter.source == Some(Source::Slots) { SLOTS_PER_CYCLE } else { 1 };
            (self.modulus() - counter.value).div_ceil(at_a_time)
        };
        running.filter(|counter| counter.select & INTERRUPT != 0).map(events_left).min()
    }
}
