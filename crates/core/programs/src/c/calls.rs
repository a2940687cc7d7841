//! One step as C.

use crate::c::headers::set_newer_flag;
use crate::c::text::literal;
use crate::source::Source;
use host::path::PMUS;
use steps::abi::{flag, kind};
use steps::{Action, EventName, Pmu, Request, Step, Subject, fields, word_address};

/// What is needed to write a program's steps.
pub struct Scene<'a> {
    pub steps: &'a [Step],
    /// The numbers of the program's CPUs. One that is not here stands for itself.
    pub cpus: &'a [usize],
}

/// The C of a step. The error completes the sentence "It ...".
pub struct Call {
    /// The declarations that come first.
    pub before: String,
    pub expression: String,
    /// Whether the expression is negative on failure.
    pub has_answer: bool,
}

fn pmu_type(request: &Request) -> Result<String, String> {
    let from_sysfs =
        |name: &str| format!("number_in({})", literal(&format!("/{PMUS}/{name}/type")));
    Ok(
        match (request.pmu, kind::NAMES.iter().find(|(_, it)| *it == u64::from(request.attr.kind)))
        {
            (Pmu::Fixed, Some((name, _))) => name.to_string(),
            (Pmu::Fixed, None) => request.attr.kind.to_string(),
            (Pmu::Named(name), _) => from_sysfs(name.as_str()),
            (Pmu::Kprobe, _) => from_sysfs("kprobe"),
            (Pmu::Uprobe, _) => return Err("has a uprobe on pmucheck's own file".into()),
        },
    )
}

fn declare(name: &str, request: &Request) -> Result<String, String> {
    let mut fields = fields::in_c(&request.attr);
    if Source::of(request) == Source::Tracepoint {
        let file = format!("/sys/kernel/tracing/events/{}/id", crate::probe::TRACEPOINT);
        fields.push(("config".into(), format!("number_in({})", literal(&file))));
    } else if request.pmu == Pmu::Kprobe {
        fields.push(("config1".into(), format!("(long){:?}", player::GETPGID_IN_THE_KERNEL)));
    }
    let (mut inside, mut after) = (format!("\t\t.type = {},\n", pmu_type(request)?), String::new());
    for (field, value) in fields {
        match set_newer_flag(name, &field) {
            Some(statement) => after += &statement,
            // The headers of Linux 5.10 lack `sig_data`, and the C has no use for it.
            None if field == "sig_data" => {}
            None if field == "size" && request.attr.sig_data != 0 => inside += "\t\t.size = 112,\n",
            None => inside += &format!("\t\t.{field} = {value},\n"),
        }
    }
    if request.attr.has(flag::SIGTRAP) {
        after += "\tsignal(SIGTRAP, count_trap);\n";
    }
    Ok(format!("\tstruct perf_event_attr {name} = {{\n{inside}\t}};\n{after}"))
}

impl Scene<'_> {
    pub fn cpu(&self, cpu: u16) -> usize {
        self.cpus.get(usize::from(cpu)).copied().unwrap_or(cpu.into())
    }

    pub fn request_of(&self, name: EventName) -> Option<Request> {
        self.steps.iter().find_map(|step| match step.action {
            Action::Open { event, request, .. } if event == name => Some(request),
            _ => None,
        })
    }

    fn is_writable(&self, name: EventName, index: usize) -> bool {
        let mapping = self.steps[..index].iter().rev().find_map(|step| match step.action {
            Action::Map { event, read_only, .. } if event == name => Some(!read_only),
            _ => None,
        });
        mapping.unwrap_or(false)
    }

    fn open(&self, index: usize) -> Result<Call, String> {
        let action = self.steps[index].action;
        let Action::Open { event, request, subject, cpu, leader, .. } = action else {
            return Err("opens nothing".into());
        };
        let pid = match subject {
            Subject::Caller => "0".into(),
            Subject::Task(task) if task == self.steps[index].task => "0".into(),
            Subject::Task(task) => format!("all->tids[{}]", task.0),
            Subject::Everyone => "-1".into(),
            Subject::Cgroup(cgroup) => format!("cgroup({cgroup})"),
        };
        let (cpu, group) = (
            cpu.map_or(-1, |cpu| self.cpu(cpu) as i64),
            leader.map_or("-1".into(), |it| it.to_string()),
        );
        let flags: Vec<&str> = action.open_flags().map(|(name, _)| name).collect();
        let flags = if flags.is_empty() { "0UL".into() } else { flags.join(" | ") };
        Ok(Call {
            before: declare(&format!("attr{}", index + 1), &request)?,
            expression: format!(
                "name_it({event}, syscall(SYS_perf_event_open, &attr{}, {pid}, {cpu}, {group}, \
                 {flags}))",
                index + 1
            ),
            has_answer: true,
        })
    }

    /// A step that leaves the cast as it is.
    pub fn call(&self, index: usize) -> Result<Call, String> {
        let action = self.steps[index].action;
        let plain =
            |expression, has_answer| Ok(Call { before: String::new(), expression, has_answer });
        let (call, work) = (|text| plain(text, true), |text| plain(text, false));
        let ioctl = |argument: &str| {
            let event = action.event().unwrap_or_default();
            format!("ioctl({event}, {}, {argument})", action.ioctl().unwrap_or_default())
        };
        let online = |cpu, value| {
            format!(
                "write_file(\"/sys/devices/system/cpu/cpu{}/online\", \"{value}\")",
                self.cpu(cpu)
            )
        };
        match action {
            Action::Open { .. } => self.open(index),
            Action::Close { event } => call(format!("close({event})")),
            Action::Dup { event } => call(format!("name_it({event}, dup({event}))")),
            Action::Enable { group, .. }
            | Action::Disable { group, .. }
            | Action::Reset { group, .. } => {
                call(ioctl(if group { "PERF_IOC_FLAG_GROUP" } else { "0" }))
            }
            Action::Refresh { overflows, .. } => call(ioctl(&overflows.to_string())),
            Action::Period { period, .. } => call(ioctl(&format!("&(__u64){{ {period:#x} }}"))),
            Action::SetOutput { to, .. } => {
                call(ioctl(&to.map_or("-1L".into(), |to| format!("(long){to}"))))
            }
            Action::Pause { resume, .. } => call(ioctl(if resume { "0" } else { "1" })),
            Action::Filter { argument, .. } => call(ioctl(&format!("\"pid == {argument}\""))),
            Action::Modify { request, .. } => {
                let name = format!("attr{}", index + 1);
                Ok(Call {
                    before: declare(&name, &request)?,
                    expression: ioctl(&format!("&{name}")),
                    has_answer: true,
                })
            }
            Action::Attach { event, returns } => {
                let kind = match self.request_of(event).map(|request| Source::of(&request)) {
                    Some(Source::Tracepoint) => event::bpf::Kind::Tracepoint,
                    Some(Source::Probe) => event::bpf::Kind::Probe,
                    _ => event::bpf::Kind::PerfEvent,
                };
                call(format!("attach({event}, {}, {returns})", kind as u32))
            }
            Action::Query { .. } => call(ioctl("(__u32[66]){ 64 }")),
            Action::Prctl { enable } => call(format!(
                "prctl(PR_TASK_PERF_EVENTS_{})",
                if enable { "ENABLE" } else { "DISABLE" }
            )),
            Action::Read { event } => call(format!("read({event}, words, sizeof(words))")),
            Action::Map { event, pages, read_only } => call(format!(
                "map_ring({event}, {pages}, PROT_READ{})",
                if read_only { "" } else { " | PROT_WRITE" }
            )),
            Action::Unmap { event } => call(format!(
                "munmap(rings[{event} - e0], getpagesize() + ring_bytes[{event} - e0])"
            )),
            Action::Drain { event } => {
                let is_backward =
                    self.request_of(event).is_some_and(|it| it.attr.has(flag::WRITE_BACKWARD));
                work(format!(
                    "drain({event}, {}, {})",
                    u8::from(is_backward),
                    u8::from(self.is_writable(event, index))
                ))
            }
            Action::Poll { event, events, millis } => {
                work(format!("poll_for({event}, {events:#x}, {millis})"))
            }
            Action::Notify { event } => call(format!("notify({event})")),
            Action::Signals { event } => work(format!("take_signals({event}, 0)")),
            Action::Fault { pages } => work(format!("fault({pages})")),
            Action::Load { word, times } => {
                work(format!("touch({:#x}, {times}, 0)", word_address(word)))
            }
            Action::Store { word, times } => {
                work(format!("touch({:#x}, {times}, 1)", word_address(word)))
            }
            Action::Call { argument, times } => work(format!(
                "for (int call = 0; call < {times}; call++)\n\t\tsyscall(SYS_getpgid, {argument})"
            )),
            Action::Spin { instructions } => work(format!("spin({instructions})")),
            Action::Burn { micros } => work(format!("burn({micros})")),
            Action::Await { event, records, missing_caches } => work(format!(
                "await_samples({event}, {records}, {})",
                if missing_caches { "miss_caches" } else { "spin" }
            )),
            Action::Sleep { micros } => work(format!("usleep({micros})")),
            Action::Rename { letters } => {
                call(format!("prctl(PR_SET_NAME, \"{}\")", "n".repeat(letters.into())))
            }
            Action::MapFile { executable, shared } => {
                let (exec, sharing) = (
                    if executable { " | PROT_EXEC" } else { "" },
                    if shared { "SHARED" } else { "PRIVATE" },
                );
                call(format!("map_file(PROT_READ{exec}, MAP_{sharing})"))
            }
            Action::Fork { .. } => call("(fork() ?: (_exit(0), 0))".into()),
            Action::Unshare => call("unshare(CLONE_NEWUTS)".into()),
            Action::Move { cpu } => work(format!("pin_to({})", self.cpu(cpu))),
            Action::Join { cgroup } => call(format!("join({})", cgroup.map_or(-1, i32::from))),
            Action::Drop { capabilities } => work(format!("drop_to({capabilities:#x})")),
            // A reproducer changes no setting of the machine's.
            Action::Sysctl { name, value } => work(format!(
                "need_sysctl({}, {value})",
                literal(&format!("/proc/sys/kernel/{name}"))
            )),
            Action::Offline { cpu } => call(online(cpu, 0)),
            Action::Online { cpu } => call(online(cpu, 1)),
            // Looking changes nothing.
            Action::Page { .. } | Action::Sysfs { .. } => work(String::new()),
            other => Err(format!("takes a step that has no C: {other}")),
        }
    }
}
