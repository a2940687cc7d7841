//! What a step can do.

use crate::abi::kind;
use crate::argument::{Argument, EventName, Name, TaskName, Words, number};
use crate::{Attr, fields};
use std::fmt;

/// The PMU of an event. Most type numbers change from one boot to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pmu {
    /// The one that the attr's type names. The tracepoint is that of entering `getpgid`.
    Fixed,
    /// A probe on the kernel's `getpgid`.
    Kprobe,
    /// A probe on the function with which a program calls it.
    Uprobe,
    /// The one with this folder in sysfs.
    Named(Name),
}

/// An attr, with its PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Request {
    pub pmu: Pmu,
    pub attr: Attr,
}

impl From<Attr> for Request {
    fn from(attr: Attr) -> Self {
        Self { pmu: Pmu::Fixed, attr }
    }
}

const FIXED_TYPES: [(&str, u32); 6] = [
    ("hardware", kind::HARDWARE),
    ("software", kind::SOFTWARE),
    ("tracepoint", kind::TRACEPOINT),
    ("cache", kind::CACHE),
    ("raw", kind::RAW),
    ("breakpoint", kind::BREAKPOINT),
];

impl Request {
    /// The type of an attr whose PMU is not [`Pmu::Fixed`], until a machine has given the true one.
    pub const DYNAMIC: u32 = u32::MAX;

    /// An event of a PMU that has no fixed type.
    pub fn on(pmu: Pmu, attr: Attr) -> Self {
        Self { pmu, attr: Attr { kind: Self::DYNAMIC, ..attr } }
    }
}

impl Argument for Request {
    fn write(&self, _: &str, text: &mut fmt::Formatter) -> fmt::Result {
        match (self.pmu, FIXED_TYPES.iter().find(|(_, kind)| *kind == self.attr.kind)) {
            (Pmu::Fixed, Some((name, _))) => write!(text, " {name}")?,
            (Pmu::Fixed, None) => write!(text, " {}", self.attr.kind)?,
            (Pmu::Kprobe, _) => text.write_str(" kprobe")?,
            (Pmu::Uprobe, _) => text.write_str(" uprobe")?,
            (Pmu::Named(name), _) => write!(text, " {name}")?,
        }
        fields::write(&self.attr, text)
    }

    fn read(_: &str, words: &mut Words) -> Result<Self, String> {
        let word = words.first("PMU")?;
        let (pmu, kind) = match (word, FIXED_TYPES.iter().find(|(name, _)| *name == word)) {
            (_, Some((_, kind))) => (Pmu::Fixed, *kind),
            ("kprobe", _) => (Pmu::Kprobe, Self::DYNAMIC),
            ("uprobe", _) => (Pmu::Uprobe, Self::DYNAMIC),
            _ if word.starts_with(|c: char| c.is_ascii_digit()) => (Pmu::Fixed, number(word)?),
            _ => (Pmu::Named(word.parse()?), Self::DYNAMIC),
        };
        Ok(Self { pmu, attr: fields::read(kind, words)? })
    }
}

/// Whose activity an event measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// That of the task which opens it.
    Caller,
    /// That of a task of the program.
    Task(TaskName),
    /// Everything on a CPU.
    Everyone,
    /// That of a cgroup. Cgroup 1 lies within cgroup 0.
    Cgroup(u8),
}

impl Argument for Subject {
    fn write(&self, _: &str, text: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Caller => Ok(()),
            Self::Task(task) => write!(text, " task={task}"),
            Self::Everyone => text.write_str(" task=all"),
            Self::Cgroup(cgroup) => write!(text, " in_cgroup={cgroup}"),
        }
    }

    fn read(_: &str, words: &mut Words) -> Result<Self, String> {
        Ok(match words.value("task") {
            Some("all") => Self::Everyone,
            Some(task) => Self::Task(task.parse()?),
            None => match words.value("in_cgroup") {
                Some(cgroup) => Self::Cgroup(number(cgroup)?),
                None => Self::Caller,
            },
        })
    }
}

/// Declares [`Action`], with the word that begins each action's text.
macro_rules! actions {
    ($($(#[$doc:meta])* $word:literal $action:ident $({ $($field:ident: $type:ty),* })?,)*) => {
        /// What a task does in one step. CPU 0 is the one that rows run on, and the others follow.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs, reason = "the fields are the arguments of the calls")]
        pub enum Action {
            $($(#[$doc])* $action $({ $($field: $type),* })?,)*
        }

        impl fmt::Display for Action {
            fn fmt(&self, text: &mut fmt::Formatter) -> fmt::Result {
                match self {$(
                    Self::$action $({ $($field),* })? => {
                        text.write_str($word)?;
                        $($(Argument::write($field, stringify!($field), text)?;)*)?
                    }
                )*}
                Ok(())
            }
        }

        impl Action {
            /// The first word of each action's text.
            pub const WORDS: &[&str] = &[$($word),*];

            pub(crate) fn read(words: &mut Words) -> Result<Self, String> {
                Ok(match words.first("action")? {
                    $($word => Self::$action $({
                        $($field: Argument::read(stringify!($field), words)?),*
                    })?,)*
                    other => return Err(format!("{other:?} is no action")),
                })
            }
        }
    };
}

actions! {
    /// `perf_event_open`, and then `PERF_EVENT_IOC_ID`. The last three are the call's flags.
    "open" Open {
        event: EventName, request: Request, subject: Subject, cpu: Option<u16>,
        leader: Option<EventName>, cloexec: bool, fd_output: bool, no_group: bool
    },
    "close" Close { event: EventName },
    /// Replaces the descriptor by a duplicate, which an exec does not close.
    "dup" Dup { event: EventName },
    /// Sends the descriptor over the program's socket.
    "send" Send { event: EventName },
    /// Takes the oldest descriptor from that socket.
    "receive" Receive,
    "enable" Enable { event: EventName, group: bool },
    "disable" Disable { event: EventName, group: bool },
    "reset" Reset { event: EventName, group: bool },
    "refresh" Refresh { event: EventName, overflows: i32 },
    "period" Period { event: EventName, period: u64 },
    "output" SetOutput { event: EventName, to: Option<EventName> },
    "pause" Pause { event: EventName, resume: bool },
    /// Keeps only the calls of `getpgid` that have this argument.
    "filter" Filter { event: EventName, argument: u32 },
    "modify" Modify { event: EventName, request: Request },
    /// Attaches a BPF program that returns a constant.
    "attach" Attach { event: EventName, returns: i32 },
    /// `PERF_EVENT_IOC_QUERY_BPF`.
    "query" Query { event: EventName },
    /// Switches all events that the task has opened.
    "prctl" Prctl { enable: bool },
    "read" Read { event: EventName },
    /// Maps a ring. A read-only one is overwritten when it is full.
    "map" Map { event: EventName, pages: u32, read_only: bool },
    "map-aux" MapAux { event: EventName, pages: u32 },
    "unmap" Unmap { event: EventName },
    /// Takes the records that are new in the ring.
    "drain" Drain { event: EventName },
    /// Reads the ring's first page, and with `rdpmc` the counter that it names.
    "page" Page { event: EventName },
    "poll" Poll { event: EventName, events: i16, millis: u16 },
    /// Asks for a signal to this task at each wake-up.
    "notify" Notify { event: EventName },
    /// Counts the signals that the event has sent this task since the last such step.
    "signals" Signals { event: EventName },

    /// Reads a word of each of so many pages that no task has touched.
    "fault" Fault { pages: u32 },
    "load" Load { word: u8, times: u32 },
    "store" Store { word: u8, times: u32 },
    /// Calls `getpgid`.
    "call" Call { argument: u32, times: u32 },
    "spin" Spin { instructions: u64 },
    /// Spins until the task has used this much CPU time.
    "burn" Burn { micros: u32 },
    /// Works until the ring has so many records, for at most ten seconds.
    "await" Await { event: EventName, records: u32, missing_caches: bool },
    "sleep" Sleep { micros: u32 },
    /// Gives the task a name of this many letters.
    "rename" Rename { letters: u8 },
    /// Maps a page of the program's own file, and unmaps it.
    "map-file" MapFile { executable: bool, shared: bool },
    /// Enters a new UTS namespace.
    "unshare" Unshare,

    "fork" Fork { child: TaskName },
    "thread" Thread { child: TaskName },
    /// Starts the program's own file again, which goes on with the next step.
    "exec" Exec,
    "exit" Exit,
    "move" Move { cpu: u16 },
    /// Moves the process into a cgroup, or else back to where it began.
    "join" Join { cgroup: Option<u8> },
    /// Becomes an ordinary user who has only these capabilities.
    "drop" Drop { capabilities: u64 },

    /// Sets a sysctl below `kernel.` until the program ends.
    "sysctl" Sysctl { name: Name, value: i32 },
    /// Takes a CPU offline, at most until the program ends.
    "offline" Offline { cpu: u16 },
    "online" Online { cpu: u16 },
    /// Reads a file of a PMU in sysfs.
    "sysfs" Sysfs { pmu: Name, file: Name },
}

impl Action {
    /// The event that it is about, and a second one that it names.
    pub fn events_mut(&mut self) -> [Option<&mut EventName>; 2] {
        use Action::*;
        match self {
            Open { event, leader: other, .. } | SetOutput { event, to: other } => {
                [Some(event), other.as_mut()]
            }
            Close { event }
            | Dup { event }
            | Send { event }
            | Enable { event, .. }
            | Disable { event, .. }
            | Reset { event, .. }
            | Refresh { event, .. }
            | Period { event, .. }
            | Pause { event, .. }
            | Filter { event, .. }
            | Modify { event, .. }
            | Attach { event, .. }
            | Query { event }
            | Read { event }
            | Map { event, .. }
            | MapAux { event, .. }
            | Unmap { event }
            | Drain { event }
            | Page { event }
            | Poll { event, .. }
            | Notify { event }
            | Signals { event }
            | Await { event, .. } => [Some(event), None],
            _ => [None, None],
        }
    }

    /// See [`Action::events_mut`].
    pub fn events(mut self) -> [Option<EventName>; 2] {
        self.events_mut().map(|event| event.copied())
    }

    /// The event that it is about.
    pub fn event(self) -> Option<EventName> {
        self.events()[0]
    }

    /// The CPU that it names.
    pub fn cpu_mut(&mut self) -> Option<&mut u16> {
        match self {
            Self::Open { cpu, .. } => cpu.as_mut(),
            Self::Move { cpu } | Self::Offline { cpu } | Self::Online { cpu } => Some(cpu),
            _ => None,
        }
    }
}
