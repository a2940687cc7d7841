//! Measuring on a machine that others use too.

use anyhow::{Context, Result};
use event::Errno;
use host::{Host, Property};
use nix::sys::signal::Signal;
use once_cell::sync::OnceCell;
use os::process;
use os::process::{Child, Ending, scheduling};
use std::sync::Mutex;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Inconclusive(String);

/// The error with which a body says that the environment spoiled its measurement.
pub fn inconclusive(why: impl Into<String>) -> anyhow::Error {
    Inconclusive(why.into()).into()
}

/// Whether an error says that the environment, and not the kernel, is to blame.
pub fn is_inconclusive(error: &anyhow::Error) -> bool {
    error.is::<Inconclusive>() || error.chain().any(is_shortage)
}

/// Whether a call failed for want of descriptors, memory, processes or room, which is no answer
/// from a driver.
fn is_shortage(cause: &(dyn std::error::Error + 'static)) -> bool {
    let of_io = |error: &std::io::Error| error.raw_os_error().map(Errno::from_raw);
    if let Some(error) = cause.downcast_ref::<event::Error>() {
        return error.call == ring::OVER_THE_LOCK_LIMIT || is_short_of_resources(error.errno);
    }
    let errno = match cause.downcast_ref() {
        Some(process::Error::Io(error)) => of_io(error),
        _ => cause.downcast_ref::<Errno>().copied().or_else(|| of_io(cause.downcast_ref()?)),
    };
    // From `perf_event_open` the last two would be the driver's own answers.
    let is_short = |errno| {
        is_short_of_resources(errno)
            || matches!(errno, Errno::EFBIG | Errno::EDQUOT | Errno::EAGAIN | Errno::ENOSPC)
    };
    errno.is_some_and(is_short) || cause.downcast_ref() == Some(&msr_dev::Error::Lockdown)
}

/// Whether an errno says that descriptors or memory have run out.
pub fn is_short_of_resources(errno: Errno) -> bool {
    match errno {
        Errno::EMFILE | Errno::ENFILE => true,
        Errno::ENOMEM => !has_memory_to_spare(host::current()),
        _ => false,
    }
}

/// Whether ENOMEM can only be the kernel's own mistake. That is known only of a machine that is
/// kept for testing.
fn has_memory_to_spare(host: &Host) -> bool {
    const PLENTY_KIB: u64 = 32 << 10;
    let meminfo = host.read("proc/meminfo").unwrap_or_default();
    let available = meminfo
        .lines()
        .find_map(|line| line.strip_prefix("MemAvailable:")?.split_whitespace().next());
    let is_plentiful =
        available.and_then(|kib| kib.parse().ok()).is_some_and(|kib: u64| kib >= PLENTY_KIB);
    let is_in_root_cgroup = host
        .read("proc/self/cgroup")
        .is_none_or(|groups| groups.lines().all(|line| line.ends_with(":/")))
        && host.read("sys/fs/cgroup/memory.max").is_none();
    let is_confined = process::inherited::has_memory_limit()
        || process::privilege::is_filtered()
        || !is_in_root_cgroup;
    host.has(Property::Disposable) && is_plentiful && !is_confined
}

static DISTURBANCE: OnceCell<String> = OnceCell::new();

/// Records evidence that the row was disturbed. If it then sees anything but what it expects, it is
/// inconclusive.
pub fn disturbed(evidence: impl Into<String>) {
    let _ = DISTURBANCE.set(evidence.into());
}

/// The first evidence given to [`disturbed`] in this process.
pub fn disturbance() -> Option<&'static str> {
    DISTURBANCE.get().map(String::as_str)
}

static FIGURES: Mutex<Option<String>> = Mutex::new(None);

/// Records the figures behind a result that is only a word or a truth value. They are shown if that
/// result is wrong.
pub fn measured(figures: String) {
    if let Ok(mut last) = FIGURES.lock() {
        *last = Some(figures);
    }
}

/// What was last given to [`measured`].
pub(crate) fn figures() -> Option<String> {
    FIGURES.lock().ok()?.clone()
}

/// While this lives, the row has its CPU to itself if it is allowed to, and is [`disturbed`] if
/// another task runs there.
///
/// It is for measurements of a whole CPU that stand for the row's own work.
#[derive(Debug)]
pub struct Alone {
    preemptions: u64,
    before_trial: u64,
}

impl Alone {
    /// Starts the watch.
    pub fn start() -> Self {
        let _ = scheduling::run_ahead_of_others();
        let preemptions = scheduling::preemptions();
        Self { preemptions, before_trial: preemptions }
    }

    /// Notes the start of a measurement that does not depend on those before it.
    pub fn begin_trial(&mut self) {
        self.before_trial = scheduling::preemptions();
    }

    /// Ends the watch for a result that rests on the last trial alone. One of thousands is always
    /// preempted, and that is no excuse for another.
    pub fn end_with_this_trial(mut self) {
        self.preemptions = self.before_trial;
    }
}

impl Drop for Alone {
    fn drop(&mut self) {
        if scheduling::preemptions() > self.preemptions {
            disturbed("another task ran on the CPU during the measurement");
        }
        let _ = scheduling::run_like_others();
    }
}

/// Makes a short measurement that a context switch would spoil, until no other task has had the CPU
/// during it.
///
/// An ordinary user cannot keep the CPU. Only the kernel's count of preemptions decides what is
/// thrown away, never the result.
pub fn without_preemption<T>(mut measure: impl FnMut() -> Result<T>) -> Result<T> {
    const ATTEMPTS: u32 = 20;
    for _ in 0..ATTEMPTS {
        let before = scheduling::preemptions();
        let measured = measure()?;
        if scheduling::preemptions() == before {
            return Ok(measured);
        }
    }
    Err(inconclusive(format!("another task ran on the CPU during each of {ATTEMPTS} measurements")))
}

/// An error as text for a child to send, from which [`relayed`] makes an error of the same sort.
pub fn to_relay(error: &anyhow::Error) -> String {
    serde_json::json!((is_inconclusive(error), format!("{error:#}"))).to_string()
}

/// The error that a child has sent with [`to_relay`].
pub fn relayed(message: &[u8]) -> anyhow::Error {
    match serde_json::from_slice::<(bool, String)>(message) {
        Ok((true, why)) => inconclusive(why),
        Ok((false, what)) => anyhow::Error::msg(what),
        Err(error) => error.into(),
    }
}

/// Whether a child gets through `attempt`, once `prepare` is done, without dying of `fault`.
///
/// What `prepare` returns stays open meanwhile.
pub fn survives<T>(
    prepare: impl FnOnce() -> Result<T>,
    attempt: impl FnOnce(),
    fault: Signal,
) -> Result<bool> {
    let mut child = Child::fork(Duration::from_secs(10), |link| match prepare() {
        Ok(_held) => {
            attempt();
            0
        }
        Err(error) => link.send(to_relay(&error).as_bytes()).map_or(2, |()| 1),
    })?;
    if let Ok(error) = child.link.receive() {
        return Err(relayed(&error));
    }
    match child.finish()? {
        Ending::Exited(0) => Ok(true),
        Ending::Killed(signal) if signal == fault => Ok(false),
        other => anyhow::bail!("the child ended with {other:?}"),
    }
}

/// Pins the row to [`host::Host::test_cpu`], and names that CPU.
pub fn pin() -> Result<usize> {
    let cpu = host::current().test_cpu().context("no CPU is both online and allowed")?;
    affinity::pin_to(cpu)
        .map_err(|error| inconclusive(format!("could not move to CPU {cpu}: {error}")))?;
    Ok(cpu)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io;
    use std::sync::atomic::{AtomicBool, Ordering};

    #[test]
    fn a_measurement_that_was_preempted_is_thrown_away_whatever_it_gave() {
        // A thread that shares the CPU and never sleeps is sure to take it.
        let be_preempted = || {
            let (before, is_over) = (scheduling::preemptions(), AtomicBool::new(false));
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    while !is_over.load(Ordering::Relaxed) {
                        std::hint::spin_loop();
                    }
                });
                while scheduling::preemptions() == before {}
                is_over.store(true, Ordering::Relaxed);
            });
        };
        pin().unwrap();
        let mut attempts = 0;
        let kept = without_preemption(|| {
            attempts += 1;
            if attempts == 1 {
                be_preempted();
            }
            Ok(attempts)
        });
        assert!(kept.unwrap() > 1);
        assert!(is_inconclusive(
            &without_preemption(|| {
                be_preempted();
                Ok(())
            })
            .unwrap_err()
        ));
    }

    #[test]
    fn a_shortage_is_inconclusive_through_any_context_and_across_a_fork() {
        let open = |errno| {
            anyhow::Error::new(event::Error { call: "perf_event_open", errno }).context("the twin")
        };
        let spoiled =
            [open(Errno::EMFILE), Errno::ENOMEM.into(), io::Error::from(Errno::EFBIG).into()];
        let wrong =
            [open(Errno::EINVAL), open(Errno::ENOSPC), open(Errno::EPERM), Errno::EIO.into()];
        let after_relay = |error| is_inconclusive(&relayed(to_relay(error).as_bytes()));
        assert!(spoiled.iter().all(after_relay) && !wrong.iter().any(after_relay));
    }
}
