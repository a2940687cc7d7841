//! Mounts the host's folders.

use anyhow::{Context, Result};
use lab_link::{CATALOGUE_DIRECTORY, EVENT_LISTS_DIRECTORY, OWN_PROGRAMS, ROOT_TAG};
use nix::mount::{MsFlags, mount};
use std::fs;

const NONE: Option<&str> = None;

fn mount_at(at: &str, source: &str, kind: &str, flags: MsFlags, options: &str) -> Result<()> {
    fs::create_dir_all(at).with_context(|| format!("making {at}"))?;
    mount(Some(source), at, Some(kind), flags, Some(options))
        .with_context(|| format!("mounting {kind} on {at}"))
}

fn mount_9p(tag: &str, at: &str, flags: MsFlags, cache: &str) -> Result<()> {
    let options = format!("trans=virtio,version=9p2000.L,msize=512000,cache={cache}");
    mount_at(at, tag, "9p", flags, &options)
        .context("--share needs CONFIG_9P_FS, CONFIG_NET_9P_VIRTIO and CONFIG_VIRTIO_PCI")
}

/// Makes the host's root the guest's. What is written to it stays in the guest's memory.
fn enter_the_hosts_root() -> Result<()> {
    mount_9p(ROOT_TAG, "/host", MsFlags::MS_RDONLY, "loose")?;
    mount_at("/written", "tmpfs", "tmpfs", MsFlags::empty(), "mode=755")?;
    fs::create_dir("/written/upper")?;
    fs::create_dir("/written/work")?;
    let layers = "lowerdir=/host,upperdir=/written/upper,workdir=/written/work";
    mount_at("/new", "overlay", "overlay", MsFlags::empty(), layers)
        .context("--share needs CONFIG_OVERLAY_FS")?;
    let kept =
        ["/proc", "/sys", "/dev", "/tmp", "/opt/perf", CATALOGUE_DIRECTORY, EVENT_LISTS_DIRECTORY];
    for folder in kept.into_iter().filter(|folder| fs::exists(folder).unwrap_or(false)) {
        let flags = MsFlags::MS_BIND | MsFlags::MS_REC;
        mount_at(&format!("/new{folder}"), folder, "none", flags, "")?;
    }
    for folder in ["/new/run", "/new/dev/shm"] {
        mount_at(folder, "tmpfs", "tmpfs", MsFlags::empty(), "")?;
    }
    let links = [("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")];
    for (name, number) in links {
        std::os::unix::fs::symlink(format!("/proc/self/fd{number}"), format!("/dev/{name}"))?;
    }
    fs::create_dir_all(format!("/new{OWN_PROGRAMS}"))?;
    for program in ["busybox", "perf", "pmucheck"] {
        fs::copy(format!("/bin/{program}"), format!("/new{OWN_PROGRAMS}/{program}"))?;
    }
    std::env::set_current_dir("/new")?;
    mount(Some("."), "/", NONE, MsFlags::MS_MOVE, NONE)?;
    nix::unistd::chroot(".")?;
    Ok(std::env::set_current_dir("/tmp")?)
}

pub fn mount_all(folders: &[String], has_root: bool) -> Result<()> {
    if has_root {
        enter_the_hosts_root()?;
    }
    for (place, folder) in folders.iter().enumerate() {
        mount_9p(&place.to_string(), folder, MsFlags::empty(), "mmap")?;
    }
    Ok(())
}
