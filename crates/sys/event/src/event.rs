use crate::abi::open;
use crate::{Attr, Cursor, Errno, Error, Reading, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use os::trace;
use os::trace::Seen;
use perf_event_open_sys::{bindings, ioctls};
use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use steps::{Action, EventName, Subject, fields};

/// Whose activity an event measures: the system call's `pid` and `cpu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// A thread, 0 for the caller, or -1 for all.
    pub pid: i32,
    /// A CPU, or -1 for any.
    pub cpu: i32,
}

impl Target {
    /// The calling thread, wherever it runs.
    pub const SELF: Self = Self::task(0);

    /// One thread, wherever it runs.
    pub const fn task(pid: i32) -> Self {
        Self { pid, cpu: -1 }
    }

    /// Everything on one CPU.
    pub const fn cpu(cpu: usize) -> Self {
        Self { pid: -1, cpu: cpu as i32 }
    }
}

/// What an ioctl applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The event alone.
    One,
    /// Every member of its group.
    Group,
}

impl Scope {
    fn argument(self) -> u32 {
        if self == Self::Group { bindings::PERF_IOC_FLAG_GROUP } else { 0 }
    }
}

/// An open event.
#[derive(Debug)]
pub struct Event {
    fd: OwnedFd,
    attr: Attr,
    target: Target,
}

fn checked(call: &'static str, returned: i32) -> Result<i32> {
    Errno::result(returned).map_err(|errno| Error { call, errno })
}

/// perf's ioctls give zero or an error, and programs test for just that.
fn checked_ioctl(request: &'static str, returned: i32) -> Result<i32> {
    match checked(request, returned)? {
        0 => Ok(0),
        _ => Err(Error { call: "an ioctl that returned a positive number", errno: Errno::EBADMSG }),
    }
}

fn perf_event_open(attr: &mut [u8], target: Target, group: RawFd, flags: u64) -> Result<OwnedFd> {
    // SAFETY: `to_bytes` makes the buffer as long as its size field says; the kernel may write that
    // field.
    let fd = unsafe {
        libc::syscall(
            libc::SYS_perf_event_open,
            attr.as_mut_ptr(),
            target.pid,
            target.cpu,
            group,
            flags,
        )
    };
    let fd = checked("perf_event_open", fd as i32)?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// A trace names an event by its descriptor.
fn name(fd: RawFd) -> EventName {
    EventName(fd.try_into().unwrap_or(u8::MAX))
}

fn trace_open(attr: Attr, target: Target, group: RawFd, flags: u64, answer: Seen) {
    let has = |flag| flags & flag != 0;
    let action = Action::Open {
        event: name(if let Seen::Answer(Ok(fd)) = answer { fd as RawFd } else { 0 }),
        request: attr.into(),
        subject: if target.pid == -1 { Subject::Everyone } else { Subject::Caller },
        cpu: target.cpu.try_into().ok(),
        leader: (group != -1).then(|| name(group)),
        cloexec: has(open::CLOEXEC),
        fd_output: has(open::OUTPUT),
        no_group: has(open::NO_GROUP),
    };
    let is_an_action = fields::are_all_named(&attr)
        && matches!(target, Target { pid: -1 | 0, cpu: -1..=0xffff })
        && flags & !(open::CLOEXEC | open::OUTPUT | open::NO_GROUP) == 0;
    if is_an_action {
        trace::step(|| (action, answer));
    } else {
        trace::other(|| {
            let Target { pid, cpu } = target;
            let fields = fields::in_c(&attr).into_iter();
            let fields: String = fields.map(|(name, value)| format!(", {name}={value}")).collect();
            format!(
                "calls perf_event_open({{type={}{fields}}}, pid={pid}, cpu={cpu}, \
                 group_fd={group}, flags={flags:#x}){answer}",
                attr.kind
            )
        });
    }
}

/// The ways to open an [`Attr`].
pub trait Open: Sized {
    /// Opens the event with all of the system call's arguments given.
    fn open_with(self, target: Target, group: RawFd, flags: u64) -> Result<Event>;

    /// The size that the kernel writes back when it refuses this one with E2BIG.
    fn size_written_back(self) -> Option<u32>;

    /// Opens the event on its own.
    fn open(self, target: Target) -> Result<Event> {
        self.open_with(target, -1, open::CLOEXEC)
    }

    /// Opens the event as a member of `leader`'s group.
    fn open_in(self, leader: &Event) -> Result<Event> {
        self.open_with(leader.target, leader.as_raw_fd(), open::CLOEXEC)
    }
}

impl Open for Attr {
    fn open_with(self, target: Target, group: RawFd, flags: u64) -> Result<Event> {
        let opened = perf_event_open(&mut self.to_bytes(), target, group, flags);
        let answer = opened.as_ref().map(|fd| fd.as_raw_fd().into()).map_err(|error| error.errno);
        trace_open(self, target, group, flags, Seen::answer(answer));
        Ok(Event { fd: opened?, attr: self, target })
    }

    fn size_written_back(self) -> Option<u32> {
        let mut bytes = self.to_bytes();
        let error = perf_event_open(&mut bytes, Target::SELF, -1, open::CLOEXEC).err()?;
        Cursor(&bytes[size_of_val(&self.kind)..]).u32().ok().filter(|_| error.errno == Errno::E2BIG)
    }
}

/// Checks and traces what an ioctl returned.
fn after_ioctl(action: Action, returned: i32) -> Result<()> {
    let result = checked_ioctl(action.ioctl().unwrap_or("ioctl"), returned);
    trace::step(|| (action, Seen::answer(result.map(i64::from).map_err(|error| error.errno))));
    result.map(drop)
}

impl Event {
    /// Its name in a trace.
    pub fn name(&self) -> EventName {
        name(self.as_raw_fd())
    }

    /// What the event was opened with.
    pub fn attr(&self) -> &Attr {
        &self.attr
    }

    /// Whose activity it measures.
    pub fn target(&self) -> Target {
        self.target
    }

    /// Starts counting.
    pub fn enable(&self, scope: Scope) -> Result<()> {
        // SAFETY: the argument is a plain number.
        let returned = unsafe { ioctls::ENABLE(self.as_raw_fd(), scope.argument()) };
        after_ioctl(Action::Enable { event: self.name(), group: scope == Scope::Group }, returned)
    }

    /// Stops counting.
    pub fn disable(&self, scope: Scope) -> Result<()> {
        // SAFETY: the argument is a plain number.
        let returned = unsafe { ioctls::DISABLE(self.as_raw_fd(), scope.argument()) };
        after_ioctl(Action::Disable { event: self.name(), group: scope == Scope::Group }, returned)
    }

    /// Enables the event for as long as `work` takes.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        self.enable(Scope::One)?;
        let result = work();
        self.disable(Scope::One)?;
        Ok(result)
    }

    /// Zeroes the count.
    pub fn reset(&self, scope: Scope) -> Result<()> {
        // SAFETY: the argument is a plain number.
        let returned = unsafe { ioctls::RESET(self.as_raw_fd(), scope.argument()) };
        after_ioctl(Action::Reset { event: self.name(), group: scope == Scope::Group }, returned)
    }

    /// Enables the event for `overflows` more overflows.
    pub fn refresh(&self, overflows: i32) -> Result<()> {
        // SAFETY: the argument is a plain number.
        let returned = unsafe { ioctls::REFRESH(self.as_raw_fd(), overflows) };
        after_ioctl(Action::Refresh { event: self.name(), overflows }, returned)
    }

    /// Changes the period or, in frequency mode, the frequency.
    pub fn set_period(&self, period: u64) -> Result<()> {
        // SAFETY: the kernel reads eight bytes at this address, which outlives the call.
        let returned = unsafe { ioctls::PERIOD(self.as_raw_fd(), &raw const period as u64) };
        after_ioctl(Action::Period { event: self.name(), period }, returned)
    }

    /// The number by which records and readings name this event.
    pub fn id(&self) -> Result<u64> {
        let mut id = 0;
        // SAFETY: the kernel writes eight bytes to `id`.
        checked_ioctl("PERF_EVENT_IOC_ID", unsafe { ioctls::ID(self.as_raw_fd(), &mut id) })?;
        Ok(id)
    }

    /// Sends records to the ring of the event behind `output`, or with -1 nowhere.
    pub fn set_output(&self, output: RawFd) -> Result<()> {
        // The kernel compares the whole register with -1, so it must be sign-extended.
        // SAFETY: the argument is a plain number.
        let returned = unsafe {
            libc::ioctl(self.as_raw_fd(), bindings::SET_OUTPUT as _, libc::c_long::from(output))
        };
        let to = (output != -1).then(|| name(output));
        after_ioctl(Action::SetOutput { event: self.name(), to }, returned)
    }

    /// Stops or resumes writing to the ring.
    pub fn pause_output(&self, paused: bool) -> Result<()> {
        // SAFETY: the argument is a plain number.
        let returned = unsafe { ioctls::PAUSE_OUTPUT(self.as_raw_fd(), paused.into()) };
        after_ioctl(Action::Pause { event: self.name(), resume: !paused }, returned)
    }

    /// Replaces a breakpoint's attributes.
    pub fn modify(&self, attr: Attr) -> Result<()> {
        let mut bytes = attr.to_bytes();
        // SAFETY: the buffer is as long as its size field says, and only the kernel looks into it.
        let returned =
            unsafe { ioctls::MODIFY_ATTRIBUTES(self.as_raw_fd(), bytes.as_mut_ptr().cast()) };
        after_ioctl(Action::Modify { event: self.name(), request: attr.into() }, returned)
    }

    /// Keeps only the events of a tracepoint that match `filter`.
    pub fn set_filter(&self, filter: &CStr) -> Result<()> {
        // SAFETY: the kernel only reads the string, which outlives the call.
        let returned = unsafe { ioctls::SET_FILTER(self.as_raw_fd(), filter.as_ptr().cast_mut()) };
        let result = checked_ioctl("PERF_EVENT_IOC_SET_FILTER", returned);
        trace::other(|| format!("sets the filter {filter:?}: {result:?}"));
        result.map(drop)
    }

    /// Attaches a BPF program.
    pub fn set_bpf(&self, program: impl AsFd) -> Result<()> {
        // SAFETY: the argument is a plain number.
        let returned =
            unsafe { ioctls::SET_BPF(self.as_raw_fd(), program.as_fd().as_raw_fd() as u32) };
        let result = checked_ioctl("PERF_EVENT_IOC_SET_BPF", returned);
        trace::other(|| format!("attaches a BPF program: {result:?}"));
        result.map(drop)
    }

    /// The ids of the BPF programs on the event's tracepoint.
    pub fn query_bpf(&self) -> Result<Vec<u32>> {
        const ROOM: usize = 64;
        // `struct perf_event_query_bpf`: the room, the count, and the ids.
        let mut query = [0u32; 2 + ROOM];
        query[0] = ROOM as u32;
        // SAFETY: the kernel writes the count, and no more ids than there is room for.
        checked_ioctl("PERF_EVENT_IOC_QUERY_BPF", unsafe {
            ioctls::QUERY_BPF(self.as_raw_fd(), query.as_mut_ptr().cast())
        })?;
        Ok(query[2..].iter().copied().take(query[1] as usize).collect())
    }

    /// Has each wake-up send SIGIO, with its reason in `si_code`, to this process.
    pub fn signal_wakeups(&self) -> Result<()> {
        const F_SETSIG: i32 = 10;
        trace::other(|| "asks for SIGIO".into());
        let owner = std::process::id() as i32;
        for (command, argument) in
            [(libc::F_SETOWN, owner), (F_SETSIG, libc::SIGIO), (libc::F_SETFL, libc::O_ASYNC)]
        {
            // SAFETY: each of these commands takes a plain number.
            checked("fcntl", unsafe { libc::fcntl(self.as_raw_fd(), command, argument) })?;
        }
        Ok(())
    }

    /// Which of `wanted`, and of the error conditions, hold within `millis`.
    pub fn poll(&self, wanted: PollFlags, millis: u16) -> Result<PollFlags> {
        let mut fds = [PollFd::new(self.as_fd(), wanted)];
        poll(&mut fds, PollTimeout::from(millis)).map_err(|errno| Error { call: "poll", errno })?;
        let revents = fds[0].revents().unwrap_or(PollFlags::empty());
        let action = Action::Poll { event: self.name(), events: wanted.bits(), millis };
        trace::step(|| (action, Seen::Revents(revents.bits())));
        Ok(revents)
    }

    /// One `read` into a buffer of `capacity` bytes.
    pub fn read_bytes(&self, capacity: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; capacity];
        let len = nix::unistd::read(&self.fd, &mut bytes)
            .map_err(|errno| Error { call: "read", errno })?;
        bytes.truncate(len);
        trace::step(|| {
            let words = Cursor(&bytes).words(len as u64 / 8).unwrap_or_default();
            (Action::Read { event: self.name() }, Seen::Words(words))
        });
        Ok(bytes)
    }

    /// Reads the event. `None` is end of file: a pinned event that could not get a counter.
    pub fn try_read(&self) -> Result<Option<Reading>> {
        const ROOM_FOR_A_GROUP: usize = 512;
        let bytes = self.read_bytes(ROOM_FOR_A_GROUP)?;
        let reading =
            (!bytes.is_empty()).then(|| Reading::parse(&mut Cursor(&bytes), self.attr.read_format));
        reading.transpose().map_err(|_| Error { call: "a short read", errno: Errno::EBADMSG })
    }

    /// Reads an event that is expected to be readable.
    pub fn read(&self) -> Result<Reading> {
        self.try_read()?
            .ok_or(Error { call: "reading an event that lost its counter", errno: Errno::ENODATA })
    }

    /// The count so far.
    pub fn count(&self) -> Result<u64> {
        Ok(self.read()?.count())
    }
}

/// Enables or disables every event that the calling thread has opened, with `prctl`.
pub fn switch_own_events(enable: bool) -> Result<()> {
    let option =
        if enable { libc::PR_TASK_PERF_EVENTS_ENABLE } else { libc::PR_TASK_PERF_EVENTS_DISABLE };
    trace::step(|| (Action::Prctl { enable }, Seen::Nothing));
    // SAFETY: neither option takes an argument.
    checked("prctl", unsafe { libc::prctl(option) }).map(drop)
}

impl Drop for Event {
    fn drop(&mut self) {
        trace::step(|| (Action::Close { event: self.name() }, Seen::Nothing));
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl AsRawFd for Event {
    fn as_raw_fd(&self) -> RawFd {
        self.fd.as_raw_fd()
    }
}
