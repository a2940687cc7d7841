use nix::errno::Errno;
use std::path::Path;
use std::{fs, io};

/// Why a register cannot be read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// There is no device.
    #[error("the msr module is not loaded")]
    ModuleMissing,
    /// The device may not be opened.
    #[error("no permission to open /dev/cpu/*/msr")]
    NoPermission,
    /// Lockdown forbids writes, even by root.
    #[error("kernel lockdown forbids MSR writes")]
    Lockdown,
    /// The module was told to refuse writes.
    #[error("the msr module has allow_writes=off")]
    WritesOff,
    /// The processor raised a general-protection fault.
    #[error("MSR {0:#x} faulted")]
    Faulted(u32),
    /// The register is not part of the loan, so nothing would restore it.
    #[error("MSR {0:#x} was not borrowed")]
    NotBorrowed(u32),
    /// Anything else.
    #[error("the msr device gave {0:?}")]
    Other(Errno),
}

pub(crate) fn errno(error: &io::Error) -> Errno {
    Errno::from_raw(error.raw_os_error().unwrap_or(0))
}

impl Error {
    /// The files, below the root, that say whether writes are allowed.
    pub const POLICY_FILES: [&str; 2] =
        ["sys/kernel/security/lockdown", "sys/module/msr/parameters/allow_writes"];

    /// What a failure to open the device means.
    pub fn from_open(errno: Errno) -> Self {
        match errno {
            Errno::ENOENT | Errno::ENXIO | Errno::ENODEV => Self::ModuleMissing,
            Errno::EACCES | Errno::EPERM => Self::NoPermission,
            other => Self::Other(other),
        }
    }

    pub(crate) fn from_access(error: &io::Error, register: u32) -> Self {
        match errno(error) {
            Errno::EIO => Self::Faulted(register),
            // Lockdown is the one cause that is invisible where securityfs is not mounted.
            Errno::EPERM => Self::write_policy(Path::new("/")).err().unwrap_or(Self::Lockdown),
            other => Self::Other(other),
        }
    }

    /// Whether the kernel whose files are under `root` allows writes. Finding out by trying would
    /// taint it.
    pub fn write_policy(root: &Path) -> Result<(), Self> {
        let [lockdown, allow_writes] =
            Self::POLICY_FILES.map(|file| fs::read_to_string(root.join(file)).unwrap_or_default());
        Self::judge_policy(&lockdown, &allow_writes)
    }

    fn judge_policy(lockdown: &str, allow_writes: &str) -> Result<(), Self> {
        if lockdown.contains("[integrity]") || lockdown.contains("[confidentiality]") {
            Err(Self::Lockdown)
        } else if allow_writes.trim() == "off" {
            Err(Self::WritesOff)
        } else {
            Ok(())
        }
    }

    /// What would help.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::ModuleMissing => "modprobe msr",
            Self::NoPermission => "run as root, with CAP_SYS_RAWIO",
            Self::Lockdown => "boot without Secure Boot and without lockdown=",
            Self::WritesOff => "echo on > /sys/module/msr/parameters/allow_writes",
            Self::Faulted(_) => {
                "check that the processor or hypervisor has this register and takes this value"
            }
            Self::NotBorrowed(_) => "name the register when taking the loan",
            Self::Other(_) => "see the kernel log",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    #[test_case("[none] integrity confidentiality\n", "default\n" => Ok(()))]
    #[test_case("none [integrity] confidentiality\n", "on\n" => Err(Error::Lockdown))]
    #[test_case("", "off\n" => Err(Error::WritesOff))]
    fn policy(lockdown: &str, allow_writes: &str) -> Result<(), Error> {
        Error::judge_policy(lockdown, allow_writes)
    }

    #[test_case(Errno::ENOENT => Error::ModuleMissing)]
    #[test_case(Errno::EACCES => Error::NoPermission; "the file's mode")]
    #[test_case(Errno::EPERM => Error::NoPermission; "no raw io capability")]
    fn opening(errno: Errno) -> Error {
        Error::from_open(errno)
    }
}
