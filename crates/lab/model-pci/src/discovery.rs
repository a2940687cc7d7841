//! The table by which Sapphire Rapids and its successors tell the driver where their boxes are.

use lab_link::{Boxes, PciFunction, Unit};

/// `enum uncore_access_type`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Access {
    Msr = 0,
    Mmio = 1,
    Pci = 2,
}

/// Each entry has so many words, of which the last is unused.
const STRIDE: u64 = 4;
const COUNTER_WIDTH: u64 = 48;
/// The MSR of the global control.
const GLOBAL_CONTROL: u64 = 0x2ff0;

/// The table of one package.
#[derive(Debug, Default)]
pub struct Table {
    /// A `struct uncore_unit_discovery` for each box. Addresses in memory count from the table.
    entries: Vec<(Access, [u64; 3])>,
}

impl Table {
    /// The table of the function `own`. It has the boxes of that function's memory, those of the
    /// configuration spaces in its package, and all that are reached through MSRs.
    pub fn new(own: &PciFunction, units: &[Unit]) -> Self {
        let mut table = Self::default();
        own.memory_boxes.iter().for_each(|boxes| table.add(boxes, Access::Mmio, 0));
        for unit in units {
            match unit {
                Unit::UncoreMsrs(boxes) => table.add(boxes, Access::Msr, 0),
                Unit::UncorePci(other) if other.package == own.package => {
                    let devfn = u64::from(other.slot[0] << 3 | other.slot[1]);
                    other.boxes.iter().for_each(|it| table.add(it, Access::Pci, devfn << 12));
                }
                _ => {}
            }
        }
        table
    }

    fn add(&mut self, boxes: &Boxes, access: Access, base: u64) {
        let Some((kind, box_control)) = boxes.discovery_type.zip(boxes.box_control) else { return };
        let [controls, counters] =
            [boxes.controls[0], boxes.counters[0]].map(|first| u64::from(first - box_control));
        let shape = u64::from(boxes.size) | controls << 8 | COUNTER_WIDTH << 16 | counters << 24;
        for at in &boxes.at {
            let is_alike = |(_, words): &&(Access, [u64; 3])| words[2] as u16 == kind;
            let id = self.entries.iter().filter(is_alike).count() as u64;
            let address = base + u64::from(at + box_control);
            let words = [shape | (access as u64) << 62, address, id << 16 | u64::from(kind)];
            self.entries.push((access, words));
        }
    }

    /// The word at an offset, while the table is at `address`.
    pub fn word(&self, offset: usize, address: u64) -> u64 {
        let (entry, word) = (offset / 8 / STRIDE as usize, offset / 8 % STRIDE as usize);
        let words = match entry.checked_sub(1).map(|nth| self.entries.get(nth)) {
            // `struct uncore_global_discovery` comes first.
            None => [STRIDE << 8 | (self.entries.len() as u64) << 16, GLOBAL_CONTROL, 0],
            Some(Some((Access::Mmio, [shape, at, name]))) => [*shape, address + at, *name],
            Some(Some((_, words))) => *words,
            Some(None) => [0; 3],
        };
        words.get(word).copied().unwrap_or(0)
    }
}
