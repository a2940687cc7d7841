//! One program, or one shell, in one guest.

use super::files::{Files, WORKING_DIRECTORY, route};
use super::{debugger, streams, uncounted};
use crate::guest::share;
use crate::{Guest, Request, Setup, Supply, Usage};
use anyhow::{Context, Result, bail, ensure};
use lab_link::{Job, OWN_PROGRAMS};
use os::process;
use report::file::Output;
use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The machine when none is named.
const MACHINE: &str = "zen4";

/// What to run, and with which files.
#[derive(Clone, Debug, Default)]
pub struct Session {
    /// The guest. It must come to exactly one.
    pub guest: Request,
    /// Files and folders to bring along, as `HOST[:GUEST]`.
    pub files: Vec<String>,
    /// Files to bring back, as `GUEST[:HOST]`.
    pub results: Vec<String>,
    /// Folders that the guest sees at their own paths, and may write to.
    pub shares: Vec<PathBuf>,
    /// A program and its arguments, or nothing for a shell. A program with a slash is a file of the
    /// host.
    pub command: Vec<String>,
}

impl Session {
    fn setup(&self, supply: &dyn Supply) -> Result<Setup> {
        let mut request = self.guest.clone();
        request.options.tools = true;
        for folder in &self.shares {
            request.options.shares.push(share::folder(folder)?);
            crate::machine::want_modules_for_shares();
            // QEMU cannot restore a guest that has such devices into one that was saved without.
            request.options.snapshots = false;
        }
        request.options.shares.sort();
        if request.machines.is_empty() {
            request.machines.push(MACHINE.into());
        }
        match <[Setup; 1]>::try_from(request.prepare(supply)?) {
            Ok([setup]) => Ok(setup),
            Err(_) => {
                bail!(Usage("a program runs in one guest: name one machine and one kernel".into()))
            }
        }
    }

    fn job(&self, setup: &Setup, has_terminal: bool) -> Result<(Job, Files)> {
        let mut files = Files { has_libraries: setup.has_the_hosts_root(), ..Files::default() };
        let shared = |path: &Path| {
            let path = path.canonicalize().ok()?;
            let is_shared = setup.options.shares.iter().any(|folder| path.starts_with(folder));
            is_shared.then(|| path.to_string_lossy().into_owned())
        };
        for (on_host, in_guest) in self.files.iter().map(|text| route(text)) {
            files.add(&on_host, &in_guest, setup.kernel.arch)?;
        }
        let mut words = match self.command.is_empty() {
            // Job control needs a session that owns the terminal.
            true if has_terminal => ["setsid", "-c", "sh"].map(String::from).into(),
            true => vec!["sh".into()],
            false => self.command.clone(),
        };
        let mut program = words.remove(0);
        if let Some(path) = shared(program.as_ref()).filter(|_| program.contains('/')) {
            program = path;
        } else if let Some(name) = Path::new(&program).file_name().filter(|_| program.contains('/'))
        {
            let in_guest = Path::new(WORKING_DIRECTORY).join(name);
            files.add(program.as_ref(), &in_guest, setup.kernel.arch)?;
            program = in_guest.to_string_lossy().into_owned();
        }
        let mut environment = BTreeMap::from([
            ("PATH".to_owned(), "/bin".to_owned()),
            ("HOME".into(), WORKING_DIRECTORY.into()),
            ("TERM".into(), env::var("TERM").unwrap_or("dumb".into())),
            ("PS1".into(), format!("{} \\w \\$ ", setup.name())),
            ("LD_LIBRARY_PATH".into(), files.library_path.join(":")),
        ]);
        if !setup.options.shares.is_empty() {
            // Cargo tells a test of its package in this way.
            let own = env::vars_os().map(|(name, value)| (name.into_string(), value.into_string()));
            environment.extend(own.filter_map(|(name, value)| name.ok().zip(value.ok())));
            let hosts = format!("{}:{OWN_PROGRAMS}", env::var("PATH").unwrap_or("/usr/bin".into()));
            let path = if setup.has_the_hosts_root() { hosts } else { "/bin".into() };
            environment.extend([("PATH".into(), path), ("TMPDIR".into(), "/tmp".into())]);
        }
        let (environment, directory) = (Vec::from_iter(environment), shared(".".as_ref()));
        Ok((Job { program, arguments: words, environment, directory }, files))
    }

    /// Runs the program, and gives its status.
    pub fn run(&self, supply: &dyn Supply) -> Result<u8> {
        process::interrupt::catch()?;
        let terminal = self.command.is_empty().then(streams::terminal_size).flatten();
        let mut results = Vec::new();
        for (in_guest, on_host) in self.results.iter().map(|text| route(text)) {
            let output = Output::create(&on_host)
                .map_err(|error| Usage(format!("cannot write {}: {error}", on_host.display())))?;
            results.push((Path::new(WORKING_DIRECTORY).join(in_guest), output));
        }
        let mut setup = self.setup(supply)?;
        let (job, mut files) = self.job(&setup, terminal.is_some())?;
        // The lab cannot find a nested guest's memory, so files go in with its initramfs, and none
        // comes back.
        if setup.machine.nested {
            ensure!(
                results.is_empty() && self.shares.is_empty(),
                Usage(format!("--get and --share do not work on {}", setup.machine.name))
            );
            setup.files.append(&mut files.files);
        }

        let mut guest = Guest::start(&setup)?;
        if setup.options.gdb {
            let command = debugger::command(&setup, guest.scratch.path())?;
            report::note!(
                "lab: the guest waits for a debugger. In another terminal, run:\n\n    {command}\n"
            );
            guest.timeout = Duration::MAX;
        }
        guest.await_init()?;
        if !setup.options.shares.is_empty() {
            let (folders, has_root) = (setup.options.shares.clone(), setup.has_the_hosts_root());
            guest.ask(&lab_link::Request::Share { folders, has_root })?;
        }
        if !files.files.is_empty() {
            guest.push(&files.files)?;
        }
        // Unless the user has set a limit, a program may be silent for as long as its kernel lives.
        if !guest.has_own_timeout() || self.command.is_empty() {
            guest.patience.set(std::time::Duration::MAX);
        }
        let status = streams::attach(&mut guest, job, terminal)?;
        for (in_guest, output) in results {
            match guest.pull(&in_guest.to_string_lossy()) {
                Ok(contents) => {
                    output.write(&contents).context("cannot write a file from the guest")?
                }
                // That a program which failed has left no file is no failure of the lab's.
                Err(error) if status != 0 => report::note!("lab: {error:#}"),
                Err(error) => return Err(error),
            }
        }
        uncounted::tell(&mut guest)?;
        Ok(status)
    }
}
