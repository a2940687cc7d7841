//! Writing registers in a way that cannot leave them changed.

use crate::{Error, Msr, error};
use os::process::Child;
use std::time::Duration;

/// A register to save, and how it is restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restore {
    /// One that is restored by writing its old value.
    Plain(u32),
    /// A read-only status register, whose bits are cleared by writing them to another register.
    Status {
        /// The status register.
        register: u32,
        /// Its clear port.
        clear: u32,
        /// The bits that the caller may raise. The others belong to counters that may be in use.
        bits: u64,
    },
}

impl Restore {
    fn number(self) -> u32 {
        let (Self::Plain(register) | Self::Status { register, .. }) = self;
        register
    }

    fn restore(self, device: &Msr, old: u64) -> Result<(), Error> {
        let now = device.read(self.number())?;
        match self {
            _ if now == old => Ok(()),
            Self::Plain(register) => device.write(register, old),
            Self::Status { clear, bits, .. } => device.write(clear, now & !old & bits),
        }
    }
}

/// Write access to a few registers, which get their old values back afterwards.
///
/// A helper process does the restoring when this one lets go, panics or is killed. No destructor
/// could do that after SIGKILL, which is how a case that overruns its deadline ends.
#[derive(Debug)]
pub struct SavedMsrs {
    device: Msr,
    registers: Vec<u32>,
    _restorer: Child,
}

impl SavedMsrs {
    /// Saves `registers` of `cpu`. They are restored in this order, so name controls before their
    /// counters.
    pub fn take(cpu: usize, registers: &[Restore]) -> Result<Self, Error> {
        const TIME_TO_RESTORE: Duration = Duration::from_secs(5);
        let device = Msr::open_device(cpu, true)?;
        let saved: Vec<u64> = registers
            .iter()
            .map(|register| device.read(register.number()))
            .collect::<Result<_, _>>()?;
        let restorer = Child::fork_survivor(TIME_TO_RESTORE, |link| {
            link.wait_for_close();
            let results =
                registers.iter().zip(saved).map(|(register, old)| register.restore(&device, old));
            results.filter(Result::is_err).count() as i32
        });
        let restorer = restorer.map_err(|error| Error::Other(error::errno(&error)))?;
        Ok(Self {
            device,
            registers: registers.iter().map(|register| register.number()).collect(),
            _restorer: restorer,
        })
    }

    /// Reads any register.
    pub fn read(&self, register: u32) -> Result<u64, Error> {
        self.device.read(register)
    }

    /// Writes a saved register.
    pub fn write(&self, register: u32, value: u64) -> Result<(), Error> {
        self.write_through(register, register, value)
    }

    /// Writes `alias`, a register that changes the saved `register`, such as a status register's
    /// clear port.
    pub fn write_through(&self, alias: u32, register: u32, value: u64) -> Result<(), Error> {
        if !self.registers.contains(&register) {
            return Err(Error::NotBorrowed(register));
        }
        self.device.write(alias, value)
    }
}
