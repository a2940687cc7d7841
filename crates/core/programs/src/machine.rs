//! What the generator and the rules know of a machine.

use steps::abi::{flag, kind};
use steps::{Attr, Request};

/// The facts. The default is a machine that has nothing but the oldest software events.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// The numbers of the CPUs that a program may use.
    pub cpus: Vec<usize>,
    /// The flags, sample fields and read formats that the kernel does not know.
    pub unknown: Attr,
    /// It counts switches between cgroups.
    pub has_cgroup_switches: bool,
    /// It takes `PERF_SAMPLE_READ` together with `inherit`.
    pub inherits_sample_read: bool,
    /// `perf_event_paranoid`.
    pub paranoid: i32,
    /// The capabilities with which a program begins.
    pub capabilities: u64,
    /// Those are root's, and so last through an exec.
    pub is_root: bool,
    /// A program may measure the kernel.
    pub has_kernel_access: bool,
    /// Lockdown forbids the kernel's registers and addresses.
    pub is_locked_down: bool,
    /// A program may disturb the whole machine.
    pub is_disposable: bool,
    /// Nothing else uses perf here.
    pub is_alone: bool,
    /// It is a lab guest, whose clocks follow its instructions.
    pub is_model: bool,
    /// Its timers fire on time. They do not in a guest whose CPUs take turns.
    pub has_exact_timers: bool,
    /// Its kernel leaves `irq_work` to a thread, or to the next tick.
    pub defers_irq_work: bool,
    /// Nanoseconds in a tick.
    pub tick: u64,
    /// `perf_event_max_sample_rate`.
    pub sample_rate: u64,
    /// The kernel never lowers that.
    pub keeps_sample_rate: bool,
    /// `perf_event_max_stack`, or zero if a chain cannot hold two contexts.
    pub max_stack: u16,
    /// Bytes in a page.
    pub page_size: u64,
    /// How many watchpoints a task can have.
    pub watchpoints: usize,
    /// The generic hardware events that programs use.
    pub generic_events: Vec<u64>,
    /// How many of those fit in a group, whichever they are.
    pub counters: usize,
    /// A counter that excludes the kernel counts its own tasks' user mode, and nothing else.
    pub counts_user_mode_alone: bool,
    /// Counters may be given periods.
    pub may_interrupt: bool,
    /// They interrupt at once.
    pub has_no_skid: bool,
    /// Events of a task that need more than a counter, each of which the kernel has accepted.
    pub special_events: Vec<Request>,
    /// The same for events of PMUs that belong to no task.
    pub uncore_events: Vec<Request>,
    /// Whether there is the tracepoint, and each kind of probe.
    pub has_tracepoint: bool,
    #[allow(missing_docs)]
    pub has_kprobes: bool,
    #[allow(missing_docs)]
    pub has_uprobes: bool,
    /// BPF programs can be loaded.
    pub has_bpf: bool,
    /// Programs can have cgroups of their own.
    pub has_cgroups: bool,
    /// A program's second CPU can go offline.
    pub has_hotplug: bool,
}

impl Machine {
    /// Whether the kernel knows every bit of the attr.
    pub fn knows(&self, attr: &Attr) -> bool {
        let is_new_event = attr.kind == kind::SOFTWARE
            && attr.config == steps::abi::software::CGROUP_SWITCHES
            && !self.has_cgroup_switches;
        let is_new_pair = attr.has(flag::INHERIT)
            && attr.samples(steps::abi::sample::READ)
            && !self.inherits_sample_read;
        !attr.has(self.unknown.flags)
            && !attr.samples(self.unknown.sample_type)
            && attr.read_format & self.unknown.read_format == 0
            && !is_new_event
            && !is_new_pair
    }

    /// Whether 20,000 interrupts a second are sure not to be throttled.
    pub fn is_unthrottled(&self) -> bool {
        self.keeps_sample_rate && self.sample_rate >= 50_000
    }
}
