//! An action as the system call that it makes, for traces.

use crate::{Action, EventName, Subject, fields};

impl Action {
    /// The request of an ioctl, if it is one.
    pub fn ioctl(&self) -> Option<&'static str> {
        Some(match self {
            Self::Enable { .. } => "PERF_EVENT_IOC_ENABLE",
            Self::Disable { .. } => "PERF_EVENT_IOC_DISABLE",
            Self::Reset { .. } => "PERF_EVENT_IOC_RESET",
            Self::Refresh { .. } => "PERF_EVENT_IOC_REFRESH",
            Self::Period { .. } => "PERF_EVENT_IOC_PERIOD",
            Self::SetOutput { .. } => "PERF_EVENT_IOC_SET_OUTPUT",
            Self::Pause { .. } => "PERF_EVENT_IOC_PAUSE_OUTPUT",
            Self::Filter { .. } => "PERF_EVENT_IOC_SET_FILTER",
            Self::Modify { .. } => "PERF_EVENT_IOC_MODIFY_ATTRIBUTES",
            Self::Attach { .. } => "PERF_EVENT_IOC_SET_BPF",
            Self::Query { .. } => "PERF_EVENT_IOC_QUERY_BPF",
            _ => return None,
        })
    }

    /// The flags of `perf_event_open`, with their names.
    pub fn open_flags(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let are_set = match *self {
            Self::Open { subject, cloexec, fd_output, no_group, .. } => {
                [no_group, fd_output, matches!(subject, Subject::Cgroup(_)), cloexec]
            }
            _ => [false; 4],
        };
        crate::abi::open::NAMES.iter().zip(are_set).filter(|(_, is_set)| *is_set).map(|(it, _)| *it)
    }

    /// It as a call, where events are named by their descriptors. Other actions keep their text.
    pub fn as_call(&self) -> String {
        let fd = |event: Option<EventName>| event.map_or(-1, |event| i32::from(event.0));
        let ioctl = |argument: u64| {
            let request = self.ioctl().unwrap_or_default();
            format!("ioctl({}, {request}, {argument:#x})", fd(self.event()))
        };
        match *self {
            Self::Open { request, subject, cpu, leader, .. } => {
                let mut attr = format!("type={}", request.attr.kind);
                for (name, value) in fields::in_c(&request.attr) {
                    attr += &format!(", {name}={value}");
                }
                let pid = if subject == Subject::Everyone { -1 } else { 0 };
                let flags: u64 = self.open_flags().map(|(_, bit)| bit).sum();
                format!(
                    "perf_event_open({{{attr}}}, pid={pid}, cpu={}, group_fd={}, flags={flags:#x})",
                    cpu.map_or(-1, i32::from),
                    fd(leader)
                )
            }
            Self::Enable { group, .. }
            | Self::Disable { group, .. }
            | Self::Reset { group, .. } => ioctl(group.into()),
            Self::Refresh { overflows, .. } => ioctl(overflows as u64),
            Self::Period { period, .. } => ioctl(period),
            Self::SetOutput { to, .. } => ioctl(fd(to) as u64),
            Self::Pause { resume, .. } => ioctl((!resume).into()),
            Self::Map { event, pages, .. } => format!("mmap({}, 1 + {pages} pages)", event.0),
            Self::Poll { event, events, millis } => {
                format!("poll({}, events={events:#x}, {millis} ms)", event.0)
            }
            Self::Read { event } => format!("read({})", event.0),
            Self::Close { event } => format!("close({})", event.0),
            Self::Move { cpu } => format!("sched_setaffinity({cpu})"),
            other => other.to_string(),
        }
    }
}
