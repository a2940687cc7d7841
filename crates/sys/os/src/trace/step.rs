//! One step.

use serde::{Deserialize, Serialize};
use std::fmt;

/// What a call returned, or the name of its errno.
pub type Outcome = Result<i64, String>;

/// Something that a row did. Names and values are spelt as in C.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are the arguments of the calls")]
pub enum Step {
    /// `perf_event_open`, with the attr's type and its other fields that are not zero.
    Open {
        kind: u32,
        fields: Vec<(String, String)>,
        pid: i32,
        cpu: i32,
        group: i32,
        flags: u64,
        outcome: Outcome,
    },
    /// An ioctl whose argument is a number, or for `PERF_EVENT_IOC_PERIOD` points to one.
    Ioctl {
        fd: i32,
        request: String,
        argument: u64,
        outcome: Outcome,
    },
    Map {
        fd: i32,
        data_pages: usize,
        outcome: Outcome,
    },
    Poll {
        fd: i32,
        events: i16,
        millis: u16,
        revents: i16,
    },
    Read {
        fd: i32,
        words: Vec<u64>,
    },
    Close {
        fd: i32,
    },
    /// A record was taken from a ring.
    Record {
        is_sample: bool,
        text: String,
    },
    /// A file of a PMU in sysfs was read.
    Sysfs {
        path: String,
        text: Option<String>,
    },
    /// A sysctl below `kernel.` must have this value.
    Sysctl {
        name: String,
        value: i64,
    },
    Pin {
        cpu: usize,
    },
    DropPrivileges {
        capabilities: u64,
    },
    Spin {
        instructions: u64,
    },
    Fault {
        pages: usize,
    },
    /// The row looked whether any sample has a bit of `mask` in the word at byte `offset` of its
    /// raw data.
    RawBits {
        offset: usize,
        mask: u64,
        is_seen: bool,
    },
    /// The last call's answer is one that the row judges.
    Judged,
    /// A step that is only described, and that no reproducer can take.
    Other(String),
    /// What the row's body returned.
    Returned(String),
}

fn shown(outcome: &Outcome) -> String {
    outcome.as_ref().map_or_else(|errno| format!("-1 {errno}"), i64::to_string)
}

impl Step {
    /// Whether it is worth a line of `--trace`.
    pub(crate) fn is_shown(&self) -> bool {
        !matches!(self, Self::Spin { .. } | Self::Fault { .. } | Self::Judged)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Open { kind, fields, pid, cpu, group, flags, outcome } => {
                let fields: String =
                    fields.iter().map(|(name, value)| format!(", {name}={value}")).collect();
                write!(
                    f,
                    "perf_event_open({{type={kind}{fields}}}, pid={pid}, cpu={cpu}, \
                     group_fd={group}, flags={flags:#x}) = {}",
                    shown(outcome)
                )
            }
            Self::Ioctl { fd, request, argument, outcome } => {
                write!(f, "ioctl({fd}, {request}, {argument:#x}) = {}", shown(outcome))
            }
            Self::Map { fd, data_pages, outcome } => {
                write!(f, "mmap({fd}, 1 + {data_pages} pages) = {}", shown(outcome))
            }
            Self::Poll { fd, events, millis, revents } => {
                write!(f, "poll({fd}, events={events:#x}, {millis} ms): revents={revents:#x}")
            }
            Self::Read { fd, words } => write!(f, "read({fd}): {words:?}"),
            Self::Close { fd } => write!(f, "close({fd})"),
            Self::Record { text, .. } => write!(f, "record: {text}"),
            Self::Sysfs { path, text } => {
                write!(f, "{path}: {}", text.as_deref().unwrap_or("absent"))
            }
            Self::Sysctl { name, value } => write!(f, "kernel.{name} = {value}"),
            Self::Pin { cpu } => write!(f, "sched_setaffinity({cpu})"),
            Self::DropPrivileges { capabilities } => {
                write!(f, "becomes an ordinary user, with the capabilities {capabilities:#x}")
            }
            Self::RawBits { offset, mask, is_seen } => {
                write!(f, "some raw sample has {mask:#x} at byte {offset}: {is_seen}")
            }
            Self::Other(what) => f.write_str(what),
            Self::Returned(value) => write!(f, "the row saw {value}"),
            other => write!(f, "{other:?}"),
        }
    }
}
