//! One value of a transcript, and what it should be.

use crate::{Defect, Rule};
use nix::errno::Errno;
use std::fmt;
use steps::{EventName, TaskName};

/// Where a step's value is found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Place {
    /// Zero if the call succeeds, and else its errno.
    Errno,
    /// What a call returns that succeeds.
    Returned,
    /// A word of what `read` gives.
    Word(usize),
    /// Time enabled less time running, in what `read` gives.
    TimeWaited,
    /// The count that a ring's first page gives, with `rdpmc`.
    PageCount,
    Revents,
    /// How many signals came with `POLL_IN` or `POLL_HUP`.
    WakeupSignals,
    HangupSignals,
    Traps,
    /// How many of the new records are of this type.
    Records(u32),
    /// Some bytes of the `nth` new record of a type, from the start of its header. A negative
    /// offset counts from its end.
    InRecord {
        kind: u32,
        nth: usize,
        offset: i32,
        bytes: usize,
    },
    /// The period of every sample. There must be some.
    Periods {
        offset: usize,
    },
    /// Whether some sample has a bit of `mask` in the word at this offset.
    AnyBits {
        offset: usize,
        mask: u64,
    },
    /// The text of a file.
    Text,
    /// One that no reproducer can look at.
    Elsewhere,
}

/// What a value should be.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Wanted {
    Between(u64, u64),
    /// Zero stands for success.
    Errno(Vec<i32>),
    /// These bits of `mask`.
    Bits {
        mask: u64,
        bits: u64,
    },
    IdOf(EventName),
    PidOf(TaskName),
    TidOf(TaskName),
    /// None for a file that does not exist.
    Text(Option<String>),
    /// Something that only these words say.
    Described(String),
}

impl Wanted {
    #[allow(missing_docs)]
    pub fn exactly(value: u64) -> Self {
        Self::Between(value, value)
    }

    /// A value, in the way that suits this.
    pub fn show(&self, value: u64) -> String {
        match self {
            Self::Errno(_) if value == 0 => "success".into(),
            Self::Errno(_) => format!("{:?}", Errno::from_raw(value as i32)),
            Self::Bits { .. } => format!("{value:#x}"),
            _ if value >> 37 != 0 => format!("{value:#x}"),
            _ => value.to_string(),
        }
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Between(least, most) if least == most => f.write_str(&self.show(*least)),
            Self::Between(least, u64::MAX) => write!(f, "at least {}", self.show(*least)),
            Self::Between(0, most) => write!(f, "at most {}", self.show(*most)),
            Self::Between(least, most) => {
                write!(f, "{} to {}", self.show(*least), self.show(*most))
            }
            Self::Errno(errnos) => {
                let names: Vec<_> = errnos.iter().map(|errno| self.show(*errno as u64)).collect();
                f.write_str(&names.join(" or "))
            }
            Self::Bits { mask, bits } => write!(f, "{bits:#x} in the bits {mask:#x}"),
            Self::IdOf(event) => write!(f, "the id of {event}"),
            Self::PidOf(task) => write!(f, "the pid of {task}"),
            Self::TidOf(task) => write!(f, "the tid of {task}"),
            Self::Text(text) => f.write_str(text.as_deref().unwrap_or("absent")),
            Self::Described(words) => f.write_str(words),
        }
    }
}

/// What one step must give. A reproducer ends with one of these.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Check {
    /// The step, from 0.
    pub step: usize,
    /// The value's name, such as "the count of e0".
    pub what: String,
    pub place: Place,
    pub wanted: Wanted,
}

/// A check that a transcript has failed.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Violation {
    pub rule: Rule,
    pub check: Check,
    pub value: u64,
    /// That value in words.
    pub seen: String,
    /// The catalogued defects that could cause just this, on a kernel that has them.
    pub suspects: Vec<Defect>,
}

impl Violation {
    /// Whether the value is above its upper bound.
    pub fn is_too_high(&self) -> bool {
        matches!(self.check.wanted, Wanted::Between(_, most) if self.value > most)
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Check { step, what, wanted, .. } = &self.check;
        write!(f, "at step {}, {what} is {} but should be {wanted}", step + 1, self.seen)
    }
}
