//! What a row's body saw, and the process that it runs in.

use crate::needs;
use nix::sys::resource::Resource;
use nix::sys::signal::Signal;
use os::process;
use os::process::{Child, Ending, inherited, scheduling};
use serde::{Deserialize, Serialize};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::time::Duration;

/// What a body saw, before the kernel's version is considered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sight {
    /// What the row expects.
    Expected,
    /// What the row says that a kernel without these fixes shows.
    Symptom(Vec<String>),
    /// Anything else, an error or a crash.
    Wrong,
    /// A whole unit that does not work.
    BrokenUnit,
    /// Nothing by its deadline, which a row may declare as a symptom.
    TimedOut,
    /// Nothing that can be judged.
    Inconclusive,
}

/// What a body saw, with the text for the report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Observation {
    pub sight: Sight,
    pub detail: String,
}

#[derive(Debug, thiserror::Error)]
#[error("broken unit: {0}")]
struct BrokenUnit(String);

/// The error with which a body says that its unit cannot do the simplest thing.
pub fn broken_unit(how: impl Into<String>) -> anyhow::Error {
    BrokenUnit(how.into()).into()
}

/// Turns a panic into an observation, and keeps its message off standard error.
fn catching_panics(observe: impl FnOnce() -> Observation) -> Observation {
    static MESSAGE: Mutex<String> = Mutex::new(String::new());
    panic::set_hook(Box::new(|panic| {
        if let Ok(mut message) = MESSAGE.lock() {
            *message = panic.to_string();
        }
    }));
    panic::catch_unwind(AssertUnwindSafe(observe)).unwrap_or_else(|_| {
        let message = MESSAGE.lock().map(|message| message.clone());
        Observation::new(Sight::Wrong, message.unwrap_or_default())
    })
}

/// What outside the row and the kernel's perf code can be seen to send this signal.
fn outside_cause(signal: Signal) -> Option<&'static str> {
    let is_memory_limited =
        || [Resource::RLIMIT_AS, Resource::RLIMIT_DATA].into_iter().any(inherited::is_limited);
    match signal {
        Signal::SIGSYS if process::privilege::is_filtered() => {
            Some("a seccomp filter forbids one of its system calls")
        }
        Signal::SIGXCPU | Signal::SIGKILL if inherited::is_limited(Resource::RLIMIT_CPU) => {
            Some("its CPU time is limited (ulimit -t)")
        }
        // That is how Rust ends a process whose allocation fails.
        Signal::SIGABRT if is_memory_limited() => Some("its memory is limited (ulimit -v or -d)"),
        _ => None,
    }
}

impl Observation {
    #[allow(missing_docs)]
    pub fn new(sight: Sight, detail: impl Into<String>) -> Self {
        Self { sight, detail: detail.into() }
    }

    pub(crate) fn from_error(error: &anyhow::Error) -> Self {
        let detail = format!("{error:#}");
        if needs::is_inconclusive(error) {
            Self::new(Sight::Inconclusive, detail)
        } else if let Some(evidence) = needs::disturbance() {
            Self::new(Sight::Inconclusive, format!("{evidence} ({error})"))
        } else {
            Self::new(
                if error.is::<BrokenUnit>() { Sight::BrokenUnit } else { Sight::Wrong },
                detail,
            )
        }
    }

    /// Runs `observe` in a process of its own, and leaves nothing of that process behind.
    pub fn isolated(deadline: Duration, observe: impl FnOnce() -> Self) -> Self {
        use Sight::{Inconclusive, TimedOut, Wrong};
        let child = Child::fork_group(deadline, |link| {
            inherited::normalise_for_row();
            let message = serde_json::to_vec(&catching_panics(observe)).unwrap_or_default();
            i32::from(link.send(&message).is_err())
        });
        let mut child = match child {
            Ok(child) => child,
            Err(error) => {
                return Self::new(
                    Inconclusive,
                    format!("could not start a process for the row: {error}"),
                );
            }
        };
        let answer = child.link.receive();
        let mut waited = Duration::ZERO;
        if matches!(answer, Err(process::Error::Silent(_))) {
            waited = scheduling::time_kept_waiting(child.pid()).unwrap_or_default();
        }
        let (sight, detail) = match (answer, child.kill()) {
            (Err(_), Ok(_)) if waited > deadline / 2 => (
                Inconclusive,
                format!(
                    "other tasks kept the row from its CPU for {waited:.1?} of its {deadline:?}"
                ),
            ),
            (Err(process::Error::Silent(_)), ending) => {
                let stuck =
                    if ending.is_err() { ", and its process could not be ended" } else { "" };
                (TimedOut, format!("timed out after {deadline:?}{stuck}"))
            }
            (_, Err(error)) => (Wrong, format!("the row's process could not be ended: {error}")),
            (Ok(message), _) => match serde_json::from_slice(&message) {
                Ok(observation) => return observation,
                Err(error) => (Wrong, format!("garbled result: {error}")),
            },
            (Err(process::Error::Interrupted), _) => (Inconclusive, "interrupted".into()),
            (Err(_), Ok(Ending::Killed(signal))) => match outside_cause(signal) {
                Some(cause) => {
                    (Inconclusive, format!("the row's process died of {signal}: {cause}"))
                }
                None => (Wrong, format!("the row's process died of {signal}")),
            },
            (Err(_), Ok(Ending::Exited(status))) => {
                (Wrong, format!("the row's process exited with status {status} and no result"))
            }
        };
        Self::new(sight, detail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::needs::inconclusive;
    use serial_test::serial;
    use test_case::test_case;

    fn hang() -> Observation {
        loop {
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    #[test_case(|| panic!("boom"), 30_000, "boom"; "a panic")]
    #[test_case(|| std::process::abort(), 30_000, "died of SIGABRT"; "a crash")]
    #[test_case(|| std::process::exit(0), 30_000, "status 0 and no result"; "an early exit")]
    #[test_case(hang, 50, "timed out"; "a hang")]
    #[serial]
    fn mishaps_are_wrong(body: fn() -> Observation, millis: u64, cause: &str) {
        let observation = Observation::isolated(Duration::from_millis(millis), body);
        let is_wrong = matches!(observation.sight, Sight::Wrong | Sight::TimedOut);
        assert!(is_wrong && observation.detail.contains(cause), "{observation:?}");
    }

    #[test]
    fn context_does_not_hide_that_an_error_is_inconclusive() {
        assert_eq!(
            Observation::from_error(&inconclusive("no counter").context("reading")),
            Observation::new(Sight::Inconclusive, "reading: no counter")
        );
    }
}
