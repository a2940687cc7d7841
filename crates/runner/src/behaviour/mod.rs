//! Takes the facts of a kernel's behaviour, for the lab to compare with another kernel's.

mod answers;
mod events;
mod files;
mod programming;
mod send;

use anyhow::Result;
use harness::prelude::*;
use programs::Bench;
use programs::generate::{self, Theme};
use report::Progress;
use report::behaviour::{Subject, Topic};
use send::Send;

/// So many programs of each theme are compared.
const PROGRAMS: u64 = 16;

fn programs(host: &Host, send: Send) -> Result<()> {
    // Where a task is preempted depends on the kernel's speed, and some defects depend on that.
    os::process::scheduling::run_ahead_of_others()?;
    for (name, theme) in Theme::ALL {
        let bench = Bench::new(theme.resources())?;
        for seed in
            (0..PROGRAMS).filter(|_| theme.always.iter().all(|it| it.is_on(bench.machine())))
        {
            let program =
                generate::program(bench.machine(), theme, host.lab.as_deref().unwrap_or(""), seed);
            // Kernels with other features get other programs, which are then not compared.
            let checksum = program
                .to_string()
                .bytes()
                .fold(0u16, |sum, byte| sum.rotate_left(3) ^ u16::from(byte));
            let name = format!("program {seed} of {} ({checksum:04x})", name.to_lowercase());
            // What follows a difference in one program most likely follows from it.
            let subject = Subject { topic: Topic::Programs, event: Some(name.clone()), name };
            send(&Progress::Facts(subject, bench.observe(&program)?))?;
        }
    }
    Ok(())
}

/// Sends every fact. The machine must be the lab's.
pub fn take(host: &Host, send: Send) -> Result<()> {
    pin()?;
    files::take(host, send)?;
    // The kernel sets much up for its first event and takes it down after its last, which is slow.
    let first = [Attr::software(software::DUMMY), host.generic_event(hardware::CYCLES)];
    // These are on a task that sleeps, since a switch to it writes to the PMU.
    const KTHREADD: i32 = 2;
    let _kept_open = first.map(|attr| attr.with(flag::DISABLED).open(Target::task(KTHREADD)));
    let events = events::all(host);
    answers::take(&events, send)?;
    programming::take(&events, send)?;
    programs(host, send)
}
