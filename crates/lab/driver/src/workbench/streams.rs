//! Connects the user's standard streams to a job in a guest.

use crate::Guest;
use crate::command::output;
use anyhow::{Result, bail};
use lab_link::{Bytes, Job, Notice, Reply, Request};
use nix::sys::termios::{self, SetArg, Termios};
use std::cell::Cell;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Ctrl-], which ends a terminal's guest even if that has hung.
const ESCAPE: u8 = 0x1d;

/// The user's terminal passes every key on, until this is dropped.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        termios::cfmakeraw(&mut raw);
        termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), SetArg::TCSADRAIN, &self.0);
    }
}

/// The rows and columns of the terminal on standard input, if it is one.
pub fn terminal_size() -> Option<(u16, u16)> {
    let size = output(Command::new("stty").arg("size").stdin(Stdio::inherit())).ok()?;
    let (rows, columns) = size.trim().split_once(' ')?;
    Some((rows.parse().ok()?, columns.parse().ok()?))
}

fn relay_input(mut link: File, has_terminal: bool, is_over: &AtomicBool) -> Result<()> {
    // A line this short is written to the pipe at once, and so never mixes with another thread's.
    let mut piece = [0; 1024];
    loop {
        // Without a terminal of its own, a program must not take what the user types for the next
        // command.
        let len = if has_terminal || !io::stdin().is_terminal() {
            io::stdin().read(&mut piece)?
        } else {
            0
        };
        if has_terminal && piece[..len].contains(&ESCAPE) {
            nix::sys::signal::raise(nix::sys::signal::SIGINT)?;
        }
        if is_over.load(Ordering::Relaxed) {
            return Ok(());
        }
        let request = Request::Input((len > 0).then(|| Bytes::new(&piece[..len])));
        link.write_all((serde_json::to_string(&request)? + "\n").as_bytes())?;
        if len == 0 {
            return Ok(());
        }
    }
}

fn show(line: &str) -> io::Result<()> {
    let decoded = |bytes: Bytes| bytes.decode().unwrap_or_default();
    match serde_json::from_str(line) {
        Ok(Reply::Stdout(bytes)) => {
            io::stdout().write_all(&decoded(bytes)).and_then(|()| io::stdout().flush())
        }
        Ok(Reply::Stderr(bytes)) => io::stderr().write_all(&decoded(bytes)),
        _ => Ok(()),
    }
}

/// Runs a job, on a terminal of this size or else on pipes, and gives its status.
pub fn attach(guest: &mut Guest, job: Job, terminal: Option<(u16, u16)>) -> Result<u8> {
    let _raw_mode = terminal.map(|_| RawMode::enter()).transpose()?;
    guest.send(&Request::Attach { job, terminal });
    let (link, is_over) = (guest.link()?, Arc::new(AtomicBool::new(false)));
    let flag = is_over.clone();
    std::thread::spawn(move || relay_input(link, terminal.is_some(), &flag));
    // When the reader has gone, as `head` does, the job is ended.
    let is_unread = Cell::new(false);
    let notice = guest
        .next_notice(&mut |line| is_unread.set(is_unread.get() | show(line).is_err()), &mut || {
            is_unread.get()
        });
    is_over.store(true, Ordering::Relaxed);
    let Notice::Exited(exit) = notice? else { bail!("the guest restarted") };
    let _ = std::io::stderr().write_all(exit.stderr.as_bytes());
    Ok(exit.status)
}
