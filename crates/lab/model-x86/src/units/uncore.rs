//! The boxes of Intel's uncore that are reached through MSRs. Their clock is the instructions of
//! their package.

use crate::unit::{Cpu, Gp, Unit, Work};
use lab_link::{Boxes, Fault};
use lab_pmon::{Bank, Place, Register};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// All boxes of one kind in a package.
pub struct MsrBoxes {
    bank: Bank,
    /// Handed to the boxes only when one is accessed.
    unseen_clocks: u64,
}

impl MsrBoxes {
    pub fn new(layout: &Boxes, fault: Option<Fault>) -> Self {
        Self { bank: Bank::new(layout, fault), unseen_clocks: 0 }
    }

    fn find(&mut self, msr: u32) -> Result<Place, Gp> {
        self.bank.tick(std::mem::take(&mut self.unseen_clocks));
        self.bank.find(msr).ok_or(Gp)
    }
}

impl Unit for MsrBoxes {
    fn msrs(&self) -> Vec<RangeInclusive<u32>> {
        BTreeSet::from_iter(self.bank.addresses()).into_iter().map(|msr| msr..=msr).collect()
    }

    fn read_msr(&mut self, msr: u32) -> Result<u64, Gp> {
        self.find(msr).map(|place| self.bank.read(place))
    }

    fn write_msr(&mut self, msr: u32, value: u64) -> Result<(), Gp> {
        let place = self.find(msr)?;
        if place.register == Register::Clock {
            return Err(Gp);
        }
        self.bank.write(place, value);
        Ok(())
    }

    fn advance(&mut self, work: &Work, _: &mut dyn Cpu) {
        self.unseen_clocks += work.instructions.total();
    }
}
