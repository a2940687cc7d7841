//! Evidence for an excuse. It never comes from the driver under test, since a driver that leaks a
//! counter looks just like a busy machine.

use crate::needs::disturbance::{disturbed, inconclusive};
use crate::needs::gate::as_root;
use crate::needs::kernel::ticks_per_second;
use anyhow::{Error, Result, anyhow, ensure};
use event::Event;
use host::{Gate, Host, Property, Remedy, Unmet};
use os::process::{scheduling, users};
use report::Lack;
use ring::{Body, Record};
use std::time::Duration;

/// What a row has to share with others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shared {
    /// The core PMU, of which the NMI watchdog and firmware may hold counters too.
    CoreCounters,
    /// IBS, an uncore box, debug registers, or a buffer of the perf core.
    OtherUnit,
}

/// Who else may be using it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OtherUser {
    /// One who can be named, with the way to be rid of them.
    #[allow(missing_docs)]
    Seen { who: String, remedy: &'static str },
    /// Nobody, as the machine has been declared to have no user that cannot be seen.
    Nobody,
    /// This process may not look at all the others.
    Hidden,
    /// No process, though firmware, a hypervisor or the kernel itself might be one.
    Unknown,
}

/// What the x86 driver logs at boot if it finds a counter running, before it has touched any.
const FIRMWARE_HAS_A_COUNTER: &str = "the BIOS has corrupted hw-PMU resources";

impl OtherUser {
    /// Looks for one.
    pub fn find(host: &Host, shared: Shared) -> Self {
        let is_core = shared == Shared::CoreCounters;
        let seen = |who: &str, remedy| Self::Seen { who: who.into(), remedy };
        if is_core && host.watchdog_holds_a_counter() {
            return seen("the NMI watchdog holds a counter", "sysctl kernel.nmi_watchdog=0");
        }
        let search = users::find();
        if let Some(process) = search.found {
            return seen(&process.to_string(), "stop that program");
        }
        if host.has(Property::NoOtherUser) {
            return Self::Nobody;
        }
        if is_core && os::kernel_log::has_said(FIRMWARE_HAS_A_COUNTER) {
            return seen(
                "firmware held a counter at boot",
                "tell firmware to leave the counters free",
            );
        }
        if search.is_complete { Self::Unknown } else { Self::Hidden }
    }

    fn explain(&self, what: &str) -> String {
        match self {
            Self::Seen { who, .. } => format!("{what}, and {who}"),
            Self::Nobody => format!("{what}, although nothing else is using it"),
            Self::Hidden => {
                format!("{what}, and only root can tell whether another program is the cause")
            }
            Self::Unknown => {
                format!(
                    "{what}, and no program is seen to be the cause: it is firmware, a \
                     hypervisor, or the driver"
                )
            }
        }
    }
}

/// The end of a row that found something taken. It fails if nobody else can have taken it.
pub fn found_taken(what: &str, shared: Shared) -> Error {
    match OtherUser::find(host::current(), shared) {
        OtherUser::Nobody => anyhow!(OtherUser::Nobody.explain(what)),
        user => inconclusive(user.explain(what)),
    }
}

/// The end of a row whose event was not given the counter that it needs. See [`found_taken`].
pub fn counter_taken(what: &str) -> Error {
    found_taken(what, Shared::CoreCounters)
}

/// For a row that can go on: it is [`disturbed`] if anyone else may be using `shared`.
pub fn allow_for_others(what: &str, shared: Shared) {
    let user = OtherUser::find(host::current(), shared);
    if user != OtherUser::Nobody {
        disturbed(user.explain(what));
    }
}

/// The requirement that something is free. If it is taken and nobody is seen to have it, that is no
/// mere skip.
pub fn require_free(host: &Host, is_taken: bool, what: &str, shared: Shared) -> Gate {
    if !is_taken {
        return Ok(());
    }
    let user = OtherUser::find(host, shared);
    let remedy = match user {
        OtherUser::Seen { remedy, .. } => Remedy::new(Lack::FreePmu, remedy),
        OtherUser::Hidden => as_root("run as root, outside any container"),
        OtherUser::Nobody | OtherUser::Unknown => {
            Remedy::new(Lack::Witness, "reboot, and run this row first")
        }
    };
    Err(Unmet::new(user.explain(what), remedy))
}

/// The count of an event, opened with both times, that was on the PMU for all the time it was
/// enabled.
pub fn undisturbed_count(event: &Event) -> Result<u64> {
    match event.try_read()? {
        Some(reading) if reading.running > Some(0) && reading.running == reading.enabled => {
            Ok(reading.count())
        }
        _ => Err(counter_taken("the event did not have a counter throughout")),
    }
}

/// The end of a row that waited in vain for something that comes by chance. Alone on an exact
/// model, that fails.
pub fn unlucky(why: &str) -> Error {
    const NOTICEABLE: Duration = Duration::from_millis(1);
    let host = host::current();
    let was_alone = scheduling::time_kept_waiting(std::process::id() as i32)
        .is_some_and(|time| time < NOTICEABLE);
    if was_alone && host.has(Property::NoSkid) && host.has(Property::NoOtherUser) {
        return anyhow!("{why}, on a machine that leaves nothing to chance");
    }
    inconclusive(why)
}

/// An event has been throttled, and has had this many samples in all. The row is [`disturbed`] if
/// they can have used up a tick's share, and fails if they cannot.
pub fn throttled_after(samples: usize) -> Result<()> {
    let share = host::current().sample_rate_limit().unwrap_or(0) / ticks_per_second()?;
    // An interrupt that skids into an excluded mode counts against the share, and gives no sample.
    let interrupts = 2 * (samples as u64 + 1);
    ensure!(
        interrupts >= share,
        "the event was throttled after {samples} samples, though a tick allows {share}"
    );
    disturbed("the kernel throttled the event (kernel.perf_event_max_sample_rate)");
    Ok(())
}

/// Applies [`throttled_after`], if there is a THROTTLE among all of an event's records.
pub fn allow_for_throttling(records: &[Record]) -> Result<()> {
    if !records.iter().any(|record| matches!(record.body, Body::Throttle { .. })) {
        return Ok(());
    }
    throttled_after(records.iter().filter(|record| matches!(record.body, Body::Sample(_))).count())
}
