//! Filtering by privilege, and what an ordinary user must not learn.

use crate::support::raw::{self, Raw};
use crate::support::sampling::{Sampler, ensure_samples, miss_caches, prepare, samples_of};
use crate::support::unit::*;
use flag::{EXCLUDE_GUEST, EXCLUDE_HOST, EXCLUDE_IDLE, EXCLUDE_KERNEL, EXCLUDE_USER};
use harness::prelude::*;
use os::process;
use ring::Sample;
use workload::landmarks::is_kernel_address;
use workload::x86::long_loop;

/// Not a multiple of the workload's length, so that samples fall all over it.
const PERIOD: u64 = 0x4fd0;
const SAMPLES: usize = 48;

fn no_hardware_filter(host: &Host) -> Gate {
    lacks(host, PRIVILEGE_FILTER)
}

fn hardware_filter(host: &Host) -> Gate {
    has(host, PRIVILEGE_FILTER)
}

/// Without `swfilt`, only hardware that can filter by privilege takes an exclude bit.
#[pmu_case(ibs(unit), system_wide)]
#[test_case(Fetch, EXCLUDE_KERNEL => Refused(EINVAL).needs(no_hardware_filter))]
#[test_case(Fetch, EXCLUDE_USER => Refused(EINVAL).needs(no_hardware_filter))]
#[test_case(Op, EXCLUDE_KERNEL => Refused(EINVAL).since("ibs-op-no-exclude", Accepted).needs(no_hardware_filter))]
#[test_case(Op, EXCLUDE_USER => Refused(EINVAL).since("ibs-op-no-exclude", Accepted).needs(no_hardware_filter))]
#[test_case(Fetch, EXCLUDE_KERNEL => Accepted.since("ibs-bit63-filter", Refused(EINVAL)).needs(hardware_filter); "fetch in hardware")]
#[test_case(Op, EXCLUDE_KERNEL => Accepted.since("ibs-bit63-filter", Refused(EINVAL)).needs(hardware_filter); "op in hardware")]
fn exclude(unit: Unit, bit: u64) -> Result<Answer> {
    open_beside(unit.calm()?, unit.calm()?.with(bit), prepare(unit)?)
}

/// `swfilt` tells user from kernel and nothing else, so the other exclude bits stay refused.
#[pmu_case(ibs(unit), offers(unit, "swfilt"), system_wide)]
#[for_each(unit in [Fetch, Op])]
#[test_case(EXCLUDE_GUEST => Refused(EINVAL))]
#[test_case(EXCLUDE_HOST => Refused(EINVAL))]
#[test_case(EXCLUDE_IDLE => Refused(EINVAL))]
fn exclude_with_swfilt(unit: Unit, bit: u64) -> Result<Answer> {
    let filtered = unit.set(unit.calm()?, "swfilt", 1)?;
    open_beside(filtered.with(EXCLUDE_KERNEL), filtered.with(bit), prepare(unit)?)
}

/// The modes that samples were taken in.
#[derive(Debug, PartialEq)]
enum Modes {
    User,
    Kernel,
    Both,
}

fn modes(attr: Attr, target: Target) -> Result<Modes> {
    let in_both_modes = || {
        long_loop(0x1000);
        workload::enter_kernel(20);
    };
    let samples =
        samples_of(attr.period(PERIOD).sample(sample::IP), target, SAMPLES, in_both_modes)?;
    let is_user = |sample: &&Sample| {
        sample.in_user_mode() && sample.ip.is_some_and(|ip| !is_kernel_address(ip))
    };
    Ok(match samples.iter().filter(is_user).count() {
        0 => Modes::Kernel,
        user if user == samples.len() => Modes::User,
        _ => Modes::Both,
    })
}

fn filtered_modes(unit: Unit, filtered: Attr) -> Result<Modes> {
    let target = prepare(unit)?;
    if modes(unit.event()?, target)? != Modes::Both {
        return Err(unlucky("even without a filter, every sample fell in one mode"));
    }
    modes(filtered, target)
}

/// With `swfilt` the driver drops the samples of the excluded mode.
#[pmu_case(ibs(unit), offers(unit, "swfilt"), system_wide)]
#[uses(SoftwareEvent)]
#[for_each(unit in [Fetch, Op])]
#[test_case(EXCLUDE_KERNEL => Modes::User)]
#[test_case(EXCLUDE_USER => Modes::Kernel)]
fn software_filter(unit: Unit, bit: u64) -> Result<Modes> {
    filtered_modes(unit, unit.set(unit.event()?, "swfilt", 1)?.with(bit))
}

/// Sysfs does not advertise the hardware's filter, so the only way to find it is to try.
fn driver_filters_in_hardware(host: &Host, unit: Unit) -> Gate {
    let probe = unit
        .on(host)
        .map(|pmu| pmu.event(0).period(CALM_PERIOD).with(flag::DISABLED | EXCLUDE_KERNEL));
    probe.map_or(Ok(()), |probe| feature(host, harness::fix!("ibs-bit63-filter"), probe))
}

/// Hardware that filters by the top bit of the address gives no samples of the excluded mode.
#[pmu_case(ibs(unit), hardware_filter, system_wide, driver_filters_in_hardware(unit))]
#[for_each(unit in [Fetch, Op])]
#[test_case(EXCLUDE_KERNEL => Modes::User)]
#[test_case(EXCLUDE_USER => Modes::Kernel)]
fn hardware_filters(unit: Unit, bit: u64) -> Result<Modes> {
    filtered_modes(unit, unit.event()?.with(bit))
}

/// An ordinary user may sample, but may not see the kernel.
fn restricted_user(host: &Host) -> Gate {
    offers(host, Op, "swfilt")?;
    own_task(host)?;
    procfs(host)?;
    require(
        host.paranoid() == Some(2),
        "the row is for perf_event_paranoid=2",
        "sysctl kernel.perf_event_paranoid=2",
    )
}

/// Gives up every privilege, and describes the one kind of event that is then allowed.
fn as_ordinary_user(unit: Unit) -> Result<Attr> {
    ensure_samples(unit)?;
    process::privilege::drop_to(0)
        .map_err(|error| inconclusive(format!("could not give up privileges: {error}")))?;
    Ok(unit.set(unit.event()?.period(PERIOD), "swfilt", 1)?.with(EXCLUDE_KERNEL))
}

/// With `swfilt`, a user without privileges can sample their own task.
#[pmu_case(ibs(unit), restricted_user)]
#[test_case(Fetch => Modes::User)]
#[test_case(Op => Modes::User)]
fn ordinary_user(unit: Unit) -> Result<Modes> {
    modes(as_ordinary_user(unit)?, Target::SELF)
}

fn loads_seen_by_an_ordinary_user() -> Result<Vec<Sample>> {
    let samples =
        samples_of(as_ordinary_user(Op)?.sample(sample::RAW), Target::SELF, SAMPLES, || {
            miss_caches(&0)
        })?;
    let is_of_a_load =
        |raw: &Raw| raw.is_load() && raw.word(raw::OP_DATA3) & raw::LINEAR_VALID != 0;
    ensure!(Raw::all(&samples)?.iter().any(is_of_a_load), "no sample was of a load");
    Ok(samples)
}

/// Whether an ordinary user's raw samples show a physical address: they must not.
#[pmu_case(ibs(Op), raw::safe_to_record(Op), restricted_user)]
#[whether("a sample shows a physical address")]
#[test_case(=> false.since("ibs-raw-phys-addr", true))]
fn physical_address_shown() -> Result<bool> {
    Ok(raw::any_has(&loads_seen_by_an_ordinary_user()?, raw::DATA_PHYSICAL, u64::MAX))
}

/// Nor must their raw fetch samples, though those say that one was valid.
#[pmu_case(ibs(Fetch), raw::safe_to_record(Fetch), restricted_user)]
#[whether("a sample shows a physical address")]
#[test_case(=> false.since("ibs-raw-phys-addr", true))]
fn physical_fetch_address_shown() -> Result<bool> {
    let attr = as_ordinary_user(Fetch)?.sample(sample::RAW);
    let samples = samples_of(attr, Target::SELF, SAMPLES, || long_loop(PERIOD))?;
    Ok(Raw::all(&samples)?.iter().any(|raw| raw.word(raw::FETCH_PHYSICAL) != 0))
}

/// Whether an ordinary user's op samples keep the bit that says a physical address was valid, on
/// which other fields depend.
#[pmu_case(ibs(Op), raw::safe_to_record(Op), restricted_user)]
#[whether("the valid bit is kept")]
#[test_case(=> true.since("ibs-raw-phys-valid", false))]
fn physical_valid_bit_kept() -> Result<bool> {
    Ok(raw::any_has(&loads_seen_by_an_ordinary_user()?, raw::OP_DATA3, raw::PHYSICAL_VALID))
}

#[derive(Debug, PartialEq)]
enum KernelRegisters {
    Withheld,
    Leaked,
}

/// The interrupt for a tagged user instruction can arrive in the kernel. Its registers are then not
/// for the user.
#[pmu_case(ibs(Op), no_hardware_filter, restricted_user)]
#[test_case(=> KernelRegisters::Withheld.since("ibs-regs-leak", KernelRegisters::Leaked))]
fn late_interrupt() -> Result<KernelRegisters> {
    const STACK_POINTER: u64 = 1 << 7;
    const PAGES: usize = 64;
    let attr = as_ordinary_user(Op)?.sample(sample::REGS_INTR).regs_intr(STACK_POINTER);
    let mut sampler = Sampler::start(attr.open(Target::SELF)?, i32::MAX as usize)?;
    while sampler.poll()? {
        for registers in sampler.samples.drain(..).filter_map(|sample| sample.regs_intr) {
            match registers.first() {
                None => return Ok(KernelRegisters::Withheld),
                Some(stack) if is_kernel_address(*stack) => return Ok(KernelRegisters::Leaked),
                Some(_) => {}
            }
        }
        // A page fault is the quickest way from a user instruction onto the kernel's stack.
        workload::Pages::new(PAGES)?.touch(0..PAGES);
    }
    Err(unlucky("no interrupt for a user instruction arrived in the kernel"))
}
