//! A running guest.

use super::helper::{self, Helper};
use super::launch::{CONSOLE, Start};
use super::memory::Memory;
use super::setup::{Options, Setup};
use super::silence::{Next, Silence};
use crate::Scratch;
use crate::command::tail;
use anyhow::{Context, Error, Result, anyhow};
use lab_link::{BootReport, Exit, Job, MARK, Notice, Reply, Request, WRITE_MARK};
use os::kernel_log;
use os::process;
use std::cell::Cell;
use std::fs;
use std::io::Write;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

/// How a guest's kernel went down.
#[derive(Clone, Debug)]
pub struct Loss {
    /// For a kernel that only fell silent, how long the lab waited.
    pub hung_for: Option<Duration>,
    /// Its first splat, or else the end of its console.
    pub excerpt: String,
    /// What the kernel lacks, if its console shows that.
    pub cause: Option<String>,
}

impl std::fmt::Display for Loss {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let what = self.hung_for.map_or("crashed".into(), |time| format!("hung for {time:?}"));
        if self.excerpt.is_empty() {
            write!(f, "{what}, and printed nothing")
        } else {
            write!(f, "{what}; its console:\n{}", self.excerpt)
        }
    }
}

/// Why a guest gave no answer.
#[derive(Debug)]
pub enum Lost {
    /// Its kernel panicked or hung. Another boot may go better.
    Kernel(Loss),
    /// QEMU or a model failed, or the user interrupted.
    Lab(Error),
}

impl Lost {
    /// The error for a guest that was lost before it could run jobs.
    pub(crate) fn while_booting(self) -> Error {
        match self {
            Self::Kernel(what) => match &what.cause {
                Some(cause) => {
                    anyhow!("the kernel never reached init, probably because {cause}. It {what}")
                }
                None => anyhow!("the kernel never reached init: it {what}"),
            },
            Self::Lab(error) => error,
        }
    }
}

impl From<Lost> for Error {
    fn from(lost: Lost) -> Self {
        match lost {
            Lost::Kernel(what) => anyhow!("the guest {what}"),
            Lost::Lab(error) => error,
        }
    }
}

/// A booted guest. It must stay on the thread that booted it, whose end kills QEMU.
#[derive(Debug)]
pub struct Guest {
    pub(super) qemu: Helper,
    uncore: Option<Helper>,
    lines: Receiver<String>,
    /// How long it may stay silent.
    pub(crate) timeout: Duration,
    /// How long its job may be silent while its init still answers. Whoever reads the job's output
    /// may change it.
    pub(crate) patience: Rc<Cell<Duration>>,
    setup: Setup,
    /// If its kernel has no second serial port, it can start again with the link on the first.
    may_move_its_link: bool,
    pub(super) memory: Option<Memory>,
    /// For a guest from a snapshot: what its init reported, and its console until then.
    pub(super) restored: Option<(BootReport, String)>,
    /// The start of a line of the guest's, into which one of the plugin's has come.
    unfinished: String,
    pub(crate) scratch: Scratch,
}

impl Guest {
    pub(super) fn launch(setup: &Setup, start: Start) -> Result<Self> {
        let scratch = Scratch::new()?;
        let timeout = setup.options.timeout.unwrap_or(Options::TIMEOUT);
        let ((output, lines), mut uncore) = (helper::output()?, None);
        if let Some(command) = setup.uncore_command()? {
            let model =
                Helper::spawn(command, scratch.path(), "uncore-model", output.try_clone()?)?;
            let ready = lines.recv_timeout(timeout);
            ready.map_err(|_| anyhow!("the uncore model did not start\n{}", model.complaints()))?;
            uncore = Some(model);
        }
        let moves_files = start != Start::Cold || setup.has_tools() || setup.options.moves_files;
        let memory = moves_files
            .then(|| Memory::new(setup.machine.board.memory_start, setup.memory_mib()))
            .transpose()?;
        let mut command = setup.qemu_command(scratch.path(), start)?;
        memory.iter().for_each(|memory| memory.give_to(&mut command));
        let qemu = Helper::spawn(command, scratch.path(), "QEMU", output)?;
        Ok(Self {
            lines,
            qemu,
            uncore,
            timeout,
            patience: Rc::default(),
            setup: setup.clone(),
            may_move_its_link: start == Start::Cold
                && !setup.options.has_one_port
                && !setup.options.gdb
                && !setup.machine.nested
                && setup.machine.arch().table().early_console.is_some(),
            memory,
            restored: None,
            unfinished: String::new(),
            scratch,
        })
    }

    /// Another handle on the line to the guest.
    pub(crate) fn link(&self) -> Result<fs::File> {
        Ok(self
            .qemu
            .child
            .stdin
            .as_ref()
            .context("the link is closed")?
            .as_fd()
            .try_clone_to_owned()?
            .into())
    }

    /// Waits until the guest can run jobs, and gives what its init found.
    pub fn await_init(&mut self) -> Result<BootReport> {
        self.boot().map_err(Lost::while_booting)
    }

    /// Waits until the guest can run jobs, and gives what its init found.
    pub(crate) fn boot(&mut self) -> Result<BootReport, Lost> {
        if let Some((report, _)) = &self.restored {
            return Ok(report.clone());
        }
        let mut report = None;
        // What init says of a missing port comes over whichever the kernel has made its console.
        let mut has_no_link = false;
        let mut take = |line: &str| {
            has_no_link |= line.contains(lab_link::NO_LINK);
            report = serde_json::from_str(line).ok();
        };
        let ready = self.next_notice(&mut take, &mut || false);
        has_no_link |= ready.is_err() && self.console().contains(lab_link::NO_LINK);
        if has_no_link && self.may_move_its_link {
            let mut setup = self.setup.clone();
            setup.options.has_one_port = true;
            *self = Self::launch(&setup, Start::Cold).map_err(Lost::Lab)?;
            return self.boot();
        }
        ready?;
        let report: BootReport =
            report.ok_or_else(|| Lost::Lab(anyhow!("the guest's init gave no report")))?;
        self.prove_identity()?;
        match report.failed_conditions.first() {
            Some(failure) => {
                Err(Lost::Lab(anyhow!("the guest cannot have the condition {failure}")))
            }
            None => Ok(report),
        }
    }

    pub(super) fn prove_identity(&mut self) -> Result<(), Lost> {
        let mut reply = None;
        self.send(&Request::Identify);
        self.next_notice(&mut |line| reply = serde_json::from_str(line).ok(), &mut || false)?;
        let Some(Reply::Identity(identity)) = reply else {
            return Err(Lost::Lab(anyhow!("the guest did not say which kernel it has")));
        };
        self.setup.check_identity(&identity).map_err(Lost::Lab)
    }

    /// All that the kernel has printed.
    pub fn console(&self) -> String {
        let before_the_snapshot =
            self.restored.as_ref().map(|(_, console)| console.clone()).unwrap_or_default();
        before_the_snapshot
            + &String::from_utf8_lossy(
                &fs::read(self.scratch.path().join(CONSOLE)).unwrap_or_default(),
            )
    }

    fn kernel_lost(&self, hung_for: Option<Duration>) -> Lost {
        const LINES: usize = 40;
        let console = self.console();
        // The first splat is the cause; the panic's own trace may fill the rest.
        let first = kernel_log::splats(&console).into_iter().next();
        let excerpt = first.map_or_else(|| tail(&console, LINES), |splat| splat.text);
        let cause = crate::kernel::cause_in(
            &console,
            self.setup.machine.arch(),
            &self.setup.options.append,
        );
        Lost::Kernel(Loss { hung_for, excerpt, cause })
    }

    fn check_model(&mut self) -> Result<(), Lost> {
        let Some(uncore) = &mut self.uncore else { return Ok(()) };
        match uncore.child.try_wait() {
            Ok(Some(status)) => {
                Err(Lost::Lab(anyhow!("the uncore model died ({status})\n{}", uncore.complaints())))
            }
            _ => Ok(()),
        }
    }

    /// QEMU has closed the link. It exits cleanly when the guest resets, as a panic makes it do.
    fn explain_exit(&mut self) -> Lost {
        let (status, complaints) = (self.qemu.child.wait(), self.qemu.complaints());
        match (self.check_model(), status) {
            (Err(lost), _) => lost,
            (_, Err(error)) => Lost::Lab(error.into()),
            (_, Ok(status))
                if status.success() && !complaints.contains("terminating on signal") =>
            {
                self.kernel_lost(None)
            }
            (_, Ok(status)) => Lost::Lab(anyhow!("QEMU died ({status})\n{complaints}")),
        }
    }

    pub(crate) fn send(&mut self, request: &Request) {
        // If QEMU has gone, the next wait finds out why.
        if let (Some(link), Ok(line)) = (&mut self.qemu.child.stdin, serde_json::to_string(request))
        {
            let _ = link.write_all((line + "\n").as_bytes());
        }
    }

    pub(crate) fn next_notice(
        &mut self,
        output: &mut dyn FnMut(&str),
        should_kill: &mut dyn FnMut() -> bool,
    ) -> Result<Notice, Lost> {
        const POLL_INTERVAL: Duration = Duration::from_millis(50);
        let (mut silence, mut is_killed) = (Silence::default(), false);
        loop {
            let received = self.lines.recv_timeout(POLL_INTERVAL);
            if process::interrupt::received().is_some() {
                return Err(Lost::Lab(anyhow!("interrupted")));
            }
            // What a guest says after its model has died is not to be trusted.
            self.check_model()?;
            match received {
                Ok(line) => match self.take_line(line, output)? {
                    None => silence = Silence::default(),
                    Some(Notice::Alive) => silence.init_answered(),
                    Some(notice) => return Ok(notice),
                },
                Err(RecvTimeoutError::Disconnected) => return Err(self.explain_exit()),
                // The uncore's server keeps the pipe open when QEMU has gone.
                Err(_) if matches!(self.qemu.child.try_wait(), Ok(Some(_))) => {
                    return Err(self.explain_exit());
                }
                Err(RecvTimeoutError::Timeout) => {
                    match silence.extend(POLL_INTERVAL, self.timeout, self.patience.get()) {
                        Next::Wait => {}
                        Next::Ping => self.send(&Request::Ping),
                        Next::GiveUp => return Err(self.kernel_lost(Some(self.timeout))),
                    }
                }
            }
            if should_kill() && !is_killed {
                is_killed = true;
                self.send(&Request::Kill);
            }
        }
    }

    /// Passes on what a line has of the job's output and of the plugin's, and gives init's notice
    /// if it has one.
    fn take_line(
        &mut self,
        line: String,
        output: &mut dyn FnMut(&str),
    ) -> Result<Option<Notice>, Lost> {
        if let Some(mark) = line.find(WRITE_MARK) {
            self.unfinished += &line[..mark];
            output(&line[mark..]);
            return Ok(None);
        }
        let line = std::mem::take(&mut self.unfinished) + &line;
        let Some((unfinished, notice)) = line.split_once(MARK) else {
            output(&line);
            return Ok(None);
        };
        if !unfinished.is_empty() {
            output(unfinished);
        }
        serde_json::from_str(notice)
            .map_err(|error| Lost::Lab(anyhow!("the guest said {notice:?}: {error}")))
    }

    /// Whether the timeout was chosen for this run, so that no job may be silent for longer.
    pub(crate) fn has_own_timeout(&self) -> bool {
        self.setup.options.timeout.is_some()
    }

    /// Runs a job, and passes each line that it prints to `output`. The job is killed once
    /// `should_kill` says so.
    pub fn run(
        &mut self,
        job: Job,
        mut output: impl FnMut(&str),
        mut should_kill: impl FnMut() -> bool,
    ) -> Result<Exit, Lost> {
        self.send(&Request::Run(job));
        match self.next_notice(&mut output, &mut should_kill)? {
            Notice::Exited(exit) => Ok(exit),
            Notice::Ready | Notice::Alive => Err(self.kernel_lost(None)),
        }
    }
}
