//! Mounts, sysctls and the serial line.

use anyhow::{Context, Result, ensure};
use lab_link::BUSYBOX;
use nix::fcntl::OFlag;
use nix::mount::{MsFlags, mount};
use nix::sys::termios::{self, ControlFlags, SetArg};
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;

fn mount_new(kind: &str, at: &str) -> Result<()> {
    fs::create_dir_all(at)?;
    mount(Some(kind), at, Some(kind), MsFlags::empty(), None::<&str>)
        .with_context(|| format!("mounting {kind}"))
}

/// Opens the line to the lab.
pub fn open_link() -> Result<File> {
    // The kernel passes on to init, as its environment, the words of its command line that it does
    // not know.
    let device = &std::env::var("PMUCHECK_LINK")
        .context("the kernel's command line does not name the link")?;
    let missing = || format!("{} {device}", lab_link::NO_LINK);
    // With room for one port in its table, the kernel may give the board's two each other's names.
    let second_port = fs::read_to_string("/sys/class/tty/ttyS1/port").unwrap_or_default();
    ensure!(device != "/dev/ttyS1" || second_port.trim() != "0x3F8", missing());
    let link = File::options()
        .read(true)
        .write(true)
        .custom_flags(OFlag::O_NOCTTY.bits())
        .open(device)
        .with_context(missing)?;
    // A port that the kernel has found no hardware for can be opened, but not set up.
    let mut mode = termios::tcgetattr(&link).with_context(missing)?;
    termios::cfmakeraw(&mut mode);
    mode.control_flags |= ControlFlags::CLOCAL;
    termios::tcsetattr(&link, SetArg::TCSANOW, &mode)?;
    Ok(link)
}

/// Mounts what jobs expect to find.
pub fn mount_all() -> Result<()> {
    for (kind, at) in
        [("proc", "/proc"), ("sysfs", "/sys"), ("devtmpfs", "/dev"), ("tmpfs", "/tmp")]
    {
        mount_new(kind, at)?;
    }
    // A kernel may lack any of these.
    let optional = [
        ("securityfs", "kernel/security"),
        ("tracefs", "kernel/tracing"),
        ("debugfs", "kernel/debug"),
        ("cgroup2", "fs/cgroup"),
    ];
    for (kind, below_sys) in optional {
        let _ = mount_new(kind, &format!("/sys/{below_sys}"));
    }
    Ok(())
}

/// In a guest with tools, gives BusyBox's commands their names, and mounts their terminals.
pub fn install_tools() -> Result<()> {
    if fs::exists(BUSYBOX)? {
        Command::new(BUSYBOX).args(["--install", "-s", "/bin"]).status().context(BUSYBOX)?;
        let _ = mount_new("devpts", "/dev/pts");
        std::env::set_current_dir("/tmp")?;
    }
    Ok(())
}

/// From now on a warning stops the guest. Most are printed only once, so the next row needs a fresh
/// kernel.
pub fn panic_on_warnings() -> Result<()> {
    Ok(fs::write("/proc/sys/kernel/panic_on_warn", "1")?)
}
