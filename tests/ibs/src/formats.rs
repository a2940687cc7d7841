//! What the driver advertises in sysfs.

use crate::support::sampling::prepare;
use crate::support::unit::*;
use harness::prelude::*;
use std::fmt;

const ABSENT: &str = "absent";

fn contents(unit: Unit, file: &str) -> Result<String> {
    Ok(unit.pmu()?.read(file).unwrap_or(ABSENT.into()))
}

/// Every IBS has these fields.
#[pmu_case(registered(unit))]
#[uses(NoEvent)]
#[test_case(Fetch, "rand_en" => "config:57")]
#[test_case(Fetch, "swfilt" => "config2:0".since("ibs-swfilt", ABSENT))]
#[test_case(Op, "swfilt" => "config2:0".since("ibs-swfilt", ABSENT))]
fn sysfs_format(unit: Unit, name: &'static str) -> Result<String> {
    contents(unit, &format!("format/{name}"))
}

/// A capability of the hardware is advertised.
#[pmu_case(registered(unit), has(_capability))]
#[uses(NoEvent)]
#[test_case(Op, "format/cnt_ctl", OP_COUNTING => "config:19"; "op cnt_ctl")]
#[test_case(Fetch, "format/l3missonly", ZEN4 => "config:59".since("ibs-l3missonly", ABSENT); "fetch l3missonly")]
#[test_case(Op, "format/l3missonly", ZEN4 => "config:16".since("ibs-l3missonly", ABSENT); "op l3missonly")]
#[test_case(Fetch, "caps/zen4_ibs_extensions", ZEN4 => "1".since("ibs-zen4-caps", ABSENT); "fetch zen4 cap")]
#[test_case(Op, "caps/zen4_ibs_extensions", ZEN4 => "1".since("ibs-zen4-caps", ABSENT); "op zen4 cap")]
#[test_case(Op, "format/ldlat", LOAD_LATENCY => "config1:0-11".since("ibs-ldlat", ABSENT); "op ldlat")]
#[test_case(Op, "caps/ldlat", LOAD_LATENCY => "1".since("ibs-ldlat", ABSENT); "op ldlat cap")]
#[test_case(Fetch, "format/fetchlat", FETCH_LATENCY => "config1:0-10".since("ibs-fetchlat", ABSENT); "fetch fetchlat")]
#[test_case(Fetch, "caps/fetchlat", FETCH_LATENCY => "1".since("ibs-fetchlat", ABSENT); "fetch fetchlat cap")]
#[test_case(Op, "format/strmst", STREAMING => "config1:12".since("ibs-strmst", ABSENT); "op strmst")]
#[test_case(Op, "caps/strmst", STREAMING => "1".since("ibs-strmst", ABSENT); "op strmst cap")]
#[test_case(Op, "caps/rmtsocket", STREAMING => "1".since("ibs-rmtsocket", ABSENT); "op rmtsocket cap")]
#[test_case(Op, "caps/dtlb_pgsize", PAGE_SIZE => "1".since("ibs-dtlb-pgsize", ABSENT); "op dtlb_pgsize cap")]
fn sysfs_capability(unit: Unit, file: &'static str, _capability: Capability) -> Result<String> {
    contents(unit, file)
}

/// A capability that the hardware lacks is not advertised.
#[pmu_case(registered(unit), lacks(_capability))]
#[uses(NoEvent)]
#[test_case(Fetch, &["l3missonly", "zen4_ibs_extensions"], ZEN4 => Holds; "fetch zen4")]
#[test_case(Op, &["l3missonly", "zen4_ibs_extensions"], ZEN4 => Holds; "op zen4")]
#[test_case(Op, &["ldlat"], LOAD_LATENCY => Holds; "op ldlat")]
#[test_case(Fetch, &["fetchlat"], FETCH_LATENCY => Holds; "fetch fetchlat")]
#[test_case(Op, &["strmst", "rmtsocket"], STREAMING => Holds; "op strmst")]
#[test_case(Op, &["dtlb_pgsize"], PAGE_SIZE => Holds; "op dtlb_pgsize")]
fn sysfs_hidden(
    unit: Unit,
    names: &'static [&'static str],
    _capability: Capability,
) -> Result<Holds> {
    let listed = [unit.pmu()?.list("format"), unit.pmu()?.list("caps")].concat();
    ensure!(!listed.is_empty(), "the PMU lists nothing at all");
    ensure!(!listed.iter().any(|name| names.contains(&name.as_str())), "the PMU lists {listed:?}");
    Ok(Holds)
}

#[derive(Clone)]
struct Field(Unit, String);

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}_{}", self.0, self.1)
    }
}

fn fields(host: &Host) -> Vec<Field> {
    let of = |unit: Unit| {
        unit.on(host)
            .into_iter()
            .flat_map(|pmu| pmu.list("format"))
            .map(move |name| Field(unit, name))
    };
    of(Fetch).chain(of(Op)).collect()
}

/// Each field in sysfs is accepted.
#[pmu_case(system_wide, may_interrupt)]
#[for_each(field in fields(host))]
#[test_case(=> Accepted)]
fn advertised_format(field: Field) -> Result<Answer> {
    const LEAST_LATENCY: u64 = 128;
    let Field(unit, name) = field;
    let value = if name.ends_with("lat") { LEAST_LATENCY } else { 1 };
    open_beside(unit.calm()?, unit.set(unit.calm()?, &name, value)?, prepare(unit)?)
}
