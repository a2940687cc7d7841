//! Finds other processes that may be using a PMU, by what they have open.

use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::{fmt, fs, io};

/// The files through which a process holds counters, with what to say of it.
const HOLDERS: [(&str, &str); 2] = [
    ("anon_inode:[perf_event]", "has perf events open"),
    ("anon_inode:kvm-vcpu", "runs a KVM guest"),
];
/// `PROC_PID_INIT_INO`. From any other PID namespace, some processes are out of sight.
const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;

/// The process that runs a row. It and all that it starts are not "other".
static ROW: OnceLock<u32> = OnceLock::new();

/// Declares this process to be a row's.
pub(super) fn begin_row() {
    let _ = ROW.set(std::process::id());
}

/// A process that may be using a PMU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    /// Its id.
    pub pid: u32,
    doing: &'static str,
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = fs::read_to_string(format!("/proc/{}/comm", self.pid)).unwrap_or_default();
        write!(f, "{} (process {}) {}", name.trim(), self.pid, self.doing)
    }
}

/// What [`find`] saw.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// The first such process.
    pub found: Option<User>,
    /// Whether it could look at every process of the machine.
    pub is_complete: bool,
}

/// A numeric line of a process's status.
fn status(pid: u32, key: &str) -> Option<u32> {
    let text = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

fn is_ours(pid: u32) -> bool {
    let root = ROW.get().copied().unwrap_or_else(std::process::id);
    let mut lineage =
        std::iter::successors(Some(pid), |pid| status(*pid, "PPid:").filter(|parent| *parent != 0));
    // An orphan of the row is still in its process group.
    lineage.any(|ancestor| ancestor == root)
        || (ROW.get().is_some() && status(pid, "NSpgid:") == Some(root))
}

fn holding(pid: u32) -> io::Result<Option<&'static str>> {
    for entry in fs::read_dir(format!("/proc/{pid}/fd"))?.flatten() {
        let target = fs::read_link(entry.path()).unwrap_or_default();
        if let Some((_, doing)) =
            HOLDERS.iter().find(|(file, _)| target.to_string_lossy().starts_with(file))
        {
            return Ok(Some(doing));
        }
    }
    // A mapping keeps an event alive after its descriptor has been closed.
    let (file, doing) = HOLDERS[0];
    Ok(fs::read_to_string(format!("/proc/{pid}/maps"))?.contains(file).then_some(doing))
}

/// Looks through `/proc`.
pub fn find() -> Search {
    if let Some(pid @ 1..) = status(std::process::id(), "TracerPid:").filter(|pid| !is_ours(*pid)) {
        return Search {
            found: Some(User { pid, doing: "is debugging the row" }),
            is_complete: false,
        };
    }
    let sees_all = fs::metadata("/proc/self/ns/pid")
        .is_ok_and(|namespace| namespace.ino() == FIRST_PID_NAMESPACE);
    // With `hidepid`, the processes of other users are not even listed.
    let mut search =
        Search { found: None, is_complete: sees_all && fs::exists("/proc/1/fd").unwrap_or(false) };
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Ok(pid) = entry.file_name().to_string_lossy().parse() else { continue };
        match holding(pid) {
            Ok(Some(doing)) if !is_ours(pid) => {
                return Search { found: Some(User { pid, doing }), ..search };
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                search.is_complete = false
            }
            _ => {}
        }
    }
    search
}
