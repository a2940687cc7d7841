//! The rules for the fields of one sample.

use crate::model::records::Found;
use crate::model::state::{Cause, Event};
use crate::model::world::World;
use crate::source::Source;
use crate::{Place, Rule, Wanted};
use event::Cursor;
use player::Detail;
use ring::{Body, Record, Sample};
use steps::abi::{branch, flag, misc, record, sample};
use steps::{Action, Attr, FRESH_PAGES, Pmu};
use workload::marked::{FRAMES, HAS_FRAMES, MARK, MARK_REGISTER, ROUTINE_BYTES};

const KERNEL_CONTEXT: u64 = -128i64 as u64;
const USER_CONTEXT: u64 = -512i64 as u64;
const DEFERRED_CONTEXT: u64 = -640i64 as u64;
/// No address is as high as the markers of contexts.
const FIRST_CONTEXT: u64 = -4095i64 as u64;

/// A value of a record, with what it should be.
pub struct Field {
    pub what: &'static str,
    pub place: Place,
    pub seen: u64,
    pub wanted: Wanted,
}

/// Where one of the fields lies that come before those of varying size.
pub fn offset_of(attr: &Attr, field: u64) -> usize {
    use sample::*;
    const ORDER: [u64; 9] = [IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD];
    let before = ORDER.iter().take_while(|earlier| **earlier != field);
    8 + 8 * before.filter(|earlier| attr.samples(**earlier)).count()
}

/// The frames of a chain that follow the marker of a context.
fn part(chain: &[u64], context: u64) -> Option<&[u64]> {
    let rest = &chain[chain.iter().position(|ip| *ip == context)? + 1..];
    Some(&rest[..rest.iter().take_while(|ip| **ip < FIRST_CONTEXT).count()])
}

/// The marked register, if it is among those that were sampled.
fn mark_in(registers: &Option<Vec<u64>>, mask: u64) -> Option<u64> {
    let bit = MARK_REGISTER.filter(|bit| mask >> bit & 1 == 1)?;
    let place = (mask & ((1 << bit) - 1)).count_ones() as usize;
    Some(registers.as_ref()?.get(place).copied().unwrap_or(0))
}

/// Collects the fields that a sample has.
struct Fields<'a> {
    list: Vec<Field>,
    attr: &'a Attr,
    found: Found,
}

impl Fields<'_> {
    /// One that a reproducer can find. `half` is for the two halves of a word.
    fn fixed(
        &mut self,
        what: &'static str,
        field: u64,
        half: Option<usize>,
        seen: Option<u64>,
        wanted: Wanted,
    ) {
        let offset = offset_of(self.attr, field) + 4 * half.unwrap_or(0);
        let place = self.found.at(offset as i32, if half.is_some() { 4 } else { 8 });
        self.list.extend(seen.map(|seen| Field { what, place, seen, wanted }));
    }

    fn other(&mut self, what: &'static str, seen: Option<u64>, wanted: Wanted) {
        self.list.extend(seen.map(|seen| Field { what, place: Place::Elsewhere, seen, wanted }));
    }
}

impl World<'_> {
    /// What a sample would be if this step's work had caused it.
    fn fields_if_caused_by(&self, found: Found, seen: &Sample, cause: Cause) -> Vec<Field> {
        let (event, page) = (&self.events[found.e], self.machine.page_size);
        let (attr, step, outcome) =
            (event.attr(), self.transcript.steps[cause.step], self.transcript.outcomes[cause.step]);
        let mut fields = Fields { list: Vec::new(), attr, found };
        let Detail::Worked { code, address } = outcome.detail else { return fields.list };
        let is_access = !event.source.is_tracing();
        let is_at_entry = event.request.pmu == Pmu::Uprobe;
        let in_routine = || Wanted::Between(code, code + ROUTINE_BYTES - 1);

        fields.fixed(
            "sample's pid",
            sample::TID,
            Some(0),
            seen.task.map(|ids| ids.0.into()),
            Wanted::PidOf(step.task),
        );
        fields.fixed(
            "sample's tid",
            sample::TID,
            Some(1),
            seen.task.map(|ids| ids.1.into()),
            Wanted::TidOf(step.task),
        );
        let cpu = self.machine.cpus.get(usize::from(cause.cpu)).copied().unwrap_or(0) as u64;
        fields.fixed(
            "sample's CPU",
            sample::CPU,
            Some(0),
            seen.cpu.map(u64::from),
            Wanted::exactly(cpu),
        );
        if attr.has(flag::USE_CLOCKID) && attr.clockid == nix::libc::CLOCK_MONOTONIC_RAW {
            // The kernel's fast reader of this clock may be a little off.
            let (start, end) =
                (outcome.before.wall.saturating_sub(2000), outcome.after.wall + 2000);
            fields.other("sample's time", seen.time, Wanted::Between(start, end));
        }
        if is_access {
            let pages =
                if let Action::Fault { pages } = step.action { u64::from(pages) } else { 1 };
            let last = address + pages.saturating_sub(1) * page;
            fields.fixed(
                "sample's address",
                sample::ADDR,
                None,
                seen.addr,
                Wanted::Between(address, last),
            );
        }
        if event.source.is_watchpoint() && attr.samples(sample::ADDR) {
            // The words' page may have gone into a huge one.
            fields.other(
                "sample's data page size",
                seen.data_page_size,
                Wanted::Between(page, 1 << 30),
            );
            fields.other(
                "sample's physical address",
                seen.phys_addr,
                Wanted::Bits { mask: page - 1, bits: address % page },
            );
        }
        if let Some(ids) = self.transcript.cgroups.zip(cause.cgroup) {
            fields.other(
                "sample's cgroup",
                seen.cgroup,
                Wanted::exactly(ids.0[usize::from(ids.1)]),
            );
        }
        if event.source == Source::Tracepoint {
            // The argument follows the common fields and the call's number.
            let argument = seen
                .raw
                .as_ref()
                .map(|raw| Cursor(raw.get(16..).unwrap_or(&[])).u64().unwrap_or(u64::MAX));
            fields.other("sample's raw argument", argument, Wanted::exactly(address));
        }
        if MARK_REGISTER.is_none() {
            return fields.list;
        }
        let mark = || Wanted::exactly(MARK + cause.step as u64);
        if is_access || is_at_entry {
            fields.other("sample's ip", seen.ip, in_routine());
        }
        if is_access {
            fields.other(
                "sample's marked register",
                mark_in(&seen.regs_intr, attr.regs_intr),
                mark(),
            );
            fields.other(
                "sample's code page size",
                seen.code_page_size.filter(|_| seen.ip.is_some()),
                Wanted::Between(page, 1 << 30),
            );
        }
        if !is_at_entry {
            fields.other(
                "sample's marked user register",
                mark_in(&seen.regs_user, attr.regs_user),
                mark(),
            );
        }
        let stack = seen.stack_user.as_ref().map(|stack| stack.len() as u64);
        // The red zone may reach into a page that is not there yet.
        fields.other("sample's bytes of stack", stack, Wanted::Between(0, attr.stack_user.into()));
        let chain = seen.callchain.as_deref().filter(|chain| {
            !attr.has(flag::EXCLUDE_CALLCHAIN_USER) && !chain.contains(&DEFERRED_CONTEXT)
        });
        let most = if attr.max_stack == 0 {
            self.max_stack.min(self.machine.max_stack)
        } else {
            attr.max_stack
        };
        if let Some(chain) =
            chain.filter(|_| is_access && self.max_stack == self.machine.max_stack && most > 0)
        {
            let user = part(chain, USER_CONTEXT).unwrap_or_default();
            fields.other(
                "sample's innermost user frame",
                Some(user.first().copied().unwrap_or(0)),
                in_routine(),
            );
            for (place, frame) in
                FRAMES.iter().enumerate().take(if HAS_FRAMES { usize::from(most) - 1 } else { 0 })
            {
                fields.other(
                    "sample's caller",
                    Some(user.get(place + 1).copied().unwrap_or(0)),
                    Wanted::exactly(*frame),
                );
            }
        }
        fields.list
    }

    /// Holds a record to the cause that fits it best.
    pub fn check_against_causes(&mut self, rule: Rule, e: usize, candidates: Vec<Vec<Field>>) {
        let misfits = |fields: &Vec<Field>| {
            fields.iter().filter(|it| !self.satisfies(it.seen, &it.wanted)).count()
        };
        for Field { what, place, seen, wanted } in
            candidates.into_iter().min_by_key(misfits).unwrap_or_default()
        {
            self.expect(rule, e, what, place, seen, wanted);
        }
    }

    fn check_exclusions(&mut self, found: Found, seen: &Sample, event: &Event) {
        let attr = event.attr();
        let mut fields = Fields { list: Vec::new(), attr, found };
        // A counter's interrupt may come after the mode has changed.
        if !event.source.is_hardware()
            && !event.source.is_tracing()
            && attr.has(flag::EXCLUDE_KERNEL | flag::EXCLUDE_USER)
        {
            let bits = if attr.has(flag::EXCLUDE_KERNEL) { misc::USER } else { misc::KERNEL };
            let wanted = Wanted::Bits { mask: misc::MODE.into(), bits: bits.into() };
            fields.list.push(Field {
                what: "sample's mode",
                place: found.at(4, 2),
                seen: seen.misc.into(),
                wanted,
            });
        }
        for (excluded, context, what) in [
            (flag::EXCLUDE_CALLCHAIN_KERNEL, KERNEL_CONTEXT, "sample's number of kernel frames"),
            (flag::EXCLUDE_CALLCHAIN_USER, USER_CONTEXT, "sample's number of user frames"),
        ] {
            let chain = seen.callchain.as_ref().filter(|_| attr.has(excluded));
            fields.other(
                what,
                chain.map(|chain| part(chain, context).map_or(0, |it| it.len() as u64)),
                Wanted::exactly(0),
            );
        }
        if seen.branches.is_some()
            && attr.branch_sample_type & (branch::USER | branch::KERNEL) == branch::USER
        {
            let stack = seen.branch_stack();
            let in_kernel = stack.iter().filter(|it| (it.from | it.to) >> 63 == 1).count();
            fields.other(
                "sample's number of branches with a kernel address",
                Some(in_kernel as u64),
                Wanted::exactly(0),
            );
        }
        self.check_against_causes(Rule::Exclusion, found.e, vec![fields.list]);
    }

    /// What holds of a sample whatever caused it.
    fn check_any_sample(&mut self, found: Found, seen: &Sample, event: &Event) {
        let attr = event.attr();
        let mut ids = Fields { list: Vec::new(), attr, found };
        let own = || Wanted::IdOf(event.name);
        ids.fixed("sample's identifier", sample::IDENTIFIER, None, seen.identifier, own());
        ids.fixed("sample's id", sample::ID, None, seen.id, own());
        ids.fixed(
            "sample's stream id",
            sample::STREAM_ID,
            None,
            seen.stream_id.filter(|_| !event.has_had_children()),
            own(),
        );
        let values = seen.reading.as_ref().map_or(&[][..], |reading| &reading.values);
        if let ([value], 0) = (values, attr.read_format & steps::abi::format::GROUP) {
            ids.other("sample's reading's id", value.id, own());
        }
        self.check_against_causes(Rule::RecordLayout, found.e, vec![ids.list]);

        let mut fields = Fields { list: Vec::new(), attr, found };
        if let Some(cpu) = event.cpu.and_then(|cpu| self.machine.cpus.get(usize::from(cpu))) {
            fields.fixed(
                "sample's CPU",
                sample::CPU,
                Some(0),
                seen.cpu.map(u64::from),
                Wanted::exactly(*cpu as u64),
            );
        }
        // A late interrupt may find another task, and a task that exits has no id at the end.
        if let Some((_, tid)) = seen
            .task
            .filter(|_| event.is_of_a_task() && !event.source.is_hardware() && seen.in_user_mode())
        {
            let own = self.task_of(tid).filter(|task| event.history.tasks >> task.0 & 1 == 1);
            let first = steps::TaskName(event.history.tasks.trailing_zeros() as u8);
            fields.fixed(
                "sample's tid",
                sample::TID,
                Some(1),
                Some(tid.into()),
                Wanted::TidOf(own.unwrap_or(first)),
            );
        }
        let is_usual = |period: &u64| {
            event.periods.contains(period) || *period == 1 && event.may_sample_every_hit()
        };
        if !attr.has(flag::FREQ) && event.source != Source::Other {
            let wanted = Wanted::exactly(seen.period.filter(is_usual).unwrap_or(attr.period));
            fields.fixed("sample's period", sample::PERIOD, None, seen.period, wanted);
        }
        if let ([value], 0) = (values, attr.read_format & steps::abi::format::GROUP) {
            fields.other(
                "sample's count",
                Some(value.count),
                Wanted::Between(u64::from(event.source.is_hit_by_hit()), event.most_ever),
            );
        }
        if let Some(chain) = &seen.callchain {
            let frames = chain.iter().filter(|ip| **ip < FIRST_CONTEXT).count()
                - usize::from(part(chain, DEFERRED_CONTEXT).is_some_and(|it| !it.is_empty()));
            let most =
                if attr.max_stack == 0 || attr.precise_ip() > 0 || event.source == Source::Other {
                    u64::MAX
                } else {
                    attr.max_stack.into()
                };
            fields.other(
                "sample's number of frames",
                Some(frames as u64),
                Wanted::Between(0, most),
            );
            // Only for x86 does a commit say so.
            let kernel = part(chain, KERNEL_CONTEXT).filter(|_| cfg!(target_arch = "x86_64"));
            if let (Source::Switches, Some([first, second, ..])) = (event.source, kernel) {
                fields.other(
                    "sample's repeats of its innermost frame",
                    Some((first == second).into()),
                    Wanted::exactly(0),
                );
            }
        }
        self.check_against_causes(Rule::SampleFields, found.e, vec![fields.list]);
    }

    pub fn check_sample(&mut self, found: Found, seen: &Sample) {
        let event = self.events[found.e].clone();
        self.check_any_sample(found, seen, &event);
        self.check_exclusions(found, seen, &event);
        let feed = self.rings[found.ring].feed(found.e, record::SAMPLE);
        feed.seen += 1;
        // Other programs have fresh pages at the same addresses.
        let is_fresh_page =
            seen.addr.is_some_and(|addr| (FRESH_PAGES..2 * FRESH_PAGES).contains(&addr))
                && (event.is_of_a_task() || self.machine.is_alone);
        let has_known_causes = event.source == Source::Faults
            || event.source.is_watchpoint()
            || event.source.is_tracing();
        if has_known_causes
            && (!feed.has_other_causes || event.source == Source::Faults && is_fresh_page)
        {
            let causes = feed.causes.clone();
            let candidates = causes
                .into_iter()
                .map(|cause| self.fields_if_caused_by(found, seen, cause))
                .collect();
            self.check_against_causes(Rule::SampleFields, found.e, candidates);
        }
    }

    /// A task that took a sample in user mode has been back there, so the chain that the sample
    /// promised has come.
    pub fn check_deferred_chains(&mut self, records: &[(Found, Record)]) {
        for (found, record) in records {
            let (Body::Sample(sample), event) = (&record.body, &self.events[found.e]) else {
                continue;
            };
            let cookie =
                sample.callchain.as_ref().and_then(|chain| part(chain, DEFERRED_CONTEXT)?.first());
            let is_own_work = event.source.is_watchpoint()
                && event.has(flag::DEFER_OUTPUT)
                && !event.history.was_refreshed_to_the_end
                && !event.is_uncertain;
            if let Some(promised) = cookie.filter(|_| is_own_work) {
                let keeps = |(_, later): &&(Found, Record)| matches!(later.body, Body::DeferredCallchain { cookie, .. } if cookie == *promised);
                let kept = records.iter().filter(keeps).count() as u64;
                let place = Place::Records(record::CALLCHAIN_DEFERRED);
                self.expect(
                    Rule::SideBand,
                    found.e,
                    "number of records with a sample's deferred chain",
                    place,
                    kept,
                    Wanted::Between(1, u64::MAX),
                );
            }
        }
    }
}
