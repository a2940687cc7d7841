//! What the model remembers of tasks, events and rings.

use crate::model::bounds::{Bounds, Sure};
use crate::source::Source;
use steps::abi::{flag, sample};
use steps::{Attr, EventName, Request, Subject, TaskName};

#[derive(Clone, Copy, Debug, Default)]
pub struct Task {
    pub cgroup: Option<u8>,
    /// None if an exec may have changed them.
    pub capabilities: Option<u64>,
    /// It is no longer the user that the program began as.
    pub has_dropped: bool,
}

/// The flags by which `is_sb_event()` puts a CPU's event on the list for side-band records.
pub const SB_EVENT: u64 = flag::MMAP
    | flag::MMAP2
    | flag::MMAP_DATA
    | flag::COMM
    | flag::COMM_EXEC
    | flag::TASK
    | flag::CONTEXT_SWITCH
    | flag::KSYMBOL
    | flag::BPF_EVENT
    | flag::TEXT_POKE;

/// An event on one task. An inherited event has one for each task. That of a CPU or a cgroup has
/// one with no task.
#[derive(Clone, Copy, Debug)]
pub struct Instance {
    pub task: Option<TaskName>,
    pub is_enabled: Sure,
    pub enables_on_exec: Sure,
}

/// The hits of a sampling event since its period, its ring or its BPF program last changed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epoch {
    pub hits: Bounds,
    /// How many overflows may come early, because a period was under way.
    pub early: u64,
    /// How many hits may go to finishing an earlier, longer period.
    pub late: u64,
}

/// What is left of `PERF_EVENT_IOC_REFRESH`.
#[derive(Clone, Copy, Debug)]
pub struct Refresh {
    pub hits: Bounds,
    /// The overflows that it allowed, while they are all in one epoch.
    pub overflows: Option<u64>,
}

/// How far a ring had got when someone last looked for its wake-ups.
#[derive(Clone, Copy, Debug, Default)]
pub struct LastLook {
    /// The bytes written before and after that look, if they are known.
    pub written: Option<[u64; 2]>,
    pub samples: Bounds,
}

/// Where an event's wake-ups are signalled.
#[derive(Clone, Copy, Debug)]
pub struct Listener {
    pub task: TaskName,
    pub ring: Option<usize>,
    pub last_look: LastLook,
    pub overflows: Bounds,
    pub hangups: Bounds,
}

/// What has happened to an event that some rule, or some known defect, turns on.
#[derive(Clone, Copy, Debug, Default)]
pub struct History {
    /// The tasks that have had it, as bits.
    pub tasks: u8,
    pub has_lost_a_child: bool,
    pub has_lost_its_leader: bool,
    /// Its task and a child had the same events, which the kernel may then swap between them.
    pub may_be_swapped: bool,
    /// Its group differs between its tasks.
    pub is_group_uneven: bool,
    pub has_been_crowded: bool,
    /// A call has enabled it, or its leader, since it was opened.
    pub was_enabled_later: bool,
    pub was_removed_on_exec: bool,
    pub was_refreshed_to_the_end: bool,
    pub was_modified_with_children: bool,
    /// It is a software event that joined a software group of another PMU.
    pub has_joined_other_pmu: bool,
    /// It sampled a hit that another software event sampled too.
    pub has_shared_a_hit: bool,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub name: EventName,
    pub request: Request,
    pub source: Source,
    pub id: u64,
    /// Never [`Subject::Caller`].
    pub subject: Subject,
    pub cpu: Option<u16>,
    /// The task whose `prctl` it obeys.
    pub owner: Option<TaskName>,
    /// Its leader's index, or its own.
    pub leader: usize,
    /// The processes that have its descriptor, each with whether an exec closes it.
    pub holders: Vec<(TaskName, bool)>,
    pub is_alive: bool,
    pub instances: Vec<Instance>,
    /// The documents no longer say when it is enabled.
    pub is_uncertain: bool,
    /// It is, or was, in a group with a hardware event.
    pub needs_hardware: bool,
    /// It is pinned, and found no counter.
    pub has_failed: Sure,
    pub filter: Option<u32>,
    /// What its BPF program returns.
    pub bpf: Option<i32>,
    pub history: History,

    pub count: Bounds,
    /// What it has counted besides since it was last read, unless it had to wait.
    pub count_unless_waiting: u64,
    /// The most that it can have counted, resets aside.
    pub most_ever: u64,
    pub enabled: Bounds,
    pub running: Bounds,
    pub waited: Bounds,
    /// For each task, the stretch whose time has been allowed for, and the one whose hits have.
    pub allowed_for: [[Option<usize>; 2]; TaskName::MOST],

    pub ring: Option<usize>,
    pub periods: Vec<u64>,
    pub epoch: Epoch,
    /// The overflows of earlier epochs.
    pub earlier_overflows: Bounds,
    pub refresh: Option<Refresh>,
    pub listener: Option<Listener>,
    pub traps: [Bounds; TaskName::MOST],
}

impl Event {
    pub fn attr(&self) -> &Attr {
        &self.request.attr
    }

    pub fn has(&self, flags: u64) -> bool {
        self.attr().has(flags)
    }

    pub fn is_sampling(&self) -> bool {
        self.attr().period != 0
    }

    pub fn is_of_a_task(&self) -> bool {
        matches!(self.subject, Subject::Task(_))
    }

    pub fn has_had_children(&self) -> bool {
        self.history.tasks.count_ones() > 1
    }

    pub fn instance(&self, task: TaskName) -> Option<&Instance> {
        self.instances.iter().find(|instance| instance.task.is_none_or(|own| own == task))
    }

    pub fn is_held_by(&self, process: TaskName) -> bool {
        self.holders.iter().any(|(holder, _)| *holder == process)
    }

    /// Whether it may be enabled on any task.
    pub fn may_be_enabled(&self) -> bool {
        let is_on = |instance: &Instance| self.is_uncertain || instance.is_enabled != Sure::No;
        self.is_alive && self.instances.iter().any(is_on)
    }

    /// Whether it can write records other than samples.
    pub fn has_side_band(&self) -> bool {
        const RECORDS: u64 = SB_EVENT & !flag::COMM_EXEC
            | flag::INHERIT_STAT
            | flag::NAMESPACES
            | flag::CGROUP
            | flag::DEFER_OUTPUT;
        self.has(RECORDS) || self.source == Source::Other
    }

    /// The kernel gives such an event a sample for every hit, each with a period of 1. The periods
    /// still add up, so the rules allow it.
    pub fn may_sample_every_hit(&self) -> bool {
        self.has(flag::FREQ) || self.source.is_hit_by_hit() && self.attr().samples(sample::PERIOD)
    }

    /// No record of its is longer.
    pub fn longest_record(&self) -> u64 {
        let attr = self.attr();
        let if_sampled = |fields, bytes| if attr.samples(fields) { bytes } else { 0 };
        let may_name_a_file = self.has(flag::MMAP | flag::MMAP2 | flag::MMAP_DATA | flag::CGROUP);
        let others = self.has(flag::INHERIT_STAT | flag::DEFER_OUTPUT | flag::TEXT_POKE);
        // There must be room for a LOST record in front of it too.
        320 + if_sampled(sample::READ, 600)
            + if_sampled(sample::CALLCHAIN, 1100)
            + if_sampled(sample::RAW, 200)
            + if_sampled(sample::BRANCH_STACK, 2100)
            + if_sampled(sample::REGS_USER | sample::REGS_INTR, 600)
            + if_sampled(sample::STACK_USER, attr.stack_user.into())
            + if may_name_a_file || others { 1100 } else { 0 }
    }
}

/// A step that should have caused records.
#[derive(Clone, Copy, Debug)]
pub struct Cause {
    pub step: usize,
    pub cpu: u16,
    pub cgroup: Option<u8>,
}

/// The records of one type that one event sends to one ring.
#[derive(Clone, Debug, Default)]
pub struct Feed {
    pub event: usize,
    pub kind: u32,
    /// For samples, those of earlier epochs.
    pub due: Bounds,
    pub seen: u64,
    /// How many were surely lost, as of the last drain.
    pub missing: u64,
    pub causes: Vec<Cause>,
    /// Some may have causes other than those.
    pub has_other_causes: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Ring {
    /// The event that was mapped, and the process that mapped it.
    pub owner: usize,
    pub process: Option<TaskName>,
    pub size: u64,
    pub watermark: u64,
    pub is_read_only: bool,
    pub is_paused: bool,
    /// It has been paused since the last drain.
    pub was_paused: bool,
    /// It has been overwritten or mapped twice, so that records may be gone uncounted.
    pub is_loose: bool,
    pub may_have_lost: bool,
    /// A loss may be waiting for the next record to report it.
    pub may_owe_a_loss: bool,
    pub lost: u64,
    /// Every event that has written to it.
    pub writers: Vec<usize>,
    pub feeds: Vec<Feed>,
    pub last_poll: LastLook,
}

impl Ring {
    pub fn feed(&mut self, event: usize, kind: u32) -> &mut Feed {
        let known = self.feeds.iter().position(|feed| (feed.event, feed.kind) == (event, kind));
        let index = known.unwrap_or_else(|| {
            self.feeds.push(Feed { event, kind, ..Feed::default() });
            self.feeds.len() - 1
        });
        &mut self.feeds[index]
    }
}
