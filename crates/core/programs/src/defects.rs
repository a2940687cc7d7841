//! The catalogued defects that programs can meet, each with its rule and its smallest program.
//!
//! `model/suspects.rs` says which violations each can cause.

use crate::Rule;
use steps::Program;

macro_rules! defects {
    ($($defect:ident, $key:literal, $rule:ident $(, $program:literal)?;)*) => {
        /// An entry of the catalogue.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Defect {
            $(#[doc = concat!("`", $key, "`")] $defect,)*
        }

        impl Defect {
            /// All of them.
            pub const ALL: &[Self] = &[$(Self::$defect),*];

            fn entry(self) -> (&'static str, Rule, &'static [&'static str]) {
                match self {
                    $(Self::$defect => ($key, Rule::$rule, &[$($program)?]),)*
                }
            }
        }
    };
}

defects! {
    SharedSampleData, "shared-sample-data", RecordLayout,
        "open e0 software config=PAGE_FAULTS sample_period=1 sample_type=IDENTIFIER exclude_kernel; \
         open e1 software config=PAGE_FAULTS sample_period=1 sample_type=IDENTIFIER exclude_kernel; \
         map e0 pages=1; map e1 pages=1; fault pages=1; drain e1; drain e0";
    LateSibling, "late-software-sibling", Count,
        "open e0 software config=DUMMY exclude_kernel; \
         open e1 software config=TASK_CLOCK disabled exclude_kernel leader=e0; sleep micros=100; \
         enable e1; burn micros=200; read e1";
    InheritStatSwap, "inherit-stat-swap", TimeRunning,
        "open e0 software config=PAGE_FAULTS inherit inherit_stat exclude_kernel cpu=0; \
         open e1 software config=PAGE_FAULTS read_format=TOTAL_TIME_RUNNING disabled inherit exclude_kernel; \
         fork t1; t1: burn micros=300; burn micros=300; t1: burn micros=300; read e1";
    GroupLostOfChildren, "group-lost-of-children", Lost,
        "open e0 software config=PAGE_FAULTS sample_period=1 read_format=GROUP|LOST inherit exclude_kernel cpu=0; \
         map e0 pages=1; pause e0; fault pages=5; drain e0; fork t1; read e0";
    InheritedProbe, "inherited-probe", Answer, "open e0 kprobe inherit; drop capabilities=0; fork t1";
    PageOffsetSign, "page-offset-sign", UserPage,
        "open e0 hardware config=INSTRUCTIONS exclude_kernel exclude_hv; map e0 pages=1; reset e0; page e0";
    SwappedUprobe, "swapped-uprobe", Count,
        "open e0 uprobe inherit; fork t1; t1: call argument=1 times=1; call argument=1 times=1; \
         t1: call argument=1 times=1; read e0";
    ChildDetachesBpf, "child-detaches-bpf", Count,
        "open e0 software config=DUMMY exclude_kernel; open e1 tracepoint inherit; attach e1 returns=0; \
         fork t1; t1: exit; call argument=1 times=1; read e1";
    CgroupIdleContext, "cgroup-idle-context", Count,
        "open e0 software config=PAGE_FAULTS exclude_kernel in_cgroup=0 cpu=0; disable e0; join cgroup=0; \
         enable e0; fault pages=1; read e0";
    PollRdnorm, "poll-rdnorm", Poll,
        "open e0 software config=PAGE_FAULTS sample_period=1 wakeup_events=1 exclude_kernel; \
         map e0 pages=1; fault pages=1; poll e0 events=64 millis=0";
    PinnedPollerr, "pinned-pollerr", Poll,
        "open e0 hardware config=CPU_CYCLES pinned exclusive exclude_kernel exclude_hv; \
         open e1 hardware config=CPU_CYCLES pinned exclude_kernel exclude_hv; read e1; \
         poll e1 events=1 millis=0";
    WatermarkSigio, "watermark-sigio", Signals,
        "open e0 software config=DUMMY wakeup_watermark=1 watermark comm exclude_kernel; \
         map e0 pages=1; notify e0; rename letters=1; signals e0";
    ChildTimeEnabled, "child-time-enabled", TimeEnabled,
        "open e0 hardware config=CPU_CYCLES pinned exclusive exclude_kernel exclude_hv task=all cpu=0; \
         open e1 hardware config=CPU_CYCLES disabled exclude_kernel exclude_hv; \
         open e2 hardware config=CPU_CYCLES read_format=TOTAL_TIME_ENABLED inherit exclude_kernel exclude_hv; \
         fork t1; t1: burn micros=20000; t1: exit; read e2";
    ChildTimeEnabledAgain, "child-time-enabled-again", TimeEnabled,
        "open e0 hardware config=CPU_CYCLES pinned exclusive exclude_kernel exclude_hv task=all cpu=0; \
         open e1 hardware config=CPU_CYCLES disabled exclude_kernel exclude_hv; \
         open e2 hardware config=CPU_CYCLES read_format=TOTAL_TIME_ENABLED inherit exclude_kernel exclude_hv; \
         fork t1; t1: burn micros=20000; t1: exit; read e2";
    CgroupTimeAtStart, "cgroup-time-at-start", TimeEnabled,
        "join cgroup=0; open e0 software config=DUMMY exclude_kernel; \
         open e1 software config=DUMMY read_format=TOTAL_TIME_ENABLED exclude_kernel in_cgroup=0 cpu=0; read e1";
    CgroupTimeLost, "cgroup-time-lost", TimeRunning,
        "join cgroup=1; open e0 software config=CPU_CLOCK read_format=TOTAL_TIME_ENABLED|TOTAL_TIME_RUNNING \
         exclude_kernel in_cgroup=0 cpu=0; read e0";
    CgroupTimeTwice, "cgroup-time-twice", TimeEnabled,
        "join cgroup=0; open e0 software config=DUMMY read_format=TOTAL_TIME_ENABLED exclude_kernel in_cgroup=0 cpu=0; \
         open e1 software config=DUMMY inherit exclude_kernel; open e2 software config=DUMMY exclude_kernel; \
         fork t1; burn micros=3000; t1: burn micros=3000; read e0";
    CgroupClockNotStarted, "cgroup-clock-not-started", TimeEnabled,
        "open e0 software config=DUMMY read_format=TOTAL_TIME_ENABLED disabled exclude_kernel in_cgroup=0 cpu=0; \
         join cgroup=0; enable e0; burn micros=300; read e0";
    // "perf: Rewrite core context handling" has the key `hybrid-group`. Until then a CPU had a
    // context for hardware and one for software, and both drove a cgroup's one clock.
    CgroupClockShared, "hybrid-group", TimeRunning,
        "open e0 hardware config=CPU_CYCLES exclude_kernel exclude_hv in_cgroup=0 cpu=0; \
         open e1 software config=DUMMY read_format=TOTAL_TIME_ENABLED|TOTAL_TIME_RUNNING exclude_kernel in_cgroup=0 cpu=0; \
         join cgroup=0; read e1";
    InheritedEventCaps, "inherited-event-caps", TimeRunning,
        "open e0 software config=DUMMY exclusive inherit exclude_kernel; \
         open e1 software config=DUMMY read_format=TOTAL_TIME_ENABLED|TOTAL_TIME_RUNNING inherit exclude_kernel; \
         open e2 software config=DUMMY exclude_kernel; fork t1; t1: burn micros=300; read e1";
    CgroupPageTime, "cgroup-page-time", UserPage,
        "join cgroup=0; open e0 software config=DUMMY exclude_kernel in_cgroup=0 cpu=0; close e0; join; burn micros=20000; \
         open e1 software config=DUMMY exclude_kernel in_cgroup=0 cpu=0; map e1 pages=1; page e1";
    ExitReadRecord, "exit-read-record", SideBand,
        "open e0 software config=DUMMY exclude_kernel; \
         open e1 software config=PAGE_FAULTS inherit inherit_stat exclude_kernel cpu=0; \
         map e1 pages=1; fork t1; t1: exit; drain e1";
    RecordHeaderReuse, "record-header-reuse", SideBandFields,
        "open e0 software config=DUMMY mmap mmap2 exclude_kernel; \
         open e1 software config=DUMMY mmap mmap2 build_id exclude_kernel; \
         map e0 pages=1; map e1 pages=1; map-file executable; drain e0";
    PromotedSibling, "exec-detaches-group", ReadLayout,
        "open e0 software config=DUMMY exclude_kernel; \
         open e1 software config=DUMMY read_format=GROUP exclude_kernel leader=e0; close e0; read e1";
    MmapExecutableFlag, "mmap-executable-flag", SideBandFields,
        "open e0 software config=DUMMY mmap mmap2 exclude_kernel; map e0 pages=1; map-file executable; drain e0";
    CallchainFirstFrame, "callchain-first-frame", SampleFields,
        "open e0 software config=CONTEXT_SWITCHES sample_period=1 sample_type=CALLCHAIN; \
         map e0 pages=1; sleep micros=1000; drain e0";
    DeferredOnCpu, "deferred-on-cpu", SideBand,
        "open e0 breakpoint bp_type=W bp_addr=word0 bp_len=8 sample_period=1 sample_type=CALLCHAIN \
         defer_callchain defer_output exclude_kernel task=all cpu=0; map e0 pages=1; store word=0 times=1; drain e0";
    NamespacesOnCpu, "side-band-on-cpu", SideBand,
        "open e0 software config=DUMMY namespaces exclude_kernel task=all cpu=0; map e0 pages=1; unshare; drain e0";
    BreakpointRestart, "breakpoint-restart", Count,
        "open e0 breakpoint bp_type=W bp_addr=word0 bp_len=8 sample_period=1 exclude_kernel; \
         refresh e0 overflows=1; store word=0 times=1; enable e0; store word=0 times=1; read e0";
    TracepointRestart, "tracepoint-restart", Count,
        "open e0 tracepoint sample_period=1; refresh e0 overflows=1; call argument=1 times=1; \
         refresh e0 overflows=1; call argument=1 times=1; read e0";
    ModifyChildren, "modify-children", Count,
        "open e0 software config=DUMMY exclude_kernel; \
         open e1 breakpoint bp_type=W bp_addr=word0 bp_len=8 inherit exclude_kernel; fork t1; \
         modify e1 breakpoint bp_type=W bp_addr=word1 bp_len=8 inherit exclude_kernel; t1: store word=1 times=1; read e1";
    TracepointFirstSample, "tracepoint-first-sample", Samples,
        "open e0 tracepoint sample_period=2; map e0 pages=1; call argument=1 times=1; drain e0";
    CpuClockCount, "cpu-clock-count", Count,
        "open e0 software config=CPU_CLOCK exclude_kernel; burn micros=2000; disable e0; read e0";
    AmdLbrLeak, "amd-lbr-leak", Exclusion,
        "open e0 hardware config=INSTRUCTIONS sample_period=50021 sample_type=BRANCH_STACK \
         branch_sample_type=USER|ANY exclude_kernel exclude_hv; map e0 pages=8; call argument=1 times=20000; drain e0";
    IntelLbrLeak, "intel-lbr-leak", Exclusion,
        "open e0 hardware config=INSTRUCTIONS sample_period=50021 sample_type=BRANCH_STACK \
         branch_sample_type=USER|ANY exclude_kernel exclude_hv; map e0 pages=8; call argument=1 times=20000; drain e0";
    PowerPeriodCount, "power-period-count", Count,
        "open e0 hardware config=INSTRUCTIONS sample_period=1000000000 exclude_kernel exclude_hv; \
         period e0 period=1000000000; spin instructions=100000; read e0";
    GroupSampleSize, "group-sample-size", RecordLayout;
    PowerReadOverflow, "power-read-overflow", Count;
    CallchainKernelAccess, "callchain-kernel-access", Permission,
        "sysctl perf_event_paranoid value=2; drop capabilities=0; \
         open e0 software config=DUMMY exclude_kernel; \
         open e1 software config=DUMMY sample_type=CALLCHAIN exclude_kernel";
    TextPokeAccess, "text-poke-access", Permission,
        "sysctl perf_event_paranoid value=2; drop capabilities=0; open e0 software config=DUMMY exclude_kernel; \
         open e1 software config=DUMMY text_poke exclude_kernel";
}

impl Defect {
    /// Its key in the catalogue.
    pub fn key(self) -> &'static str {
        self.entry().0
    }

    /// The rule that its smallest program breaks.
    pub fn rule(self) -> Rule {
        self.entry().1
    }

    /// That program. A race has none, since it takes a sweep to show one at will.
    pub fn smallest(self) -> Option<Program> {
        Some(self.entry().2.first()?.parse().expect("a test parses each of these"))
    }

    /// Whether a processor of this vendor's can have it.
    pub fn can_be_on(self, vendor: harness::prelude::Vendor) -> bool {
        use harness::prelude::Vendor;
        match self {
            Self::AmdLbrLeak => vendor == Vendor::Amd,
            Self::IntelLbrLeak => vendor == Vendor::Intel,
            Self::PowerPeriodCount | Self::PowerReadOverflow => vendor == Vendor::Power,
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_is_in_the_catalogue_and_has_a_short_program() {
        for defect in Defect::ALL {
            assert!(catalogue::find(defect.key()).is_some(), "{defect:?}");
            assert!(defect.smallest().is_none_or(|it| it.steps().len() <= 8), "{defect:?}");
        }
    }
}
