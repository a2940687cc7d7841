//! The init of a lab guest: it prepares the machine, then runs what the lab sends over the second
//! serial port.

mod conditions;
mod event_codes;
mod job;
mod link;
mod modules;
#[cfg(target_arch = "x86_64")]
mod nested;
mod profiler;
mod setup;
mod share;
mod transfer;

use anyhow::{Result, ensure};
use lab_link::{Condition, Notice, Reply, Request};
use link::{notify, say};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::mpsc::Sender;
use transfer::Buffer;

struct Init<'a> {
    link: &'a File,
    conditions: Vec<Condition>,
    buffer: Option<Buffer>,
    /// The standard input of an attached job.
    input: Option<Sender<Vec<u8>>>,
}

impl Init<'_> {
    fn offer(&mut self, buffer: Result<Buffer>) -> Result<()> {
        say(self.link, &Reply::Buffer(self.buffer.insert(buffer?).place_of_list()?))
    }

    fn serve(&mut self, request: Request) -> Result<()> {
        let outcome = match request {
            Request::Reserve(bytes) => self.offer(Buffer::with_room(bytes)),
            Request::Send(path) => self.offer(Buffer::of_file(&path)),
            Request::Store(files) => {
                self.buffer.take().map_or(Ok(()), |buffer| buffer.store(&files))
            }
            Request::Identify => say(self.link, &Reply::Identity(modules::identify())),
            Request::Share { folders, has_root } => share::mount_all(&folders, has_root),
            Request::NameEvents => say(self.link, &Reply::EventCodes(event_codes::all())),
            Request::Ping => return notify(self.link, &Notice::Alive),
            Request::Run(job) => return job::run(&job, &self.conditions, self.link),
            Request::Kill => {
                job::kill_all();
                return Ok(());
            }
            Request::Attach { job, terminal } => {
                self.input = Some(job::attach(&job, terminal, &self.conditions, self.link)?);
                return Ok(());
            }
            Request::Input(piece) => {
                match (piece.and_then(|piece| piece.decode()), &self.input) {
                    (Some(bytes), Some(input)) => drop(input.send(bytes)),
                    _ => self.input = None,
                }
                return Ok(());
            }
        };
        if let Err(error) = outcome {
            say(self.link, &Reply::Failed(format!("{error:#}")))?;
        }
        notify(self.link, &Notice::Ready)
    }
}

fn main() -> Result<()> {
    ensure!(
        std::process::id() == 1,
        "this is a lab guest's init; it must not run on a real machine"
    );
    setup::mount_all()?;
    setup::install_tools()?;
    let mut boot_report = modules::load_all();
    #[cfg(target_arch = "x86_64")]
    if std::fs::exists(lab_link::nested::KERNEL)? {
        setup::panic_on_warnings()?;
        return nested::host_a_guest(setup::open_link()?);
    }
    let conditions = conditions::wanted()?;
    boot_report.failed_conditions = conditions::establish_all(&conditions);
    for pmu in std::fs::read_dir(format!("/{}", host::path::PMUS)).into_iter().flatten() {
        boot_report.pmus.push(pmu?.file_name().to_string_lossy().into());
    }
    setup::panic_on_warnings()?;
    let link = &setup::open_link()?;
    say(link, &boot_report)?;
    notify(link, &Notice::Ready)?;
    let mut init = Init { link, conditions, buffer: None, input: None };
    for line in BufReader::new(link).lines() {
        init.serve(serde_json::from_str(&line?)?)?;
    }
    Ok(())
}
