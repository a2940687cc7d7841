//! Tracepoints and their filters.

use crate::support::extensions::{TRAPS, sigtrap};
use crate::support::privilege::*;
use crate::support::rig::*;
use crate::support::worker::Worker;
use harness::Warning;
use harness::prelude::*;
use nix::unistd::{Pid, getpgid};
use ring::Ring;
use std::ffi::CStr;
use std::io::Write;

const GETPGID: &str = "syscalls/sys_enter_getpgid";
const WAKEUP: &str = "sched/sched_waking";

/// Asks for the process groups of the processes 1 to 5, which need not exist.
fn call_five_times() -> Result<()> {
    (1..=5).for_each(|pid| _ = getpgid(Some(Pid::from_raw(pid))));
    Ok(())
}

/// A tracepoint counts the hits that pass its filter, in its task or in a child that inherits it.
#[pmu_case(has_tracepoint(GETPGID))]
#[test_case(None, false => 5; "no filter")]
#[test_case(Some(c"pid > 2"), false => 3; "filter")]
#[test_case(Some(c"pid == 1 || pid == 5"), true => 2; "filter in a child")]
fn tracepoint_count(filter: Option<&'static CStr>, in_child: bool) -> Result<u64> {
    let (_not_inherited, event) =
        (dummy().open(Target::SELF)?, tracepoint(GETPGID)?.with(flag::INHERIT).open(Target::SELF)?);
    filter.map(|filter| event.set_filter(filter)).transpose()?;
    event.during(|| {
        if in_child { Worker::start(|_| call_five_times())?.ask(0) } else { call_five_times() }
    })??;
    call_five_times()?;
    Ok(event.count()?)
}

/// A raw sample has the tracepoint's fields where its format file says. The result is the arguments
/// that were sampled.
#[pmu_case(has_tracepoint(GETPGID))]
#[test_case(1 => vec![1, 2, 3, 4, 5])]
#[test_case(2 => vec![2, 4].since("tracepoint-first-sample", vec![1, 1, 2, 4]))]
fn tracepoint_samples(period: u64) -> Result<Vec<u64>> {
    let event = tracepoint(GETPGID)?.period(period).sample(sample::RAW).open(Target::SELF)?;
    let (mut ring, at) = (Ring::map(&event)?, field_offset(GETPGID, "pid")?);
    event.during(call_five_times)??;
    let argument = |sample: ring::Sample| {
        let raw = sample.raw.unwrap_or_default();
        Ok(event::Cursor(raw.get(at..).unwrap_or_default()).u64()?)
    };
    ring.samples()?.into_iter().map(argument).collect()
}

/// A filter must parse, names the tracepoint's own fields, and is set only once.
#[pmu_case(has_tracepoint(GETPGID))]
#[test_case(&[c"pid >"] => Refused(EINVAL); "no operand")]
#[test_case(&[c"no_such_field == 1"] => Refused(EINVAL); "unknown field")]
#[test_case(&[c"pid > 1", c"pid > 2"] => Refused(EEXIST); "twice")]
fn invalid_filter(filters: &'static [&'static CStr]) -> Result<Answer> {
    let (twin, event) =
        (tracepoint(GETPGID)?.open(Target::SELF)?, tracepoint(GETPGID)?.open(Target::SELF)?);
    Answer::beside(twin.set_filter(c"pid > 1"), || {
        filters.iter().try_for_each(|filter| event.set_filter(filter))
    })
}

/// An event that is no tracepoint, and traces no addresses, takes no filter.
#[pmu_case(own_task)]
#[test_case(=> Refused(EINVAL))]
fn filter_on_software_event() -> Result<Answer> {
    Ok(Answer::of(dummy().open(Target::SELF)?.set_filter(c"pid > 1")))
}

/// The raw data of a tracepoint that tells of other tasks is for privileged users, except at level
/// -1.
#[pmu_case(has_tracepoint(WAKEUP), paranoid(level), may_keep_only(ANYONE))]
#[test_case(0 => Refused(EPERM))]
#[test_case(-1 => Accepted)]
fn raw_tracepoint_access(level: i32) -> Result<Answer> {
    let counting = tracepoint(WAKEUP)?;
    answer_to(level, ANYONE, || {
        open_beside(counting, counting.period(1).sample(sample::RAW), Target::SELF)
    })
}

/// A task's event counts the wake-ups that others give it. With `sigtrap` it does not, as the trap
/// would hit the waker.
#[pmu_case(has_tracepoint(WAKEUP), first_pid_namespace)]
#[whether("the wake-up is counted")]
#[test_case(0 => true; "counted")]
#[test_case(TRAPS => false.since("sigtrap-other-task", Warning("perf_sigtrap")).needs(sigtrap).needs(disposable); "with sigtrap")]
fn tracepoint_of_woken_task(flags: u64) -> Result<bool> {
    let cpu = pin()?;
    let mut worker = Worker::start(|_| Ok(()))?;
    let event = tracepoint(WAKEUP)?
        .period(1)
        .with(flags)
        .open(Target { pid: worker.pid(), cpu: cpu as i32 })?;
    event.set_filter(&std::ffi::CString::new(format!("pid == {}", worker.pid()))?)?;
    event.enable(Scope::One)?;
    for _ in 0..3 {
        // This lets the child fall asleep.
        leave_the_cpu()?;
        worker.ask(0)?;
    }
    Ok(event.count()? > 0)
}

const SYNTHETIC_EVENTS: &str = "sys/kernel/tracing/synthetic_events";

fn synthetic_events(host: &Host) -> Gate {
    disposable(host)?;
    root(host)?;
    has_tracepoint(host, GETPGID)?;
    let trigger = format!("sys/kernel/tracing/events/{GETPGID}/hist");
    require(
        host.read(SYNTHETIC_EVENTS).is_some() && host.path(&trigger).exists(),
        "the kernel has no synthetic trace events",
        "build it with CONFIG_HIST_TRIGGERS",
    )
}

/// A command to a file of tracefs, which is taken back when this is dropped.
struct Command(std::fs::File, &'static str);

impl Command {
    fn give(file: &str, command: &'static str) -> Result<Self> {
        let mut file = std::fs::File::options().append(true).open(host::current().path(file))?;
        file.write_all(format!("{command}\n").as_bytes()).context(command)?;
        Ok(Self(file, command))
    }
}

impl Drop for Command {
    fn drop(&mut self) {
        let _ = self.0.write_all(format!("!{}\n", self.1).as_bytes());
    }
}

/// A synthetic trace event is either counted like any other, or refused with ENODEV.
#[pmu_case(synthetic_events)]
#[test_case(=> Holds.since("synthetic-event", Warning("tracepoint_add_func")))]
fn synthetic_event() -> Result<Holds> {
    const TRIGGER: &str = "hist:keys=common_pid:who=common_pid:onmatch(syscalls.sys_enter_getpgid).trace(pmucheck,$who)";
    let _defined = Command::give(SYNTHETIC_EVENTS, "pmucheck pid_t caller")?;
    let _fired = Command::give(&format!("sys/kernel/tracing/events/{GETPGID}/trigger"), TRIGGER)?;
    match tracepoint("synthetic/pmucheck")?.open(Target::SELF) {
        Ok(event) => {
            event.during(call_five_times)??;
            ensure!(event.count()? == 5, "five calls were counted as {}", event.count()?);
        }
        Err(error) => ensure!(error.errno == ENODEV, error),
    }
    Ok(Holds)
}
