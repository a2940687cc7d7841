//! Verdicts, the stored report and exit statuses: what the runner and the lab share.

pub mod behaviour;
mod data;
mod diff;
pub mod event_lists;
pub mod expectations;
pub mod file;
mod fixes;
mod load;
mod older;
mod plan;
mod record;
mod shard;
mod status;
pub mod text;

pub use data::{HostSummary, LabFacts, Platform, Report, Role, SCHEMA};
pub use diff::{Change, Step, diff};
pub use fixes::{Evidence, Presence};
pub use plan::{Plan, Progress, RowNames, Search, matching, selected};
pub use record::{Lack, Record, Trust, Uses, Verdict};
pub use shard::Shard;
pub use status::{Expectations, Judged, Policy, Results, Status};
