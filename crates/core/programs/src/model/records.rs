//! The rules for a ring as a whole: whose records it has, how many, and how many were lost.

use crate::model::bounds::Bounds;
use crate::model::world::World;
use crate::{Place, Rule, Wanted};
use event::Cursor;
use player::Detail;
use ring::{Body, Malformed, Record};
use std::collections::BTreeMap;
use steps::Action;
use steps::abi::{flag, record, sample};

/// One record of a drain.
#[derive(Clone, Copy)]
pub struct Found {
    pub ring: usize,
    /// The event that wrote it.
    pub e: usize,
    pub kind: u32,
    /// Its place among the drain's records of that type.
    pub nth: usize,
}

impl Found {
    /// So many bytes at an offset in it.
    pub fn at(self, offset: i32, bytes: usize) -> Place {
        Place::InRecord { kind: self.kind, nth: self.nth, offset, bytes }
    }
}

/// The type and the bytes of each whole record, and what is left after the last.
fn split(mut bytes: &[u8]) -> (Vec<(u32, &[u8])>, &[u8]) {
    let mut records = Vec::new();
    loop {
        let mut header = Cursor(bytes);
        match (header.u32(), header.u16(), header.u16().map(usize::from)) {
            (Ok(kind), _, Ok(size @ 8..)) if size <= bytes.len() && size % 8 == 0 => {
                records.push((kind, &bytes[..size]));
                bytes = &bytes[size..];
            }
            _ => return (records, bytes),
        }
    }
}

pub fn name_of(kind: u32) -> &'static str {
    let known = record::NAMES.iter().find(|(_, number)| *number == u64::from(kind));
    let others = if kind == record::CALLCHAIN_DEFERRED { "CALLCHAIN_DEFERRED" } else { "unknown" };
    known.map_or(others, |(name, _)| name.trim_start_matches("PERF_RECORD_"))
}

impl World<'_> {
    /// Whether each record of the ring says which event wrote it.
    fn is_legible(&self, ring: usize) -> bool {
        let is_labelled = |e: &usize| {
            self.events[*e].attr().samples(sample::IDENTIFIER)
                && self.events[*e].has(flag::SAMPLE_ID_ALL)
        };
        let writers = &self.rings[ring].writers;
        writers.len() == 1 || !writers.is_empty() && writers.iter().all(is_labelled)
    }

    fn writer_of(&mut self, ring: usize, kind: u32, nth: usize, bytes: &[u8]) -> Option<usize> {
        let writers = &self.rings[ring].writers;
        if let [only] = writers[..] {
            return Some(only);
        }
        let offset = if kind == record::SAMPLE { 8 } else { bytes.len() - 8 };
        let id = Cursor(&bytes[offset..]).u64().unwrap_or(0);
        let writer = writers.iter().copied().find(|e| self.events[*e].id == id);
        if writer.is_none() {
            let (owner, wanted) = (self.rings[ring].owner, "that of an event which writes there");
            let place = Place::InRecord { kind, nth, offset: offset as i32, bytes: 8 };
            self.expect(
                Rule::RecordLayout,
                owner,
                "ring has a record whose identifier",
                place,
                id,
                Wanted::Described(wanted.into()),
            );
        }
        writer
    }

    fn parse(&mut self, found: Found, bytes: &[u8]) -> Option<Record> {
        let size = bytes.len() as u64;
        let wanted = match Record::parse(bytes, self.events[found.e].attr()) {
            Ok(record) => return Some(record),
            Err(Malformed::Excess(excess)) => Wanted::exactly(size - excess as u64),
            Err(_) => Wanted::Between(size + 8, u64::MAX),
        };
        let what = format!("{} record's size", name_of(found.kind));
        self.expect(Rule::RecordLayout, found.e, &what, found.at(6, 2), size, wanted);
        None
    }

    /// The records that have come, and are still to be accounted for, by their feed.
    fn check_numbers(&mut self, ring: usize, in_this_drain: &BTreeMap<u32, usize>) {
        for e in self.rings[ring].writers.clone() {
            self.rings[ring].feed(e, record::SAMPLE);
        }
        let state = self.rings[ring].clone();
        let mut unseen = Bounds::ZERO;
        for (index, feed) in state.feeds.iter().enumerate() {
            let is_sample = feed.kind == record::SAMPLE;
            let mut due = if is_sample { self.samples_due(ring, feed.event) } else { feed.due };
            unseen += due.less(feed.seen);
            self.rings[ring].feeds[index].missing = due.less(feed.seen).least;
            due.least = if state.is_loose || state.may_owe_a_loss {
                0
            } else {
                due.least.saturating_sub(state.lost)
            };
            // A reproducer counts all of this drain's records of the type.
            let here = in_this_drain.get(&feed.kind).copied().unwrap_or(0) as u64;
            let wanted = (due + Bounds::exactly(here)).less(feed.seen);
            let rule = if is_sample { Rule::Samples } else { Rule::SideBand };
            let what = format!("number of new {} records", name_of(feed.kind));
            self.expect(rule, feed.event, &what, Place::Records(feed.kind), here, wanted.into());
            self.rings[ring].is_loose |= !due.contains(feed.seen);
            // Nothing but the steps causes these, unless the ring fills or the event waits.
            let is_of_steps = matches!(
                feed.kind,
                record::COMM | record::FORK | record::EXIT | record::NAMESPACES
            );
            let event = &self.events[feed.event];
            if is_of_steps
                && event.is_of_a_task()
                && !event.needs_hardware
                && state
                    .writers
                    .iter()
                    .all(|e| self.is_steady(*e) && !self.events[*e].has(flag::CONTEXT_SWITCH))
            {
                self.observe(&format!("{} records so far", name_of(feed.kind)), feed.seen);
            }
        }
        if !self.rings[ring].is_loose {
            let is_countable =
                |e: &usize| !self.events[*e].has_side_band() && !self.may_be_throttled(*e);
            let most = if state.writers.iter().all(is_countable) { unseen.most } else { u64::MAX };
            let lost = Bounds {
                least: if state.may_owe_a_loss { 0 } else { unseen.least },
                most: if state.may_have_lost { most } else { 0 },
            };
            self.expect(
                Rule::Lost,
                state.owner,
                "ring's sum of LOST records",
                Place::Elsewhere,
                state.lost,
                lost.into(),
            );
        }
    }

    pub fn check_records(&mut self) {
        let (Action::Drain { event: name }, Detail::Drained { records, free, is_overwritten }) =
            (*self.action(), self.outcome().detail)
        else {
            return;
        };
        let Some(ring) = self.mapped(name) else { return };
        let (records, rest) = split(self.transcript.bytes(records));
        let longest =
            self.rings[ring].writers.iter().map(|e| self.events[*e].longest_record()).max();
        let state = &mut self.rings[ring];
        let may_have_lost = state.was_paused || !state.is_read_only && free <= longest.unwrap_or(0);
        state.may_have_lost |= may_have_lost;
        state.may_owe_a_loss = may_have_lost || state.may_owe_a_loss && records.is_empty();
        state.was_paused = state.is_paused;
        state.is_loose |= is_overwritten;
        let owner = state.owner;
        if is_overwritten && !state.is_read_only {
            self.expect(
                Rule::Lost,
                owner,
                "ring, which is writable,",
                Place::Elsewhere,
                0,
                Wanted::Described("free of overwritten records".into()),
            );
        }
        if !is_overwritten {
            self.expect(
                Rule::RecordLayout,
                owner,
                "number of bytes after its last record",
                Place::Elsewhere,
                rest.len() as u64,
                Wanted::exactly(0),
            );
        }
        if !self.is_legible(ring) {
            self.rings[ring].is_loose = true;
            return;
        }
        let (mut counts, mut parsed) = (BTreeMap::<u32, usize>::new(), Vec::new());
        for (kind, bytes) in records {
            let nth = *counts.entry(kind).and_modify(|count| *count += 1).or_insert(1) - 1;
            let found =
                self.writer_of(ring, kind, nth, bytes).map(|e| Found { ring, e, kind, nth });
            match found.and_then(|found| Some((found, self.parse(found, bytes)?))) {
                Some(record) => parsed.push(record),
                None => self.rings[ring].is_loose = true,
            }
        }
        for (found, record) in &parsed {
            match &record.body {
                Body::Sample(sample) => self.check_sample(*found, sample),
                _ => self.check_side_band(*found, record),
            }
        }
        if !self.rings[ring].is_loose && !self.rings[ring].may_have_lost {
            self.check_deferred_chains(&parsed);
        }
        self.check_numbers(ring, &counts);
    }
}
