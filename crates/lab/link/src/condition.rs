//! The conditions of `--condition`.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

/// A way in which an ordinary machine is less tidy than a lab guest. Under none of them may a row
/// fail.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Condition {
    /// The NMI watchdog is on.
    Watchdog,
    /// The kernel throttles as it does by default, and its sample-rate limit is low.
    Throttled,
    /// A task wants half of each CPU.
    Busy,
    /// Another profiler holds counters, IBS and an uncore box.
    Contended,
    /// Jobs run as an ordinary user, at paranoid 2, with a small lock limit.
    Unprivileged,
    /// `lockdown=integrity`.
    Lockdown,
    /// The PMU cannot interrupt.
    NoInterrupt,
    /// The model is as unkind as silicon.
    Rough,
    /// A row loses its CPU after each of its steps.
    Preempted,
    /// The perf sysctls allow very little: small rings, and short call chains.
    SmallLimits,
    /// They allow anyone anything, while the kernel hides its addresses.
    LargeLimits,
    /// Jobs may not use the first CPU, as under `taskset` or `isolcpus`.
    Confined,
}

impl Condition {
    /// Every condition.
    pub const ALL: &[Self] = Self::VARIANTS;
    /// The variable of init's environment that names a guest's conditions, with commas between
    /// them.
    pub const VARIABLE: &str = "PMUCHECK_CONDITIONS";
    /// `perf_event_max_sample_rate` under [`Condition::Throttled`].
    pub const SAMPLE_RATE: u32 = 2000;

    /// The word on command lines.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The names of some conditions, with commas between them.
    pub fn join<'a>(conditions: impl IntoIterator<Item = &'a Self>) -> String {
        conditions.into_iter().map(Self::to_string).collect::<Vec<_>>().join(",")
    }
}
