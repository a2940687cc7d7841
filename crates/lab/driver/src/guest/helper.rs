//! The programs that make up a guest: QEMU, and the uncore's server.

use crate::command::tail;
use anyhow::{Context, Result};
use nix::fcntl::OFlag;
use os::process;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};

/// A pipe for the output of a guest's helpers, and its lines as they come. They share it, so that
/// a write to the uncore stands in its place among what the guest says.
pub fn output() -> Result<(OwnedFd, Receiver<String>)> {
    let (reader, writer) = nix::unistd::pipe2(OFlag::O_CLOEXEC)?;
    let (sender, receiver) = mpsc::channel();
    let lines = BufReader::new(File::from(reader)).split(b'\n').map_while(Result::ok);
    std::thread::spawn(move || {
        lines
            .map(|line| String::from_utf8_lossy(&line).into_owned())
            .try_for_each(|line| sender.send(line))
    });
    Ok((writer, receiver))
}

/// A program that is killed when dropped, and also if this process dies.
#[derive(Debug)]
pub struct Helper {
    pub child: Child,
    log: PathBuf,
}

impl Helper {
    pub fn spawn(
        mut command: Command,
        scratch: &Path,
        name: &str,
        output: OwnedFd,
    ) -> Result<Self> {
        let log = scratch.join(format!("{name}.stderr"));
        // In a group of its own it does not see Ctrl-C, which would look like a crash.
        command
            .current_dir(scratch)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(output)
            .stderr(File::create(&log)?);
        Ok(Self {
            child: process::die_with_parent(&mut command)
                .spawn()
                .with_context(|| format!("cannot start {name}"))?,
            log,
        })
    }

    /// What it said, apart from QEMU's usual remarks about the emulated hardware.
    pub fn complaints(&self) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        tail(
            &log.lines().filter(|line| !line.contains("warning:")).collect::<Vec<_>>().join("\n"),
            10,
        )
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
