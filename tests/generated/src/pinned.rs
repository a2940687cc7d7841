//! Programs that are kept as rows.

use harness::Warning;
use harness::prelude::*;
use programs::Defect::{self, *};
use programs::{Bench, Breaks, Conforms, Findings, Resources, Rule, can_run};

fn can_show(host: &Host, defect: Defect) -> Gate {
    let cause = "the defect is in the driver of another vendor's processors";
    require(defect.can_be_on(host.cpu.vendor()), cause, other_vendor("all"))?;
    let Some(program) = defect.smallest() else { return Ok(()) };
    can_run(host, &program)?;
    if Resources::of(&program).hardware { unshared_pmu(host) } else { Ok(()) }
}

/// No event is on the CPU. With one, the CPU's context is active before the row begins.
fn idle_cpu(host: &Host) -> Gate {
    let is_idle = host.has(host::Property::NoOtherUser) && !host.watchdog_holds_a_counter();
    require(is_idle, "the row needs a CPU that is known to have no event", use_the_lab("zen4"))
}

/// The smallest program for each defect that the themes can meet breaks no rule.
#[pmu_case(can_show(defect))]
#[test_case(SharedSampleData => Conforms.since("shared-sample-data", Breaks(Rule::RecordLayout)))]
#[test_case(LateSibling => Conforms.since("late-software-sibling", Breaks(Rule::Count)))]
#[test_case(InheritStatSwap => Conforms.since("inherit-stat-swap", Breaks(Rule::TimeRunning)))]
#[test_case(GroupLostOfChildren => Conforms.since("group-lost-of-children", Breaks(Rule::Lost)))]
#[test_case(InheritedProbe => Conforms.since("inherited-probe", Breaks(Rule::Answer)))]
#[test_case(PageOffsetSign => Conforms.since("page-offset-sign", Breaks(Rule::UserPage)).needs(x86).needs(rdpmc_is_on))]
#[test_case(SwappedUprobe => Conforms.since("swapped-uprobe", Breaks(Rule::Count)))]
#[test_case(ChildDetachesBpf => Conforms.since("child-detaches-bpf", Breaks(Rule::Count)))]
#[test_case(CgroupIdleContext => Conforms.since("cgroup-idle-context", Breaks(Rule::Count)).needs(idle_cpu))]
#[test_case(PollRdnorm => Conforms.since("poll-rdnorm", Breaks(Rule::Poll)))]
#[test_case(PinnedPollerr => Conforms.since("pinned-pollerr", Breaks(Rule::Poll)))]
#[test_case(WatermarkSigio => Conforms.since("watermark-sigio", Breaks(Rule::Signals)).needs(prompt_irq_work))]
#[test_case(ChildTimeEnabled => Conforms.since("child-time-enabled", Breaks(Rule::TimeEnabled)).since("child-time-enabled-again", Breaks(Rule::TimeEnabled)))]
#[test_case(CgroupTimeAtStart => Conforms.since("cgroup-time-at-start", Breaks(Rule::TimeEnabled)))]
#[test_case(CgroupTimeTwice => Conforms.since("cgroup-time-twice", Breaks(Rule::TimeEnabled)))]
#[test_case(CgroupClockNotStarted => Conforms.since("cgroup-clock-not-started", Breaks(Rule::TimeEnabled)))]
#[test_case(CgroupTimeLost => Conforms.since("cgroup-time-lost", Breaks(Rule::TimeRunning)).needs(idle_cpu))]
#[test_case(CgroupClockShared => Conforms.since("hybrid-group", Breaks(Rule::TimeRunning)))]
#[test_case(InheritedEventCaps => Conforms.since("inherited-event-caps", Breaks(Rule::TimeRunning)))]
#[test_case(ExitReadRecord => Conforms.since("exit-read-record", Breaks(Rule::SideBand)))]
#[test_case(RecordHeaderReuse => Conforms.since("record-header-reuse", Breaks(Rule::SideBandFields)))]
#[test_case(MmapExecutableFlag => Conforms.since("mmap-executable-flag", Breaks(Rule::SideBandFields)))]
#[test_case(CallchainFirstFrame => Conforms.since("callchain-first-frame", Breaks(Rule::SampleFields)).needs(x86))]
#[test_case(DeferredOnCpu => Conforms.since("deferred-on-cpu", Breaks(Rule::SideBand)).needs(x86))]
#[test_case(NamespacesOnCpu => Conforms.since("side-band-on-cpu", Breaks(Rule::SideBand)))]
#[test_case(BreakpointRestart => Conforms.since("breakpoint-restart", Breaks(Rule::Count)).needs(prompt_irq_work))]
#[test_case(TracepointRestart => Conforms.since("tracepoint-restart", Breaks(Rule::Count)).needs(prompt_irq_work))]
#[test_case(ModifyChildren => Conforms.since("modify-children", Breaks(Rule::Count)))]
#[test_case(TracepointFirstSample => Conforms.since("tracepoint-first-sample", Breaks(Rule::Samples)))]
#[test_case(CpuClockCount => Conforms.since("cpu-clock-count", Breaks(Rule::Count)))]
#[test_case(CgroupPageTime => Conforms.since("cgroup-page-time", Breaks(Rule::UserPage)))]
#[test_case(PromotedSibling => Conforms.since("exec-detaches-group", Breaks(Rule::ReadLayout)))]
#[test_case(PowerPeriodCount => Conforms.since("power-period-count", Breaks(Rule::Count)))]
#[test_case(CallchainKernelAccess => Conforms.since("callchain-kernel-access", Breaks(Rule::Permission)))]
#[test_case(TextPokeAccess => Conforms.since("text-poke-access", Breaks(Rule::Permission)))]
fn smallest(defect: Defect) -> Result<Findings> {
    let program = defect.smallest().context("no program shows a race at will")?;
    Bench::new(Resources::of(&program))?.replay(&program, Some(defect))
}

fn can_run_text(host: &Host, text: &str) -> Gate {
    // A mistake in the text is for the row to report.
    text.parse().map_or(Ok(()), |program| can_run(host, &program))
}

fn may_warn(host: &Host) -> Gate {
    provoked(host, "the row's warning would end the guest, and another row shows its defect")
}

/// A program that is written in its row breaks no rule.
#[pmu_case(can_run_text(text))]
#[test_case("open e0 software config=PAGE_FAULTS disabled enable_on_exec exclude_kernel; fault pages=3; exec; fault pages=5; disable e0; read e0" => Conforms; "enabled by an exec")]
#[test_case("fork t1; open e0 software config=PAGE_FAULTS exclude_kernel; send e0; t1: receive; close e0; fault pages=3; t1: disable e0; fault pages=5; t1: read e0" => Conforms; "passed over a socket")]
#[test_case("fork t1; open e0 software config=PAGE_FAULTS exclude_kernel task=t1; t1: prctl; t1: fault pages=30; read e0; prctl; t1: fault pages=50; read e0" => Conforms; "prctl goes by the owner")]
#[test_case("open e0 hardware config=INSTRUCTIONS sample_period=0x10000 read_format=TOTAL_TIME_ENABLED|TOTAL_TIME_RUNNING exclude_kernel exclude_hv; open e1 hardware config=CPU_CYCLES exclude_kernel exclude_hv exclusive; refresh e0 overflows=3; spin instructions=789440; read e0" => Conforms; "a refresh ends beside a rival")]
#[test_case("open e0 hardware config=CPU_CYCLES sample_period=0x186a3 disabled enable_on_exec cloexec; notify e0; exec; signals e0" => Conforms; "enabled and closed by one exec")]
#[test_case("open e0 hardware config=INSTRUCTIONS; open e1 hardware config=INSTRUCTIONS; open e2 hardware config=INSTRUCTIONS; open e3 hardware config=INSTRUCTIONS; open e4 hardware config=INSTRUCTIONS read_format=TOTAL_TIME_ENABLED|TOTAL_TIME_RUNNING; open e5 hardware config=INSTRUCTIONS task=all cpu=0; open e6 hardware config=INSTRUCTIONS pinned; read e4" => Conforms; "seven events of one kind")]
#[test_case("open e0 hardware config=CPU_CYCLES in_cgroup=0 cpu=0; open e1 hardware config=CPU_CYCLES disabled task=all cpu=0; fork t1" => Conforms.since("cgroup-idle-context", Warning("visit_groups_merge")).needs(idle_cpu).needs(may_warn); "disabled event beside an idle cgroup")]
fn pinned(text: &'static str) -> Result<Findings> {
    let program = text.parse()?;
    Bench::new(Resources::of(&program))?.replay(&program, None)
}
