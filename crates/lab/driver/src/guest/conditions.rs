//! What each condition takes, and which machines it applies to. The guest's init does the rest.

use crate::Machine;
use host::Property;
use lab_link::Condition;

impl Machine {
    /// Whether `condition` can be brought about here, and would change anything.
    pub fn allows(&self, condition: Condition) -> bool {
        let has_core_pmu =
            self.pmus.iter().any(|pmu| pmu.starts_with(self.arch().table().core_pmu));
        match condition {
            Condition::Watchdog => has_core_pmu && !self.board.no_nmi,
            Condition::Contended => has_core_pmu,
            Condition::Rough => self.is_modelled(),
            // It takes away the local APIC, and with that every CPU but the first.
            Condition::NoInterrupt => self.is_modelled() && self.topology.cpus() == 1,
            // There the rows run in a second guest, which has no conditions.
            Condition::Preempted => !self.nested,
            Condition::Confined => self.topology.cpus() > 1,
            _ => true,
        }
    }
}

fn sysctls(settings: &str) -> String {
    Vec::from_iter(settings.split_whitespace().map(|setting| format!("sysctl.kernel.{setting}")))
        .join(" ")
}

/// What a condition adds to the kernel's command line.
pub fn kernel_options(condition: &Condition) -> String {
    match condition {
        Condition::Watchdog => "nmi_watchdog=1".into(),
        // The rate can be set only while throttling is on.
        Condition::Throttled => sysctls(&format!(
            "perf_cpu_time_max_percent=25 perf_event_max_sample_rate={}",
            Condition::SAMPLE_RATE
        )),
        Condition::SmallLimits => sysctls(
            "perf_event_mlock_kb=8 perf_event_max_stack=4 perf_event_max_contexts_per_stack=1",
        ),
        Condition::LargeLimits => sysctls(
            "perf_event_mlock_kb=16388 perf_event_max_stack=2000 \
             perf_event_max_contexts_per_stack=64 perf_event_paranoid=-1 kptr_restrict=2 \
             dmesg_restrict=1",
        ),
        Condition::Confined => "isolcpus=0".into(),
        Condition::Lockdown => "lockdown=integrity".into(),
        Condition::NoInterrupt => "nolapic".into(),
        _ => String::new(),
    }
}

/// Whether a machine lacks a property of its own while it is under a condition.
pub fn ends(condition: Condition, property: Property) -> bool {
    matches!(
        (condition, property),
        (Condition::Rough, Property::NoSkid) | (Condition::Contended, Property::NoOtherUser)
    )
}

/// Whether a kernel is right not to register this PMU under a condition.
pub fn excuses_pmu(condition: &Condition, pmu: &str) -> bool {
    *condition == Condition::NoInterrupt && pmu.starts_with("ibs_")
}
