//! What a program saw.

use nix::errno::Errno;
use steps::{Step, TaskName};

/// What the scheduler and the memory manager say of a task. They are witnesses that owe nothing to
/// perf.
#[derive(Clone, Copy, Debug, Default)]
pub struct Meters {
    /// `CLOCK_MONOTONIC_RAW`, in nanoseconds.
    pub wall: u64,
    /// The thread's CPU time, in nanoseconds.
    pub cpu: u64,
    /// Its page faults.
    pub faults: u64,
    /// Its context switches.
    pub switches: u64,
}

impl Meters {
    /// What they have gained since an earlier reading.
    pub fn since(self, start: Self) -> Self {
        Self {
            wall: self.wall.saturating_sub(start.wall),
            cpu: self.cpu.saturating_sub(start.cpu),
            faults: self.faults.saturating_sub(start.faults),
            switches: self.switches.saturating_sub(start.switches),
        }
    }
}

impl std::fmt::Display for Meters {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { wall, cpu, faults, switches } = self;
        write!(f, "{cpu} of {wall} ns on a CPU, {faults} faults, {switches} switches")
    }
}

/// Some bytes of a transcript: see [`Transcript::bytes`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub(crate) start: usize,
    pub(crate) len: usize,
}

/// One consistent view of a ring's first page.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "the fields are those of `struct perf_event_mmap_page`")]
pub struct Page {
    pub index: u32,
    pub time_enabled: u64,
    pub time_running: u64,
    /// The offset, with the counter if the page names one. None if that may not be read.
    pub count: Option<u64>,
}

/// The signals that one event has sent one task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Signals {
    /// With `POLL_IN`.
    pub input: u32,
    /// With `POLL_HUP`.
    pub hangups: u32,
    /// With any other code.
    pub others: u32,
    /// `SIGTRAP`, with the event's number plus one as its `sig_data`.
    pub traps: u32,
}

/// What a step gave, besides its answer.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Detail {
    Nothing,
    /// The step needs something that an earlier one failed to give, such as a ring.
    Skipped,
    Opened {
        id: u64,
    },
    /// What `read` gave, or a file.
    Bytes(Span),
    /// New records, newest first if the ring is written backward.
    Drained {
        records: Span,
        /// The bytes that were free before the reader gave any back.
        free: u64,
        is_overwritten: bool,
    },
    Page(Page),
    /// `written` is the bytes that the ring had been given before and after, if it is mapped here.
    Polled {
        revents: i16,
        written: Option<[u64; 2]>,
    },
    Signalled {
        signals: Signals,
        written: Option<[u64; 2]>,
    },
    /// The routine at `code` did the work, from `address` on.
    Worked {
        code: u64,
        address: u64,
    },
    Spun {
        instructions: u64,
    },
}

/// How one step went.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Outcome {
    pub answer: Result<i64, Errno>,
    pub detail: Detail,
    pub before: Meters,
    pub after: Meters,
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With its last step.
    Finished,
    /// The machine denied the next step a process, a descriptor or memory.
    Denied(Errno),
    /// The task of the next step is gone.
    Died,
    /// The next step did not end.
    Stuck,
}

/// All that a program saw.
#[derive(Clone, Debug)]
pub struct Transcript {
    /// The program's steps, and then an exit for each task that it left alive.
    pub steps: Vec<Step>,
    /// One for each step that was taken.
    pub outcomes: Vec<Outcome>,
    /// The process id and the thread id of each task that began.
    pub ids: [(u32, u32); TaskName::MOST],
    /// The ids of the two cgroups, if the program had any.
    pub cgroups: Option<[u64; 2]>,
    #[allow(missing_docs)]
    pub ending: Ending,
    pub(crate) data: Vec<u8>,
}

impl Transcript {
    /// The bytes that a detail refers to.
    pub fn bytes(&self, span: Span) -> &[u8] {
        self.data.get(span.start..span.start + span.len).unwrap_or_default()
    }

    /// What a step gave, as the end of a line of `--trace`.
    pub fn describe(&self, outcome: &Outcome) -> String {
        match (outcome.answer, outcome.detail) {
            (Err(errno), _) => format!(" = -1 {errno:?}"),
            (_, Detail::Skipped) => ": not taken".into(),
            (_, Detail::Opened { id }) => format!(": id {id}"),
            (_, Detail::Bytes(span)) => format!(": {:?}", self.words(span)),
            (_, Detail::Drained { records, .. }) => format!(": {:x?}", self.words(records)),
            (_, Detail::Page(page)) => format!(": {page:?}"),
            (_, Detail::Polled { revents, .. }) => format!(": revents={revents:#x}"),
            (_, Detail::Signalled { signals, .. }) => format!(": {signals:?}"),
            _ => String::new(),
        }
    }

    /// The bytes of a detail as words.
    pub fn words(&self, span: Span) -> Vec<u64> {
        event::Cursor(self.bytes(span)).words(span.len as u64 / 8).unwrap_or_default()
    }
}
