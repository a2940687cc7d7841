//! What the driver writes to the registers for an event. The rows only read them.

use crate::support::bank::*;
use crate::support::by_msr::has_full_width_aliases;
use crate::support::by_perf::{core_event, open_group};
use crate::support::events::*;
use cpu::msr::*;
use event::cache::{self, ACCESS, BPU, DTLB, ITLB, L1D, L1I, LL, MISS, PREFETCH, READ, WRITE};
use harness::prelude::*;
use msr_dev::Msr;
use ring::{Mode, Ring};

/// `ARCH_PERFMON_EVENTSEL_USR`, `_OS`, `_EDGE`, `_INT` and `_ENABLE`.
const USR: u64 = 1 << 16;
const OS: u64 = 1 << 17;
const EDGE: u64 = 1 << 18;
const INT: u64 = 1 << 20;
const ENABLE: u64 = 1 << 22;
/// `AMD64_EVENTSEL_GUESTONLY` and `_HOSTONLY`. The driver sets the second only while SVM is on.
const GUEST_ONLY: u64 = 1 << 40;
const HOST_ONLY: u64 = 1 << 41;
const RUNNING: u64 = INT | ENABLE;
/// An event that either vendor counts on any general counter, and on no fixed one.
const ANY_COUNTER: u64 = 0xc4;

fn readable(host: &Host) -> Gate {
    amd_or_intel(host)?;
    msr_reads(host)?;
    rdpmc_is_on(host)?;
    // A host that lends its whole PMU to guests refuses events that count in them.
    let counting_guests =
        core_event(ANY_COUNTER, true, false).map(|attr| attr.without(flag::EXCLUDE_GUEST));
    let is_lent = host.is_live
        && counting_guests.is_ok_and(|attr| Answer::of(attr.open(Target::SELF)) == Refused(EBUSY));
    require(!is_lent, "the PMU is lent to guests", "stop the guests that have a mediated PMU")
}

/// A running event, and the counter that it is on.
struct Running {
    event: Event,
    ring: Ring,
    counter: Counter,
    msr: Msr,
}

impl Running {
    fn new(attr: Attr) -> Result<Self> {
        const FIXED: u32 = 1 << 30;
        let msr = Msr::open(pin()?)?;
        let event = attr.with(flag::PINNED).read_format(format::TIMES).open(Target::SELF)?;
        let ring = Ring::map_pages(&event, 0, Mode::Keep)?;
        undisturbed_count(&event)?;
        let number = ring
            .user_page()
            .index
            .checked_sub(1)
            .context("the event runs, but its page names no counter")?;
        let bank = if number & FIXED == 0 { general_bank(host::current())? } else { Fixed };
        Ok(Self { event, ring, counter: Counter { bank, index: number & !FIXED }, msr })
    }

    fn on_fixed_counter(attr: Attr) -> Result<Self> {
        let running = Self::new(attr)?;
        if running.counter.bank != Fixed {
            return Err(counter_taken("the event did not get its fixed counter"));
        }
        Ok(running)
    }

    fn is_in_global_control(&self) -> Result<bool> {
        Ok(self.read(MSR_CORE_PERF_GLOBAL_CTRL)? & self.counter.global_bit() != 0)
    }

    fn read(&self, register: u32) -> Result<u64> {
        let value = self.msr.read(register)?;
        if self.ring.user_page().index != self.counter.rdpmc_number() + 1 {
            return Err(counter_taken("the event changed counters"));
        }
        Ok(value)
    }

    fn select(&self) -> Result<u64> {
        Ok(self.read(self.counter.select())? & !HOST_ONLY)
    }
}

/// The select register has the event's fields and the modes that are not excluded. Other bits of
/// `config` never get there.
#[pmu_case(readable)]
#[test_case(0, flag::EXCLUDE_KERNEL => Hex(RUNNING | USR); "user")]
#[test_case(0, flag::EXCLUDE_USER => Hex(RUNNING | OS).needs(kernel_access); "kernel")]
#[test_case(0x5a00 | EDGE | INVERT | counter_mask_of(0xa5), flag::EXCLUDE_KERNEL => Hex(0x5a00 | EDGE | INVERT | counter_mask_of(0xa5) | RUNNING | USR); "every field")]
#[test_case(OS | GUEST_ONLY << 8 | 1 << 63, flag::EXCLUDE_KERNEL => Hex(RUNNING | USR); "bits of the driver")]
#[test_case(0, flag::EXCLUDE_KERNEL | flag::EXCLUDE_HOST => Hex(RUNNING | USR | GUEST_ONLY).needs(amd).needs(guest_only_bit); "guest only")]
#[test_case(0, flag::EXCLUDE_KERNEL | flag::EXCLUDE_HOST | flag::EXCLUDE_GUEST => Hex(RUNNING).needs(amd); "neither host nor guest")]
#[test_case(0, flag::EXCLUDE_USER | flag::EXCLUDE_HOST | flag::EXCLUDE_GUEST => Hex(RUNNING).needs(amd).needs(kernel_access); "kernel of neither")]
fn select_register(fields: u64, exclude: u64) -> Result<Hex> {
    let attr = the_core_pmu()?.event(ANY_COUNTER | fields).with(exclude);
    Ok(Hex(Running::new(attr)?.select()? ^ ANY_COUNTER))
}

/// A fixed counter's four bits of control are its modes and its interrupt, and all are clear once
/// it has stopped.
#[pmu_case(intel, readable)]
#[test_case(true, false => (Hex(0b1010), Hex(0)); "user")]
#[test_case(false, true => (Hex(0b1001), Hex(0)).needs(kernel_access); "kernel")]
fn fixed_control(user: bool, kernel: bool) -> Result<(Hex, Hex)> {
    let running = Running::on_fixed_counter(core_event(Instructions.code(Fixed)?, user, kernel)?)?;
    let own_bits = |control: u64| Hex(control >> (4 * running.counter.index) & 0xf);
    let while_running = running.select()?;
    running.event.disable(Scope::One)?;
    Ok((own_bits(while_running), own_bits(running.msr.read(running.counter.select())?)))
}

/// A general counter that has been stopped no longer has its event enabled.
#[pmu_case(readable)]
#[vouches_for(Counting)]
#[whether("the select is still enabled")]
#[test_case(=> false)]
fn stopped_counter() -> Result<bool> {
    /// No other user of the PMU will have this unit mask.
    const CODE: u64 = 0x5a00 | ANY_COUNTER;
    let running = Running::new(core_event(CODE, true, false)?)?;
    running.event.disable(Scope::One)?;
    Ok(running.msr.read(running.counter.select())? & (ENABLE | 0xffff) == ENABLE | CODE)
}

/// On Intel, `exclude_host` keeps a counter out of the global control. The result is whether it is
/// in.
#[pmu_case(intel, readable)]
#[whether("the counter is in the global control")]
#[test_case(0 => true; "host")]
#[test_case(flag::EXCLUDE_HOST => false)]
fn global_control(exclude: u64) -> Result<bool> {
    let attr = core_event(ANY_COUNTER, true, false)?.without(flag::EXCLUDE_GUEST).with(exclude);
    Running::new(attr)?.is_in_global_control()
}

/// `exclude_host` keeps a fixed counter out of Intel's global control too. The result is whether it
/// is in.
#[pmu_case(intel, readable)]
#[whether("the counter is in the global control")]
#[test_case(=> false)]
fn fixed_counter_for_guests() -> Result<bool> {
    let attr = core_event(Instructions.code(Fixed)?, true, false)?.without(flag::EXCLUDE_GUEST);
    Running::on_fixed_counter(attr.with(flag::EXCLUDE_HOST))?.is_in_global_control()
}

/// A counter starts one period below its overflow, or as far below as the hardware allows. The
/// result is that distance.
#[pmu_case(readable, pmu_interrupt)]
#[test_case(1 << 30 => (1 << 30) - N..=1 << 30; "within range")]
#[test_case(1 << 50 => (1 << 31) - N..=(1 << 47) - 1; "beyond the counter")]
#[test_case(1 << 40 => ((1 << 40) - N..=1 << 40).needs(full_width_writes); "full width")]
fn first_count(period: u64) -> Result<u64> {
    let running = Running::new(core_event(ANY_COUNTER, true, false)?.period(period))?;
    Ok(running.read(running.counter.count())?.wrapping_neg()
        & running.counter.bank.mask(host::current()))
}

fn full_width_writes(host: &Host) -> Gate {
    intel(host)?;
    require(
        has_full_width_aliases(host),
        "the counters take only 32 bits of a write",
        use_the_lab("sapphirerapids"),
    )
}

fn has_global_control(host: &Host) -> Gate {
    amd_or_intel(host)?;
    let has_one = general_bank(host).is_ok_and(|bank| bank.global(host).is_some());
    require(has_one, "the counters have no global control", use_the_lab("zen4"))
}

/// With a global control, a group's counters start and stop on the same instruction. The result is
/// how far they differ.
///
/// A hypervisor starts and stops them one by one.
#[pmu_case(has_global_control, kernel_access, no_skid)]
#[test_case(=> if host.cpu.vendor() == Vendor::Amd { 0.since(harness::fix!("amd-perfmon-v2"), 1..) } else { 0.into_expect() })]
fn group_starts_together() -> Result<u64> {
    pin()?;
    let branches = core_event(Branches.code(general_bank(host::current())?)?, true, true)?;
    let group = open_group([branches, branches])?;
    group[0].during(|| workload::spin(N))?;
    Ok(undisturbed_count(&group[0])?.abs_diff(undisturbed_count(&group[1])?))
}

fn zen(host: &Host) -> Gate {
    amd(host)?;
    require(family(host) >= 0x17, "the row is for Zen", use_the_lab("zen4"))
}

fn before_zen(host: &Host) -> Gate {
    amd(host)?;
    require(family(host) < 0x17, "the row is for AMD's processors before Zen", use_the_lab("k10"))
}

fn tremont(host: &Host) -> Gate {
    intel(host)?;
    let is_tremont = matches!(host.cpu.family_and_model(), Some((6, 0x86 | 0x96 | 0x9c)));
    require(is_tremont, "the row is for Intel's Tremont", use_the_lab("snowridge"))
}

fn in_user_mode(attr: Attr) -> Attr {
    attr.with(flag::EXCLUDE_KERNEL | flag::EXCLUDE_GUEST)
}

/// A generic cache event stands for the event of its own generation. The result is the unit mask
/// and the event.
#[pmu_case(readable)]
#[test_case(L1D, READ, ACCESS => Hex(0x0040).needs(amd); "amd l1d loads")]
#[test_case(L1I, READ, MISS => Hex(0x0081).needs(amd); "amd l1i misses")]
#[test_case(BPU, READ, ACCESS => Hex(0x00c2).needs(amd); "amd branches")]
#[test_case(L1D, PREFETCH, ACCESS => Hex(0xff5a).needs(zen); "zen l1d prefetches")]
#[test_case(DTLB, READ, MISS => Hex(0xf045).needs(zen); "zen dtlb misses")]
#[test_case(DTLB, READ, MISS => Hex(0x0746).needs(before_zen); "k10 dtlb misses")]
#[test_case(L1D, WRITE, ACCESS => Hex(0x82d0).needs(tremont); "tremont l1d stores")]
#[test_case(BPU, READ, ACCESS => Hex(0x00c4).needs(tremont); "tremont branches")]
#[test_case(ITLB, READ, MISS => Hex(0x0481).needs(tremont); "tremont itlb misses")]
fn cache_event(which: u64, operation: u64, result: u64) -> Result<Hex> {
    Ok(Hex(Running::new(in_user_mode(cache::event(which, operation, result)))?.select()? & 0xffff))
}

/// A generic event that is out of range, or makes no sense, is invalid. One that the processor
/// merely lacks does not exist.
#[pmu_case(amd_or_intel, one_kind_of_core("snowridge"))]
#[test_case(cache::event(cache::NODE + 1, READ, ACCESS) => Refused(EINVAL); "cache")]
#[test_case(cache::event(L1D, PREFETCH + 1, ACCESS) => Refused(EINVAL); "operation")]
#[test_case(cache::event(L1D, READ, MISS + 1) => Refused(EINVAL); "result")]
#[test_case(cache::event(L1I, WRITE, ACCESS) => Refused(EINVAL).needs(known_to_the_kernel); "writes to the instruction cache")]
#[test_case(cache::event(LL, READ, ACCESS) => Refused(ENOENT).needs(zen); "last level on zen")]
#[test_case(Attr::hardware(hardware::REF_CYCLES + 1) => Refused(EINVAL); "hardware event")]
fn missing_generic_event(attr: Attr) -> Result<Answer> {
    open_beside(
        in_user_mode(Attr::hardware(hardware::INSTRUCTIONS)),
        in_user_mode(attr),
        Target::SELF,
    )
}

/// `OFFCORE_RESPONSE_0`, whose request and response are in a register of their own.
const OFFCORE: u64 = 0x01b7;
const DEMAND_READS: u64 = 0x1_0001;

fn offcore(host: &Host) -> Gate {
    tremont(host)?;
    let refusal = core_event(OFFCORE, true, false)
        .map(|attr| host.is_live.then(|| Answer::of(attr.open(Target::SELF))));
    require(
        refusal.ok().flatten() != Some(Refused(ENXIO)),
        "the hypervisor hides the offcore registers",
        use_the_lab("snowridge"),
    )
}

/// Two offcore events with different responses get a register each, the second under the other
/// event code.
#[pmu_case(offcore, readable)]
#[test_case(DEMAND_READS => (Hex(0x01b7), Hex(DEMAND_READS)); "same response")]
#[test_case(0x1_0002 => (Hex(0x02b7), Hex(0x1_0002)); "other response")]
fn second_offcore_event(response: u64) -> Result<(Hex, Hex)> {
    let attr = core_event(OFFCORE, true, false)?;
    let (first, second) =
        (Running::new(attr.config1(DEMAND_READS))?, Running::new(attr.config1(response))?);
    ensure!(
        first.msr.read(MSR_OFFCORE_RSP_0)? == DEMAND_READS,
        "the first event's response is not in its register"
    );
    let code = second.select()? & 0xffff;
    Ok((
        Hex(code),
        Hex(second.read(if code == OFFCORE { MSR_OFFCORE_RSP_0 } else { MSR_OFFCORE_RSP_1 })?),
    ))
}

/// A group can have two different responses, none with a reserved bit.
#[pmu_case(offcore)]
#[test_case(&[1, 2, 1, 2] => Accepted; "two responses")]
#[test_case(&[1, 2, 4] => Refused(EINVAL); "three responses")]
#[test_case(&[1 << 62] => Refused(EINVAL); "reserved bit")]
fn offcore_group(responses: &'static [u64]) -> Result<Answer> {
    let attr = core_event(OFFCORE, true, false)?;
    Answer::beside(attr.open(Target::SELF), || {
        open_group(responses.iter().map(|response| attr.config1(*response)))
    })
}

/// `caps/max_precise` is the highest `precise_ip` that Intel's driver takes.
#[pmu_case(intel, pmu_interrupt, has_room_above_precise)]
#[test_case(=> Refused(EOPNOTSUPP))]
fn beyond_max_precise() -> Result<Answer> {
    let most = max_precise(host::current()).context("there is no caps/max_precise")?;
    let cycles = core_event(Cycles.code(General)?, true, false)?.period(N).with(flag::DISABLED);
    open_beside(cycles, cycles.with(flag::precise_ip(most + 1)), Target::SELF)
}

fn max_precise(host: &Host) -> Option<u64> {
    host.core_pmu().ok()?.read("caps/max_precise")?.parse().ok()
}

fn has_room_above_precise(host: &Host) -> Gate {
    require(
        max_precise(host) != Some(3),
        "the PMU takes every precise_ip",
        use_the_lab("snowridge"),
    )
}

/// The core PMU tells where each field of an event lies, and what its plainest events are.
#[pmu_case(core_pmu)]
#[uses(NoEvent)]
#[test_case("format/event" => "config:0-7,32-35".needs(amd); "amd event")]
#[test_case("format/event" => "config:0-7".needs(intel); "intel event")]
#[test_case("format/umask" => "config:8-15".needs(tremont); "tremont umask")]
#[test_case("format/cmask" => "config:24-31".needs(amd_or_intel); "cmask")]
#[test_case("format/offcore_rsp" => "config1:0-63".needs(tremont); "tremont offcore")]
#[test_case("events/cpu-cycles" => "event=0x76".needs(amd); "amd cycles")]
#[test_case("events/cache-references" => "event=0x60,umask=0xff".needs(zen); "zen cache references")]
#[test_case("events/branch-instructions" => "event=0xc4".needs(tremont); "tremont branches")]
#[test_case("caps/pmu_name" => "Tremont".needs(tremont); "tremont name")]
#[test_case("caps/max_precise" => "0".needs(amd); "amd max precise")]
fn sysfs_file(name: &'static str) -> Result<String> {
    Ok(the_core_pmu()?.read(name).unwrap_or("absent".into()))
}
