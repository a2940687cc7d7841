//! Brings about a guest's conditions, and checks those that the kernel's command line was to bring
//! about.

use crate::profiler;
use anyhow::{Context, Result, ensure};
use event::Open;
use event::abi::hardware;
use event::{Attr, Errno, Target};
use host::Host;
use lab_link::Condition;
use nix::sys::resource::Resource;
use os::process;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

/// The conditions that the lab has asked for.
pub fn wanted() -> Result<Vec<Condition>> {
    let names = std::env::var(Condition::VARIABLE).unwrap_or_default();
    names
        .split(',')
        .filter(|name| !name.is_empty())
        .map(|name| name.parse().context(name.to_owned()))
        .collect()
}

/// Works and sleeps by turns, for ever. It is a thread of init, so that ending a job does not end
/// it.
fn want_half_of(cpu: usize) {
    const TURN: Duration = Duration::from_millis(2);
    affinity::pin_to(cpu).expect("the CPU is online");
    loop {
        let start = Instant::now();
        while start.elapsed() < TURN {
            workload::spin(50_000);
        }
        std::thread::sleep(TURN);
    }
}

fn establish(condition: Condition, host: &Host) -> Result<()> {
    match condition {
        Condition::Watchdog => ensure!(host.watchdog_is_on(), "the kernel has no NMI watchdog"),
        Condition::Throttled => {
            let limit = host.sample_rate_limit();
            ensure!(
                limit == Some(Condition::SAMPLE_RATE.into()),
                "the sample-rate limit is {limit:?}"
            );
        }
        Condition::Lockdown => {
            ensure!(host.is_locked_down(), "the kernel is built without lockdown")
        }
        Condition::NoInterrupt => {
            let refusal = Attr::hardware(hardware::CYCLES).period(1 << 30).open(Target::SELF).err();
            ensure!(
                refusal.is_some_and(|error| error.errno == Errno::EOPNOTSUPP),
                "the PMU still takes a sampling event"
            );
        }
        Condition::Busy => {
            for cpu in host.usable_cpus() {
                std::thread::Builder::new().spawn(move || want_half_of(cpu))?;
            }
        }
        Condition::Confined => {
            ensure!(!host.usable_cpus().contains(&0), "the kernel is built without CPU isolation")
        }
        Condition::Contended => std::mem::forget(profiler::start(host)?),
        _ => {}
    }
    Ok(())
}

/// Gives a sentence for each condition that could not be brought about.
pub fn establish_all(conditions: &[Condition]) -> Vec<String> {
    if conditions.is_empty() {
        return vec![];
    }
    let host = Host::live();
    let failure = |condition: &Condition| {
        establish(*condition, &host).err().map(|error| format!("{condition}: {error:#}"))
    };
    conditions.iter().filter_map(failure).collect()
}

/// Has a job run as the conditions demand.
pub fn apply_to_job(conditions: &[Condition], job: &mut Command) {
    const USER: u32 = 1000;
    const LOCKABLE_BYTES: u64 = 64 << 10;
    if conditions.contains(&Condition::Unprivileged) {
        process::with_limit(job.uid(USER).gid(USER), Resource::RLIMIT_MEMLOCK, LOCKABLE_BYTES);
    }
    if conditions.contains(&Condition::Preempted) {
        job.env("PMUCHECK_YIELD", "1");
    }
}
