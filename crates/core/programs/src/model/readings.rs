//! The rules for `read` and for a ring's first page.

use crate::model::bounds::{Bounds, Sure};
use crate::model::world::World;
use crate::source::Source;
use crate::{Place, Rule, Wanted};
use event::{Cursor, Reading};
use player::Detail;
use steps::abi::{format, record};
use steps::{Action, Subject, TaskName};

/// Where the words of a reading lie.
struct Layout {
    enabled: usize,
    running: usize,
    first_count: usize,
    /// From one member's count to the next.
    stride: usize,
    /// From a member's count to its id, or to whatever is in the id's place.
    to_id: usize,
    words: usize,
}

impl Layout {
    fn of(read_format: u64, members: usize) -> Self {
        let has = |bit| usize::from(read_format & bit != 0);
        let times = has(format::ENABLED) + has(format::RUNNING);
        let stride = 1 + has(format::ID) + has(format::LOST);
        let is_group = has(format::GROUP) == 1;
        Self {
            enabled: 1,
            running: 1 + has(format::ENABLED),
            first_count: if is_group { 1 + times } else { 0 },
            stride,
            to_id: if is_group { 1 } else { 1 + times },
            words: has(format::GROUP) + times + members * stride,
        }
    }
}

impl World<'_> {
    /// The events whose values a reading of this one has. None if that is not known.
    pub fn members_read(&self, e: usize) -> Option<Vec<usize>> {
        if self.events[e].attr().read_format & format::GROUP == 0 {
            return Some(vec![e]);
        }
        let group = self.group(e);
        let is_in_doubt = |member: &usize| {
            let history = self.events[*member].history;
            history.is_group_uneven || history.was_removed_on_exec
        };
        (!group.iter().any(is_in_doubt)).then_some(group)
    }

    /// The records of an event's that have been lost.
    fn records_lost(&self, e: usize) -> Bounds {
        let mut lost = Bounds::ZERO;
        for (index, ring) in
            self.rings.iter().enumerate().filter(|(_, ring)| ring.writers.contains(&e))
        {
            let own = ring.feeds.iter().filter(|feed| feed.event == e);
            lost.least += if ring.is_loose { 0 } else { own.map(|feed| feed.missing).sum() };
            let seen =
                ring.feeds.iter().filter(|feed| (feed.event, feed.kind) == (e, record::SAMPLE));
            let unseen = self.samples_due(index, e).less(seen.map(|feed| feed.seen).sum()).most;
            let is_countable = !self.events[e].has_side_band() && !self.may_be_throttled(e);
            lost += Bounds::at_most(if is_countable { unseen } else { u64::MAX });
        }
        lost
    }

    /// Checks the times, and gives the time that the event has waited since it was last read.
    fn check_times(&mut self, e: usize, reading: &Reading, layout: &Layout) -> Option<u64> {
        if let Some(seen) = reading.enabled {
            let (place, bounds) = (Place::Word(layout.enabled), self.events[e].enabled);
            self.events[e].enabled =
                self.settle_on(Rule::TimeEnabled, e, "time enabled", place, seen, bounds);
        }
        if let Some(seen) = reading.running {
            let (place, bounds) = (Place::Word(layout.running), self.events[e].running);
            self.events[e].running =
                self.settle_on(Rule::TimeRunning, e, "time running", place, seen, bounds);
        }
        let (enabled, running) = reading.enabled.zip(reading.running)?;
        let (waited, before) = (enabled.wrapping_sub(running), self.events[e].waited);
        // The two times of a child that exits may be taken a moment apart, so a wait can shrink.
        let least = if before.most == before.least { before.least } else { 0 };
        let bounds = Bounds { least, most: before.most.min(enabled) };
        let what = "time enabled less its time running";
        self.settle_on(Rule::TimeRunning, e, what, Place::TimeWaited, waited, bounds);
        self.events[e].waited =
            if running > enabled { Bounds::ANY } else { Bounds::exactly(waited) };
        Some(waited.saturating_sub(before.least))
    }

    /// The bounds of a count, given how long its group has waited since the last reading.
    fn count_after_waiting(&self, e: usize, waited: Option<u64>) -> Bounds {
        let event = &self.events[e];
        let per_nanosecond = if self.machine.is_model { 1 } else { 100 };
        let missed = match waited {
            Some(0) => 0,
            // The counter starts a moment after its time does.
            Some(waited) if event.source.is_counter() => waited.saturating_mul(2 * per_nanosecond),
            _ => u64::MAX,
        };
        let sure = event.count_unless_waiting.saturating_sub(missed);
        event.count + Bounds { least: sure, most: 0 }
    }

    pub fn check_reading(&mut self) {
        let (Action::Read { event: name }, Detail::Bytes(span)) =
            (*self.action(), self.outcome().detail)
        else {
            return;
        };
        let (Some(e), bytes) = (self.find(name), self.transcript.bytes(span)) else { return };
        // End of file is how a pinned event says that it has failed. Its siblings may say so too.
        let leader = self.events[e].leader;
        if bytes.is_empty() && self.events[leader].has_failed != Sure::No {
            if leader == e && !self.events[e].has_had_children() {
                self.events[e].has_failed = Sure::Yes;
            }
            return;
        }
        if self.events[e].has_failed == Sure::Yes {
            return self.expect(
                Rule::ReadLayout,
                e,
                "reading's length",
                Place::Returned,
                bytes.len() as u64,
                Wanted::exactly(0),
            );
        }
        let Some(members) = self.members_read(e) else { return };
        if bytes.is_empty() && self.events[e].is_uncertain {
            return;
        }
        let read_format = self.events[e].attr().read_format;
        let layout = Layout::of(read_format, members.len());
        let wanted = Wanted::exactly(8 * layout.words as u64);
        self.expect(
            Rule::ReadLayout,
            e,
            "reading's length",
            Place::Returned,
            bytes.len() as u64,
            wanted,
        );
        let reading = Reading::parse(&mut Cursor(bytes), read_format).ok();
        let Some(reading) = reading.filter(|_| bytes.len() == 8 * layout.words) else { return };
        let wanted = Wanted::exactly(members.len() as u64);
        self.expect(
            Rule::ReadLayout,
            e,
            "number of members",
            Place::Word(0),
            reading.values.len() as u64,
            wanted,
        );

        let waited = self.check_times(members[0], &reading, &layout);
        for (nth, (member, value)) in members.into_iter().zip(reading.values).enumerate() {
            let at = layout.first_count + nth * layout.stride;
            // A sibling's waiting is known only since its own last reading.
            let bounds = self.count_after_waiting(member, waited.filter(|_| nth == 0));
            let count =
                self.settle_on(Rule::Count, member, "count", Place::Word(at), value.count, bounds);
            let event = &mut self.events[member];
            (event.count, event.count_unless_waiting) = (count, 0);
            event.allowed_for = [[None; 2]; TaskName::MOST];
            let name = event.name;
            if let Some(id) = value.id {
                self.expect(
                    Rule::ReadLayout,
                    member,
                    "id",
                    Place::Word(at + layout.to_id),
                    id,
                    Wanted::IdOf(name),
                );
            }
            if let Some(lost) = value.lost {
                let place = Place::Word(at + layout.to_id + usize::from(value.id.is_some()));
                self.expect(
                    Rule::Lost,
                    member,
                    "number of lost records",
                    place,
                    lost,
                    self.records_lost(member).into(),
                );
            }
        }
    }

    pub fn check_page(&mut self) {
        let (Action::Page { event: name }, Detail::Page(page)) =
            (*self.action(), self.outcome().detail)
        else {
            return;
        };
        let Some(ring) = self.mapped(name) else { return };
        let (e, task) = (self.rings[ring].owner, self.actor());
        let event = self.events[e].clone();
        // Every event that writes to the ring also writes to its page.
        if self.rings[ring].writers != [e] || event.has_had_children() {
            return;
        }
        let expect = |world: &mut Self, what, seen, bounds: Bounds| {
            world.expect(Rule::UserPage, e, what, Place::Elsewhere, seen, bounds.into());
        };
        // The page is written a moment after the event has stopped.
        let most = event.enabled.most.saturating_add(if self.machine.is_model {
            100_000
        } else {
            self.machine.tick
        });
        expect(self, "time enabled on its page", page.time_enabled, Bounds::at_most(most));
        expect(
            self,
            "time running on its page",
            page.time_running,
            Bounds::at_most(page.time_enabled),
        );
        let is_off = !event.may_be_enabled();
        if is_off && event.source != Source::Other {
            expect(self, "index on its page", page.index.into(), Bounds::ZERO);
        }
        let is_readable =
            if page.index == 0 { is_off } else { event.subject == Subject::Task(task) };
        if let Some(count) = page.count.filter(|_| is_readable && event.source.is_counter()) {
            self.expect(
                Rule::UserPage,
                e,
                "count on its page",
                Place::PageCount,
                count,
                event.count.into(),
            );
        }
    }
}
