//! QEMU's control socket.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

/// The socket's name in a guest's scratch directory.
pub const SOCKET: &str = "qmp";
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Qmp(BufReader<UnixStream>);

impl Qmp {
    /// Waits until QEMU listens, for as long as `is_alive` holds.
    pub fn connect(scratch: &Path, mut is_alive: impl FnMut() -> bool) -> Result<Self> {
        // The directory's own path may be too long for a socket address.
        let directory = File::open(scratch)?;
        let socket = loop {
            match UnixStream::connect(format!("/proc/self/fd/{}/{SOCKET}", directory.as_raw_fd())) {
                Ok(socket) => break socket,
                Err(_) => ensure!(is_alive(), "QEMU ended as it started"),
            }
            std::thread::sleep(POLL_INTERVAL);
        };
        socket.set_read_timeout(Some(TIMEOUT))?;
        let mut qmp = Self(BufReader::new(socket));
        qmp.execute("qmp_capabilities", json!({}))?;
        Ok(qmp)
    }

    pub fn execute(&mut self, command: &str, arguments: Value) -> Result<Value> {
        self.0.get_mut().write_all(
            format!("{}\n", json!({ "execute": command, "arguments": arguments })).as_bytes(),
        )?;
        for line in (&mut self.0).lines() {
            let mut message: Value = serde_json::from_str(&line?)?;
            if let Some(error) = message.get("error") {
                bail!("QEMU refused {command}: {}", error["desc"]);
            }
            if let Some(result) = message.get_mut("return") {
                return Ok(result.take());
            }
        }
        bail!("QEMU ended during {command}")
    }

    /// Saves the guest with `migrate`, or restores it with `migrate-incoming`, and waits for the
    /// end.
    pub fn migrate(&mut self, command: &str, file: &str) -> Result<()> {
        // In this format a restore does not touch the pages that are zero, which are most of them.
        let mapped_ram = json!({ "capabilities": [{ "capability": "mapped-ram", "state": true }] });
        self.execute("migrate-set-capabilities", mapped_ram)?;
        self.execute("migrate-set-parameters", json!({ "max-bandwidth": 1u64 << 40 }))?;
        self.execute(command, json!({ "uri": format!("file:{file}") }))?;
        // Polls are counted, since the clock goes on while the lab is suspended.
        let mut waited = Duration::ZERO;
        loop {
            let progress =
                self.execute("query-migrate", json!({})).context("during a migration")?;
            match progress["status"].as_str() {
                Some("completed") => return Ok(()),
                Some("failed") => bail!("the migration failed: {}", progress["error-desc"]),
                _ => ensure!(waited < TIMEOUT, "the migration did not end"),
            }
            waited += POLL_INTERVAL;
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
