//! The values of a transcript that owe nothing to a kernel's speed or layout, whether or not a rule
//! speaks of them. Two kernels are compared by these.

use crate::model::world::World;
use crate::source::Source;
use event::{Cursor, Reading};
use player::Detail;
use steps::abi::{flag, sample};
use steps::{Action, Pmu, Subject};

/// What a value is of, that without its step and event, and the value.
pub type Observation = [String; 3];

impl World<'_> {
    /// Whether the event's hits are the steps' own work, and no timer decides which it sees.
    pub fn is_steady(&self, e: usize) -> bool {
        let event = &self.events[e];
        let has_own_hits = event.source.is_watchpoint()
            || event.source.is_tracing()
            || event.source == Source::Nothing;
        has_own_hits
            && !event.needs_hardware
            && !self.may_be_throttled(e)
            && !self.depends_on_a_switch(e)
    }

    /// Catalogued defects let a preemption decide what these events count.
    fn depends_on_a_switch(&self, e: usize) -> bool {
        let (event, history) = (&self.events[e], &self.events[e].history);
        let has_bpf = self.events.iter().any(|it| it.bpf.is_some() && it.history.may_be_swapped);
        history.has_joined_other_pmu
            || history.may_be_swapped && event.request.pmu == Pmu::Uprobe
            || has_bpf && event.source == Source::Tracepoint
            || history.was_enabled_later && matches!(event.subject, Subject::Cgroup(_))
    }

    pub fn observe(&mut self, what: &str, value: impl ToString) {
        let step = self.transcript.steps[self.step];
        // An exec removes the events that its task has just then, which may be its parent's.
        if self.events.iter().any(|it| it.history.was_removed_on_exec && it.history.may_be_swapped)
        {
            return;
        }
        if let Some(observations) = &mut self.observations {
            let text = step.to_string();
            let brief: Vec<&str> =
                text.split(' ').take(if step.task.0 == 0 { 2 } else { 3 }).collect();
            observations.push([
                format!("step {}, `{}`, {what}", self.step + 1, brief.join(" ")),
                what.into(),
                value.to_string(),
            ]);
        }
    }

    fn observe_reading(&mut self, e: usize, bytes: &[u8]) {
        if self.events[e].needs_hardware {
            return;
        }
        self.observe("bytes read", bytes.len());
        let reading = Reading::parse(&mut Cursor(bytes), self.events[e].attr().read_format);
        let (Ok(reading), Some(members)) = (reading, self.members_read(e)) else { return };
        // With `inherit_stat` the kernel swaps counts at each switch, and some switches are timed.
        let may_swap =
            self.events.iter().any(|it| it.has(flag::INHERIT_STAT) && it.history.may_be_swapped);
        for (nth, (member, value)) in members.into_iter().zip(reading.values).enumerate() {
            if self.is_steady(member) && !may_swap {
                self.observe(
                    &if nth == 0 { "count".into() } else { format!("count of sibling {nth}") },
                    value.count,
                );
            }
        }
        if let Some(enabled) =
            reading.enabled.filter(|_| !may_swap && self.events[e].is_of_a_task())
        {
            self.observe("time enabled", if enabled == 0 { "zero" } else { "some" });
        }
    }

    /// What any step gives. Records are observed as they are checked.
    pub fn observe_step(&mut self) {
        let (action, outcome) = (self.action(), self.outcome());
        let e =
            action.event().and_then(|name| self.find(name)).filter(|_| self.observations.is_some());
        let is_quiet = |writer: &usize| {
            // The size of a chain depends on which functions the kernel has.
            let event = &self.events[*writer];
            self.is_steady(*writer)
                && !event.has_side_band()
                && !event.attr().samples(sample::CALLCHAIN)
        };
        let ring = e.and_then(|e| self.events[e].ring);
        let has_quiet_ring = ring.is_some_and(|ring| self.rings[ring].writers.iter().all(is_quiet));
        match (outcome.answer, outcome.detail) {
            (Err(errno), _) if self.observations.is_some() => {
                let word = action.to_string();
                self.observe(
                    &format!("answer to {}", word.split(' ').next().unwrap_or_default()),
                    format!("{errno:?}"),
                );
            }
            (_, Detail::Opened { .. }) => self.observe("answer to open", "accepted"),
            (_, Detail::Bytes(span)) => {
                e.into_iter().for_each(|e| self.observe_reading(e, self.transcript.bytes(span)))
            }
            (_, Detail::Polled { revents, .. }) if has_quiet_ring => {
                self.observe("revents", format!("{revents:#x}"))
            }
            (_, Detail::Signalled { signals, .. })
                if has_quiet_ring && matches!(action, Action::Signals { .. }) =>
            {
                self.observe(
                    "signals with POLL_IN, with POLL_HUP, and traps",
                    format!("{:?}", [signals.input, signals.hangups, signals.traps]),
                );
            }
            (_, Detail::Drained { records, .. }) if has_quiet_ring => {
                self.observe("bytes of records", self.transcript.bytes(records).len());
            }
            _ => {}
        }
    }
}
