//! `/proc/sys/kernel/tainted`.

use std::{fmt, fs};

/// The letter of each bit, as an oops prints them.
const LETTERS: &str = "PFSRMBUDAWCIOELKXTNJ";

/// The kernel's taint flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Taint(u64);

impl Taint {
    /// `TAINT_DIE`: the kernel has oopsed.
    pub const DIE: Self = Self(1 << 7);
    /// `TAINT_WARN`: it has warned.
    pub const WARN: Self = Self(1 << 9);
    /// `TAINT_SOFTLOCKUP`: a CPU has been stuck.
    pub const SOFTLOCKUP: Self = Self(1 << 14);

    /// The running kernel's; none if they cannot be read.
    pub fn now() -> Self {
        let text = fs::read_to_string("/proc/sys/kernel/tainted").unwrap_or_default();
        Self(text.trim().parse().unwrap_or(0))
    }

    /// Whether any flag is set.
    pub fn is_set(self) -> bool {
        self.0 != 0
    }

    /// Whether `flag` is set.
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let set = LETTERS.chars().enumerate().filter(|(bit, _)| self.0 >> bit & 1 == 1);
        let letters: String = set.map(|(_, letter)| letter).collect();
        write!(f, "{letters} ({})", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_have_the_letters_of_an_oops() {
        assert_eq!(
            Taint(Taint::DIE.0 | Taint::WARN.0 | Taint::SOFTLOCKUP.0).to_string(),
            "DWL (17024)"
        );
    }
}
