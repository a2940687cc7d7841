//! The rules for records other than samples.

use crate::model::bounds::{Bounds, Sure};
use crate::model::records::{Found, name_of};
use crate::model::samples::Field;
use crate::model::state::{Cause, Event};
use crate::model::world::World;
use crate::source::Source;
use crate::{Place, Rule, Wanted};
use nix::libc::{MAP_EXECUTABLE, MAP_PRIVATE, MAP_SHARED, PROT_EXEC, PROT_READ};
use ring::{Body, Ids, Record};
use steps::abi::{flag, misc, record, sample};
use steps::{Action, FILE_PAGE, Subject};

const ANY_MMAP: u64 = flag::MMAP | flag::MMAP2 | flag::MMAP_DATA;

/// The record that an event wants of an action, and whether it surely does.
fn wish(event: &Event, action: &Action) -> Vec<(u32, Sure)> {
    let has = |flags| Sure::from(event.has(flags));
    // The kernel also tells those of forks and exits who asked for names or mappings.
    let of_tasks = has(flag::TASK).max(has(flag::COMM | ANY_MMAP).min(Sure::Maybe));
    let mmap = if event.has(flag::MMAP2) { record::MMAP2 } else { record::MMAP };
    match action {
        Action::Rename { .. } => vec![(record::COMM, has(flag::COMM))],
        Action::MapFile { executable: true, .. } => {
            vec![(mmap, has(flag::MMAP).max(has(flag::MMAP2).min(Sure::Maybe)))]
        }
        Action::MapFile { .. } => vec![(mmap, has(flag::MMAP_DATA))],
        Action::Fork { .. } | Action::Thread { .. } => {
            vec![
                (record::FORK, of_tasks),
                (record::NAMESPACES, has(flag::NAMESPACES).min(Sure::Maybe)),
            ]
        }
        Action::Exit => vec![(record::EXIT, of_tasks.unless(!event.is_of_a_task()))],
        Action::Unshare => vec![(record::NAMESPACES, has(flag::NAMESPACES))],
        _ => vec![],
    }
}

/// The task that a record is about.
fn task_in(body: &Body) -> Option<Ids> {
    match body {
        Body::Comm { task, .. }
        | Body::Mmap { task, .. }
        | Body::Fork { task, .. }
        | Body::Exit { task, .. }
        | Body::Read { task, .. }
        | Body::Namespaces { task, .. } => Some(*task),
        _ => None,
    }
}

impl World<'_> {
    pub fn expect_record(&mut self, e: usize, kind: u32, records: Bounds) {
        let cause = self.cause();
        if let Some(ring) = self.events[e].ring.filter(|_| records.most > 0) {
            let feed = self.rings[ring].feed(e, kind);
            feed.due += records;
            feed.causes.extend((kind != record::SWITCH).then_some(cause));
        }
    }

    /// Whether an event hears of what the acting task does. Nothing says whether a disabled leader
    /// or the want of a counter stops that.
    fn hears(&self, e: usize) -> Sure {
        let (task, event) = (self.actor(), &self.events[e]);
        let activity = self.activity(e, task);
        let own = self.is_on(e, task).and(self.is_in_sight(event, task));
        own.unless(activity.is_eligible != Sure::Yes || activity.may_wait)
    }

    pub fn expect_side_band(&mut self) {
        for e in self.living() {
            let (hears, event) = (self.hears(e), &self.events[e]);
            let switches = self.stretches[self.step][self.actor().index()].used.switches;
            let is_told_of_sleep = event.has(flag::CONTEXT_SWITCH)
                && event.is_of_a_task()
                && matches!(self.action(), Action::Sleep { .. });
            for (kind, is_wanted) in wish(event, self.action()) {
                self.expect_record(e, kind, Bounds::exactly(1).when(is_wanted.and(hears)));
            }
            if is_told_of_sleep {
                self.expect_record(e, record::SWITCH, Bounds::exactly(2 * switches).when(hears));
            }
        }
    }

    /// The new name comes once the exec has enabled and removed its events.
    pub fn expect_exec_record(&mut self) {
        for e in self.living() {
            let is_wanted = self.hears(e).and(self.events[e].has(flag::COMM));
            self.expect_record(e, record::COMM, Bounds::exactly(1).when(is_wanted));
        }
    }

    fn side_band_if_caused_by(&self, found: Found, seen: &Record, cause: Cause) -> Vec<Field> {
        let (step, event, page) =
            (self.transcript.steps[cause.step], &self.events[found.e], self.machine.page_size);
        let mut fields = Vec::new();
        let mut field = |what, offset, bytes, seen: u64, wanted| {
            fields.push(Field { what, place: found.at(offset, bytes), seen, wanted });
        };
        let bits = |mask: u16, is_set: bool| Wanted::Bits {
            mask: mask.into(),
            bits: if is_set { mask.into() } else { 0 },
        };
        let task = match step.action {
            Action::Fork { child } | Action::Thread { child } => child,
            _ => step.task,
        };
        if let Some((pid, tid)) = task_in(&seen.body) {
            let has_parent = matches!(seen.body, Body::Fork { .. } | Body::Exit { .. });
            field("record's pid", 8, 4, pid.into(), Wanted::PidOf(task));
            field(
                "record's tid",
                if has_parent { 16 } else { 12 },
                4,
                tid.into(),
                Wanted::TidOf(task),
            );
        }
        match (&seen.body, step.action) {
            (Body::Comm { name, .. }, action) => {
                field(
                    "COMM record's misc",
                    4,
                    2,
                    seen.misc.into(),
                    bits(misc::COMM_EXEC, action == Action::Exec),
                );
                if let Action::Rename { letters } = action {
                    let byte =
                        |place: u8| name.as_bytes().get(usize::from(place)).copied().unwrap_or(0);
                    let (last, after) = (byte(letters - 1), byte(letters));
                    field(
                        "COMM record's last letter",
                        15 + i32::from(letters),
                        1,
                        last.into(),
                        Wanted::exactly(b'n'.into()),
                    );
                    field(
                        "COMM record's byte after the name",
                        16 + i32::from(letters),
                        1,
                        after.into(),
                        Wanted::exactly(0),
                    );
                }
            }
            (Body::Fork { parent, .. }, _) => {
                field("FORK record's ppid", 12, 4, parent.0.into(), Wanted::PidOf(step.task));
                field("FORK record's ptid", 20, 4, parent.1.into(), Wanted::TidOf(step.task));
            }
            (Body::Mmap { mapping, pgoff, flags, .. }, Action::MapFile { executable, shared }) => {
                field(
                    "MMAP record's misc",
                    4,
                    2,
                    seen.misc.into(),
                    bits(misc::MMAP_DATA, !executable),
                );
                if !event.has(flag::BUILD_ID) {
                    field(
                        "MMAP record's misc",
                        4,
                        2,
                        seen.misc.into(),
                        bits(misc::MMAP_BUILD_ID, false),
                    );
                }
                field("MMAP record's length", 24, 8, mapping.len, Wanted::exactly(page));
                field("MMAP record's offset", 32, 8, *pgoff, Wanted::exactly(page));
                if let Some((protection, flags)) = mapping.protection.zip(*flags) {
                    let wanted = PROT_READ | if executable { PROT_EXEC } else { 0 };
                    field(
                        "MMAP2 record's protection",
                        64,
                        4,
                        protection.into(),
                        Wanted::exactly(wanted as u64),
                    );
                    let mask = (MAP_SHARED | MAP_PRIVATE | MAP_EXECUTABLE) as u64;
                    let bits = if shared { MAP_SHARED } else { MAP_PRIVATE } as u64;
                    field("MMAP2 record's flags", 68, 4, flags.into(), Wanted::Bits { mask, bits });
                }
            }
            _ => {}
        }
        if let Body::Fork { time, .. } | Body::Exit { time, .. } = seen.body {
            if event.has(flag::USE_CLOCKID)
                && event.attr().clockid == nix::libc::CLOCK_MONOTONIC_RAW
            {
                let start = self.transcript.outcomes[cause.step].before.wall.saturating_sub(2000);
                let end = self
                    .transcript
                    .outcomes
                    .get(cause.step + 1)
                    .map_or(u64::MAX, |next| next.before.wall + 2000);
                fields.push(Field {
                    what: "record's time",
                    place: Place::Elsewhere,
                    seen: time,
                    wanted: Wanted::Between(start, end),
                });
            }
        }
        fields
    }

    /// The fields that `sample_id_all` appends.
    fn check_sample_id(&mut self, found: Found, seen: &Record) {
        use sample::*;
        let event = self.events[found.e].clone();
        let present = [TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER]
            .into_iter()
            .filter(|field| event.attr().samples(*field));
        for (place, (field, word)) in present.zip(&seen.sample_id).enumerate() {
            let at = |bytes| found.at(8 * (place as i32 - seen.sample_id.len() as i32), bytes);
            let cpu = event.cpu.and_then(|cpu| self.machine.cpus.get(usize::from(cpu))).copied();
            match (field, cpu) {
                (ID | IDENTIFIER, _) => self.expect(
                    Rule::RecordLayout,
                    found.e,
                    "record's id",
                    at(8),
                    *word,
                    Wanted::IdOf(event.name),
                ),
                // The records of an exit come from wherever the task was.
                (CPU, Some(cpu)) if !matches!(found.kind, record::READ | record::LOST) => {
                    let first_half =
                        if cfg!(target_endian = "big") { word >> 32 } else { word & 0xffff_ffff };
                    self.expect(
                        Rule::SideBandFields,
                        found.e,
                        "record's CPU",
                        at(4),
                        first_half,
                        Wanted::exactly(cpu as u64),
                    );
                }
                _ => {}
            }
        }
    }

    /// For a type of record that the model does not count, whether the event may have any.
    fn may_have_uncounted(&self, e: usize, seen: &Record) -> Option<bool> {
        let event = &self.events[e];
        let is_foreign =
            |(_, tid): Ids| event.subject == Subject::Everyone && self.task_of(tid).is_none();
        Some(match &seen.body {
            Body::Mmap { mapping, task, .. }
                if mapping.address != FILE_PAGE || is_foreign(*task) =>
            {
                let wanted = if seen.misc & misc::MMAP_DATA == 0 {
                    flag::MMAP | flag::MMAP2
                } else {
                    flag::MMAP_DATA
                };
                event.has(wanted) && event.has(flag::MMAP2) == (seen.kind == record::MMAP2)
            }
            body if task_in(body).is_some_and(is_foreign) => event.has_side_band(),
            Body::Lost { .. } => true,
            Body::Throttle { .. } | Body::Unthrottle { .. } => {
                self.may_be_throttled(e)
                    || event.history.is_group_uneven
                    || event.is_uncertain
                    || event.source == Source::Other
            }
            Body::SwitchCpuWide { .. } => event.has(flag::CONTEXT_SWITCH) && !event.is_of_a_task(),
            Body::Ksymbol { .. } => event.has(flag::KSYMBOL),
            Body::Bpf { .. } => event.has(flag::BPF_EVENT),
            Body::Cgroup { .. } => event.has(flag::CGROUP),
            Body::TextPoke { .. } => event.has(flag::TEXT_POKE),
            Body::DeferredCallchain { .. } => event.has(flag::DEFER_OUTPUT),
            Body::Aux { .. } | Body::ItraceStart { .. } | Body::Other(_) => {
                event.source == Source::Other
            }
            _ => return None,
        })
    }

    pub fn check_side_band(&mut self, found: Found, seen: &Record) {
        self.check_sample_id(found, seen);
        if let Body::Lost { id, count } = seen.body {
            self.rings[found.ring].lost += count;
            let own = Wanted::IdOf(self.events[found.e].name);
            self.expect(Rule::RecordLayout, found.e, "LOST record's id", found.at(8, 8), id, own);
        }
        if let Some(is_allowed) = self.may_have_uncounted(found.e, seen) {
            let what = format!("number of new {} records", name_of(found.kind));
            let wanted = Wanted::Between(0, is_allowed.into());
            return self.expect(
                Rule::SideBand,
                found.e,
                &what,
                Place::Records(found.kind),
                1,
                wanted,
            );
        }
        let feed = self.rings[found.ring].feed(found.e, found.kind);
        feed.seen += 1;
        let causes = feed.causes.clone();
        let candidates = causes
            .into_iter()
            .map(|cause| self.side_band_if_caused_by(found, seen, cause))
            .collect();
        self.check_against_causes(Rule::SideBandFields, found.e, candidates);
    }
}
