//! Gets a perf event onto a chosen counter.

use crate::support::bank::*;
use harness::prelude::*;
use ring::{Mode, Ring};

/// An event of the core PMU that counts this task in the given modes.
///
/// A host that lends its whole PMU to guests refuses any event that does not exclude them.
pub fn core_event(code: u64, user: bool, kernel: bool) -> Result<Attr> {
    let pmu = the_core_pmu()?;
    let excluded =
        if user { 0 } else { flag::EXCLUDE_USER } | if kernel { 0 } else { flag::EXCLUDE_KERNEL };
    Ok(pmu.event(code).with(excluded | flag::EXCLUDE_GUEST).read_format(format::TIMES))
}

/// Opens a group that starts disabled.
pub fn open_group(attrs: impl IntoIterator<Item = Attr>) -> event::Result<Vec<Event>> {
    let mut group: Vec<Event> = Vec::new();
    for attr in attrs {
        group.push(match group.first() {
            None => attr.with(flag::DISABLED).open(Target::SELF)?,
            Some(leader) => attr.open_in(leader)?,
        });
    }
    Ok(group)
}

/// As large a group of one event as the driver takes.
pub fn full_group(attr: Attr) -> Result<Vec<Event>> {
    // The page names no counter for an event whose precise samples may gather in the buffer.
    let attr = attr.wakeup(1);
    let size = largest_group(attr.with(flag::DISABLED), Target::SELF)?;
    Ok(open_group(vec![attr; size])?)
}

/// The counter of each member while the group runs, by its number for `rdpmc`.
pub fn counters_of(group: &[Event]) -> Result<Vec<u32>> {
    let rings = group
        .iter()
        .map(|event| Ring::map_pages(event, 0, Mode::Keep))
        .collect::<Result<Vec<_>, _>>()?;
    let indexes: Vec<u32> =
        group[0].during(|| rings.iter().map(|ring| ring.user_page().index).collect())?;
    undisturbed_count(&group[0])?;
    indexes
        .iter()
        .map(|index| index.checked_sub(1).context("an event ran, but its page named no counter"))
        .collect()
}

/// The general ones among those, as a mask.
pub fn general_counters_of(group: &[Event]) -> Result<u64> {
    let general = counters_of(group)?.into_iter().filter(|number| *number < 32);
    Ok(general.fold(0, |mask, counter| mask | 1 << counter))
}

/// The counter that the NMI watchdog gets: as a pinned count of cycles, it is placed before any
/// other event.
pub fn is_the_watchdogs(host: &Host, counter: Counter) -> bool {
    host.watchdog_holds_a_counter()
        && matches!((counter.bank, counter.index), (Legacy | Core, 0) | (Fixed, 1))
}

/// An event can be put on this counter, and seen to be there.
pub fn placeable(host: &Host, counter: Counter) -> Gate {
    own_task(host)?;
    rdpmc_is_on(host)?;
    require(
        !is_the_watchdogs(host, counter),
        "the NMI watchdog holds this counter",
        "sysctl kernel.nmi_watchdog=0",
    )
}

/// An event on a known counter, behind fillers that keep it there.
pub struct Placed {
    group: Vec<Event>,
    pub ring: Ring,
    counter: Counter,
}

impl Placed {
    /// `perf_event_open` cannot choose a counter, so this tries ever more fillers until the page
    /// shows the right one.
    pub fn on(counter: Counter, attr: Attr) -> Result<Self> {
        pin()?;
        let most = counter.bank.size(host::current()) + 1;
        let filler = Attr { period: 0, ..attr };
        for fillers in (counter.index..most).chain(0..counter.index) {
            let group =
                match open_group(std::iter::repeat_n(filler, fillers as usize).chain([attr])) {
                    Err(error) if error.errno == EINVAL && fillers > 0 => continue,
                    opened => opened?,
                };
            let placed = Self { ring: Ring::map(&group[group.len() - 1])?, group, counter };
            let index = placed.group[0].during(|| placed.ring.user_page().index)?;
            let has_run = undisturbed_count(placed.event()).is_ok();
            ensure!(index != 0 || !has_run, "the event ran, but its page named no counter");
            if index == counter.rdpmc_number() + 1 {
                placed.event().reset(Scope::One)?;
                return Ok(placed);
            }
        }
        Err(counter_taken(&format!("the event never got counter {counter}")))
    }

    fn is_in_place(&self) -> bool {
        self.ring.user_page().index == self.counter.rdpmc_number() + 1
    }

    pub fn event(&self) -> &Event {
        &self.group[self.group.len() - 1]
    }

    /// Has the event on its counter while `work` runs.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let (result, stayed) = self.group[0].during(|| (work(), self.is_in_place()))?;
        if stayed {
            Ok(result)
        } else {
            Err(counter_taken(&format!("the event lost counter {}", self.counter)))
        }
    }

    pub fn count(&self) -> Result<u64> {
        undisturbed_count(self.event())
    }
}
