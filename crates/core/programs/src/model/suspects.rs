//! Which catalogued defects could have caused a violation.
//!
//! Each test is as narrow as the defect, so that a kernel which has it is still held to all else.

use crate::model::answers::wants_kernel_chain;
use crate::model::state::{Event, SB_EVENT};
use crate::model::world::World;
use crate::source::Source;
use crate::{Defect, Place, Rule, Violation, Wanted};
use nix::libc::{MAP_EXECUTABLE, POLLRDNORM};
use steps::abi::{flag, format, kind, misc, record, sample, software};
use steps::{Action, Pmu, Subject};

impl World<'_> {
    /// Marks the events that sample a hit which another software event samples too.
    pub fn note_shared_hits(&mut self, e: usize, hits: u64) {
        let (own, source) = (*self.events[e].attr(), self.events[e].source);
        if hits == 0 || own.period == 0 || own.kind != kind::SOFTWARE || !source.is_hit_by_hit() {
            return;
        }
        let is_twin = |other: &Event| {
            (other.attr().kind, other.attr().config) == (own.kind, own.config)
                && other.is_sampling()
                && other.may_be_enabled()
        };
        if self.events.iter().filter(|other| is_twin(other)).count() > 1 {
            for twin in self.events.iter_mut().filter(|other| is_twin(other)) {
                twin.history.has_shared_a_hit = true;
            }
        }
    }

    fn has_had_several_tasks(&self) -> bool {
        let mut so_far = self.transcript.steps[..=self.step].iter();
        so_far.any(|step| matches!(step.action, Action::Fork { .. } | Action::Thread { .. }))
    }

    /// Whether a CPU may have had an event at a time when it had no enabled event of a cgroup.
    fn cpu_context_may_have_run_first(&self) -> bool {
        let may_have_been_off = |it: &Event| {
            it.has(flag::DISABLED) || it.history.was_enabled_later || !it.may_be_enabled()
        };
        let mut on_cpus = self.events.iter().filter(|it| !it.is_of_a_task());
        !self.machine.is_alone
            || on_cpus.any(|it| !matches!(it.subject, Subject::Cgroup(_)) || may_have_been_off(it))
    }

    fn could_cause(&self, defect: Defect, violation: &Violation, e: Option<usize>) -> bool {
        use Defect::*;
        let (rule, check) = (violation.rule, &violation.check);
        if let (Action::Open { request, .. }, Rule::Permission) = (self.action(), rule) {
            return match defect {
                CallchainKernelAccess => wants_kernel_chain(&request.attr),
                TextPokeAccess => request.attr.has(flag::TEXT_POKE),
                _ => false,
            };
        }
        if let (Action::Fork { .. }, Rule::Answer) = (self.action(), rule) {
            let is_inherited = |event: &Event| {
                event.is_alive && event.source == Source::Probe && event.has(flag::INHERIT)
            };
            return defect == InheritedProbe && self.events.iter().any(is_inherited);
        }
        let Some((e, event)) = e.map(|e| (e, &self.events[e])) else { return false };
        let is_about_time = matches!(rule, Rule::TimeEnabled | Rule::TimeRunning | Rule::UserPage);
        let is_about_hits =
            matches!(rule, Rule::Count | Rule::Samples | Rule::Lost | Rule::Poll | Rule::Signals);
        let is_about_samples = matches!(
            rule,
            Rule::RecordLayout | Rule::SampleFields | Rule::Samples | Rule::Exclusion | Rule::Lost
        );
        let is_of_a_cgroup = matches!(event.subject, Subject::Cgroup(_));
        let is_left_waiting = (is_about_hits || is_about_time || rule == Rule::SideBand)
            && (!violation.is_too_high() || check.place == Place::TimeWaited);
        let has_bit =
            |bit: u64| matches!(check.wanted, Wanted::Bits { mask, .. } if mask & bit != 0);
        let mut neighbours = self
            .rings
            .iter()
            .filter(|ring| ring.writers.contains(&e))
            .flat_map(|ring| &ring.writers);
        match defect {
            SharedSampleData => {
                is_about_samples
                    && neighbours.any(|other| self.events[*other].history.has_shared_a_hit)
            }
            LateSibling => {
                let is_missing = !violation.is_too_high() && rule != Rule::TimeEnabled
                    || check.place == Place::TimeWaited;
                (is_about_hits || is_about_time || rule == Rule::SideBand)
                    && is_missing
                    && neighbours
                        .chain([&e])
                        .any(|it| self.events[*it].history.has_joined_other_pmu)
            }
            InheritStatSwap => {
                let shares_a_task = |other: &&Event| {
                    other.history.may_be_swapped && other.history.tasks & event.history.tasks != 0
                };
                let swapped: Vec<&Event> = self.events.iter().filter(shares_a_task).collect();
                let is_mixed_up = event.history.may_be_swapped
                    && swapped.len() > 1
                    && swapped.iter().any(|it| it.has(flag::INHERIT_STAT));
                is_mixed_up
                    && (is_about_time
                        || matches!(rule, Rule::Count | Rule::SampleFields)
                            && event.attr().samples(sample::READ)
                        || rule == Rule::Count)
            }
            GroupLostOfChildren => {
                let is_of_a_group = matches!(*self.action(), Action::Read { event } if self.find(event).is_some_and(|read| self.events[read].attr().read_format & format::GROUP != 0));
                rule == Rule::Lost
                    && is_of_a_group
                    && violation.value == 0
                    && event.has_had_children()
            }
            PageOffsetSign => check.place == Place::PageCount && violation.value >> 48 == 0xffff,
            SwappedUprobe => {
                let is_swapped = |it: &usize| {
                    self.events[*it].request.pmu == Pmu::Uprobe
                        && self.events[*it].history.may_be_swapped
                };
                is_about_hits && !violation.is_too_high() && neighbours.chain([&e]).any(is_swapped)
            }
            ChildDetachesBpf => {
                let has_lost_it = |it: &Event| {
                    it.source == Source::Tracepoint
                        && it.bpf == Some(0)
                        && it.history.has_lost_a_child
                };
                (is_about_hits || rule == Rule::SampleFields)
                    && neighbours
                        .chain([&e])
                        .any(|it| self.events[*it].source == Source::Tracepoint)
                    && self.events.iter().any(has_lost_it)
            }
            // A child that an exec removes loses all since its last update, and not just its time.
            ChildTimeEnabledAgain
                if event.history.was_removed_on_exec && event.history.has_lost_a_child =>
            {
                (is_about_time || rule == Rule::Count && !event.source.is_hit_by_hit())
                    && !violation.is_too_high()
            }
            CgroupIdleContext => {
                is_of_a_cgroup && event.history.was_enabled_later && is_left_waiting
            }
            PollRdnorm => {
                rule == Rule::Poll
                    && matches!(check.wanted, Wanted::Bits { bits, .. } if bits & POLLRDNORM as u64 != 0)
            }
            PinnedPollerr => rule == Rule::Poll && event.has(flag::PINNED) && event.needs_hardware,
            WatermarkSigio => check.place == Place::WakeupSignals && event.has_side_band(),
            ChildTimeEnabled | ChildTimeEnabledAgain => {
                // The least count is reckoned from how long the reading says that it has waited.
                let hides_a_wait = rule == Rule::Count
                    && !violation.is_too_high()
                    && event.history.has_been_crowded
                    && violation.value >= event.count.least;
                (is_about_time || hides_a_wait)
                    && event.history.has_lost_a_child
                    && (event.needs_hardware || event.cpu.is_some())
            }
            CgroupTimeLost => {
                let is_about_a_clock = event.source == Source::Clock && is_about_hits;
                is_of_a_cgroup && (is_about_time || is_about_a_clock || is_left_waiting)
            }
            // Both add time to a cgroup when the context of one of its tasks is scheduled.
            CgroupTimeAtStart | CgroupTimeTwice => {
                let has_gained_time = is_about_time && violation.is_too_high();
                is_of_a_cgroup
                    && has_gained_time
                    && self.events.iter().any(Event::is_of_a_task)
                    && (defect == CgroupTimeAtStart || self.has_had_several_tasks())
            }
            CgroupClockNotStarted => {
                is_of_a_cgroup && is_about_time && self.cpu_context_may_have_run_first()
            }
            CgroupClockShared => {
                let is_of_another_context = |it: &Event| {
                    matches!(it.subject, Subject::Cgroup(_))
                        && it.needs_hardware != event.needs_hardware
                };
                is_of_a_cgroup && is_about_time && self.events.iter().any(is_of_another_context)
            }
            // A child's software event waits, as if it needed a counter.
            InheritedEventCaps => {
                is_left_waiting
                    && neighbours.chain([&e]).any(|it| self.events[*it].has_had_children())
                    && self.events.iter().any(|it| it.has(flag::EXCLUSIVE) && !it.needs_hardware)
            }
            ExitReadRecord => {
                let is_short = rule == Rule::Lost
                    && !violation.is_too_high()
                    && neighbours.any(|it| self.events[*it].has(flag::INHERIT_STAT));
                check.place == Place::Records(record::READ) || is_short
            }
            RecordHeaderReuse => {
                rule == Rule::SideBandFields && has_bit(misc::MMAP_BUILD_ID.into())
                    || rule == Rule::RecordLayout
                        && matches!(check.place, Place::InRecord { kind: record::MMAP2, .. })
                        && self.events.iter().any(|it| it.has(flag::BUILD_ID))
            }
            MmapExecutableFlag => rule == Rule::SideBandFields && has_bit(MAP_EXECUTABLE as u64),
            CallchainFirstFrame => {
                rule == Rule::SampleFields
                    && event.source == Source::Switches
                    && wants_kernel_chain(event.attr())
            }
            DeferredOnCpu => {
                check.place == Place::Records(record::CALLCHAIN_DEFERRED) && !event.is_of_a_task()
            }
            NamespacesOnCpu => {
                let is_left_out = |it: &usize| {
                    let it = &self.events[*it];
                    it.has(flag::NAMESPACES) && !it.is_of_a_task() && !it.has(SB_EVENT)
                };
                let is_of_its_ring = matches!(rule, Rule::Lost | Rule::Poll | Rule::Signals);
                !violation.is_too_high()
                    && (check.place == Place::Records(record::NAMESPACES) && is_left_out(&e)
                        || is_of_its_ring && neighbours.any(is_left_out))
            }
            // An event that misses its overflows also stays enabled beyond its last.
            BreakpointRestart => {
                (is_about_hits || is_about_time && violation.is_too_high())
                    && event.source.is_watchpoint()
                    && event.history.was_refreshed_to_the_end
            }
            TracepointRestart => {
                (is_about_hits || is_about_time && violation.is_too_high())
                    && event.source.is_tracing()
                    && event.history.was_refreshed_to_the_end
            }
            ModifyChildren => {
                (is_about_hits || is_about_time || is_about_samples)
                    && event.history.was_modified_with_children
            }
            TracepointFirstSample => {
                is_about_hits && event.source.is_tracing() && event.attr().period > 1
            }
            CpuClockCount => {
                is_about_hits
                    && event.source == Source::Clock
                    && event.attr().config == software::CPU_CLOCK
            }
            PowerPeriodCount => {
                (is_about_hits || rule == Rule::SampleFields)
                    && violation.is_too_high()
                    && event.needs_hardware
                    && event.periods.len() > 1
            }
            GroupSampleSize => {
                let is_size =
                    matches!(check.place, Place::InRecord { kind: record::SAMPLE, offset: 6, .. });
                let counts_in_kernel =
                    !event.has(flag::EXCLUDE_KERNEL) || !self.machine.counts_user_mode_alone;
                let has_had_a_sibling = event.history.has_lost_its_leader
                    || self.events.iter().filter(|it| it.leader == event.leader).count() > 1;
                is_size
                    && counts_in_kernel
                    && has_had_a_sibling
                    && event.needs_hardware
                    && event.attr().samples(sample::READ)
                    && event.attr().read_format & format::GROUP != 0
            }
            PowerReadOverflow => {
                let is_read = |step: &steps::Step| matches!(step.action, Action::Read { .. });
                matches!(rule, Rule::Count | Rule::SampleFields | Rule::UserPage)
                    && violation.is_too_high()
                    && violation.value >= 1 << 31
                    && event.needs_hardware
                    && event.is_sampling()
                    && self.transcript.steps[..=self.step].iter().any(is_read)
            }
            CgroupPageTime => rule == Rule::UserPage && is_of_a_cgroup,
            PromotedSibling => check.place == Place::Returned && event.history.has_lost_its_leader,
            AmdLbrLeak | IntelLbrLeak => {
                rule == Rule::Exclusion && event.attr().samples(sample::BRANCH_STACK)
            }
            CallchainKernelAccess | TextPokeAccess | InheritedProbe => false,
        }
    }

    pub fn suspects(&self, violation: &Violation, e: Option<usize>) -> Vec<Defect> {
        Defect::ALL
            .iter()
            .copied()
            .filter(|defect| self.could_cause(*defect, violation, e))
            .collect()
    }
}
