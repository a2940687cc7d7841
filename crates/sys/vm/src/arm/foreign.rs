//! Stands in for KVM's ioctls, so that Arm's rows compile everywhere. Their requirements keep them
//! from running.

use anyhow::{Result, bail};

/// Whether KVM can give a guest an Arm PMU.
pub fn has_pmu() -> event::Result<bool> {
    Ok(false)
}

/// There can be none.
#[derive(Debug)]
pub enum Vcpu {}

impl Vcpu {
    pub fn new(_: usize, _: &[u8], _: bool) -> Result<Self> {
        bail!("this program was not built for Arm")
    }

    pub fn get(&self, _: u64) -> event::Result<u64> {
        match *self {}
    }

    pub fn set(&self, _: u64, _: u64) -> event::Result<()> {
        match *self {}
    }

    pub fn control(&self, _: u64, _: u64) -> event::Result<()> {
        match *self {}
    }

    pub fn run(&mut self) -> Result<u64> {
        match *self {}
    }

    pub fn overflow_line(&mut self) -> bool {
        match *self {}
    }
}
