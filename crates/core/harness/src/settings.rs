//! Leaves the machine's settings as a row found them, even if the row was killed.

use host::{Host, Property, path};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use std::fs::{self, File};
use std::sync::OnceLock;

/// What rows change on a disposable machine, besides the rate. That can be set only while the
/// percentage is neither 0 nor 100, and so is restored first.
const CHANGED_BY_ROWS: [&str; 6] = [
    path::CPU_TIME_PERCENT,
    path::PARANOID,
    path::USER_ACCESS,
    "proc/sys/kernel/perf_event_max_stack",
    "proc/sys/kernel/perf_event_max_contexts_per_stack",
    "proc/sys/kernel/perf_event_mlock_kb",
];

/// Their values before the first row.
fn originals(host: &Host) -> &'static [Option<String>] {
    static VALUES: OnceLock<[Option<String>; CHANGED_BY_ROWS.len()]> = OnceLock::new();
    VALUES.get_or_init(|| CHANGED_BY_ROWS.map(|file| host.read(file)))
}

/// Whether anyone has written the sample-rate limit since the last call. The kernel's own lowering
/// is not a write.
fn was_rate_written(host: &Host) -> bool {
    // The open file keeps the inode that is watched in use.
    static WATCH: OnceLock<Option<(Inotify, File)>> = OnceLock::new();
    let start = || {
        let (file, path) =
            (File::open(host.path(path::SAMPLE_RATE)).ok()?, host.path(path::SAMPLE_RATE));
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
        inotify.add_watch(&path, AddWatchFlags::IN_MODIFY).ok().map(|_| (inotify, file))
    };
    WATCH.get_or_init(start).as_ref().is_some_and(|(inotify, _)| inotify.read_events().is_ok())
}

/// The settings before a row.
pub(crate) struct Settings {
    sample_rate: Option<u64>,
}

impl Settings {
    pub fn of(host: &Host) -> Self {
        if host.has(Property::Disposable) {
            originals(host);
        } else if host.is_live {
            was_rate_written(host);
        }
        Self { sample_rate: host.sample_rate_limit().filter(|_| host.is_live) }
    }

    /// A row that `has_ended_well` has undone its own changes, but not the kernel's.
    pub fn restore(self, host: &Host, has_ended_well: bool) {
        let is_disposable = host.is_live && host.has(Property::Disposable);
        if let Some((before, now)) =
            self.sample_rate.zip(host.sample_rate_limit()).filter(|(before, now)| before != now)
        {
            // On a shared machine, a limit that has risen or been written is its administrator's.
            if is_disposable || (now < before && !was_rate_written(host)) {
                let _ = fs::write(host.path(path::SAMPLE_RATE), before.to_string());
            }
        }
        if is_disposable && !has_ended_well {
            for (file, original) in CHANGED_BY_ROWS.iter().zip(originals(host)) {
                if let Some(original) = original.as_ref().filter(|_| host.read(file) != *original) {
                    let _ = fs::write(host.path(file), original);
                }
            }
        }
    }
}
