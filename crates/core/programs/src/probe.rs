//! Finds out the facts of the live machine, and sets up what a program needs of it.

use crate::Machine;
use crate::source::Source;
use anyhow::Result;
use event::{Event, bpf};
use harness::prelude::*;
use host::Property;
use steps::{Action, Program, Request, Subject, word_address};
use workload::marked::Routine;

/// The tracepoint that [`Action::Call`] hits.
pub const TRACEPOINT: &str = "syscalls/sys_enter_getpgid";
const USER_ONLY: u64 = flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV;

/// The costly things that some programs need.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Resources {
    pub watchpoints: bool,
    pub hardware: bool,
    pub tracing: bool,
    pub cgroups: bool,
}

impl Resources {
    /// Those of one program.
    pub fn of(program: &Program) -> Self {
        let mut needed = Self::default();
        for step in program.steps() {
            if let Action::Open { request, subject, .. } = &step.action {
                let source = Source::of(request);
                needed.watchpoints |= source.is_watchpoint();
                needed.hardware |= source.is_hardware();
                needed.tracing |= source.is_tracing();
                needed.cgroups |= matches!(subject, Subject::Cgroup(_));
            }
            needed.cgroups |= matches!(step.action, Action::Join { .. });
        }
        needed
    }
}

fn dummy() -> Attr {
    Attr::software(software::DUMMY).with(flag::DISABLED | USER_ONLY)
}

/// A kernel refuses with EINVAL what it does not know.
fn is_known(attr: Attr) -> bool {
    !attr.open(Target::SELF).is_err_and(|error| matches!(error.errno, EINVAL | E2BIG | ENOENT))
}

/// The bits that kernels from 5.10 on may lack.
fn unknown_bits() -> Attr {
    const FLAGS: [(u64, u64); 7] = [
        (flag::BUILD_ID, 0),
        (flag::INHERIT_THREAD, flag::INHERIT),
        (flag::REMOVE_ON_EXEC, 0),
        (flag::SIGTRAP, flag::REMOVE_ON_EXEC),
        (flag::DEFER_CALLCHAIN, 0),
        (flag::DEFER_OUTPUT, 0),
        (flag::CGROUP, 0),
    ];
    const FIELDS: [u64; 4] =
        [sample::DATA_PAGE_SIZE, sample::CODE_PAGE_SIZE, sample::WEIGHT_STRUCT, sample::CGROUP];
    let mut unknown = Attr::default();
    for (bit, companions) in FLAGS {
        unknown.flags |= if is_known(dummy().with(bit | companions)) { 0 } else { bit };
    }
    for field in FIELDS {
        unknown.sample_type |= if is_known(dummy().sample(field)) { 0 } else { field };
    }
    if workload::marked::MARK_REGISTER.is_none() {
        unknown.sample_type |= sample::REGS_USER | sample::REGS_INTR | sample::STACK_USER;
    }
    unknown.read_format(if is_known(dummy().read_format(format::LOST)) { 0 } else { format::LOST })
}

/// The CPUs of programs, which are all of one kind.
fn cpus(host: &Host) -> Vec<usize> {
    let mut cpus = host.usable_cpus();
    if let Some(same_kind) = host.core_pmu().ok().and_then(|pmu| pmu.cpus("cpus")) {
        cpus.retain(|cpu| same_kind.contains(cpu));
    }
    cpus.sort_by_key(|cpu| Some(*cpu) != host.test_cpu());
    cpus.truncate(2);
    cpus
}

fn watchpoints(host: &Host) -> usize {
    // QEMU's POWER processors cannot watch user mode alone.
    let attr = Attr::new(kind::BREAKPOINT, 0).with(flag::DISABLED | USER_ONLY);
    let attr = attr.bp_type(breakpoint::WRITE).config1(word_address(0)).config2(8);
    let most = if is_emulated_power(host) { 0 } else { 4 };
    let opened: Vec<Event> = (0..most).map_while(|_| attr.open(Target::SELF).ok()).collect();
    opened.len()
}

fn special_events(host: &Host) -> Vec<Request> {
    let named = |name: &str, attr| Some(Request::on(steps::Pmu::Named(name.parse().ok()?), attr));
    let (mut found, user) = (Vec::new(), Attr::default().size(Attr::SIZE).with(USER_ONLY));
    let generic = |config| Attr::hardware(config).with(USER_ONLY);
    for config in hardware::CACHE_REFERENCES..=hardware::REF_CYCLES {
        found.extend((config != hardware::BRANCHES).then(|| Request::from(generic(config))));
    }
    let loads = event::cache::event(event::cache::L1D, event::cache::READ, event::cache::ACCESS);
    found.push(loads.with(USER_ONLY).into());
    if may_interrupt(host).is_ok() {
        for level in 1..=3 {
            let precise = generic(hardware::INSTRUCTIONS).with(flag::precise_ip(level));
            found.push(precise.period(100_003).into());
        }
        let stack = generic(hardware::CYCLES).period(100_003).sample(sample::BRANCH_STACK);
        found.push(stack.branch_sample_type(branch::USER | branch::ANY).into());
        for ibs in ["ibs_op", "ibs_fetch"] {
            found.extend(named(ibs, user.without(USER_ONLY).period(0x1_0000)));
        }
    }
    found.extend(named("intel_bts", user));
    found.extend(named("msr", user.without(USER_ONLY)));
    found
}

/// The live machine, and what is kept open for its programs.
pub struct Probed {
    pub machine: Machine,
    tracepoint: u64,
    /// Where the function of [`Action::Call`] lies in this program's file.
    call_offset: u64,
    /// The kernel rewrites its code for the first event of a kind and the last, which is slow.
    kept_open: Vec<Event>,
    /// Programs have their cgroups below this one.
    pub cgroup: Option<Cgroup>,
}

/// The facts that cost next to nothing.
fn plain_facts(host: &Host) -> Machine {
    let number = |name| sysctl(name).unwrap_or(0);
    let is_qemus_own = is_emulated_power(host) || host.has(Property::QemuArmErrata);
    let mut generic_events = vec![hardware::CYCLES, hardware::INSTRUCTIONS];
    generic_events.extend((!is_qemus_own).then_some(hardware::BRANCHES));
    generic_events.retain(|config| generic_event(host, *config).is_ok());
    let reads = dummy().with(flag::INHERIT).sample(sample::READ | sample::TID);
    let holds_contexts = number("perf_event_max_contexts_per_stack") >= 2;
    Machine {
        cpus: cpus(host),
        unknown: unknown_bits(),
        has_cgroup_switches: is_known(dummy().config(software::CGROUP_SWITCHES)),
        inherits_sample_read: is_known(reads),
        paranoid: host.paranoid().unwrap_or(2),
        capabilities: if host.in_user_namespace() == Some(true) { 0 } else { host.capabilities() },
        is_root: root(host).is_ok(),
        has_kernel_access: kernel_access(host).is_ok(),
        is_locked_down: host.is_locked_down(),
        is_disposable: host.has(Property::Disposable),
        is_alone: host.has(Property::NoOtherUser) && !host.watchdog_holds_a_counter(),
        is_model: host.lab.is_some() && (host.has(Property::NoSkid) || is_qemus_own),
        has_exact_timers: host.has(Property::NoSkid)
            && host.online_cpus().is_some_and(|it| it.len() == 1),
        defers_irq_work: prompt_irq_work(host).is_err(),
        tick: 1_000_000_000 / ticks_per_second().unwrap_or(100),
        sample_rate: host.sample_rate_limit().unwrap_or(0),
        keeps_sample_rate: matches!(sysctl("perf_cpu_time_max_percent"), Ok(0 | 100)),
        max_stack: if holds_contexts { number("perf_event_max_stack").min(127) as u16 } else { 0 },
        page_size: os::page_size() as u64,
        counts_user_mode_alone: !is_emulated_power(host),
        may_interrupt: !generic_events.is_empty() && pmu_interrupt(host).is_ok(),
        has_no_skid: host.has(Property::NoSkid) && !is_qemus_own,
        generic_events,
        has_tracepoint: has_tracepoint(host, TRACEPOINT).is_ok(),
        has_kprobes: kprobes(host).is_ok(),
        has_uprobes: uprobes(host).and(disposable(host)).and(root(host)).is_ok(),
        has_hotplug: hotplug(host).is_ok() && spare_cpu(host) == cpus(host).get(1).copied(),
        ..Machine::default()
    }
}

impl Drop for Probed {
    fn drop(&mut self) {
        os::trace::unheard(|| self.kept_open.clear());
    }
}

impl Probed {
    pub fn new(host: &Host, needed: Resources) -> Result<Self> {
        let mut probed = Self {
            machine: plain_facts(host),
            tracepoint: 0,
            call_offset: 0,
            kept_open: Vec::new(),
            cgroup: None,
        };
        if needed.watchpoints {
            probed.machine.watchpoints = watchpoints(host);
        }
        if needed.hardware && !probed.machine.generic_events.is_empty() {
            probed.probe_hardware(host)?;
        }
        if needed.cgroups && own_cgroups(host).is_ok() {
            probed.cgroup = Some(Cgroup::new("programs")?);
            probed.machine.has_cgroups = true;
        }
        let machine = &mut probed.machine;
        let sources = [software::PAGE_FAULTS, software::MINOR_FAULTS, software::MAJOR_FAULTS];
        let mut kept = Vec::from(sources.map(|config| dummy().config(config)));
        kept.extend(
            (software::CONTEXT_SWITCHES..=software::MIGRATIONS).map(|it| dummy().config(it)),
        );
        kept.extend((software::ALIGNMENT_FAULTS..=software::DUMMY).map(|it| dummy().config(it)));
        kept.push(dummy().config(software::CGROUP_SWITCHES));
        if needed.tracing {
            machine.has_bpf =
                machine.is_disposable && bpf::Program::returning(bpf::Kind::PerfEvent, 1).is_ok();
            if machine.has_tracepoint {
                let attr = tracepoint(TRACEPOINT)?;
                probed.tracepoint = attr.config;
                kept.push(attr);
            }
            probed.call_offset = os::memory::file_offset(Routine::Call.address())?;
        }
        probed.kept_open = kept.iter().filter_map(|attr| attr.open(Target::SELF).ok()).collect();
        Ok(probed)
    }

    fn probe_hardware(&mut self, host: &Host) -> Result<()> {
        // On POWER, what fits depends on which events meet.
        let mut counters = if host.cpu.vendor() == Vendor::Power { 1 } else { usize::MAX };
        for config in &self.machine.generic_events {
            let attr = host.generic_event(*config).with(flag::DISABLED | USER_ONLY);
            counters = counters.min(largest_group(attr, Target::SELF).unwrap_or(1));
        }
        self.machine.counters = counters;
        let accepts = |request: &Request, target| {
            let attr = self.resolve(host, *request).attr;
            attr.kind != Request::DYNAMIC && attr.with(flag::DISABLED).open(target).is_ok()
        };
        let mut special = special_events(host);
        special.retain(|request| accepts(request, Target::SELF));
        let mut uncore = Vec::new();
        if let Some(cpu) = self.machine.cpus.first().filter(|_| self.machine.is_disposable) {
            let is_ours = |pmu: &&Pmu| pmu.cpus("cpumask").is_some_and(|cpus| cpus.contains(cpu));
            for name in host.pmus.iter().filter(is_ours).filter_map(|pmu| pmu.name.parse().ok()) {
                uncore.push(Request::on(steps::Pmu::Named(name), Attr::raw(1)));
            }
            uncore.retain(|request| accepts(request, Target::cpu(*cpu)));
        }
        (self.machine.special_events, self.machine.uncore_events) = (special, uncore);
        Ok(())
    }

    /// The request with this machine's numbers.
    pub fn resolve(&self, host: &Host, Request { pmu, mut attr }: Request) -> Request {
        let type_of = |name: &str| host.pmu(name).map_or(Request::DYNAMIC, |pmu| pmu.kind);
        match pmu {
            steps::Pmu::Fixed if attr.kind == kind::TRACEPOINT && attr.config == 0 => {
                attr.config = self.tracepoint;
            }
            steps::Pmu::Fixed if matches!(attr.kind, kind::HARDWARE | kind::CACHE) => {
                attr.config |= host.generic_event(0).config;
            }
            steps::Pmu::Fixed => {}
            steps::Pmu::Kprobe => attr.kind = type_of("kprobe"),
            steps::Pmu::Uprobe => (attr.kind, attr.config2) = (type_of("uprobe"), self.call_offset),
            steps::Pmu::Named(name) => attr.kind = type_of(name.as_str()),
        }
        Request { pmu, attr }
    }
}

/// Programs can run at all.
pub fn programs_can_run(host: &Host) -> Gate {
    own_task(host)?;
    procfs(host)
}

/// A task can watch a word in user mode.
pub fn watchpoints_can_be_set(host: &Host) -> Gate {
    let cause = "there is no watchpoint for user mode";
    require(!host.is_live || watchpoints(host) > 0, cause, use_the_lab("zen4"))
}

/// The machine has what this program uses, and allows it.
pub fn can_run(host: &Host, program: &Program) -> Gate {
    programs_can_run(host)?;
    for mut action in program.steps().iter().map(|step| step.action) {
        if let Some(cpu) = action.cpu_mut().filter(|cpu| **cpu > 0) {
            two_cpus(host)?;
            require(*cpu == 1, "the program names a third CPU", "use CPUs 0 and 1")?;
        }
        match action {
            Action::Open { request, subject, .. } => {
                may_open(host, &request)?;
                match subject {
                    Subject::Everyone => system_wide(host)?,
                    Subject::Cgroup(_) => own_cgroups(host)?,
                    _ => {}
                }
            }
            Action::Join { .. } => own_cgroups(host)?,
            Action::Offline { .. } => hotplug(host)?,
            Action::Drop { .. } | Action::Unshare => root(host)?,
            Action::Sysctl { .. } | Action::Attach { .. } => disposable(host).and(root(host))?,
            _ => {}
        }
    }
    Ok(())
}

fn may_open(host: &Host, request: &Request) -> Gate {
    let (attr, source) = (&request.attr, Source::of(request));
    if !attr.has(flag::EXCLUDE_KERNEL) {
        kernel_access(host)?;
    }
    match request.pmu {
        steps::Pmu::Kprobe => kprobes(host)?,
        steps::Pmu::Uprobe => uprobes(host).and(disposable(host)).and(root(host))?,
        steps::Pmu::Named(name) => {
            let cause = format!("there is no PMU {name}");
            require(host.pmu(name.as_str()).is_some(), cause, use_the_lab("all"))?;
        }
        steps::Pmu::Fixed if source.is_counter() => generic_event(host, attr.config)?,
        steps::Pmu::Fixed if source.is_hardware() => core_pmu(host)?,
        steps::Pmu::Fixed if source == Source::Tracepoint => has_tracepoint(host, TRACEPOINT)?,
        steps::Pmu::Fixed => {}
    }
    if source.is_hardware() && attr.period != 0 {
        may_interrupt(host)?;
    }
    if source.is_counter() && attr.period != 0 {
        pmu_interrupt(host)?;
    }
    if source.is_watchpoint() {
        watchpoints_can_be_set(host)?;
    }
    let is_known = !host.is_live || plain_facts(host).knows(attr);
    require(is_known, "the kernel lacks a flag or a field of the program's", "boot a newer kernel")
}
