//! The rules, and where each is written. Where those places are silent, anything is allowed.

use std::fmt;

macro_rules! rules {
    ($($rule:ident, $name:literal, $statement:literal, $source:literal;)*) => {
        /// One thing that must hold of every transcript.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Rule {
            $(#[doc = $statement] $rule,)*
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$rule),*];

            /// Its name, what it says, and where that is written.
            pub fn text(self) -> [&'static str; 3] {
                match self {
                    $(Self::$rule => [$name, $statement, $source],)*
                }
            }
        }
    };
}

rules! {
    Survives, "survives", "No step kills its task, or fails to end.",
        "perf_event_open(2), which names no signal that was not asked for";
    Answer, "answer", "A valid call succeeds, and one that is documented as an error gives that error.",
        "perf_event_open(2), ERRORS and the ioctls";
    Permission, "permission", "A task without privilege gets only what perf_event_paranoid allows.",
        "Documentation/admin-guide/perf-security.rst";
    ReadLayout, "read-layout", "A reading has the fields of read_format, and the members and ids of its group.",
        "perf_event_open(2), Reading results";
    Count, "count", "An event counts what its tasks do while it and its leader are enabled, and nothing else.",
        "perf_event_open(2), disabled, inherit and group_fd";
    TimeEnabled, "time-enabled", "Time enabled grows while an enabled event's tasks run, and at no other time.",
        "perf_event_open(2), PERF_FORMAT_TOTAL_TIME_ENABLED; commit 0d3d73aac2ff";
    TimeRunning, "time-running", "Time running is the time enabled, less any time spent waiting for a counter or a CPU.",
        "perf_event_open(2), PERF_FORMAT_TOTAL_TIME_RUNNING";
    Lost, "lost", "Each record that did not fit is counted as lost, and no other is.",
        "perf_event_open(2), PERF_RECORD_LOST and PERF_FORMAT_LOST";
    RecordLayout, "record-layout", "A record has the fields that its event asked for, and that event's id.",
        "perf_event_open(2), MMAP layout";
    Samples, "samples", "A sampling event gives one sample for each period, to the ring that it has at the time.",
        "perf_event_open(2), sample_period, PERF_EVENT_IOC_REFRESH and PERF_EVENT_IOC_SET_OUTPUT";
    SampleFields, "sample-fields", "A sample describes the task, the place and the moment that caused it.",
        "perf_event_open(2), PERF_RECORD_SAMPLE";
    Exclusion, "exclusion", "A sample shows nothing of a privilege level that was excluded.",
        "perf_event_open(2), exclude_kernel, exclude_callchain_kernel and branch_sample_type";
    SideBand, "side-band", "An event gets one record for each change to its tasks that it asked to hear of.",
        "perf_event_open(2), mmap, comm, task, inherit_stat, context_switch and namespaces";
    SideBandFields, "side-band-fields", "Such a record describes that change.",
        "perf_event_open(2), PERF_RECORD_MMAP and those after it";
    UserPage, "user-page", "The first page of a ring gives the count and the times that read would.",
        "perf_event_open(2), struct perf_event_mmap_page";
    Poll, "poll", "poll reports a wake-up, an error or the end of an event's last task, and nothing else.",
        "perf_event_open(2), Overflow handling; commit 179033b3e064";
    Signals, "signals", "A wake-up sends POLL_IN, the last overflow of a refresh POLL_HUP, and with sigtrap each overflow SIGTRAP.",
        "perf_event_open(2), Overflow handling and sigtrap";
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.text()[0])
    }
}
