//! What an event counts, as far as the rules care.

use steps::abi::{breakpoint, hardware, kind, sample, software};
use steps::{Pmu, Request, WORD_COUNT, word_address};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Page faults, or only the minor ones. Programs cause no major one on purpose.
    Faults,
    MajorFaults,
    Switches,
    CgroupSwitches,
    Migrations,
    Clock,
    /// A software event that no program makes happen.
    Nothing,
    Watchpoint {
        word: u8,
        loads: bool,
        stores: bool,
    },
    Tracepoint,
    Probe,
    Instructions,
    Branches,
    Cycles,
    /// Any other event, of which only the times and the layouts are known.
    Other,
}

impl Source {
    pub fn of(Request { pmu, attr }: &Request) -> Self {
        match (pmu, attr.kind, attr.config) {
            (Pmu::Kprobe | Pmu::Uprobe, _, 0) => Self::Probe,
            (Pmu::Fixed, kind::SOFTWARE, config) => match config {
                software::PAGE_FAULTS | software::MINOR_FAULTS => Self::Faults,
                software::MAJOR_FAULTS => Self::MajorFaults,
                software::CONTEXT_SWITCHES => Self::Switches,
                software::CGROUP_SWITCHES => Self::CgroupSwitches,
                software::MIGRATIONS => Self::Migrations,
                software::CPU_CLOCK | software::TASK_CLOCK => Self::Clock,
                software::ALIGNMENT_FAULTS..=software::BPF_OUTPUT => Self::Nothing,
                _ => Self::Other,
            },
            (Pmu::Fixed, kind::TRACEPOINT, 0) => Self::Tracepoint,
            (Pmu::Fixed, kind::BREAKPOINT, _) => {
                let word = (0..WORD_COUNT).find(|word| word_address(*word) == attr.config1);
                let has = |access| attr.bp_type & access != 0;
                let is_plain = matches!(attr.bp_type, breakpoint::WRITE | breakpoint::READ_WRITE)
                    && matches!(attr.config2, 1 | 2 | 4 | 8);
                word.filter(|_| is_plain).map_or(Self::Other, |word| Self::Watchpoint {
                    word,
                    loads: has(breakpoint::READ),
                    stores: has(breakpoint::WRITE),
                })
            }
            (Pmu::Fixed, kind::HARDWARE, _)
                if attr.precise_ip() != 0 || attr.samples(sample::BRANCH_STACK) =>
            {
                Self::Other
            }
            (Pmu::Fixed, kind::HARDWARE, hardware::INSTRUCTIONS) => Self::Instructions,
            (Pmu::Fixed, kind::HARDWARE, hardware::BRANCHES) => Self::Branches,
            (Pmu::Fixed, kind::HARDWARE, hardware::CYCLES) => Self::Cycles,
            _ => Self::Other,
        }
    }

    /// Whether it needs a counter of the core PMU, and nothing more.
    pub fn is_counter(self) -> bool {
        matches!(self, Self::Instructions | Self::Branches | Self::Cycles)
    }

    /// Whether it may have to wait for hardware.
    pub fn is_hardware(self) -> bool {
        self.is_counter() || self == Self::Other
    }

    /// Whether the kernel counts it one hit at a time, and so can overflow at just the right one.
    pub fn is_hit_by_hit(self) -> bool {
        !self.is_hardware() && self != Self::Clock
    }

    pub fn is_watchpoint(self) -> bool {
        matches!(self, Self::Watchpoint { .. })
    }

    pub fn is_tracing(self) -> bool {
        matches!(self, Self::Tracepoint | Self::Probe)
    }
}
