//! Intel's counters that run by themselves: those of C-states, of energy, and of the `msr` PMU.

use cpu::msr::*;
use harness::prelude::*;
use host::Property;
use msr_dev::Msr;

fn registered(host: &Host, pmu: &str) -> Gate {
    require(host.cpu.vendor() == Vendor::Intel, "the row is for Intel", use_the_lab("meteorlake"))?;
    host.sysfs()?;
    let remedy = Remedy::in_the_lab(
        Lack::Other,
        "modprobe intel-cstate and rapl, on bare metal; or",
        "--machine meteorlake",
    );
    require(host.pmu(pmu).is_some(), format!("the kernel registered no {pmu}"), remedy)
}

fn pmu_named(name: &str) -> Result<&'static Pmu> {
    host::current().pmu(name).context("the PMU has gone")
}

/// The driver offers the C-states that the model has, and none that it cannot enter.
#[pmu_case(intel_model(_model), registered(pmu))]
#[uses(NoEvent)]
#[test_case(0x55, "cstate_core" => "c3 c6 c7"; "skylake core")]
#[test_case(0x6a, "cstate_pkg" => "c2 c6"; "icelake package")]
#[test_case(0xcf, "cstate_core" => "c1 c6"; "emeraldrapids core")]
#[test_case(0xad, "cstate_pkg" => "c2 c6"; "graniterapids package")]
#[test_case(0xaf, "cstate_pkg" => "c2 c6".since("cstate-srf-c2", "c6"); "sierraforest package")]
#[test_case(0xaf, "cstate_module" => "c6"; "sierraforest module")]
#[test_case(0x97, "cstate_pkg" => "c2 c3 c6 c8 c10".since("cstate-adl-states", "c2 c3 c6 c7 c8 c9 c10"); "alderlake package")]
#[test_case(0xaa, "cstate_core" => "c1 c6 c7"; "meteorlake core")]
#[test_case(0xaa, "cstate_pkg" => "c2 c3 c6 c8 c10"; "meteorlake package")]
#[test_case(0xc5, "cstate_pkg" => "c2 c3 c6 c8 c10"; "arrowlake package")]
#[test_case(0xbd, "cstate_core" => "c1 c6 c7"; "lunarlake core")]
#[test_case(0xbd, "cstate_pkg" => "c2 c6 c10".since("cstate-lnl-c3", "c2 c3 c6 c10"); "lunarlake package")]
fn states_of_model(_model: u32, pmu: &'static str) -> Result<String> {
    let events = pmu_named(pmu)?.list("events");
    let mut states = Vec::from_iter(events.iter().map(|name| name.trim_end_matches("-residency")));
    states.sort_by_key(|state| (state.len(), *state));
    Ok(states.join(" "))
}

/// A driver knows the model, and so offers one of its counters.
#[pmu_case(intel_model(_model), registered(pmu))]
#[uses(NoEvent)]
#[whether("the event is offered")]
#[test_case(0x8f, "msr", "smi" => true; "sapphirerapids smi")]
#[test_case(0x8c, "power", "energy-pkg" => true; "tigerlake package")]
#[test_case(0xb5, "power", "energy-cores" => true; "arrowlake u cores")]
#[test_case(0x75, "msr", "smi" => true.since("msr-airmont-np", false); "airmont np smi")]
#[test_case(0x75, "cstate_pkg", "c6-residency" => true; "airmont np package c6")]
fn event_of_model(_model: u32, pmu: &'static str, event: &'static str) -> Result<bool> {
    Ok(pmu_named(pmu)?.read(&format!("events/{event}")).is_some())
}

/// An event that should follow a register of the row's CPU.
struct Follower {
    event: Event,
    msr: Msr,
}

impl Follower {
    fn open(pmu: &Pmu, name: &str) -> Result<Self> {
        let cpu = pin()?;
        let event = pmu.alias(name).context("the event has gone")?.open(Target::cpu(cpu))?;
        Ok(Self { event, msr: Msr::open(cpu)? })
    }

    /// The event's gain in some work, and the register's within that and around it.
    fn gains(&self, register: u32) -> Result<(u64, std::ops::RangeInclusive<u64>)> {
        let read = || self.msr.read(register);
        let (outer_start, before, inner_start) = (read()?, self.event.count()?, read()?);
        workload::spin(20_000_000);
        let (inner_end, after, outer_end) = (read()?, self.event.count()?, read()?);
        ensure!(inner_end > inner_start, "the register stood still");
        Ok((after - before, inner_end - inner_start..=outer_end - outer_start))
    }
}

fn gains_while_working(host: &Host, pmu: &str, event: &str) -> Gate {
    registered(host, pmu)?;
    require(
        host.has(Property::RunningResidency),
        "only a model's counters gain so surely",
        use_the_lab("meteorlake"),
    )?;
    let is_listed = host.pmu(pmu).is_some_and(|pmu| pmu.read(&format!("events/{event}")).is_some());
    require(is_listed, format!("{pmu} has no {event} here"), use_the_lab("all"))?;
    system_wide(host)?;
    msr_reads(host)
}

/// An event counts what its own register gains.
#[pmu_case(gains_while_working(pmu, event))]
#[test_case("cstate_core", "c1-residency", MSR_CORE_C1_RES => Holds; "core c1")]
#[test_case("cstate_core", "c3-residency", MSR_CORE_C3_RESIDENCY => Holds; "core c3")]
#[test_case("cstate_core", "c6-residency", MSR_CORE_C6_RESIDENCY => Holds; "core c6")]
#[test_case("cstate_core", "c7-residency", MSR_CORE_C7_RESIDENCY => Holds; "core c7")]
#[test_case("cstate_module", "c6-residency", MSR_MODULE_C6_RES_MS => Holds; "module c6")]
#[test_case("cstate_pkg", "c2-residency", MSR_PKG_C2_RESIDENCY => Holds; "package c2")]
#[test_case("cstate_pkg", "c6-residency", MSR_PKG_C6_RESIDENCY => Holds; "package c6")]
#[test_case("cstate_pkg", "c8-residency", MSR_PKG_C8_RESIDENCY => Holds; "package c8")]
#[test_case("cstate_pkg", "c10-residency", MSR_PKG_C10_RESIDENCY => Holds; "package c10")]
#[test_case("msr", "smi", MSR_SMI_COUNT => Holds; "smi")]
#[test_case("msr", "pperf", MSR_PPERF => Holds; "pperf")]
fn register_of_model(pmu: &'static str, event: &'static str, register: u32) -> Result<Holds> {
    let (gain, bounds) = Follower::open(pmu_named(pmu)?, event)?.gains(register)?;
    ensure!(bounds.contains(&gain), "the event gained {gain}, and the register {bounds:?}");
    Ok(Holds)
}

/// The unit that `MSR_RAPL_POWER_UNIT` states.
const STATED: Option<i32> = None;

/// With its scale, an event gives the joules of its register. The servers have units of their own
/// for some domains, which are a joule divided by two to some power.
#[pmu_case(intel_model(_model), gains_while_working("power", event))]
#[test_case(0x55, "energy-pkg", MSR_PKG_ENERGY_STATUS, STATED => Holds; "skylake package")]
#[test_case(0x55, "energy-ram", MSR_DRAM_ENERGY_STATUS, Some(16) => Holds; "skylake memory")]
#[test_case(0x6a, "energy-ram", MSR_DRAM_ENERGY_STATUS, Some(16) => Holds; "icelake memory")]
#[test_case(0xcf, "energy-ram", MSR_DRAM_ENERGY_STATUS, STATED => Holds; "emeraldrapids memory")]
#[test_case(0xcf, "energy-psys", MSR_PLATFORM_ENERGY_STATUS, Some(0) => Holds; "emeraldrapids platform")]
#[test_case(0xaa, "energy-cores", MSR_PP0_ENERGY_STATUS, STATED => Holds; "meteorlake cores")]
#[test_case(0xaa, "energy-gpu", MSR_PP1_ENERGY_STATUS, STATED => Holds; "meteorlake graphics")]
#[test_case(0xc5, "energy-pkg", MSR_PKG_ENERGY_STATUS, STATED => Holds; "arrowlake package")]
#[test_case(0xbd, "energy-psys", MSR_PLATFORM_ENERGY_STATUS, STATED => Holds; "lunarlake platform")]
fn joules_of_model(
    _model: u32,
    event: &'static str,
    register: u32,
    unit: Option<i32>,
) -> Result<Holds> {
    let pmu = pmu_named("power")?;
    let scale: f64 =
        pmu.read(&format!("events/{event}.scale")).context("there is no scale")?.parse()?;
    let follower = Follower::open(pmu, event)?;
    let stated = (follower.msr.read(MSR_RAPL_POWER_UNIT)? >> 8 & 0x1f) as i32;
    let (gain, bounds) = follower.gains(register)?;
    let joules = |count: &u64| *count as f64 * 0.5f64.powi(unit.unwrap_or(stated));
    let (gain, bounds) = (gain as f64 * scale, joules(bounds.start())..=joules(bounds.end()));
    ensure!(bounds.contains(&gain), "the event gained {gain} J, and the register {bounds:?}");
    Ok(Holds)
}
