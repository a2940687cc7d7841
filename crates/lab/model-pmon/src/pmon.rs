//! One counter box.

use lab_link::{Boxes, Fault, MOST_BOX_COUNTERS};
use std::collections::BTreeMap;

const COUNTERS: usize = MOST_BOX_COUNTERS as usize;
const WIDTH: u32 = 48;
const EVENT_AND_UMASK: u64 = 0xffff;

/// The bits of the box control, and the one of a counter's control that turns it on.
#[derive(Debug)]
struct Bits {
    reset_controls: u64,
    reset_counters: u64,
    freeze: u64,
    enable: u64,
}

/// `SNBEP_PMON_*`, and `GENERIC_PMON_*`.
const SNBEP: Bits =
    Bits { reset_controls: 1 << 0, reset_counters: 1 << 1, freeze: 1 << 8, enable: 1 << 22 };
const GENERIC: Bits =
    Bits { reset_controls: 1 << 8, reset_counters: 1 << 9, freeze: 1 << 0, enable: 0 };

/// A register of a box.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    /// Resets and freezes the whole box.
    BoxControl,
    /// Selects a counter's event.
    Control(usize),
    /// A 48-bit count.
    Counter(usize),
    /// The count of the clock that never stops.
    Clock,
    /// One that holds what is written, by its address.
    Plain(u32),
}

#[derive(Debug)]
pub struct Pmon {
    bits: &'static Bits,
    box_control: u64,
    controls: [u64; COUNTERS],
    counters: [u64; COUNTERS],
    clocks: u64,
    plain: BTreeMap<u32, u64>,
    control_mask: u64,
    /// The bits of a control that no write clears.
    stuck_bits: u64,
    counter_mask: u64,
    clock_event: Option<u64>,
}

impl Pmon {
    /// A box as firmware may leave it: with junk in its registers, so that a missing reset shows.
    pub fn new(layout: &Boxes, fault: Option<Fault>) -> Self {
        let width_if =
            |narrow, full: u32| u64::MAX >> (64 - if fault == Some(narrow) { 32 } else { full });
        let bits = if layout.discovery_type.is_some() { &GENERIC } else { &SNBEP };
        Self {
            bits,
            box_control: 0,
            controls: [0x5a5a; COUNTERS],
            counters: [0xdead_beef; COUNTERS],
            clocks: 0,
            plain: BTreeMap::new(),
            control_mask: width_if(Fault::UncoreUpperHalf, 64),
            stuck_bits: if fault == Some(Fault::UncoreStuckEnable) { bits.enable } else { 0 },
            counter_mask: width_if(Fault::UncoreNarrowCounter, WIDTH),
            clock_event: layout.clock_event,
        }
    }

    fn add(&mut self, amount: u64, selects: impl Fn(u64) -> bool) {
        let Bits { freeze, enable, .. } = *self.bits;
        for (control, counter) in self.controls.iter().zip(&mut self.counters) {
            let is_on = self.box_control & freeze == 0 && control & enable == enable;
            if is_on && selects(control & !enable) {
                *counter = counter.wrapping_add(amount) & self.counter_mask;
            }
        }
    }

    pub fn inject(&mut self, selector: u64, amount: u64) {
        self.add(amount, |control| control == selector);
    }

    pub fn tick(&mut self, clocks: u64) {
        let clock_event = self.clock_event;
        self.add(clocks, |control| Some(control & EVENT_AND_UMASK) == clock_event);
        self.clocks += clocks;
    }

    pub fn read(&self, register: Register) -> u64 {
        match register {
            Register::BoxControl => self.box_control,
            Register::Control(i) => self.controls[i],
            Register::Counter(i) => self.counters[i],
            Register::Clock => self.clocks % (1 << WIDTH),
            Register::Plain(at) => self.plain.get(&at).copied().unwrap_or(0),
        }
    }

    pub fn write(&mut self, register: Register, value: u64) {
        let Bits { reset_controls, reset_counters, .. } = *self.bits;
        match register {
            Register::Control(i) => {
                self.controls[i] = value & self.control_mask | self.controls[i] & self.stuck_bits
            }
            Register::Counter(i) => self.counters[i] = value & self.counter_mask,
            Register::Clock => {}
            Register::Plain(at) => _ = self.plain.insert(at, value),
            Register::BoxControl => {
                if value & reset_controls != 0 {
                    self.controls = [0; COUNTERS];
                }
                if value & reset_counters != 0 {
                    self.counters = [0; COUNTERS];
                }
                // The reset bits act once and read as zero, which freezing by read-modify-write
                // relies on.
                self.box_control = value & !(reset_controls | reset_counters);
            }
        }
    }
}
