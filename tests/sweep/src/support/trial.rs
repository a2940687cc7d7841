//! One passage through a path, with the overflow at one point of it.
//!
//! The task does `lead` instructions of work, and then takes the path. So a period that is `point`
//! more than that puts the first overflow so many instructions into the path.

use crate::support::overflow::{Overflow, instructions, user_instructions};
use crate::support::partner::{self, Partner, TIMEOUT, Victim, take_trap};
use crate::support::path::Path;
use harness::prelude::*;
use nix::sys::signal::Signal;
use os::process::{Child, Mailbox};
use ring::{Body, Mode, Record, Ring};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

/// The period of the precise event of [`Overflow::BesidePebs`].
pub const PRECISE_PERIOD: u64 = 3001;

/// What came of one stretch of a trial.
#[derive(Debug, Default)]
pub struct Stretch {
    pub samples: u64,
    /// Where the first of them fell, if that was in the kernel.
    pub address: Option<u64>,
    /// It fell in a thread that the row had started.
    pub is_in_partner: bool,
    pub throttles: u64,
    pub is_trapped: bool,
}

/// What a trial saw.
#[derive(Debug, Default)]
pub struct Seen {
    pub period: u64,
    /// An overflow came before the call that enabled the event had returned.
    pub came_before_work: bool,
    /// Up to the end of the path.
    pub in_path: Stretch,
    /// In one more period after it, if the event is still there.
    pub in_tail: Option<Stretch>,
    /// The samples of a period that follows a new `PERF_EVENT_IOC_REFRESH`.
    pub after_refresh: Option<u64>,
    /// The event's count at the end, if it can still be read.
    pub count: Option<u64>,
    /// How many instructions the row spun for.
    pub spun: u64,
    /// What a counter of user mode had counted beside the event, and one in the event's group.
    pub user_counts: Vec<u64>,
    /// The count and the samples of the precise event beside it.
    pub precise: Option<(u64, u64)>,
}

impl Seen {
    /// Those of the path and of what follows it.
    pub fn samples(&self) -> u64 {
        self.in_path.samples + self.in_tail.as_ref().map_or(0, |tail| tail.samples)
    }
}

/// What all the trials of a row share.
pub struct Stage {
    pub path: Path,
    pub overflow: Overflow,
    pub lead: u64,
    /// What the event counts for that many instructions. IBS counts ops.
    per_lead: u64,
    /// An overflow comes before the lead, since this kernel throttles only the second of a tick.
    pub is_primed: bool,
    /// No known defect is passed over.
    pub is_strict: bool,
    cpu: usize,
    /// The ring is another event's, so that it outlives the one that overflows.
    output: Event,
    ring: Ring,
    guest: Option<Box<dyn FnMut() -> Result<()>>>,
    /// So many instructions outlast the timer of rotation.
    until_rotation: u64,
    /// So many of the kernel's instructions are in a call that does next to nothing.
    call: u64,
}

/// The events of one trial.
struct Events {
    leader: Option<Event>,
    sampler: Option<Event>,
    /// The counters of user mode.
    witnesses: Vec<Event>,
    /// The one that [`Path::Enable`] enables, [`Path::Mmap`] maps, or [`Path::Detach`] closes.
    other: Option<Event>,
    crowd: Vec<Event>,
    precise: Option<(Event, Ring)>,
}

fn instructions_in(time: Duration) -> u64 {
    const SOME: u64 = 200_000;
    let start = Instant::now();
    workload::spin(SOME);
    (u128::from(SOME) * time.as_nanos() / start.elapsed().as_nanos().max(1)) as u64
}

/// What an event counts for some work, when no tick comes between.
fn least_count(event: &Event, work: impl Fn()) -> Result<u64> {
    let mut least = u64::MAX;
    for _ in 0..4 {
        let before = event.count()?;
        event.during(&work)?;
        least = least.min(event.count()? - before);
    }
    Ok(least)
}

/// It needs no counter, but has a place in its group's samples.
fn idle_member() -> Attr {
    Attr::software(software::DUMMY)
}

fn tick() -> Result<Duration> {
    Ok(Duration::from_secs(1) / ticks_per_second()? as u32)
}

impl Stage {
    pub fn new(overflow: Overflow, path: Path, is_strict: bool) -> Result<Self> {
        let (cpu, host) = (pin()?, host::current());
        // Whatever task or thread follows has the signal blocked too.
        Mailbox::new(Signal::SIGTRAP)?;
        let sampler = overflow.attr()?;
        let dummy = Attr { kind: kind::SOFTWARE, config: software::DUMMY, flags: 0, ..sampler };
        let output = dummy.open(Target::cpu(cpu))?;
        let ring = Ring::map_pages(&output, 64, Mode::Keep)?;
        // A lead must outlast the handler by far, and a short period can lock QEMU's POWER up.
        let lead = if is_emulated_power(host) { 100_000 } else { 20_000 };
        let mut per_lead = lead;
        if overflow == Overflow::Ibs {
            let ops = sampler.period(0xf_0000).with(flag::DISABLED).open(Target::SELF)?;
            per_lead = least_count(&ops, || workload::spin(10 * lead))? / 10;
            ensure!(per_lead > lead / 4, "IBS counted {per_lead} ops in {lead} instructions");
        }
        let guest = (path == Path::Guest).then(partner::guest).transpose()?;
        let (mut until_rotation, mut call) = (0, 0);
        if path == Path::Rotation {
            until_rotation = instructions_in(tick()? * 5 / 4);
            let kernel =
                instructions().with(flag::EXCLUDE_USER | flag::DISABLED).open(Target::SELF)?;
            call = (least_count(&kernel, || workload::enter_kernel(100))? / 100).max(1);
        }
        Ok(Self {
            path,
            overflow,
            lead,
            per_lead,
            is_primed: false,
            is_strict,
            cpu,
            output,
            ring,
            guest,
            until_rotation,
            call,
        })
    }

    /// Work that the event counts at least so many instructions of. Gives those of user mode.
    fn work(&self, instructions: u64) -> u64 {
        if self.path == Path::Rotation {
            workload::enter_kernel(instructions / self.call);
            return 0;
        }
        workload::spin(instructions);
        instructions
    }

    /// An event of the path's task that counts the instructions which the sampler does.
    fn like_the_sampler(&self, attr: Attr) -> Attr {
        // The kernel's time for a rotation cannot be told from user mode, so there that is left
        // out.
        attr.with(if self.path == Path::Rotation { flag::EXCLUDE_USER } else { 0 })
    }

    fn inheritance(&self) -> u64 {
        // The kernel refuses to refresh an inherited event, and most refuse to sample its counts.
        let may_inherit = !matches!(
            self.overflow,
            Overflow::LastRefresh | Overflow::Leader | Overflow::Member | Overflow::UserState
        );
        if may_inherit && matches!(self.path, Path::Fork | Path::Swap) { flag::INHERIT } else { 0 }
    }

    fn target(&self, pid: i32) -> Target {
        let pid = if self.overflow == Overflow::UserState { -1 } else { pid };
        Target { pid, cpu: self.cpu as i32 }
    }

    fn open(&self, period: u64, pid: i32) -> Result<Events> {
        let (inherit, target) = (self.inheritance(), self.target(pid));
        let own = Target { pid, ..target };
        let leads = flag::DISABLED | flag::PINNED;
        let attr = self.like_the_sampler(self.overflow.attr()?).period(period).with(inherit);
        // One event that is not inherited keeps the kernel from swapping the parent's context with
        // the child's. A trap during that swap is a known defect, with a row of its own.
        let avoids_swap = (self.overflow, self.path) == (Overflow::Sigtrap, Path::Fork);
        let user = user_instructions().with(if avoids_swap { 0 } else { inherit });
        let mut witnesses = vec![user.with(leads).open(own)?];
        let (mut leader, sampler);
        if self.overflow == Overflow::Member {
            leader = Some(user.with(leads).open(target)?);
            sampler = attr.open_in(leader.as_ref().context("there is a leader")?)?;
        } else {
            (leader, sampler) = (None, attr.with(leads).open(target)?);
            witnesses
                .extend(self.overflow.has_group().then(|| user.open_in(&sampler)).transpose()?);
        }
        sampler.set_output(self.output.as_raw_fd())?;
        let (mut other, mut crowd, mut precise) = (None, Vec::new(), None);
        match self.path {
            Path::Enable => other = Some(instructions().with(leads).open(target)?),
            Path::Detach => other = Some(idle_member().open_in(&sampler)?),
            Path::Mmap | Path::Munmap if self.overflow == Overflow::Ibs => {
                bail!("IBS has no second unit")
            }
            Path::Mmap | Path::Munmap => {
                let twin = instructions().sample(sample::IP).period(period).wakeup(1);
                other = Some(twin.open_in(leader.as_ref().unwrap_or(&sampler))?);
            }
            Path::Rotation => {
                for _ in 0..2 {
                    // Neither can share the PMU with the other, however many counters it has.
                    let head = instructions().with(flag::DISABLED).open(own)?;
                    let room = largest_group(instructions(), own)?;
                    for _ in 0..room / 2 {
                        crowd.push(instructions().open_in(&head)?);
                    }
                    crowd.push(head);
                }
            }
            _ => {}
        }
        if self.overflow == Overflow::BesidePebs {
            let attr = user.sample(sample::IP).period(PRECISE_PERIOD).with(flag::precise_ip(1));
            let event = attr.with(leads).open(own)?;
            let ring = Ring::map(&event)?;
            precise = Some((event, ring));
        }
        Ok(Events {
            leader: leader.take(),
            sampler: Some(sampler),
            witnesses,
            other,
            crowd,
            precise,
        })
    }

    /// Takes the path, once the lead is done. Gives the instructions that it spun for.
    fn take(
        &mut self,
        events: &mut Events,
        partner: Option<&Partner>,
        ring: &mut Option<Ring>,
    ) -> Result<u64> {
        let sampler = events.sampler.as_ref().context("the event is open")?;
        match (self.path, &events.other) {
            (Path::Enable, Some(other)) => other.enable(Scope::One)?,
            (Path::Disable, _) => sampler.disable(Scope::One)?,
            (Path::Period, _) => sampler.set_period(sampler.attr().period)?,
            (Path::Refresh, _) => sampler.refresh(1)?,
            (Path::Read, _) => drop(sampler.read()?),
            (Path::Attach, _) => events.other = Some(idle_member().open_in(sampler)?),
            (Path::Detach, _) => events.other = None,
            (Path::Close, _) => events.sampler = None,
            (Path::Mmap, Some(other)) => *ring = Some(Ring::map_pages(other, 1, Mode::Keep)?),
            (Path::Munmap, _) => *ring = None,
            (Path::Fork, _) => drop(Child::fork(TIMEOUT, |_| 0)?.finish()?),
            (Path::Switch | Path::Swap, _) => partner.context("there is a thread")?.switch()?,
            (Path::Guest, _) => self.guest.as_mut().context("there is a guest")?()?,
            (Path::Rotation, _) => {
                workload::spin(self.until_rotation);
                return Ok(self.until_rotation);
            }
            (path, _) => bail!("the row cannot take {path:?}"),
        }
        Ok(0)
    }

    /// What has come since the last call.
    fn collect(&mut self) -> Result<Stretch> {
        let records = self.ring.drain()?;
        ensure!(
            !records.iter().any(|it| matches!(it.body, Body::Lost { .. })),
            "samples were lost"
        );
        let throttles =
            records.iter().filter(|it| matches!(it.body, Body::Throttle { .. })).count();
        let samples: Vec<_> = records.into_iter().filter_map(Record::into_sample).collect();
        let first = samples.first();
        Ok(Stretch {
            samples: samples.len() as u64,
            address: first.filter(|sample| !sample.in_user_mode()).and_then(|sample| sample.ip),
            is_in_partner: first
                .and_then(|sample| sample.task)
                .is_some_and(|(pid, tid)| pid != tid),
            throttles: throttles as u64,
            is_trapped: self.overflow == Overflow::Sigtrap && take_trap()?,
        })
    }

    /// Starts every event, and the one that overflows last.
    fn start(&mut self, events: &Events) -> Result<()> {
        let sampler = events.sampler.as_ref().context("the event is open")?;
        for event in events.crowd.iter().chain(events.precise.as_ref().map(|(event, _)| event)) {
            event.enable(Scope::One)?;
        }
        events.witnesses[0].enable(Scope::One)?;
        if self.overflow == Overflow::LastRefresh {
            return Ok(sampler.refresh(1)?);
        }
        Ok(events.leader.as_ref().unwrap_or(sampler).enable(Scope::One)?)
    }

    /// How many instructions the path has, with what leads into it and out of it.
    pub fn length(&mut self) -> Result<u64> {
        let ruler = self.like_the_sampler(instructions()).with(self.inheritance());
        let (_, length) = self.pass(1 << 26, Some(ruler))?;
        Ok(length.saturating_sub(self.lead))
    }

    pub fn trial(&mut self, point: u64) -> Result<Seen> {
        let period = (self.lead + point) * self.per_lead / self.lead;
        Ok(self.pass(period - period % self.overflow.grain(), None)?.0)
    }

    /// With a `ruler`, the result has its count at the end of the path, and nothing follows that.
    fn pass(&mut self, period: u64, ruler: Option<Attr>) -> Result<(Seen, u64)> {
        let (path, mut seen) = (self.path, Seen { period, ..Seen::default() });
        let mut victim =
            path.is_a_childs().then(|| Victim::start(path == Path::Exec, self.lead)).transpose()?;
        let mut partner = (path == Path::Switch).then(Partner::start).transpose()?;
        let pid = victim.as_ref().map_or(0, Victim::pid);
        let mut events = self.open(period, pid)?;
        let open_ruler =
            |attr: Attr| attr.with(flag::DISABLED | flag::PINNED).open(self.target(pid));
        let ruler = ruler.map(open_ruler).transpose()?;
        if path == Path::Swap {
            partner = Some(Partner::start()?);
        }
        let mut ring = match (path, &events.other) {
            (Path::Munmap, Some(other)) => Some(Ring::map_pages(other, 1, Mode::Keep)?),
            _ => None,
        };
        if matches!(self.overflow, Overflow::Throttling) || path == Path::Rotation {
            // The next tick is then as far away as it can be.
            std::thread::sleep(Duration::from_micros(1));
        }
        if let Some(partner) = &partner {
            // Whatever else is runnable has its turn now, and so does not come between the two.
            (0..3).try_for_each(|_| partner.switch())?;
        }

        self.start(&events)?;
        seen.came_before_work = !self.ring.is_empty();
        if let (true, None, Some(sampler)) = (self.is_primed, &ruler, &events.sampler) {
            seen.spun += self.work(period + self.lead);
            self.collect()?;
            sampler.set_period(period)?;
        }
        if let Some(ruler) = &ruler {
            // It takes the witness's place, so that four counters are enough.
            events.witnesses[0].disable(Scope::One)?;
            ruler.enable(Scope::One)?;
        }
        if let Some(victim) = &mut victim {
            victim.run()?;
            seen.spun += self.lead;
        } else {
            seen.spun += self.work(self.lead);
            seen.spun += self.take(&mut events, partner.as_ref(), &mut ring)?;
        }
        if let Some(ruler) = ruler {
            ruler.disable(Scope::One)?;
            let length = ruler.count()?;
            drop(events);
            return self.collect().map(|_| (seen, length));
        }
        seen.in_path = self.collect()?;
        if let (false, Some(sampler)) = (path.ends_the_event(), &events.sampler) {
            self.tail(sampler, &mut seen)?;
        }
        self.finish(events, &mut seen)?;
        // An overflow may still have come while the events were being stopped.
        let last = self.collect()?;
        let stretch = seen.in_tail.as_mut().unwrap_or(&mut seen.in_path);
        stretch.samples += last.samples;
        stretch.is_trapped |= last.is_trapped;
        seen.in_path.is_trapped |= partner.map_or(Ok(false), Partner::finish)?;
        Ok((seen, 0))
    }

    /// Whether the event goes on as it should: work for one more overflow.
    fn tail(&mut self, sampler: &Event, seen: &mut Seen) -> Result<()> {
        let is_used_up = self.overflow == Overflow::LastRefresh && seen.in_path.samples > 0;
        if self.path == Path::Disable && !is_used_up {
            sampler.enable(Scope::One)?;
        }
        if self.path == Path::Read {
            // The next overflow would mend a stale value that the first read has left behind.
            sampler.read()?;
        }
        if self.overflow == Overflow::Throttling {
            std::thread::sleep(tick()? * 5 / 4);
        }
        let enough = seen.period + seen.period / 4;
        seen.spun += self.work(enough);
        seen.in_tail = Some(self.collect()?);
        if self.overflow == Overflow::LastRefresh && self.path != Path::Refresh {
            sampler.refresh(1)?;
            seen.spun += self.work(2 * enough);
            seen.after_refresh = Some(self.collect()?.samples);
        }
        Ok(())
    }

    fn finish(&self, mut events: Events, seen: &mut Seen) -> Result<()> {
        if let Some(sampler) = &events.sampler {
            // A member that is left enabled would run again once its leader is closed.
            events.leader.as_ref().unwrap_or(sampler).disable(Scope::Group)?;
            let place = usize::from(self.overflow == Overflow::Member);
            // An event that an exec has removed may read as the end of a file.
            let reading = sampler.try_read()?;
            seen.count = reading.and_then(|it| Some(it.values.get(place)?.count));
        }
        events.witnesses[0].disable(Scope::One)?;
        for witness in events.witnesses.iter().chain(&events.leader) {
            seen.user_counts.push(witness.count()?);
        }
        if let Some((event, ring)) = &mut events.precise {
            event.disable(Scope::One)?;
            seen.precise = Some((event.count()?, ring.samples()?.len() as u64));
        }
        Ok(())
    }
}
