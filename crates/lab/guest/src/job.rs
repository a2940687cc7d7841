//! Runs the lab's jobs, one at a time.

use crate::conditions;
use crate::link::{notify, say};
use anyhow::{Context, Result};
use lab_link::{Bytes, CATALOGUE_DIRECTORY, Condition, Exit, Job, Notice, Reply};
use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, wait};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

const STDERR_FILE: &str = "/stderr";
/// What shells report for a program that could not be started.
const NOT_STARTED: u8 = 127;

/// Every process but init belongs to the job.
pub fn kill_all() {
    let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
}

fn command(job: &Job, conditions: &[Condition]) -> Command {
    let mut command = Command::new(&job.program);
    command
        .args(&job.arguments)
        .env_clear()
        .env("PMUCHECK_CATALOGUE", CATALOGUE_DIRECTORY)
        .envs(job.environment.clone());
    if std::fs::exists(lab_link::EVENT_LISTS_DIRECTORY).unwrap_or(false) {
        command.env("PMUCHECK_EVENT_LISTS", lab_link::EVENT_LISTS_DIRECTORY);
    }
    if let Some(directory) = &job.directory {
        command.current_dir(directory);
    }
    conditions::apply_to_job(conditions, &mut command);
    command
}

fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().with_context(|| format!("starting {}", command.get_program().to_string_lossy()))
}

/// Waits for the job, and reaps the orphans that it leaves meanwhile.
fn status_of(job: &Child) -> Result<u8> {
    let job = Pid::from_raw(job.id() as i32);
    loop {
        match wait()? {
            WaitStatus::Exited(pid, status) if pid == job => return Ok(status as u8),
            WaitStatus::Signaled(pid, signal, _) if pid == job => return Ok(128 + signal as u8),
            _ => {}
        }
    }
}

/// Tells the lab how the job ended, once `finish` knows.
fn announce(link: &File, finish: impl FnOnce() -> Result<Exit> + Send + 'static) -> Result<()> {
    let link = link.try_clone()?;
    thread::spawn(move || {
        let exit = finish()
            .unwrap_or_else(|error| Exit { status: NOT_STARTED, stderr: format!("{error:#}\n") });
        notify(&link, &Notice::Exited(exit))
    });
    Ok(())
}

/// Starts a job whose standard output goes straight onto the link.
pub fn run(job: &Job, conditions: &[Condition], link: &File) -> Result<()> {
    let mut command = command(job, conditions);
    let started = spawn(
        command.stdin(Stdio::null()).stdout(link.try_clone()?).stderr(File::create(STDERR_FILE)?),
    );
    announce(link, move || {
        let status = status_of(&started?)?;
        Ok(Exit { status, stderr: String::from_utf8_lossy(&fs::read(STDERR_FILE)?).into_owned() })
    })
}

fn relay(
    stream: impl Into<OwnedFd>,
    link: &File,
    label: fn(Bytes) -> Reply,
) -> Result<JoinHandle<()>> {
    let (mut stream, link, mut piece) = (File::from(stream.into()), link.try_clone()?, [0; 2048]);
    Ok(thread::spawn(move || {
        while let Ok(len @ 1..) = stream.read(&mut piece) {
            let _ = say(&link, &label(Bytes::new(&piece[..len])));
        }
    }))
}

/// A job with its streams connected.
struct Attached {
    child: Child,
    input: File,
    relays: Vec<JoinHandle<()>>,
}

fn on_pipes(mut command: Command, link: &File) -> Result<Attached> {
    let mut child =
        spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let ((input, output), errors) =
        child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take()).context("no pipes")?;
    let relays = vec![relay(output, link, Reply::Stdout)?, relay(errors, link, Reply::Stderr)?];
    Ok(Attached { child, input: OwnedFd::from(input).into(), relays })
}

fn on_terminal(
    mut command: Command,
    (ws_row, ws_col): (u16, u16),
    link: &File,
) -> Result<Attached> {
    let pty = openpty(&Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }, None)
        .context("the kernel needs CONFIG_UNIX98_PTYS")?;
    let child = spawn(
        command.stdin(pty.slave.try_clone()?).stdout(pty.slave.try_clone()?).stderr(pty.slave),
    )?;
    Ok(Attached {
        child,
        input: pty.master.try_clone()?.into(),
        relays: vec![relay(pty.master, link, Reply::Stdout)?],
    })
}

/// Starts a job whose streams are relayed, and gives the way to its standard input.
pub fn attach(
    job: &Job,
    terminal: Option<(u16, u16)>,
    conditions: &[Condition],
    link: &File,
) -> Result<Sender<Vec<u8>>> {
    let started = match terminal {
        Some(size) => on_terminal(command(job, conditions), size, link),
        None => on_pipes(command(job, conditions), link),
    };
    let (sender, pieces) = mpsc::channel::<Vec<u8>>();
    announce(link, move || {
        let Attached { child, mut input, relays } = started?;
        thread::spawn(move || pieces.iter().try_for_each(|piece| input.write_all(&piece)));
        let status = status_of(&child)?;
        // What the job has left running would hold its streams open.
        kill_all();
        relays.into_iter().for_each(|relay| drop(relay.join()));
        // What it has written to a shared folder through a mapping may not be there yet.
        nix::unistd::sync();
        Ok(Exit { status, stderr: String::new() })
    })?;
    Ok(sender)
}
