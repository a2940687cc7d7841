//! Cgroups that last as long as a row.

use crate::needs::access::root;
use crate::needs::disturbance::{inconclusive, pin};
use crate::needs::gate::require;
use crate::needs::properties::disposable;
use anyhow::{Context, Result};
use event::abi::{flag, open, sample, software};
use event::{Attr, Errno, Event, Open, Target};
use host::{Gate, Host};
use nix::mount::{MsFlags, mount, umount};
use nix::sched::{CloneFlags, unshare};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MOUNT: &str = "/sys/fs/cgroup";

fn dummy() -> Attr {
    Attr::software(software::DUMMY).with(flag::DISABLED | flag::EXCLUDE_KERNEL)
}

/// The kernel's perf code knows of cgroups.
pub fn cgroups(host: &Host) -> Gate {
    let refusal = || dummy().sample(sample::CGROUP).open(Target::SELF).err();
    let refused = host.is_live && refusal().is_some_and(|error| error.errno == Errno::EINVAL);
    require(!refused, "the kernel cannot sample cgroups", "build it with CONFIG_CGROUP_PERF")
}

/// The row may make cgroups that events can be bound to.
pub fn own_cgroups(host: &Host) -> Gate {
    disposable(host)?;
    root(host)?;
    cgroups(host)?;
    let is_unified = host.read("sys/fs/cgroup/cgroup.controllers").is_some();
    let remedy = "boot with the unified cgroup hierarchy";
    require(is_unified, "cgroup2 is not mounted on /sys/fs/cgroup", remedy)?;
    require(
        !is_on_legacy_hierarchy(host),
        "the perf_event controller is on a legacy hierarchy",
        remedy,
    )
}

fn is_on_legacy_hierarchy(host: &Host) -> bool {
    let table = host.read("proc/cgroups").unwrap_or_default();
    table
        .lines()
        .any(|line| line.starts_with("perf_event") && line.split_whitespace().nth(1) != Some("0"))
}

/// New cgroups lack the controller until the hierarchy's controllers have changed once: see
/// `docs/findings.md`.
///
/// systemd changes them at boot. Elsewhere, lending the controller to a legacy hierarchy for a
/// moment does.
fn wake_controller(is_awake: impl Fn() -> bool) -> Result<()> {
    if is_awake() {
        return Ok(());
    }
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)?;
    mount(Some("cgroup"), "/tmp", Some("cgroup"), MsFlags::empty(), Some("perf_event")).map_err(
        |errno| {
            inconclusive(format!(
                "cgroups lack the perf_event controller, and mounting it gave {errno}"
            ))
        },
    )?;
    umount("/tmp")?;
    while !is_awake() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    Ok(())
}

/// A new cgroup. Dropping it sends its tasks to the root cgroup, and removes it.
pub struct Cgroup {
    path: PathBuf,
    directory: File,
}

impl Cgroup {
    fn create(path: PathBuf) -> Result<Self> {
        os::trace::other(|| "makes a cgroup".into());
        fs::create_dir(&path).with_context(|| format!("making {}", path.display()))?;
        Ok(Self { directory: File::open(&path)?, path })
    }

    /// Makes one below the root.
    pub fn new(name: &str) -> Result<Self> {
        let (cgroup, cpu) = (
            Self::create(Path::new(MOUNT).join(format!("pmucheck-{}-{name}", std::process::id())))?,
            pin()?,
        );
        wake_controller(|| {
            cgroup.open(dummy(), cpu, None).err().is_none_or(|error| error.errno != Errno::ENOENT)
        })?;
        Ok(cgroup)
    }

    /// Its folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes one below this one.
    pub fn child(&self, name: &str) -> Result<Self> {
        Self::create(self.path.join(name))
    }

    /// Moves a process in; 0 is the caller.
    pub fn adopt(&self, pid: i32) -> Result<()> {
        fs::write(self.path.join("cgroup.procs"), pid.to_string())
            .context("moving a process into a cgroup")
    }

    /// The number by which records name it.
    pub fn id(&self) -> Result<u64> {
        Ok(self.directory.metadata()?.ino())
    }

    /// Its path within the hierarchy.
    pub fn name(&self) -> String {
        self.path.to_string_lossy().trim_start_matches(MOUNT).to_owned()
    }

    /// Opens an event for this cgroup's tasks on `cpu`.
    pub fn open(&self, attr: Attr, cpu: usize, leader: Option<&Event>) -> event::Result<Event> {
        let target = Target { pid: self.directory.as_raw_fd(), cpu: cpu as i32 };
        attr.open_with(
            target,
            leader.map_or(-1, Event::as_raw_fd),
            open::PID_CGROUP | open::CLOEXEC,
        )
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        for pid in fs::read_to_string(self.path.join("cgroup.procs")).unwrap_or_default().lines() {
            let _ = fs::write(Path::new(MOUNT).join("cgroup.procs"), pid);
        }
        let _ = fs::remove_dir(&self.path);
    }
}
