//! Who may use `rdpmc`, for how long, and what it can see.

use crate::support::bank::*;
use crate::support::by_perf::{Placed, core_event, placeable};
use crate::support::events::*;
use harness::prelude::*;
use nix::sys::signal::Signal;
use ring::{Mode, Ring};
use workload::x86::rdpmc;

fn setting_file() -> Result<String> {
    Ok(format!("{}/{}/rdpmc", host::path::PMUS, the_core_pmu()?.name))
}

fn setting_is(host: &Host, value: &str) -> Gate {
    let is_so = host.core_pmu()?.read("rdpmc").as_deref() == Some(value);
    let may_change = disposable(host).is_ok() && root(host).is_ok();
    require(
        is_so || may_change,
        format!(
            "the row is for rdpmc={value} in sysfs, which only root may read, and set on a \
             disposable machine"
        ),
        as_root("use `cargo xtask lab`, or run as root with --disposable"),
    )
}

fn change_setting(value: &str) -> Result<Option<SysfsSetting>> {
    let is_so = host::current().read(&setting_file()?).as_deref() == Some(value);
    (!is_so).then(|| SysfsSetting::new(&setting_file()?, value)).transpose()
}

fn idle_event() -> Result<Event> {
    let code = Instructions.code(general_bank(host::current())?)?;
    Ok(core_event(code, true, false)?.with(flag::DISABLED).open(Target::SELF)?)
}

/// What a process has when it tries the instruction.
#[derive(Clone, Copy, PartialEq)]
enum Holding {
    OpenEvent,
    MappedEvent,
    UnmappedEvent,
    OneOfTwoMappings,
    MappedSoftwareEvent,
    /// The event counts for the row's parent.
    MappedEventOfAnotherTask,
    /// A thread that has ended since made the mapping.
    EventMappedByAThread,
}
use Holding::*;

impl Holding {
    fn obtain(self) -> Result<(Event, Vec<Ring>)> {
        let software = Attr::software(software::DUMMY).with(flag::EXCLUDE_KERNEL);
        let event = match self {
            MappedSoftwareEvent => software.open(Target::SELF)?,
            MappedEventOfAnotherTask => {
                idle_event()?.attr().open(Target::task(nix::unistd::getppid().as_raw()))?
            }
            _ => idle_event()?,
        };
        if self == EventMappedByAThread {
            let map = || Ring::map_pages(&event, 0, Mode::Keep).map(std::mem::forget);
            std::thread::scope(|scope| scope.spawn(map).join())
                .ok()
                .context("the thread panicked")??;
        }
        let (mapped, kept) = match self {
            OpenEvent | EventMappedByAThread => (0, 0),
            MappedEvent | MappedSoftwareEvent | MappedEventOfAnotherTask => (1, 1),
            UnmappedEvent => (1, 0),
            OneOfTwoMappings => (2, 1),
        };
        let mut rings = (0..mapped)
            .map(|_| Ring::map_pages(&event, 0, Mode::Keep))
            .collect::<Result<Vec<_>, _>>()?;
        rings.truncate(kept);
        Ok((event, rings))
    }
}

/// By default `rdpmc` works only while the process has an event of the core PMU mapped. Sysfs can
/// forbid it, or allow it always.
#[pmu_case(amd_or_intel, setting_is(setting))]
#[whether("rdpmc works")]
#[test_case("1", OpenEvent => false)]
#[test_case("1", MappedEvent => true)]
#[test_case("1", UnmappedEvent => false)]
#[test_case("1", OneOfTwoMappings => true)]
#[test_case("1", MappedSoftwareEvent => false)]
#[test_case("1", MappedEventOfAnotherTask => true)]
#[test_case("1", EventMappedByAThread => true)]
#[test_case("0", MappedEvent => false)]
#[test_case("2", OpenEvent => true)]
fn rdpmc_allowed(setting: &'static str, holding: Holding) -> Result<bool> {
    let _setting = change_setting(setting)?;
    survives(|| holding.obtain(), || _ = rdpmc(0), Signal::SIGSEGV)
}

/// The first page offers `rdpmc` exactly if it is allowed. The result is its capability, and
/// whether it names a counter.
#[pmu_case(amd_or_intel, setting_is(setting))]
#[whether("the page offers rdpmc, and names a counter")]
#[test_case("1" => (true, true))]
#[test_case("0" => (false, false))]
fn page_offers_rdpmc(setting: &'static str) -> Result<(bool, bool)> {
    let (_, _setting, event) = (pin()?, change_setting(setting)?, idle_event()?);
    let ring = Ring::map_pages(&event, 0, Mode::Keep)?;
    let while_running = event.during(|| ring.user_page().index)?;
    undisturbed_count(&event)?;
    ensure!(ring.user_page().index == 0, "the page of a stopped event names a counter");
    Ok((ring.user_times().can_rdpmc, while_running != 0))
}

/// The setting has three values.
#[pmu_case(disposable, root, amd_or_intel)]
#[uses(NoEvent)]
#[whether("the setting takes the value")]
#[test_case("2" => true)]
#[test_case("3" => false)]
#[test_case("on" => false)]
fn sysfs_rdpmc_value(value: &'static str) -> Result<bool> {
    let setting = SysfsSetting::new(&setting_file()?, value);
    Ok(setting.is_ok() && host::current().read(&setting_file()?).as_deref() == Some(value))
}

/// The last counter of each bank.
fn last_counters(host: &Host) -> Vec<Counter> {
    driven_banks(host, EVERY_BANK)
        .into_iter()
        .filter_map(|bank| bank.counters(host).last())
        .collect()
}

/// What an event has left in a counter is wiped before another process may read it. The result is
/// whether it was.
#[pmu_case(disposable, placeable(counter), setting_is("1"))]
#[for_each(counter in last_counters(host))]
#[whether("the counter was wiped")]
#[test_case(=> true.since("rdpmc-dirty-counters", false))]
fn counter_wiped(counter: Counter) -> Result<bool> {
    let _setting = change_setting("1")?;
    let earlier = Placed::on(
        counter,
        core_event(Kind::usual_for(counter).code(counter.bank)?, true, false)?,
    )?;
    earlier.during(|| workload::spin(N))?;
    drop(earlier);
    let _permit = MappedEvent.obtain()?;
    let left = rdpmc(counter.rdpmc_number());
    workload::spin(N);
    if rdpmc(counter.rdpmc_number()) != left {
        return Err(counter_taken("the counter is running"));
    }
    Ok(left == 0)
}

/// The wipe spares a running counter, also when an event before it has just been closed. The result
/// is its count.
#[pmu_case(amd_or_intel, setting_is("1"))]
#[test_case(=> Within(N, 2 * N).since("wipe-after-delete", (1 << 40)..))]
fn wipe_beside_running_counter() -> Result<u64> {
    let (_, _setting) = (pin()?, change_setting("1")?);
    let branches = core_event(Branches.code(general_bank(host::current())?)?, true, false)?;
    // A counter is due for the wipe once an event has left it.
    drop([branches.open(Target::SELF)?, branches.open(Target::SELF)?]);
    let (first, second) = (branches.open(Target::SELF)?, branches.open(Target::SELF)?);
    let idle = idle_event()?;
    drop(first);
    let _permit = Ring::map_pages(&idle, 0, Mode::Keep)?;
    workload::spin(N * workload::SPIN_TURN);
    undisturbed_count(&second)
}
