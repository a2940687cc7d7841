//! What programs are about. Each program has its theme's features and, by chance, a few more, so
//! that rare ones meet.

use crate::{Machine, Resources};
use Feature::*;

/// A part of the interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Feature {
    Faults,
    Clocks,
    /// Context switches and migrations.
    Scheduler,
    /// Software events that count nothing.
    Dummies,
    Watchpoints,
    Tracepoints,
    Probes,
    Counters,
    /// More events than counters.
    Crowd,
    /// Pinned and exclusive events.
    Priorities,
    /// Precise events, branch stacks, IBS, AUX and the other generic events.
    SpecialEvents,
    Uncore,
    Groups,
    Sampling,
    /// Two software events may sample the same thing.
    Twins,
    Frequency,
    /// `PERF_EVENT_IOC_PERIOD`.
    Periods,
    Refresh,
    SideBand,
    SharedRings,
    /// Read-only, backward, paused and unmapped rings.
    RingModes,
    Polling,
    Signals,
    Traps,
    Fork,
    Threads,
    Exec,
    /// Events on a task other than their opener.
    OtherTasks,
    Migration,
    WholeCpu,
    Cgroups,
    /// Descriptors that are duplicated or passed.
    Descriptors,
    Prctl,
    Bpf,
    /// Dropped privilege, and changed sysctls.
    Privilege,
    Hotplug,
}

impl Feature {
    /// Whether programs may use it here.
    pub fn is_on(self, machine: &Machine) -> bool {
        let is_ours = machine.is_disposable && machine.is_root;
        match self {
            Scheduler => machine.has_kernel_access,
            Watchpoints => machine.watchpoints > 0,
            Tracepoints => machine.has_tracepoint,
            Probes => machine.has_kprobes || machine.has_uprobes,
            Counters | Crowd | Priorities => machine.counters > 0,
            SpecialEvents => !machine.special_events.is_empty(),
            Uncore => !machine.uncore_events.is_empty(),
            Frequency => machine.is_unthrottled() && machine.is_disposable,
            // Elsewhere a watchpoint fires before its access, which the handler would then repeat.
            Traps => cfg!(target_arch = "x86_64") && machine.watchpoints > 0,
            Migration => machine.cpus.len() > 1,
            WholeCpu | Privilege => is_ours,
            Cgroups => machine.has_cgroups,
            Bpf => machine.has_bpf,
            Hotplug => machine.has_hotplug,
            _ => true,
        }
    }
}

/// A kind of program.
#[derive(Clone, Copy, Debug)]
pub struct Theme {
    /// What each of its programs has.
    pub always: &'static [Feature],
    /// What half of them have.
    pub often: &'static [Feature],
}

/// What any program may have, unless the machine lacks it.
pub const SELDOM: &[Feature] = &[
    Faults,
    Clocks,
    Scheduler,
    Dummies,
    Groups,
    Sampling,
    Twins,
    Frequency,
    Periods,
    Refresh,
    SideBand,
    SharedRings,
    RingModes,
    Polling,
    Signals,
    Fork,
    Threads,
    Exec,
    OtherTasks,
    Migration,
    WholeCpu,
    Descriptors,
    Prctl,
];

impl Theme {
    /// What must be set up for its programs.
    pub fn resources(&self) -> Resources {
        let has =
            |wanted: &[Feature]| self.always.iter().chain(self.often).any(|it| wanted.contains(it));
        Resources {
            watchpoints: has(&[Watchpoints]),
            hardware: has(&[Counters, SpecialEvents, Uncore]),
            tracing: has(&[Tracepoints, Probes, Bpf]),
            cgroups: has(&[Cgroups]),
        }
    }
}

macro_rules! themes {
    ($($(#[$doc:meta])* $name:ident: [$($always:ident),*] [$($often:ident),*];)*) => {
        impl Theme {
            $($(#[$doc])* pub const $name: Self = Self { always: &[$($always),*], often: &[$($often),*] };)*
            /// All of them, with their names.
            pub const ALL: &[(&str, Self)] = &[$((stringify!($name), Self::$name)),*];
        }
    };
}

themes! {
    /// Counts and times of groups.
    COUNTING: [Faults, Groups] [Clocks, Scheduler, Dummies, Watchpoints, Prctl, OtherTasks, Fork, Descriptors, Migration];
    /// Samples and their fields.
    SAMPLING: [Faults, Sampling] [Watchpoints, Clocks, Scheduler, Periods, Refresh, Groups, Twins];
    /// Rings that are shared, full, paused, backward or gone.
    RINGS: [Faults, Sampling, RingModes] [SharedRings, SideBand, Watchpoints, Polling];
    /// Records other than samples.
    SIDE_BAND: [Dummies, SideBand] [Fork, Threads, Exec, SharedRings, OtherTasks, Migration];
    /// `poll` and signals.
    WAKEUPS: [Sampling, Polling, Signals] [Faults, Watchpoints, Dummies, SideBand, Refresh, Traps, Fork];
    /// Children, threads and execs.
    LIVES: [Faults, Fork] [Threads, Exec, Groups, Watchpoints, Clocks, OtherTasks, Sampling, SideBand, Migration];
    /// Watchpoints.
    WATCHPOINTS: [Watchpoints] [Sampling, Refresh, Traps, Groups, Fork, Threads, WholeCpu];
    /// Tracepoints, probes and BPF.
    TRACING: [Tracepoints] [Probes, Bpf, Sampling, Groups, Fork, Faults, WholeCpu];
    /// Counters of the core PMU.
    COUNTERS: [Counters] [Groups, Sampling, Periods, Refresh, Signals, Faults, Fork, Exec, Migration, WholeCpu];
    /// More of them than there are.
    MULTIPLEXING: [Counters, Crowd] [Groups, Priorities, Fork, WholeCpu, Polling, Faults];
    /// Precise events, branch stacks, IBS, AUX and the uncore.
    UNITS: [Counters, SpecialEvents] [Uncore, Sampling, Groups, Fork, WholeCpu];
    /// Events of cgroups.
    CGROUPS: [Faults, Cgroups] [Clocks, Counters, Scheduler, Fork, Threads, Sampling, SideBand, WholeCpu, Migration];
    /// What a user may do.
    PRIVILEGE: [Faults, Privilege, Fork] [Sampling, SideBand, Scheduler, WholeCpu, OtherTasks, Exec, Descriptors];
    /// A CPU that comes and goes.
    HOTPLUG: [Faults, Hotplug, Migration] [Counters, WholeCpu, Sampling, Clocks, Watchpoints];
}
