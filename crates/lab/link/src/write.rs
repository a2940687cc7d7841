//! A write to one of a PMU's registers, as the plugin or the uncore's server reports it.

use serde::{Deserialize, Serialize};
use std::time::Duration;
use std::{fmt, io};

/// Begins a line of the plugin's.
pub const WRITE_MARK: char = '\u{1f}';

/// A register, by the number that its architecture's instruction has for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Register {
    /// One of x86's.
    Msr(u32),
    /// One of POWER's.
    Spr(u32),
    /// One of Arm's: `op0`, `op1`, `CRn`, `CRm` and `op2`, as they lie in `msr`.
    System(u32),
    /// A dword of an uncore box, by its offset in PCI configuration space.
    Pci(u32),
    /// One by its offset in its function's memory.
    Mmio(u32),
}

/// One write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Write {
    /// A PCI function cannot tell which CPU writes to it.
    pub cpu: Option<u32>,
    pub register: Register,
    pub value: u64,
}

/// The plugin's line.
impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{WRITE_MARK}{}", serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl Write {
    /// Sends that line to the lab.
    pub fn tell(self) {
        self.tell_to(io::stdout());
    }

    /// QEMU makes its standard output non-blocking, so a lab that is slow to read must be waited for.
    /// A pipe takes so short a line whole or not at all. Any other error means that the lab has gone.
    fn tell_to(self, mut output: impl io::Write) {
        let line = format!("{self}\n");
        while output
            .write_all(line.as_bytes())
            .is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock)
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Reads that line.
    pub fn parse(line: &str) -> Option<Self> {
        serde_json::from_str(line.strip_prefix(WRITE_MARK)?).ok()
    }
}

/// An architecture whose PMU is QEMU's own, so that the plugin only watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Watched {
    Power,
    Arm,
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{Read, Write as _};
    use std::os::unix::net::UnixStream;

    #[test]
    fn a_write_waits_for_a_slow_reader() {
        let (mut writer, mut reader) = UnixStream::pair().unwrap();
        writer.set_nonblocking(true).unwrap();
        while writer.write(b"\n").is_ok() {}
        let write = Write { cpu: Some(1), register: Register::Msr(0x38f), value: 7 };
        let teller = std::thread::spawn(move || write.tell_to(writer));
        std::thread::sleep(Duration::from_millis(20));
        let mut text = String::new();
        reader.read_to_string(&mut text).unwrap();
        teller.join().unwrap();
        assert_eq!(Write::parse(text.trim()), Some(write));
    }
}
