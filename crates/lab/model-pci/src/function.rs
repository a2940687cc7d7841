//! One PCI function: its configuration bytes, its counter boxes and the test port, accessed a dword
//! at a time.

use crate::discovery::Table;
use crate::header::{CONFIG_SIZE, PortType, header, put};
use crate::port::{self, Injection, Port, with_half};
use lab_link::{Fault, PciFunction, PluginSettings};
use lab_pmon::{Bank, Place, Register};
use std::time::Instant;

/// The memory controller's registers come in units of 8 MiB.
const MEMORY_SHIFT: u32 = 23;

const COMMAND: usize = 0x04;
const BAR0: usize = 0x10;
/// Where the memory controller reports its base. Real firmware sets it; here it follows BAR0.
const MEMORY_BASE: u32 = 0xd0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Config,
    Memory,
}

#[derive(Debug)]
pub struct Function {
    config: Vec<u8>,
    /// This takes its place at the first reset, which comes after QEMU has taken its copy and
    /// before the firmware runs.
    after_reset: Option<Vec<u8>>,
    banks: Vec<(Space, Bank)>,
    discovery: Option<Table>,
    bar0: u32,
    port: Port,
    last_tick: Instant,
    /// Writes to its boxes are printed.
    is_traced: bool,
}

impl Function {
    pub fn new(function: &PciFunction, settings: &PluginSettings) -> Self {
        let (mut banks, fault) = (Vec::new(), settings.fault);
        for mut boxes in function.boxes.iter().cloned() {
            if fault == Some(Fault::UncoreStride) {
                boxes.counters[1] = 4;
            }
            banks.push((Space::Config, Bank::new(&boxes, fault)));
        }
        banks.extend(function.memory_boxes.iter().map(|it| (Space::Memory, Bank::new(it, fault))));
        // QEMU accepts no root port, so it is shown a plain function; the guest then sees the port.
        let is_port = function.is_root_port;
        Self {
            config: header(function, (!is_port).then_some(PortType::IntegratedEndpoint)),
            after_reset: is_port.then(|| header(function, Some(PortType::RootPort))),
            banks,
            discovery: function.has_discovery_table.then(|| Table::new(function, &settings.units)),
            bar0: 0,
            port: Port::default(),
            last_tick: Instant::now(),
            is_traced: settings.trace,
        }
    }

    pub fn size(&self, space: Space) -> usize {
        let has_memory =
            self.discovery.is_some() || self.banks.iter().any(|(own, _)| *own == Space::Memory);
        match space {
            Space::Config => CONFIG_SIZE,
            Space::Memory => usize::from(has_memory) << MEMORY_SHIFT,
        }
    }

    pub fn reset(&mut self) {
        if let Some(config) = self.after_reset.take() {
            self.config = config;
        }
    }

    /// The clock runs at one tick a nanosecond of host time.
    fn tick(&mut self) {
        let before = std::mem::replace(&mut self.last_tick, Instant::now());
        let clocks = (self.last_tick - before).as_nanos() as u64;
        self.banks.iter_mut().for_each(|(_, bank)| bank.tick(clocks));
    }

    fn inject(&mut self, injection: Option<Injection>) {
        if let Some(Injection { selector, amount }) = injection {
            self.banks.iter_mut().for_each(|(_, bank)| bank.inject(selector, amount));
        }
    }

    /// The number of the bank that has an address, and the place there.
    fn find(&self, space: Space, offset: usize) -> Option<(usize, Place)> {
        let mut own = self.banks.iter().enumerate().filter(|(_, (own, _))| *own == space);
        own.find_map(|(n, (_, bank))| Some((n, bank.find(offset as u32)?)))
    }

    pub fn read(&mut self, space: Space, offset: usize) -> u32 {
        match self.find(space, offset) {
            // Time moves only on the low half, so a read tears only when the port asks for it.
            Some((n, place @ Place { register: Register::Counter(_), byte: 0, .. })) => {
                self.tick();
                let low = self.banks[n].1.read(place) as u32;
                let injection = self.port.between_halves.take();
                self.inject(injection);
                low
            }
            Some((n, place)) => (self.banks[n].1.read(place) >> (8 * place.byte)) as u32,
            None if space == Space::Memory => {
                let word = self.discovery.as_ref().map(|it| it.word(offset, self.bar0.into()));
                (word.unwrap_or(0) >> (8 * (offset % 8))) as u32
            }
            None if port::OFFSETS.contains(&offset) => self.port.read(offset),
            None => u32::from_le_bytes(std::array::from_fn(|byte| self.config[offset + byte])),
        }
    }

    fn trace(&self, space: Space, offset: usize, value: u32) {
        let register = match space {
            Space::Config => lab_link::Register::Pci(offset as u32),
            Space::Memory => lab_link::Register::Mmio(offset as u32),
        };
        if self.is_traced {
            lab_link::Write { cpu: None, register, value: value.into() }.tell();
        }
    }

    pub fn write(&mut self, space: Space, offset: usize, value: u32) {
        match (self.find(space, offset), space, offset) {
            (Some((n, place)), ..) => {
                self.tick();
                self.trace(space, offset, value);
                self.port.log(offset, value);
                let bank = &mut self.banks[n].1;
                bank.write(place, with_half(bank.read(place), place.byte as usize, value));
            }
            (None, Space::Config, _) if port::OFFSETS.contains(&offset) => {
                let injection = self.port.write(offset, value);
                self.inject(injection);
            }
            // Linux restores the command register from what it read there, so it must hold its
            // value.
            (None, Space::Config, COMMAND) => {
                self.config[COMMAND..][..2].copy_from_slice(&(value as u16).to_le_bytes())
            }
            (None, Space::Config, BAR0) if self.size(Space::Memory) != 0 => {
                self.bar0 = value >> MEMORY_SHIFT << MEMORY_SHIFT;
                put(&mut self.config, MEMORY_BASE, value >> MEMORY_SHIFT);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Space::{Config, Memory};
    use super::*;

    /// The first of these functions, in a machine that has them all.
    fn first_of(functions: serde_json::Value) -> Function {
        let functions: Vec<PciFunction> = serde_json::from_value(functions).unwrap();
        let units = functions.iter().cloned().map(lab_link::Unit::UncorePci).collect();
        Function::new(&functions[0], &PluginSettings { units, ..PluginSettings::default() })
    }

    fn root_port() -> Function {
        first_of(serde_json::json!([{
            "slot": [4, 0], "device": 0x334a, "is_root_port": true,
            "boxes": [{ "box_control": 0x4e0, "controls": [0x508, 8], "counters": [0x4e8, 8] }],
        }]))
    }

    #[test]
    fn a_discovery_table_lists_its_own_package_and_follows_its_bar() {
        let boxes = |at: u32, kind: u16| {
            serde_json::json!([{
                "at": [at], "box_control": 0, "controls": [0x30, 8], "counters": [8, 8],
                "discovery_type": kind,
            }])
        };
        let mut table = first_of(serde_json::json!([
            { "slot": [9, 0], "device": 1, "has_discovery_table": true, "memory_boxes": boxes(0x800, 6) },
            { "slot": [12, 0], "device": 2, "boxes": boxes(0x438, 7) },
            { "slot": [13, 0], "device": 2, "boxes": boxes(0x438, 7), "package": 1 },
        ]));
        table.write(Config, BAR0, 0xfe00_0000);
        assert_eq!(
            [0x00, 0x20, 0x24, 0x28, 0x30, 0x48, 0x68].map(|offset| table.read(Memory, offset)),
            [0x2_0400, 0x0830_3004, 1 << 30, 0xfe00_0800, 6, 0x6_0438, 0]
        );
    }

    #[test]
    fn a_counter_of_the_root_port_sees_events_for_both_halves_of_its_control() {
        let mut port = root_port();
        let reset_and_program = [(0x4e0, 3), (0x510, 0x40_0083), (0x514, 0x10)];
        let inject = [(0xf00, 0x83), (0xf04, 0x10), (0xf08, 5), (0xf0c, 1), (0xf10, 1)];
        reset_and_program
            .into_iter()
            .chain(inject)
            .for_each(|(offset, value)| port.write(Config, offset, value));
        assert_eq!([0x4e8, 0x4f0, 0x4f4].map(|offset| port.read(Config, offset)), [0, 5, 1]);
        assert_eq!(
            [0xf14, 0xf18, 0xf14].map(|offset| port.read(Config, offset)),
            [0x4e0, 3, 0x510]
        );
    }

    #[test]
    fn the_root_port_is_a_bridge_only_after_the_first_reset() {
        let mut port = root_port();
        let before = port.read(Config, 0x0c);
        port.reset();
        assert_eq!((before, port.read(Config, 0x0c)), (0, 1 << 16));
    }
}
