//! The life of one task of a program.

use crate::board::{self, CONDUCTOR, atomic, call, get, on_board};
use crate::calls::{self, deny, nanoseconds};
use crate::{Detail, Meters, Outcome, rings, signals};
use nix::errno::Errno;
use nix::sys::resource::{UsageWho, getrusage};
use nix::time::ClockId;
use nix::unistd::{ForkResult, fork, getpid, gettid};
use std::ffi::{CStr, c_void};
use std::io::Write;
use std::sync::atomic::Ordering::SeqCst;
use steps::{Action, FRESH_PAGES, TaskName};

/// Tells a program that it is a task which has made an exec, and gives it the board's descriptor.
const VARIABLE: &CStr = c"PMUCHECK_BOARD";

fn meters() -> Meters {
    let mut meters = Meters {
        wall: nanoseconds(ClockId::CLOCK_MONOTONIC_RAW),
        cpu: nanoseconds(ClockId::CLOCK_THREAD_CPUTIME_ID),
        ..Meters::default()
    };
    if let Ok(usage) = getrusage(UsageWho::RUSAGE_THREAD) {
        meters.faults = (usage.minor_page_faults() + usage.major_page_faults()) as u64;
        let switches = usage.voluntary_context_switches() + usage.involuntary_context_switches();
        meters.switches = switches as u64;
    }
    meters
}

fn sleep_until_rung(me: TaskName) {
    while !board::await_bell(me.index(), 0) {}
}

fn end_process() -> ! {
    // SAFETY: this runs none of the conductor's destructors.
    unsafe { libc::_exit(0) }
}

/// Signs in, wakes whoever waits for that, and takes the task's steps.
fn begin(me: TaskName, parent: usize) {
    atomic!(pids[me.index()]).store(getpid().as_raw(), SeqCst);
    atomic!(tids[me.index()]).store(gettid().as_raw(), SeqCst);
    board::ring_bell(parent);
    sleep_until_rung(me);
    play(me, meters());
}

extern "C" fn begin_thread(names: *mut c_void) -> *mut c_void {
    begin(TaskName(names as u8), names as usize >> 8);
    std::ptr::null_mut()
}

fn start_thread(me: TaskName, child: TaskName) -> Result<(), Errno> {
    let names = (me.index() << 8 | child.index()) as *mut c_void;
    // SAFETY: the attributes are initialised before their use, and the argument is a plain number.
    let error = unsafe {
        let (mut attributes, mut thread) = (std::mem::zeroed(), std::mem::zeroed());
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, 256 << 10);
        libc::pthread_create(&mut thread, &attributes, begin_thread, names)
    };
    if error == 0 { Ok(()) } else { Err(Errno::from_raw(error)) }
}

fn start_process(me: TaskName, child: TaskName) -> Result<(), Errno> {
    // SAFETY: any other thread is asleep between two steps, and holds no lock.
    if let ForkResult::Child = unsafe { fork() }? {
        rings::forget_all();
        begin(child, me.index());
        end_process();
    }
    Ok(())
}

/// Returns only if the exec fails.
fn exec(me: TaskName) -> Result<i64, Errno> {
    let mut variable = [0u8; 40];
    let name = VARIABLE.to_str().unwrap_or_default();
    let _ = write!(&mut variable[..], "{name}={}", get!(fixtures.board));
    let arguments = [c"pmucheck-task".as_ptr(), std::ptr::null()];
    let environment = [variable.as_ptr(), std::ptr::null()];
    atomic!(reborn).store(me.index(), SeqCst);
    let (exe, path) = (get!(fixtures.exe), c"".as_ptr());
    call!(SYS_execveat, exe, path, arguments.as_ptr(), environment.as_ptr(), libc::AT_EMPTY_PATH)
}

/// Ends the step that has the turn, and waits until one of this task's has it.
fn pass_turn(me: TaskName, after: Meters) -> Meters {
    let index = atomic!(turn).load(SeqCst);
    board::store(on_board!(slots[index].1.after), after);
    let is_denied = atomic!(denied).load(SeqCst) != 0;
    let next = if is_denied { CONDUCTOR } else { get!(slots[index + 1].0.task).index() };
    if !is_denied {
        atomic!(turn).store(index + 1, SeqCst);
    }
    if next == me.index() {
        return after;
    }
    board::ring_bell(next);
    sleep_until_rung(me);
    meters()
}

/// Takes steps until the task's exit. The conductor passes the turn on from there.
fn play(me: TaskName, mut before: Meters) {
    loop {
        let index = atomic!(turn).load(SeqCst);
        let step = get!(slots[index].0);
        let mut outcome = Outcome { answer: Ok(0), detail: Detail::Nothing, before, after: before };
        let await_child = |started: Result<(), Errno>| {
            started.map(|()| sleep_until_rung(me)).map(|()| (0, Detail::Nothing)).map_err(deny)
        };
        board::store(on_board!(slots[index].1), outcome);
        let result = match step.action {
            Action::Exit => return board::ring_bell(CONDUCTOR),
            Action::Fork { child } => await_child(start_process(me, child)),
            Action::Thread { child } => await_child(start_thread(me, child)),
            Action::Exec => exec(me).map(|_| (0, Detail::Nothing)).map_err(deny),
            _ => calls::take(index, &step),
        };
        outcome.answer = result.map(|(answer, _)| answer);
        outcome.detail = result.map_or(Detail::Nothing, |(_, detail)| detail);
        board::store(on_board!(slots[index].1), outcome);
        before = pass_turn(me, meters());
    }
}

/// What a fork keeps, but an exec does not.
fn prepare_process() -> Result<i64, Errno> {
    signals::prepare();
    let bytes = get!(script.fresh_pages).max(1) * get!(fixtures.page_size);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    board::map_at(FRESH_PAGES, bytes, (libc::PROT_READ, flags), -1, 0).map_err(deny)?;
    // A kernel without huge pages refuses this.
    call!(SYS_madvise, FRESH_PAGES, bytes, libc::MADV_NOHUGEPAGE).or(Ok(0))
}

/// Is `t0`, in a process that the conductor has just forked.
pub fn begin_first() -> ! {
    os::trace::end();
    if prepare_process().and_then(|_| calls::move_to(0)).is_ok() {
        begin(TaskName(0), CONDUCTOR);
    }
    board::ring_bell(CONDUCTOR);
    end_process()
}

/// Runs before `main` in every program that can conduct, since a task's exec starts that program.
extern "C" fn go_on_after_exec() {
    // SAFETY: no other thread exists yet, and the C library gives a string or null.
    let value = unsafe { libc::getenv(VARIABLE.as_ptr()).as_ref().map(|at| CStr::from_ptr(at)) };
    let Some(fd) = value.and_then(|value| value.to_str().ok()?.parse().ok()) else { return };
    if board::map(fd).is_ok() {
        let me = TaskName(atomic!(reborn).load(SeqCst) as u8);
        let _ = prepare_process();
        play(me, pass_turn(me, meters()));
        end_process();
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = go_on_after_exec;
