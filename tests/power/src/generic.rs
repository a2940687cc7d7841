//! The kernel's generic and cache events, and what the driver says about itself in sysfs.

use crate::support::observe::{beside_leader, observable, quiet};
use crate::support::platform::*;
use cpu::power;
use cpu::power::Field::{self, *};
use cpu::power::Mmcr::*;
use cpuinfo::Pvr;
use harness::Expect;
use harness::prelude::*;

/// The parts of a cache event's config.
const L1D: u64 = 0;
const L1I: u64 = 1;
const LAST_LEVEL: u64 = 2;
const DTLB: u64 = 3;
const ITLB: u64 = 4;
const PREDICTOR: u64 = 5;
const NODE: u64 = 6;
const WRITE: u64 = 1 << 8;
const PREFETCH: u64 = 2 << 8;
const MISS: u64 = 1 << 16;

fn cache(config: u64) -> Attr {
    Attr::new(kind::CACHE, config)
}

fn named(host: &Host, alias: &str) -> Gate {
    let exists = host.core_pmu()?.read(&format!("events/{alias}")).is_some();
    require(exists, "this processor has no such generic event", use_the_lab("power10"))
}

/// The POWER10 driver's code for this event has bits that POWER9's layout lacks: see
/// `docs/findings.md`.
fn llc_loads(host: &Host) -> Expect<Answer> {
    match power10_driver(host).and(isa_3_0(host)) {
        Ok(()) => Accepted.since(harness::fix!("power10-compat-llc-loads"), Refused(EINVAL)),
        Err(_) => Accepted.into_expect(),
    }
}

/// A generic event opens, and programs the PMU exactly as does the code that sysfs gives for it.
#[pmu_case(observable, named(alias))]
#[test_case(Attr::hardware(hardware::BRANCHES), "branch-instructions" => Accepted; "branches")]
#[test_case(Attr::hardware(hardware::BRANCH_MISSES), "branch-misses" => Accepted; "branch misses")]
#[test_case(Attr::hardware(hardware::CACHE_REFERENCES), "cache-references" => Accepted; "cache references")]
#[test_case(Attr::hardware(hardware::CACHE_MISSES), "cache-misses" => Accepted; "cache misses")]
#[test_case(cache(L1D), "L1-dcache-loads" => Accepted; "l1d loads")]
#[test_case(cache(L1D | MISS), "L1-dcache-load-misses" => Accepted; "l1d load misses")]
#[test_case(cache(L1D | WRITE | MISS), "L1-dcache-store-misses" => Accepted; "l1d store misses")]
#[test_case(cache(L1D | PREFETCH), "L1-dcache-prefetches" => Accepted; "l1d prefetches")]
#[test_case(cache(L1I), "L1-icache-loads" => Accepted; "l1i loads")]
#[test_case(cache(L1I | MISS), "L1-icache-load-misses" => Accepted; "l1i load misses")]
#[test_case(cache(LAST_LEVEL), "LLC-loads" => llc_loads(host); "llc loads")]
#[test_case(cache(LAST_LEVEL | MISS), "LLC-load-misses" => Accepted; "llc load misses")]
#[test_case(cache(LAST_LEVEL | WRITE), "LLC-stores" => Accepted; "llc stores")]
#[test_case(cache(DTLB | MISS), "dTLB-load-misses" => Accepted; "dtlb misses")]
#[test_case(cache(ITLB | MISS), "iTLB-load-misses" => Accepted; "itlb misses")]
#[test_case(cache(PREDICTOR | MISS), "branch-load-misses" => Accepted; "predictor misses")]
fn generic_event(event: Attr, alias: &'static str) -> Result<Answer> {
    if let refusal @ Refused(_) =
        open_beside(quiet(Attr::hardware(hardware::CYCLES)), quiet(event), Target::SELF)?
    {
        return Ok(refusal);
    }
    let text = host::current()
        .core_pmu()
        .ok()
        .and_then(|pmu| pmu.read(&format!("events/{alias}")))
        .unwrap_or_default();
    let code = power::parse_hex(text.trim_start_matches("event="))?;
    let [generic, raw] = [event, Attr::raw(code)].map(|attr| {
        beside_leader(attr)
            .map(|registers| [Mmcr1, Mmcr2, Mmcr3].map(|register| Hex(registers[register])))
    });
    let (generic, raw) = (generic?, raw?);
    ensure!(
        generic == raw && raw[0] != Hex(0),
        "the generic event gives {generic:?}, but {code:#x} gives {raw:?}"
    );
    Ok(Accepted)
}

/// The first revision of POWER10 has the generic events of POWER9.
fn after_dd1(host: &Host) -> Gate {
    power10_driver(host)?;
    let is_dd1 =
        host.cpu.pvr().is_some_and(|it| it.version() == Pvr::POWER10 && it.revision().0 == 1);
    require(!is_dd1, "the first revision of POWER10 has other events", use_the_lab("power10"))
}

/// Each generic event stands for the event of this generation that counts it.
#[pmu_case(native)]
#[uses(NoEvent)]
#[test_case("cache-references" => Hex(0x1_00fc); "PM_LD_REF_L1")]
#[test_case("branch-instructions" => Hex(0x4_d05e).needs(power9_driver); "PM_BR_CMPL")]
#[test_case("branch-misses" => Hex(0x4_00f6).needs(power9_driver); "PM_BR_MPRED_CMPL")]
#[test_case("cache-misses" => Hex(0x2_c04e).needs(power9_driver); "PM_LD_MISS_L1_FIN")]
#[test_case("branch-instructions" => Hex(0x2_f04a).needs(after_dd1); "PM_BR_FIN")]
#[test_case("branch-misses" => Hex(0x3_e098).needs(after_dd1); "PM_MPRED_BR_FIN")]
#[test_case("cache-misses" => Hex(0x4_00f0).needs(after_dd1); "PM_LD_DEMAND_MISS_L1_FIN")]
fn sysfs_generic_code(alias: &'static str) -> Result<Hex> {
    Ok(Hex(the_core_pmu()?.alias(alias).context("the alias is missing")?.config))
}

/// A generic event that the processor lacks is unsupported; one that makes no sense is invalid.
#[pmu_case(native)]
#[test_case(Attr::hardware(hardware::BUS_CYCLES) => Refused(EOPNOTSUPP); "bus cycles")]
#[test_case(Attr::hardware(hardware::REF_CYCLES) => Refused(EOPNOTSUPP); "reference cycles")]
#[test_case(Attr::hardware(hardware::STALLED_FRONTEND) => Refused(EOPNOTSUPP).needs(power10_driver); "stalls on power10")]
#[test_case(Attr::hardware(hardware::STALLED_FRONTEND) => Accepted.needs(power9_driver); "stalls on power9")]
#[test_case(cache(L1D | WRITE) => Refused(EOPNOTSUPP); "l1d stores")]
#[test_case(cache(NODE) => Refused(EINVAL); "node loads")]
#[test_case(cache(NODE + 1) => Refused(EINVAL); "unknown cache")]
#[test_case(cache(L1D | WRITE | PREFETCH) => Refused(EINVAL); "unknown operation")]
#[test_case(cache(L1D | MISS << 1) => Refused(EINVAL); "unknown result")]
fn generic_support(event: Attr) -> Result<Answer> {
    open_beside(quiet(Attr { kind: event.kind, ..Attr::raw(0) }), quiet(event), Target::SELF)
}

/// Sysfs describes a field just as the decoder does, and leaves out one that the layout lacks.
#[pmu_case(native, not_in_compatibility_mode)]
#[uses(NoEvent)]
#[for_each(name in Field::ALL.map(Field::name))]
#[test_case(=> Holds)]
fn sysfs_format(name: &'static str) -> Result<Holds> {
    let (host, field) = (
        host::current(),
        Field::ALL.into_iter().find(|field| field.name() == name).context("no such field")?,
    );
    let files = if field == Mmcr3Src {
        &["src_sel", "invert_bit", "src_mask", "src_match"][..]
    } else {
        &[name]
    };
    let pmu = the_core_pmu()?;
    let advertised = files
        .iter()
        .filter_map(|file| pmu.format(file))
        .map(|format| (format.word, format.mask))
        .reduce(|all, one| (one.0, all.1 | one.1));
    let decoded = field
        .bits(layout(host))
        .map(|bits| (u8::from(field.is_in_config1(layout(host))), bits.mask()));
    ensure!(
        advertised == decoded,
        "sysfs has the word and mask {advertised:x?}, but the decoder {decoded:x?}"
    );
    Ok(Holds)
}

const POWER12: u16 = 0x0083;

fn processor(host: &Host, version: u16) -> Gate {
    let is_it = host.cpu.pvr().is_some_and(|pvr| pvr.version() == version);
    require(is_it, "the row is for another generation of POWER", "run the rows on that generation")
}

/// Each generation has a driver of its own, which gives its name.
#[pmu_case(power, processor(_version))]
#[uses(NoEvent)]
#[test_case(Pvr::POWER9 => "POWER9".since("power-pmu-name", "absent"))]
#[test_case(Pvr::POWER10 => "POWER10".since("power-pmu-name", "absent"))]
#[test_case(Pvr::POWER11 => "Power11".since("power11-driver", "ISAv3"))]
#[test_case(POWER12 => "Power12".since("power12-driver", "ISAv3"))]
fn sysfs_driver_name(_version: u16) -> Result<String> {
    Ok(host::current()
        .core_pmu()
        .ok()
        .and_then(|pmu| pmu.read("caps/pmu_name"))
        .unwrap_or("absent".into()))
}

/// POWER10's events for memory sampling have their threshold count cycles, which gives the latency.
#[pmu_case(power, power10_driver)]
#[uses(NoEvent)]
#[test_case("mem-loads" => "event=0x35340401e0".since("power10-mem-threshold", "event=0x34340401e0"))]
#[test_case("mem-stores" => "event=0x353c0401e0".since("power10-mem-threshold", "event=0x343c0401e0"))]
fn sysfs_memory_event(name: &'static str) -> Result<String> {
    Ok(the_core_pmu()?.read(&format!("events/{name}")).unwrap_or("absent".into()))
}
