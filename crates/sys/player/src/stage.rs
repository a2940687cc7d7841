//! The conductor: starts a program, waits for it, and clears up after it.

use crate::board::{self, CONDUCTOR, CPUS, Fixtures, Script, atomic, call, get, on_board};
use crate::{Ending, Signals, Transcript, calls, task};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socketpair};
use nix::unistd::{ForkResult, fork};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use steps::abi::{flag, kind};
use steps::{Action, Cast, EventName, Pmu, Program, Request, Step, TaskName, WORDS};

/// No step may take longer.
const PATIENCE: Duration = Duration::from_secs(12);

/// The folders of a program's two cgroups, and then of the one where it begins.
pub type Cgroups<'a> = [&'a Path; 3];

/// Where programs run. A process can have one at a time, and can wait for no other child meanwhile.
pub struct Stage {
    files: Vec<File>,
}

/// Whether the thread exists. Nobody leaves a zombie, so one that does not has ended entirely.
fn exists(task: usize) -> bool {
    let (pid, tid) = (atomic!(pids[task]).load(SeqCst), atomic!(tids[task]).load(SeqCst));
    tid != 0 && call!(SYS_tgkill, pid, tid, 0) != Err(Errno::ESRCH)
}

/// Waits until the task is gone, and then forgets its id, which another may take.
fn await_end(task: usize, ids: &mut [(u32, u32)]) -> bool {
    let (start, mut tries) = (Instant::now(), 0);
    while exists(task) {
        tries += 1;
        if tries < 4 {
            std::thread::yield_now();
        } else if start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_micros(tries * 50));
        } else {
            return false;
        }
    }
    if let tid @ 1.. = atomic!(tids[task]).swap(0, SeqCst) {
        ids[task] = (atomic!(pids[task]).load(SeqCst) as u32, tid as u32);
    }
    true
}

/// Passes the turn on after each exit, until the program ends.
fn conduct(steps: &[Step], ids: &mut [(u32, u32)]) -> Ending {
    let (mut since, mut last_turn, mut has_begun) = (Instant::now(), 0, false);
    loop {
        let has_rung = board::await_bell(CONDUCTOR, 200);
        let turn = atomic!(turn).load(SeqCst);
        let task = steps[turn].task.index();
        if let errno @ 1.. = atomic!(denied).load(SeqCst) {
            return Ending::Denied(Errno::from_raw(errno));
        } else if has_rung && !std::mem::replace(&mut has_begun, true) {
            board::ring_bell(task);
        } else if has_rung {
            if !await_end(task, ids) {
                return Ending::Stuck;
            }
            atomic!(turn).store(turn + 1, SeqCst);
            match steps.get(turn + 1) {
                Some(next) => board::ring_bell(next.task.index()),
                None => return Ending::Finished,
            }
        } else if turn != last_turn {
            (since, last_turn) = (Instant::now(), turn);
        } else if has_begun && !exists(task) && atomic!(bells[CONDUCTOR]).load(SeqCst) == 0 {
            return Ending::Died;
        } else if since.elapsed() > PATIENCE {
            return Ending::Stuck;
        }
    }
}

/// The program's steps, and an exit for each task that it leaves alive. Threads go first.
fn with_exits(program: &Program) -> Vec<Step> {
    let (mut steps, mut cast) = (program.steps().to_vec(), Cast::default());
    for step in &steps {
        let _ = cast.advance(step);
    }
    let mut alive: Vec<TaskName> = cast.alive().rev().collect();
    alive.sort_by_key(|task| cast.process(*task) == Some(*task));
    steps.extend(alive.into_iter().map(|task| Step { task, action: Action::Exit }));
    steps
}

fn write_script(steps: &[Step], socket: [RawFd; 2], resolve: &dyn Fn(Request) -> Request) {
    let mut script =
        Script { socket, fresh_pages: 0, backward: 0, counters: 0, tracepoints: 0, probes: 0 };
    for (index, mut step) in steps.iter().copied().enumerate() {
        match &mut step.action {
            Action::Fault { pages } => script.fresh_pages += *pages as usize,
            Action::Open { event, request, .. } => {
                let bit_if = |condition: bool| u64::from(condition) << event.0;
                script.backward |= bit_if(request.attr.has(flag::WRITE_BACKWARD));
                script.counters |= bit_if(request.attr.kind == kind::HARDWARE);
                script.tracepoints |= bit_if(request.attr.kind == kind::TRACEPOINT);
                script.probes |= bit_if(matches!(request.pmu, Pmu::Kprobe | Pmu::Uprobe));
                *request = resolve(*request);
            }
            Action::Modify { request, .. } => *request = resolve(*request),
            _ => {}
        }
        board::store(on_board!(slots[index].0), step);
    }
    board::store(on_board!(script), script);
    for counter in [atomic!(turn), atomic!(pages_used), atomic!(data_used)] {
        counter.store(0, SeqCst);
    }
    atomic!(denied).store(0, SeqCst);
    atomic!(bells).iter().for_each(|bell| bell.store(0, SeqCst));
    board::store(on_board!(signals), [[Signals::default(); EventName::MOST]; TaskName::MOST]);
}

/// Keeps a file open, in the tasks too, and across their execs.
fn keep(files: &mut Vec<File>, file: File) -> io::Result<RawFd> {
    fcntl(&file, FcntlArg::F_SETFD(FdFlag::empty()))?;
    let fd = file.as_raw_fd();
    files.push(file);
    Ok(fd)
}

/// Gives the tasks their cgroups. The result is the files that must stay open meanwhile.
fn open_cgroups(cgroups: Option<Cgroups>) -> io::Result<Vec<File>> {
    let (mut files, mut folders, mut procs) = (Vec::new(), [-1; 2], [-1; 3]);
    for (index, folder) in cgroups.iter().flatten().enumerate() {
        let file = File::options().write(true).open(folder.join("cgroup.procs"))?;
        procs[index] = keep(&mut files, file)?;
        if let Some(fd) = folders.get_mut(index) {
            *fd = keep(&mut files, File::open(folder)?)?;
        }
    }
    board::store(on_board!(fixtures.cgroups), folders);
    board::store(on_board!(fixtures.procs), procs);
    Ok(files)
}

impl Stage {
    /// The most CPUs that a program can name.
    pub const CPUS: usize = CPUS;

    /// `cpus` are the numbers of a program's CPUs.
    pub fn new(cpus: &[usize]) -> io::Result<Self> {
        let mut files = Vec::new();
        let memory = File::from(memfd_create(c"pmucheck-board", MFdFlags::empty())?);
        memory.set_len(board::BYTES as u64)?;
        let fixtures = Fixtures {
            board: keep(&mut files, memory)?,
            exe: keep(&mut files, File::open("/proc/self/exe")?)?,
            cgroups: [-1; 2],
            procs: [-1; 3],
            first_event: 0,
            cpus: std::array::from_fn(|cpu| cpus.get(cpu).map_or(i32::MAX, |it| *it as i32)),
            page_size: os::page_size(),
        };
        board::map(fixtures.board)?;
        board::store(on_board!(fixtures), fixtures);
        // Tasks that outlive their parents come here, and no task is left as a zombie.
        nix::sys::prctl::set_child_subreaper(true)?;
        // SAFETY: no handler is installed.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigIgn) }?;
        Ok(Self { files })
    }

    /// Runs a program. `resolve` gives each request this machine's numbers.
    pub fn play(
        &self,
        program: &Program,
        cgroups: Option<Cgroups>,
        resolve: &dyn Fn(Request) -> Request,
    ) -> io::Result<Transcript> {
        let cgroup_files = open_cgroups(cgroups)?;
        let id = |folder: &Path| folder.metadata().map(|it| it.ino());
        let cgroups = match cgroups {
            Some([outer, inner, _]) => Some([id(outer)?, id(inner)?]),
            None => None,
        };
        let steps = with_exits(program);
        let socket = socketpair(AddressFamily::Unix, SockType::Datagram, None, SockFlag::empty())?;
        let ends = [socket.0.as_raw_fd(), socket.1.as_raw_fd()];
        // A task needs a few descriptors below those of its events.
        let files = self.files.iter().chain(&cgroup_files);
        let highest = files.map(File::as_raw_fd).chain(ends).max().unwrap_or(0);
        board::store(on_board!(fixtures.first_event), highest + 4);
        write_script(&steps, ends, resolve);
        let mut sysctls = Vec::new();
        for step in &steps {
            if let Action::Sysctl { name, .. } = step.action {
                let path = Path::new("/proc/sys/kernel").join(name.as_str());
                sysctls.push((fs::read(&path)?, path));
            }
        }

        // SAFETY: the child takes no lock that another thread of this process could hold.
        if let ForkResult::Child = unsafe { fork() }? {
            task::begin_first();
        }
        let mut ids = [(0, 0); TaskName::MOST];
        let ending = conduct(&steps, &mut ids);

        for task in (0..TaskName::MOST).filter(|task| exists(*task)) {
            let pid = atomic!(pids[task]).load(SeqCst);
            let _ = call!(SYS_kill, pid, libc::SIGKILL);
        }
        for task in 0..TaskName::MOST {
            await_end(task, &mut ids);
        }
        for step in &steps {
            if let Action::Offline { cpu } = step.action {
                calls::set_online(cpu, 1)?;
            }
        }
        for (value, path) in sysctls {
            if fs::read(&path)? != value {
                fs::write(path, value)?;
            }
        }
        let outcomes = (0..atomic!(turn).load(SeqCst)).map(|index| get!(slots[index].1)).collect();
        let (start, used) = (on_board!(data).cast::<u8>(), atomic!(data_used).load(SeqCst));
        // SAFETY: `room` has kept `used` within the data, and no task is left to write to it.
        let data = unsafe { std::slice::from_raw_parts(start, used) }.to_vec();
        Ok(Transcript { steps, outcomes, ids, cgroups, ending, data })
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        board::unmap(WORDS, board::BYTES);
        // SAFETY: no handler is installed.
        let _ = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) };
    }
}
