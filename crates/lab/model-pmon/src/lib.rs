//! A model of the counter boxes of Intel's uncores, whichever bus their registers are on.

mod pmon;

use lab_link::{Boxes, Fault};
use pmon::Pmon;
pub use pmon::Register;

/// A part of one register of one box.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The box's number.
    pub nth: usize,
    #[allow(missing_docs)]
    pub register: Register,
    /// How far the address is from the register's own.
    pub byte: u32,
}

/// All the boxes of one kind.
#[derive(Debug)]
pub struct Bank {
    /// Each register of a box, with its first address and how many it takes.
    map: Vec<(Register, u32, u32)>,
    /// Each box, with its address.
    boxes: Vec<(u32, Pmon)>,
}

impl Bank {
    #[allow(missing_docs)]
    pub fn new(layout: &Boxes, fault: Option<Fault>) -> Self {
        let mut map = Vec::from_iter(layout.box_control.map(|at| (Register::BoxControl, at, 1)));
        map.extend(layout.free_running_clock.map(|at| (Register::Clock, at, 1)));
        for nth in 0..layout.size {
            let ([control, apart], [counter, stride]) = (layout.controls, layout.counters);
            map.push((Register::Control(nth as usize), control + nth * apart, apart));
            map.push((Register::Counter(nth as usize), counter + nth * stride, stride));
        }
        map.extend(layout.plain_registers.iter().map(|at| (Register::Plain(*at), *at, 1)));
        Self { map, boxes: layout.at.iter().map(|at| (*at, Pmon::new(layout, fault))).collect() }
    }

    /// The first address of each register of each box.
    pub fn addresses(&self) -> impl Iterator<Item = u32> {
        self.boxes.iter().flat_map(|(base, _)| self.map.iter().map(move |(_, at, _)| base + at))
    }

    /// What is at an address.
    pub fn find(&self, address: u32) -> Option<Place> {
        for (nth, (base, _)) in self.boxes.iter().enumerate() {
            for (register, at, length) in &self.map {
                if let Some(byte) = address.checked_sub(base + at).filter(|byte| byte < length) {
                    return Some(Place { nth, register: *register, byte });
                }
            }
        }
        None
    }

    /// Lets `amount` events happen, which counters programmed with exactly `selector` see.
    pub fn inject(&mut self, selector: u64, amount: u64) {
        self.boxes.iter_mut().for_each(|(_, pmon)| pmon.inject(selector, amount));
    }

    /// Lets the boxes' clock run.
    pub fn tick(&mut self, clocks: u64) {
        self.boxes.iter_mut().for_each(|(_, pmon)| pmon.tick(clocks));
    }

    /// Reads the whole register.
    pub fn read(&self, place: Place) -> u64 {
        self.boxes[place.nth].1.read(place.register)
    }

    /// Writes the whole register.
    pub fn write(&mut self, place: Place, value: u64) {
        self.boxes[place.nth].1.write(place.register, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    const ENABLE: u64 = 1 << 22;

    /// Two boxes, each with its control at 0, those of its counters from 1 and the counters from 8.
    fn bank(discovery_type: Option<u16>, writes: &[(u32, u64)]) -> Bank {
        let layout = Boxes {
            at: vec![0x100, 0x110],
            box_control: Some(0),
            controls: [1, 1],
            counters: [8, 1],
            size: 4,
            clock_event: Some(1),
            free_running_clock: None,
            plain_registers: vec![],
            discovery_type,
        };
        let mut bank = Bank::new(&layout, None);
        writes.iter().for_each(|(address, value)| bank.write(bank.find(*address).unwrap(), *value));
        bank
    }

    fn read(bank: &Bank, address: u32) -> u64 {
        bank.read(bank.find(address).unwrap())
    }

    #[test]
    fn only_the_whole_selector_matches() {
        let mut bank = bank(None, &[(0x110, 3), (0x113, 1 << 36 | 7 | ENABLE)]);
        bank.inject(7, 100);
        bank.inject(1 << 36 | 7, 5);
        bank.tick(1000);
        assert_eq!([0x110, 0x119, 0x11a].map(|address| read(&bank, address)), [0, 0, 5]);
        assert_eq!((read(&bank, 0x10a), bank.find(0x105)), (0xdead_beef, None));
    }

    #[test_case(None, 0x003, 0x100, ENABLE; "with an enable bit")]
    #[test_case(Some(0), 0x300, 0x001, 0; "discovered")]
    fn a_frozen_box_stands_still_and_a_counter_wraps_at_48_bits(
        discovery_type: Option<u16>,
        reset: u64,
        freeze: u64,
        enable: u64,
    ) {
        let writes = [(0x100, reset), (0x103, 1 | enable), (0x10a, u64::MAX)];
        let mut bank = bank(discovery_type, &writes);
        bank.tick(3);
        bank.write(bank.find(0x100).unwrap(), freeze);
        bank.tick(50);
        assert_eq!([0x109, 0x10a].map(|address| read(&bank, address)), [0, 2]);
    }
}
