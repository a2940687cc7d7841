//! One PCI function: its configuration bytes, its counter boxes and the test port, accessed a dword
//! at a time.

use crate::port::{self, Injection, Port, with_half};
use lab_pmon::{COUNTERS, Pmon, Register};
use std::time::Instant;

pub const CONFIG_SIZE: usize = 4096;
/// The memory controller's registers come in units of 8 MiB.
const MEMORY_SHIFT: u32 = 23;

const COMMAND: usize = 0x04;
const BAR0: usize = 0x10;
/// Where the memory controller reports its base. Real firmware sets it; here it follows BAR0.
const MEMORY_BASE: usize = 0xd0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Config,
    Memory,
}

/// Where a box's registers are.
#[derive(Clone, Copy, Debug)]
pub struct BoxLayout {
    pub space: Space,
    pub box_control: usize,
    pub counters: usize,
    pub counter_stride: usize,
    pub controls: usize,
    pub control_stride: usize,
}

impl BoxLayout {
    /// The register at an address, and which byte of it that is.
    fn decode(&self, space: Space, offset: usize) -> Option<(Register, usize)> {
        let among = |first: usize, stride: usize, register: fn(usize) -> Register| {
            let within = offset.checked_sub(first).filter(|within| *within < stride * COUNTERS)?;
            Some((register(within / stride), within % stride))
        };
        (offset == self.box_control)
            .then_some((Register::BoxControl, 0))
            .or_else(|| among(self.controls, self.control_stride, Register::Control))
            .or_else(|| among(self.counters, self.counter_stride, Register::Counter))
            .filter(|_| space == self.space)
    }
}

#[derive(Debug)]
pub struct Function {
    config: Vec<u8>,
    after_reset: Option<Vec<u8>>,
    boxes: Vec<(BoxLayout, Pmon)>,
    port: Port,
    last_tick: Instant,
    /// Writes to its boxes are printed.
    pub is_traced: bool,
}

impl Function {
    pub fn new(config: Vec<u8>) -> Self {
        Self {
            config,
            after_reset: None,
            boxes: vec![],
            port: Port::default(),
            last_tick: Instant::now(),
            is_traced: false,
        }
    }

    /// Swaps in `config` at the first reset, which comes after QEMU has taken its copy and before
    /// the firmware runs.
    pub fn becoming(self, config: Vec<u8>) -> Self {
        Self { after_reset: Some(config), ..self }
    }

    pub fn with_box(mut self, layout: BoxLayout, pmon: Pmon) -> Self {
        self.boxes.push((layout, pmon));
        self
    }

    pub fn size(&self, space: Space) -> usize {
        match space {
            Space::Config => CONFIG_SIZE,
            Space::Memory => {
                usize::from(self.boxes.iter().any(|(layout, _)| layout.space == space))
                    << MEMORY_SHIFT
            }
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
        self.boxes.iter_mut().for_each(|(_, pmon)| pmon.tick(clocks));
    }

    fn inject(&mut self, injection: Option<Injection>) {
        if let Some(Injection { selector, amount }) = injection {
            self.boxes.iter_mut().for_each(|(_, pmon)| pmon.inject(selector, amount));
        }
    }

    fn find(&self, space: Space, offset: usize) -> Option<(usize, Register, usize)> {
        self.boxes.iter().enumerate().find_map(|(n, (layout, _))| {
            layout.decode(space, offset).map(|(register, byte)| (n, register, byte))
        })
    }

    pub fn read(&mut self, space: Space, offset: usize) -> u32 {
        match self.find(space, offset) {
            // Time moves only on the low half, so a read tears only when the port asks for it.
            Some((n, counter @ Register::Counter(_), 0)) => {
                self.tick();
                let low = self.boxes[n].1.read(counter) as u32;
                let injection = self.port.between_halves.take();
                self.inject(injection);
                low
            }
            Some((n, register, byte)) => (self.boxes[n].1.read(register) >> (8 * byte)) as u32,
            None if space == Space::Memory => 0,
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
            println!("{}", lab_link::Write { cpu: None, register, value: value.into() });
        }
    }

    pub fn write(&mut self, space: Space, offset: usize, value: u32) {
        match (self.find(space, offset), space, offset) {
            (Some((n, register, byte)), ..) => {
                self.tick();
                self.trace(space, offset, value);
                self.port.log(offset, value);
                let pmon = &mut self.boxes[n].1;
                pmon.write(register, with_half(pmon.read(register), byte, value));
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
                self.config[MEMORY_BASE..][..4]
                    .copy_from_slice(&(value >> MEMORY_SHIFT).to_le_bytes());
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Space::Config;
    use crate::units::build;

    #[test]
    fn a_counter_of_the_root_port_sees_events_for_both_halves_of_its_control() {
        let mut port = build(lab_link::SnrFunction::Pcie3, None);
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
        let mut port = build(lab_link::SnrFunction::Pcie3, None);
        let before = port.read(Config, 0x0c);
        port.reset();
        assert_eq!((before, port.read(Config, 0x0c)), (0, 1 << 16));
    }
}
