//! The msr device.

use crate::{Error, error};
use os::trace;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// Read access to one CPU's registers.
#[derive(Debug)]
pub struct Msr(File);

impl Msr {
    /// Opens the device of `cpu` for reading.
    pub fn open(cpu: usize) -> Result<Self, Error> {
        Self::open_device(cpu, false)
    }

    pub(crate) fn open_device(cpu: usize, write: bool) -> Result<Self, Error> {
        let device = File::options().read(true).write(write).open(format!("/dev/cpu/{cpu}/msr"));
        device.map(Self).map_err(|error| Error::from_open(error::errno(&error)))
    }

    /// Reads a register.
    pub fn read(&self, register: u32) -> Result<u64, Error> {
        let mut bytes = [0; 8];
        self.0
            .read_exact_at(&mut bytes, register.into())
            .map_err(|error| Error::from_access(&error, register))?;
        let value = u64::from_ne_bytes(bytes);
        trace::other(|| format!("reads {value:#x} from MSR {register:#x}"));
        Ok(value)
    }

    pub(crate) fn write(&self, register: u32, value: u64) -> Result<(), Error> {
        trace::other(|| format!("writes {value:#x} to MSR {register:#x}"));
        self.0
            .write_all_at(&value.to_ne_bytes(), register.into())
            .map_err(|error| Error::from_access(&error, register))
    }
}
