//! The steps that leave the cast as it is.

use crate::board::{self, atomic, call, descriptor, get};
use crate::{Detail, rings, signals};
use event::bpf;
use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use nix::time::{ClockId, clock_gettime};
use perf_event_open_sys::bindings as uapi;
use std::io::{IoSlice, IoSliceMut, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use steps::{Action, EventName, FILE_PAGE, FRESH_PAGES, Pmu, Step, Subject, WORDS, word_address};
use workload::marked::{MARK, Routine};

type Answer = Result<(i64, Detail), Errno>;

fn plain(answer: Result<i64, Errno>) -> Answer {
    Ok((answer?, Detail::Nothing))
}

/// Stops the program after this step: the machine lacks something that is no matter of perf's.
pub fn deny(errno: Errno) -> Errno {
    atomic!(denied).store(errno as i32, SeqCst);
    errno
}

pub fn nanoseconds(clock: ClockId) -> u64 {
    clock_gettime(clock).map_or(0, |time| Duration::from(time).as_nanos() as u64)
}

/// A C string, made without allocating.
fn text(arguments: std::fmt::Arguments) -> [u8; 160] {
    let mut bytes = [0; 160];
    let _ = (&mut bytes[..159]).write_fmt(arguments);
    bytes
}

fn ioctl(event: EventName, request: u32, argument: i64) -> Result<i64, Errno> {
    call!(SYS_ioctl, descriptor(event), request, argument)
}

fn close(fd: RawFd) -> Result<i64, Errno> {
    call!(SYS_close, fd)
}

/// Gives a new descriptor the event's number.
fn install(fd: RawFd, event: EventName) -> Result<i64, Errno> {
    if fd != descriptor(event) {
        let closes_on_exec = call!(SYS_fcntl, fd, libc::F_GETFD)? != 0;
        let flags = if closes_on_exec { libc::O_CLOEXEC } else { 0 };
        call!(SYS_dup3, fd, descriptor(event), flags).map_err(deny)?;
        close(fd)?;
    }
    Ok(0)
}

pub fn cpu_number(cpu: u16) -> i32 {
    get!(fixtures.cpus).get(usize::from(cpu)).copied().unwrap_or(i32::MAX)
}

/// The function that a program's kprobes are put on.
pub const GETPGID_IN_THE_KERNEL: &std::ffi::CStr = match () {
    _ if cfg!(target_arch = "x86_64") => c"__x64_sys_getpgid",
    _ if cfg!(target_arch = "aarch64") => c"__arm64_sys_getpgid",
    _ if cfg!(target_arch = "riscv64") => c"__riscv_sys_getpgid",
    _ if cfg!(target_arch = "s390x") => c"__s390x_sys_getpgid",
    _ => c"sys_getpgid",
};

fn open(action: &Action) -> Answer {
    let Action::Open { event, request, subject, cpu, leader, .. } = *action else {
        return Err(Errno::EINVAL);
    };
    let mut bytes = match request.pmu {
        Pmu::Kprobe => request.attr.config1(GETPGID_IN_THE_KERNEL.as_ptr() as u64),
        Pmu::Uprobe => request.attr.config1(c"/proc/self/exe".as_ptr() as u64),
        _ => request.attr,
    }
    .named_bytes();
    let pid = match subject {
        Subject::Caller => 0,
        Subject::Task(task) => atomic!(tids[task.index()]).load(SeqCst),
        Subject::Everyone => -1,
        Subject::Cgroup(cgroup) => get!(fixtures.cgroups[usize::from(cgroup)]),
    };
    let (cpu, group) = (cpu.map_or(-1, cpu_number), leader.map_or(-1, descriptor));
    let flags: u64 = action.open_flags().map(|(_, bit)| bit).sum();
    let fd = call!(SYS_perf_event_open, bytes.as_mut_ptr(), pid, cpu, group, flags)?;
    install(fd as RawFd, event)?;
    let mut id = 0u64;
    ioctl(event, uapi::ID, &raw mut id as i64)?;
    Ok((0, Detail::Opened { id }))
}

fn read(fd: RawFd) -> Answer {
    const ROOM: usize = 2048;
    let room = board::room(ROOM).map_err(deny)?;
    let len = call!(SYS_read, fd, room, ROOM)?;
    Ok((len, Detail::Bytes(board::keep(len as usize))))
}

fn open_file(path: &[u8], flags: i32) -> Result<RawFd, Errno> {
    Ok(call!(SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags | libc::O_CLOEXEC)? as RawFd)
}

fn write_file(path: std::fmt::Arguments, value: i32) -> Result<i64, Errno> {
    let (fd, digits) = (open_file(&text(path), libc::O_WRONLY)?, text(format_args!("{value}")));
    let len = digits.iter().take_while(|byte| **byte != 0).count();
    let written = call!(SYS_write, fd, digits.as_ptr(), len);
    close(fd).and(written).and(Ok(0))
}

pub fn set_online(cpu: u16, value: i32) -> Result<i64, Errno> {
    write_file(format_args!("/sys/devices/system/cpu/cpu{}/online", cpu_number(cpu)), value)
}

fn send(event: EventName) -> Result<i64, Errno> {
    let (name, fds) = ([event.0], [descriptor(event)]);
    let (data, rights) = ([IoSlice::new(&name)], [ControlMessage::ScmRights(&fds)]);
    sendmsg::<()>(get!(script.socket[0]), &data, &rights, MsgFlags::MSG_DONTWAIT, None).map(|_| 0)
}

fn receive() -> Result<i64, Errno> {
    let (mut name, mut control) = ([0], [0; 64]);
    let mut data = [IoSliceMut::new(&mut name)];
    let flags = MsgFlags::MSG_DONTWAIT;
    let message = recvmsg::<()>(get!(script.socket[1]), &mut data, Some(&mut control), flags)?;
    match message.cmsgs()?.next() {
        Some(ControlMessageOwned::ScmRights(fds)) => install(fds[0], EventName(name[0])),
        _ => Err(deny(Errno::EMFILE)),
    }
}

fn attach(event: EventName, returns: i32) -> Answer {
    let kind = match () {
        _ if get!(script.tracepoints) >> event.0 & 1 == 1 => bpf::Kind::Tracepoint,
        _ if get!(script.probes) >> event.0 & 1 == 1 => bpf::Kind::Probe,
        _ => bpf::Kind::PerfEvent,
    };
    match bpf::Program::returning(kind, returns) {
        Ok(program) => plain(ioctl(event, uapi::SET_BPF, program.as_fd().as_raw_fd().into())),
        Err(_) => Ok((0, Detail::Skipped)),
    }
}

fn work(routine: Routine, address: u64, times: u32, stride: usize, step: usize) -> Answer {
    // The page of the words must not fault under a watchpoint, which might then fire twice.
    board::store((WORDS + 2048) as *mut u64, 0);
    // SAFETY: the words and the fresh pages are mapped, and nothing refers to them.
    unsafe { routine.run(address, times.into(), stride as u64, MARK + step as u64) };
    Ok((0, Detail::Worked { code: routine.address(), address }))
}

fn burn(micros: u32) -> Answer {
    const TURN: u64 = 1 << 16;
    let now = || nanoseconds(ClockId::CLOCK_THREAD_CPUTIME_ID);
    let (end, mut instructions) = (now() + u64::from(micros) * 1000, 0);
    while now() < end {
        workload::spin(TURN);
        instructions += TURN;
    }
    Ok((0, Detail::Spun { instructions }))
}

fn await_records(event: EventName, records: u32) -> Answer {
    let now = || nanoseconds(ClockId::CLOCK_MONOTONIC);
    let end = now() + 10_000_000_000;
    while rings::records_waiting(event).is_some_and(|waiting| waiting < records) && now() < end {
        workload::spin(10_000);
    }
    plain(Ok(0))
}

fn map_file(executable: bool, shared: bool) -> Result<i64, Errno> {
    let protection = libc::PROT_READ | if executable { libc::PROT_EXEC } else { 0 };
    let flags = if shared { libc::MAP_SHARED } else { libc::MAP_PRIVATE };
    let page = get!(fixtures.page_size);
    board::map_at(FILE_PAGE, page, (protection, flags), get!(fixtures.exe), page).map_err(deny)?;
    board::unmap(FILE_PAGE, page);
    Ok(0)
}

fn errno_of(error: std::io::Error) -> Errno {
    Errno::from_raw(error.raw_os_error().unwrap_or(libc::EINVAL))
}

pub fn move_to(cpu: u16) -> Result<i64, Errno> {
    affinity::keep_to(&[cpu_number(cpu) as usize]).map(|()| 0).map_err(errno_of).map_err(deny)
}

/// Takes step number `index`.
pub fn take(index: usize, Step { task, action }: &Step) -> Answer {
    let page = get!(fixtures.page_size);
    match *action {
        Action::Open { .. } => open(action),
        Action::Close { event } => plain(close(descriptor(event))),
        Action::Dup { event } => plain(install(call!(SYS_dup, descriptor(event))? as RawFd, event)),
        Action::Send { event } => plain(send(event)),
        Action::Receive => plain(receive()),
        Action::Enable { event, group } => plain(ioctl(event, uapi::ENABLE, group.into())),
        Action::Disable { event, group } => plain(ioctl(event, uapi::DISABLE, group.into())),
        Action::Reset { event, group } => plain(ioctl(event, uapi::RESET, group.into())),
        Action::Refresh { event, overflows } => {
            plain(ioctl(event, uapi::REFRESH, overflows.into()))
        }
        Action::Period { event, period } => {
            plain(ioctl(event, uapi::PERIOD, &raw const period as i64))
        }
        Action::SetOutput { event, to } => {
            plain(ioctl(event, uapi::SET_OUTPUT, to.map_or(-1, descriptor).into()))
        }
        Action::Pause { event, resume } => {
            plain(ioctl(event, uapi::PAUSE_OUTPUT, (!resume).into()))
        }
        Action::Filter { event, argument } => {
            let filter = text(format_args!("pid == {argument}"));
            plain(ioctl(event, uapi::SET_FILTER, filter.as_ptr() as i64))
        }
        Action::Modify { event, request } => {
            let mut bytes = request.attr.named_bytes();
            plain(ioctl(event, uapi::MODIFY_ATTRIBUTES, bytes.as_mut_ptr() as i64))
        }
        Action::Attach { event, returns } => attach(event, returns),
        Action::Query { event } => {
            // `struct perf_event_query_bpf`: the room, the count, and the ids.
            let mut query = [0u32; 2 + EventName::MOST];
            query[0] = EventName::MOST as u32;
            ioctl(event, uapi::QUERY_BPF, query.as_mut_ptr() as i64)?;
            plain(Ok(query[1].into()))
        }
        Action::Prctl { enable: true } => plain(call!(SYS_prctl, libc::PR_TASK_PERF_EVENTS_ENABLE)),
        Action::Prctl { .. } => plain(call!(SYS_prctl, libc::PR_TASK_PERF_EVENTS_DISABLE)),
        Action::Read { event } => read(descriptor(event)),
        Action::Map { event, pages, read_only } => rings::map(event, pages, read_only),
        Action::MapAux { event, pages } => rings::map_aux(event, pages),
        Action::Unmap { event } => rings::unmap(event),
        Action::Drain { event } => rings::drain(event).map_err(deny),
        Action::Page { event } => rings::page(event),
        Action::Poll { event, events, millis } => {
            let mut request = libc::pollfd { fd: descriptor(event), events, revents: 0 };
            let before = rings::written(event);
            // SAFETY: the request outlives the call.
            let ready = Errno::result(unsafe { libc::poll(&mut request, 1, millis.into()) })?;
            let written = before.zip(rings::written(event)).map(Into::into);
            Ok((ready.into(), Detail::Polled { revents: request.revents, written }))
        }
        Action::Notify { event } => {
            signals::notify(event)?;
            let written = rings::written(event).map(|written| [written; 2]);
            Ok((0, Detail::Signalled { signals: Default::default(), written }))
        }
        Action::Signals { event } => {
            let (before, signals) = (rings::written(event), signals::take(*task, event));
            let written = before.zip(rings::written(event)).map(Into::into);
            Ok((0, Detail::Signalled { signals, written }))
        }
        Action::Fault { pages } => {
            let first = atomic!(pages_used).fetch_add(pages as usize, SeqCst);
            work(Routine::Load, FRESH_PAGES + (first * page) as u64, pages, page, index)
        }
        Action::Load { word, times } => work(Routine::Load, word_address(word), times, 0, index),
        Action::Store { word, times } => work(Routine::Store, word_address(word), times, 0, index),
        Action::Call { argument, times } => work(Routine::Call, argument.into(), times, 0, index),
        Action::Spin { instructions } => {
            workload::spin(instructions);
            Ok((0, Detail::Spun { instructions }))
        }
        Action::Burn { micros } => burn(micros),
        Action::Await { event, records, .. } => await_records(event, records),
        Action::Sleep { micros } => {
            std::thread::sleep(Duration::from_micros(micros.into()));
            plain(Ok(0))
        }
        Action::Rename { letters } => {
            let mut name = [0; 16];
            name[..letters.into()].fill(b'n');
            plain(call!(SYS_prctl, libc::PR_SET_NAME, name.as_ptr()))
        }
        Action::MapFile { executable, shared } => plain(map_file(executable, shared)),
        Action::Unshare => plain(call!(SYS_unshare, libc::CLONE_NEWUTS)),
        Action::Move { cpu } => plain(move_to(cpu)),
        Action::Join { cgroup } => {
            let procs = get!(fixtures.procs[cgroup.map_or(2, usize::from)]);
            plain(call!(SYS_write, procs, c"0".as_ptr(), 1).and(Ok(0)))
        }
        Action::Drop { capabilities } => {
            let dropped = os::process::privilege::drop_to(capabilities);
            plain(dropped.map(|()| 0).map_err(errno_of).map_err(deny))
        }
        Action::Sysctl { name, value } => {
            plain(write_file(format_args!("/proc/sys/kernel/{name}"), value))
        }
        Action::Offline { cpu } => plain(set_online(cpu, 0).map_err(deny)),
        Action::Online { cpu } => plain(set_online(cpu, 1).map_err(deny)),
        Action::Sysfs { pmu, file } => {
            let path = text(format_args!("/sys/bus/event_source/devices/{pmu}/{file}"));
            let fd = open_file(&path, libc::O_RDONLY)?;
            let contents = read(fd);
            close(fd).and(contents)
        }
        Action::Fork { .. } | Action::Thread { .. } | Action::Exec | Action::Exit => {
            Err(Errno::EINVAL)
        }
    }
}
