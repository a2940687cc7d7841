//! nextest on the host, with every test process in one guest.
//!
//! Cargo's target runner is set to a stand-in program, which hands its command line to the process
//! that owns the guest. That covers listing as well, so rows are skipped by the guest's PMUs and
//! not the host's.

use crate::{Checkout, build, cargo};
use anyhow::{Context, Result, bail, ensure};
use lab::{ALL_MACHINES, Guest, Lost, Request, Setup, Usage};
use lab_link::{BootReport, Exit, Job, MARK};
use os::kernel_log;
use os::process;
use report::Status;
use report::file::print;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// Where a program of the host is in the guest. At its own path, the guest's /tmp could be mounted
/// over it.
fn in_guest(program: &Path) -> PathBuf {
    Path::new("/host").join(program.strip_prefix("/").unwrap_or(program))
}

/// The target runner: stands in for one process in the guest.
pub fn stand_in(socket: &Path, program: &Path, arguments: Vec<String>) -> Result<u8> {
    let is_for_the_guest = |name: &str| {
        name == "NEXTEST" || name.starts_with("PMUCHECK_") || name.starts_with("PROPTEST_")
    };
    let ours = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let always_in_the_lab = ("PMUCHECK_ALLOW_MSR_WRITES".to_owned(), "1".to_owned());
    let environment = [always_in_the_lab]
        .into_iter()
        .chain(ours.filter(|(name, _)| is_for_the_guest(name)))
        .collect();
    let program = in_guest(program).to_string_lossy().into_owned();
    let mut owner = UnixStream::connect(socket).context("the guest has gone")?;
    writeln!(
        owner,
        "{}",
        serde_json::to_string(&Job { program, arguments, environment, directory: None })?
    )?;
    for line in BufReader::new(owner).lines() {
        let line = line?;
        if let Some(exit) = line.strip_prefix(MARK) {
            let exit: Exit = serde_json::from_str(exit)?;
            let _ = std::io::stderr().write_all(exit.stderr.as_bytes());
            return Ok(exit.status);
        }
        print(&(line + "\n"))?;
    }
    bail!("the guest has gone")
}

fn boot(setup: &Setup) -> Result<(Guest, BootReport)> {
    report::note!("lab: {} starts", setup.name());
    let mut guest = Guest::start(setup)?;
    let report = guest.await_init()?;
    Ok((guest, report))
}

/// Runs one stand-in's job. If it takes the kernel down, it fails, and the next job gets a new
/// guest.
fn serve(client: &UnixStream, guest: &mut Guest, setup: &Setup) -> Result<()> {
    let mut request = String::new();
    // A stand-in that nextest has killed needs no answer, here or below.
    let Some(job) = BufReader::new(client)
        .read_line(&mut request)
        .ok()
        .and_then(|_| serde_json::from_str(&request).ok())
    else {
        return Ok(());
    };
    client.set_read_timeout(Some(Duration::from_micros(1)))?;
    let send = |line: &str| drop(writeln!(&*client, "{line}"));
    let has_left = || (&*client).read(&mut [0]).is_ok();
    let exit = match guest.run(job, send, has_left) {
        Ok(exit) => exit,
        Err(Lost::Lab(error)) => return Err(error),
        Err(Lost::Kernel(what)) => {
            *guest = boot(setup)?.0;
            Exit { status: Status::Failure as u8, stderr: format!("the guest's kernel {what}\n") }
        }
    };
    send(&format!("{MARK}{}", serde_json::to_string(&exit)?));
    Ok(())
}

fn nextest_run(setup: &Setup, own: &[&str], users: &[String]) -> Result<Command> {
    let mut cargo = cargo();
    build::for_guest(
        cargo.args(["nextest", "run", "--cargo-profile=guest"]),
        setup.machine.arch(),
    )?
    .args(own)
    .args(users);
    Ok(cargo)
}

fn runner_setting(setup: &Setup, words: &[&Path]) -> Result<String> {
    // A JSON array of strings is a TOML one too.
    Ok(format!(
        "--config=target.{}.runner={}",
        setup.machine.arch().target(),
        serde_json::to_string(words)?
    ))
}

/// The user's arguments, less those that nextest refuses beside `--no-run`.
fn for_building(arguments: &[String]) -> Vec<String> {
    const REFUSED: [&str; 5] = ["--fail-fast", "--ff", "--no-fail-fast", "--nff", "--max-fail"];
    let mut kept = vec![];
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        if word == "--max-fail" {
            words.next();
        } else if !REFUSED.iter().any(|flag| word.split('=').next() == Some(flag)) {
            kept.push(word.clone());
        }
    }
    kept
}

/// Builds the test programs, which the guest needs before it boots.
fn test_programs(setup: &Setup, users: &[String]) -> Result<Vec<PathBuf>> {
    // Even with --no-run, nextest has each program list its tests, and the host may be unable to
    // execute it.
    let runs_nothing = runner_setting(setup, &[Path::new("true")])?;
    let own = ["--no-run", "--cargo-message-format=json-render-diagnostics", &runs_nothing];
    let artifacts = build::artifacts(&mut nextest_run(setup, &own, &for_building(users))?)?;
    Ok(artifacts.into_iter().filter_map(|artifact| Some(artifact.executable?.into())).collect())
}

/// Runs `cargo nextest run` with `arguments`, and gives its exit status.
///
/// `stand_in_command` starts a program that calls [`stand_in`] with the words that follow.
pub fn run(guests: &Request, arguments: &[String], stand_in_command: &[&Path]) -> Result<u8> {
    let is_one_guest =
        matches!(&guests.machines[..], [name] if name != ALL_MACHINES) && guests.kernels.len() <= 1;
    ensure!(
        is_one_guest,
        Usage("nextest runs in one guest: name one --machine, and at most one --kernel".into())
    );
    let mut setup = guests.prepare(&Checkout::Working)?.pop().context("no guest")?;
    let programs = test_programs(&setup, arguments)?.into_iter();
    setup.files.extend(programs.map(|program| (in_guest(&program), program)));

    process::interrupt::catch()?;
    let (mut guest, booted) = boot(&setup)?;
    let missing_pmu =
        setup.missing_pmus(&booted.pmus).into_iter().next().map(|record| record.detail);
    let warning = kernel_log::splats(&guest.console())
        .first()
        .map(|first| format!("before any test ran, {first}"));
    if let Some(failure) = warning.or(missing_pmu) {
        report::note!("error: {failure}");
        return Ok(Status::Failure as u8);
    }
    let directory = lab::Scratch::new()?;
    let socket = directory.path().join("guest");
    let listener = UnixListener::bind(&socket)?;
    listener.set_nonblocking(true)?;
    let runner = runner_setting(&setup, &[stand_in_command, &[&socket]].concat())?;
    let mut command = nextest_run(&setup, &[&runner], arguments)?;
    // The guest runs one job at a time, and waiting for it would count against a test's time.
    let mut nextest = process::die_with_parent(command.env("NEXTEST_TEST_THREADS", "1")).spawn()?;
    loop {
        match (listener.accept(), nextest.try_wait()?) {
            (_, Some(status)) => {
                return Ok(status.code().map_or(Status::Failure as u8, |code| code as u8));
            }
            (Ok((client, _)), None) => serve(&client, &mut guest, &setup)?,
            (Err(error), None) if error.kind() == ErrorKind::WouldBlock => {
                std::thread::sleep(Duration::from_millis(2))
            }
            (Err(error), None) => return Err(error.into()),
        }
    }
}
