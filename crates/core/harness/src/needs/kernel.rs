//! What the kernel has.

use crate::needs::access::own_task;
use crate::needs::gate::require;
use event::{Attr, Errno, Target};
use host::{Gate, Host, Unmet};

/// The kernel has a feature, as shown by accepting `probe`. A capture cannot be asked, and is assumed to.
pub fn feature(host: &Host, key: &str, probe: Attr) -> Gate {
    let release = || {
        catalogue::find(key)
            .and_then(|fix| fix.release)
            .map_or("a newer kernel".into(), |release| release.name() + " or later")
    };
    // A filter may kill whoever tries.
    own_task(host)?;
    match host.is_live.then(|| probe.open(Target::SELF)) {
        // A kernel refuses what it does not know with one of these. Any other errno is for the row to meet and report.
        Some(Err(error)) if matches!(error.errno, Errno::EINVAL | Errno::E2BIG | Errno::ENOENT | Errno::EOPNOTSUPP) => {
            Err(Unmet::new(format!("the kernel lacks {key}"), format!("boot {}", release())))
        }
        _ => Ok(()),
    }
}

/// The kernel's limit on sampling frequencies is, right now, at least `hertz`.
pub fn sample_rate(host: &Host, hertz: u64) -> Gate {
    let limit = host.sample_rate_limit().unwrap_or(u64::MAX);
    let remedy = "sysctl kernel.perf_event_max_sample_rate=100000";
    require(hertz <= limit, format!("perf_event_max_sample_rate is {limit}, below the row's frequency"), remedy)
}
