//! A model of one Intel uncore counter box, whichever bus its registers are on.

use lab_link::Fault;

/// Counters in a box.
pub const COUNTERS: usize = 4;

const RESET_CONTROLS: u64 = 1 << 0;
const RESET_COUNTERS: u64 = 1 << 1;
const FREEZE: u64 = 1 << 8;
const ENABLE: u64 = 1 << 22;
const EVENT_AND_UMASK: u64 = 0xffff;

/// A register of the box.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    /// Resets and freezes the whole box.
    BoxControl,
    /// Selects a counter's event.
    Control(usize),
    /// A 48-bit count.
    Counter(usize),
}

/// The box.
#[derive(Debug)]
pub struct Pmon {
    box_control: u64,
    controls: [u64; COUNTERS],
    counters: [u64; COUNTERS],
    control_mask: u64,
    /// The bits of a control that no write clears.
    stuck_bits: u64,
    counter_mask: u64,
    clock_event: Option<u64>,
}

impl Pmon {
    /// A box as firmware may leave it: with junk in its registers, so that a missing reset shows.
    pub fn new(clock_event: Option<u64>, fault: Option<Fault>) -> Self {
        let width_if =
            |narrow, full: u32| u64::MAX >> (64 - if fault == Some(narrow) { 32 } else { full });
        Self {
            box_control: 0,
            controls: [0x5a5a; COUNTERS],
            counters: [0xdead_beef; COUNTERS],
            control_mask: width_if(Fault::UncoreUpperHalf, 64),
            stuck_bits: if fault == Some(Fault::UncoreStuckEnable) { ENABLE } else { 0 },
            counter_mask: width_if(Fault::UncoreNarrowCounter, 48),
            clock_event,
        }
    }

    fn add(&mut self, amount: u64, selects: impl Fn(u64) -> bool) {
        for (control, counter) in self.controls.iter().zip(&mut self.counters) {
            if self.box_control & FREEZE == 0 && control & ENABLE != 0 && selects(control & !ENABLE)
            {
                *counter = counter.wrapping_add(amount) & self.counter_mask;
            }
        }
    }

    /// Lets `amount` events happen, which counters programmed with exactly `selector` see.
    pub fn inject(&mut self, selector: u64, amount: u64) {
        self.add(amount, |control| control == selector);
    }

    /// Lets the box's clock run.
    pub fn tick(&mut self, clocks: u64) {
        let clock_event = self.clock_event;
        self.add(clocks, |control| Some(control & EVENT_AND_UMASK) == clock_event);
    }

    /// Reads a register.
    pub fn read(&self, register: Register) -> u64 {
        match register {
            Register::BoxControl => self.box_control,
            Register::Control(i) => self.controls[i],
            Register::Counter(i) => self.counters[i],
        }
    }

    /// Writes a register.
    pub fn write(&mut self, register: Register, value: u64) {
        match register {
            Register::Control(i) => {
                self.controls[i] = value & self.control_mask | self.controls[i] & self.stuck_bits
            }
            Register::Counter(i) => self.counters[i] = value & self.counter_mask,
            Register::BoxControl => {
                if value & RESET_CONTROLS != 0 {
                    self.controls = [0; COUNTERS];
                }
                if value & RESET_COUNTERS != 0 {
                    self.counters = [0; COUNTERS];
                }
                // The reset bits act once and read as zero, which freezing by read-modify-write
                // relies on.
                self.box_control = value & !(RESET_CONTROLS | RESET_COUNTERS);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Register::*;
    use super::*;

    fn counting(selector: u64) -> Pmon {
        let mut pmon = Pmon::new(Some(1), None);
        pmon.write(BoxControl, RESET_CONTROLS | RESET_COUNTERS);
        pmon.write(Control(2), selector | ENABLE);
        pmon
    }

    #[test]
    fn only_the_whole_selector_matches() {
        let mut pmon = counting(1 << 36 | 7);
        pmon.inject(7, 100);
        pmon.inject(1 << 36 | 7, 5);
        pmon.tick(1000);
        assert_eq!(
            [BoxControl, Counter(1), Counter(2)].map(|register| pmon.read(register)),
            [0, 0, 5]
        );
    }

    #[test]
    fn a_frozen_box_stands_still_and_a_counter_wraps_at_48_bits() {
        let mut pmon = counting(1);
        pmon.write(Counter(2), u64::MAX);
        pmon.tick(3);
        pmon.write(BoxControl, FREEZE);
        pmon.tick(50);
        assert_eq!(pmon.read(Counter(2)), 2);
    }
}
