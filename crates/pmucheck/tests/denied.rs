//! No false green: with `perf_event_open` denied, no row may see what it expects, whatever the
//! errno.
//!
//! It reads no file of the project, so it also runs in a lab guest, where the hardware rows'
//! requirements are met.

use harness::prelude::Errno::{self, *};
use harness::{Case, Observation, Sight, Traits, Uses};
use host::{Access, Host};
use libtest_mimic::{Arguments, Failed, Trial};
use os::process::privilege::deny_perf_event_open;
use std::process::ExitCode;

const ERRNOS: [Errno; 7] = [EINVAL, EACCES, EPERM, ENOSYS, ENOENT, EOPNOTSUPP, E2BIG];

/// The variable that names a suite which another guest has already tried.
const LEFT_OUT: &str = "PMUCHECK_SUITE_LEFT_OUT";

fn opens_events(case: &Case) -> bool {
    // KVM makes its events inside the kernel, where no filter of system calls reaches.
    !Traits::of(case.suite).is_kvm_host && !matches!(case.uses, Uses::NoEvent | Uses::Registers)
}

/// Whether the filter can be installed and does answer, so that red rows are red because of it.
fn check_filter(errno: Errno) -> Result<(), Failed> {
    const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);
    let probe = || match deny_perf_event_open(errno)
        .map(|()| Host::live().probes.access[&Access::OwnTask])
    {
        Ok(answer) if answer == errno as i32 => Observation::new(Sight::Expected, ""),
        other => Observation::new(Sight::Wrong, format!("{other:?}")),
    };
    match Observation::isolated(TIMEOUT, probe) {
        Observation { sight: Sight::Expected, .. } => Ok(()),
        other => Err(format!("the seccomp filter does not work here: {other:?}").into()),
    }
}

fn no_row_passes(host: &Host, errno: Errno) -> Result<(), Failed> {
    check_filter(errno)?;
    let mut cases = harness::cases(host);
    let left_out = std::env::var(LEFT_OUT).unwrap_or_default();
    cases.retain(|case| case.suite != left_out && opens_events(case) && case.gate(host).is_ok());
    if cases.is_empty() {
        return Err("perf events are allowed here, yet no row's requirements are met".into());
    }
    let green = cases.iter().filter_map(|case| {
        let observation = Observation::isolated(case.deadline, || {
            deny_perf_event_open(errno).expect("the filter was installed a moment ago");
            case.observe_here()
        });
        (observation.sight == Sight::Expected).then(|| format!("{}: {observation:?}", case.id))
    });
    let green: Vec<String> = green.collect();
    println!("{} rows tried under {errno:?}", cases.len());
    if green.is_empty() {
        Ok(())
    } else {
        Err(format!("these pass under {errno:?}:\n{}", green.join("\n")).into())
    }
}

fn main() -> ExitCode {
    suites::link();
    // The snapshot comes before any filter, or every row would merely be skipped.
    let host = Host::live().install();
    let trials = ERRNOS.map(|errno| {
        Trial::test(format!("no_row_passes_under_{errno:?}").to_lowercase(), move || {
            no_row_passes(host, errno)
        })
        .with_ignored_flag(host.allows(Access::OwnTask).is_err())
    });
    // Rows are forked, which wants a process with one thread.
    libtest_mimic::run(
        &Arguments { test_threads: Some(1), ..Arguments::from_args() },
        trials.into(),
    )
    .exit_code()
}
