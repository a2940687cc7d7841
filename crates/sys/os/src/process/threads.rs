//! A forked child has only the thread that forked. A lock that another thread held would stay
//! locked for ever.

use nix::unistd::{getpid, gettid};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};
use std::{fs, io};

/// `None` without procfs.
fn count() -> Option<u64> {
    // The directory has a link for each thread, besides `.` and `..`.
    fs::metadata("/proc/self/task").ok()?.nlink().checked_sub(2)
}

/// Fails if another thread may be at work.
///
/// Rust's test harness runs each test on a second thread while the main one waits, so that pair is
/// allowed.
pub(crate) fn ensure_alone() -> io::Result<()> {
    /// A thread that has been joined takes a moment longer to leave procfs.
    const TIME_TO_EXIT: Duration = Duration::from_millis(500);
    let allowed = if gettid() == getpid() { 1 } else { 2 };
    let start = Instant::now();
    while let Some(threads) = count().filter(|threads| *threads > allowed) {
        if start.elapsed() > TIME_TO_EXIT {
            return Err(io::Error::other(format!(
                "a process with {threads} threads cannot fork safely"
            )));
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[serial_test::serial]
    fn another_thread_is_noticed_until_it_ends() {
        let (release, held) = std::sync::mpsc::channel::<()>();
        let other = std::thread::spawn(move || held.recv());
        assert!(ensure_alone().unwrap_err().to_string().contains("cannot fork safely"));
        drop(release);
        other.join().unwrap().unwrap_err();
        ensure_alone().unwrap();
    }
}
