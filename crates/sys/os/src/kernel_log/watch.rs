//! Follows the running kernel's log.

use crate::kernel_log::{Kind, Splat, Taint, splats};
use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

/// Fails for an ordinary user where `kernel.dmesg_restrict` is set, and in most containers.
fn open_kmsg() -> Option<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/kmsg").ok()
}

/// The message in a record of `/dev/kmsg`, unless a program wrote it rather than the kernel.
fn kernel_message(record: &str) -> Option<&str> {
    const LEVELS_PER_FACILITY: u32 = 8;
    let (prefix, rest) = record.split_once(';')?;
    let priority: u32 = prefix.split(',').next()?.parse().ok()?;
    rest.lines().next().filter(|_| priority < LEVELS_PER_FACILITY)
}

/// The kernel's messages from the file's position on.
fn read_messages(kmsg: &mut File) -> String {
    const LONGEST_RECORD: usize = 8192;
    let (mut record, mut log) = ([0; LONGEST_RECORD], String::new());
    loop {
        match kmsg.read(&mut record) {
            Ok(length @ 1..) => {
                let record = String::from_utf8_lossy(&record[..length]);
                // The kernel escapes the line ends within a message.
                log += &kernel_message(&record).unwrap_or_default().replace(r"\x0a", "\n");
                log.push('\n');
            }
            // Records were overwritten before they were read. The next read gives the oldest that
            // is left.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            _ => return log,
        }
    }
}

/// The splats that the log still holds; none if it cannot be read.
pub fn earlier_splats() -> Vec<Splat> {
    open_kmsg().map(|mut kmsg| splats(&read_messages(&mut kmsg))).unwrap_or_default()
}

/// Whether the log can be read, and still holds these words.
pub fn has_said(words: &str) -> bool {
    open_kmsg().is_some_and(|mut kmsg| read_messages(&mut kmsg).contains(words))
}

/// Notices the splats from some moment on.
#[derive(Debug)]
pub struct Watch {
    kmsg: Option<File>,
    taint: Taint,
}

impl Watch {
    /// Starts now.
    pub fn start() -> Self {
        let taint = Taint::now();
        let kmsg =
            open_kmsg().and_then(|mut kmsg| kmsg.seek(SeekFrom::End(0)).is_ok().then_some(kmsg));
        Self { kmsg, taint }
    }

    /// The splats since the start, if the log can be read.
    pub fn logged(&mut self) -> Vec<Splat> {
        self.kmsg.as_mut().map(|kmsg| splats(&read_messages(kmsg))).unwrap_or_default()
    }

    /// The splat that a new taint flag stands for. Anyone can read the flags, but each is set only
    /// once.
    pub fn tainted(&self) -> Option<Splat> {
        const FLAGS: [(Taint, Kind); 3] = [
            (Taint::DIE, Kind::Oops),
            (Taint::SOFTLOCKUP, Kind::Hang),
            (Taint::WARN, Kind::Warning),
        ];
        let now = Taint::now();
        let (_, kind) =
            FLAGS.into_iter().find(|(flag, _)| now.has(*flag) && !self.taint.has(*flag))?;
        Some(Splat::new(
            kind,
            format!("its taint became {now}; dmesg, run as root, has the report"),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    #[test_case("4,512,1000,-;a message\n SUBSYSTEM=pci\n" => Some("a message"))]
    #[test_case("12,513,1001,-;WARNING: from a program\n" => None)]
    fn records(record: &str) -> Option<&str> {
        kernel_message(record)
    }
}
