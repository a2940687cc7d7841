//! The test port of the lab's model: registers that no real device has, to make events happen and
//! to see writes.

use crate::support::registers::{Config, extended_config, readable};
use crate::support::unit::Unit;
use harness::prelude::*;
use std::os::unix::fs::FileExt;

const SELECTOR: u64 = 0xf00;
const AMOUNT: u64 = 0xf08;
const COMMAND: u64 = 0xf10;
const JOURNAL_OFFSET: u64 = 0xf14;
const JOURNAL_VALUE: u64 = 0xf18;
const SIGNATURE: u64 = 0xf1c;

const JOURNAL_EMPTY: u32 = u32::MAX;

const INJECT_NOW: u32 = 1;
const INJECT_BETWEEN_HALVES: u32 = 2;
const CLEAR_JOURNAL: u32 = 3;

/// The unit is the lab's model. Nothing is written to a real device.
pub fn test_port(host: &Host, unit: Unit) -> Gate {
    readable(host, unit)?;
    require(
        host.has(host::Property::TestPort),
        "the row needs the test port of the lab's model",
        use_the_lab("snowridge"),
    )?;
    no_lockdown(host, "writes to PCI configuration space")?;
    extended_config(host, unit)
}

pub struct Port(Config);

impl Port {
    pub fn of(unit: Unit) -> Result<Self> {
        let config = Config::open(unit, true)?;
        ensure!(config.read(SIGNATURE)?.to_le_bytes() == *b"PORT", "the device has no test port");
        Ok(Self(config))
    }

    /// Writes any 64-bit register of the function.
    pub fn write(&self, offset: u64, value: u64) -> Result<()> {
        Ok(self.0.0.write_all_at(&value.to_le_bytes(), offset)?)
    }

    fn command(&self, command: u32, selector: u64, amount: u64) -> Result<()> {
        self.write(SELECTOR, selector)?;
        self.write(AMOUNT, amount)?;
        Ok(self.0.0.write_all_at(&command.to_le_bytes(), COMMAND)?)
    }

    /// Lets `amount` events happen, for the counters whose control is exactly `selector`.
    pub fn inject(&self, selector: u64, amount: u64) -> Result<()> {
        self.command(INJECT_NOW, selector, amount)
    }

    /// Lets events happen between the two halves of the next read of a counter.
    pub fn inject_between_halves(&self, selector: u64, amount: u64) -> Result<()> {
        self.command(INJECT_BETWEEN_HALVES, selector, amount)
    }

    /// The offset and value of each write to the box while `act` runs.
    pub fn writes_during(&self, act: impl FnOnce() -> Result<()>) -> Result<Vec<(Hex, Hex)>> {
        self.command(CLEAR_JOURNAL, 0, 0)?;
        act()?;
        let mut writes = Vec::new();
        loop {
            match self.0.read(JOURNAL_OFFSET)? {
                JOURNAL_EMPTY => return Ok(writes),
                offset => {
                    writes.push((Hex(offset.into()), Hex(self.0.read(JOURNAL_VALUE)?.into())))
                }
            }
        }
    }
}
