//! What each PMU says about itself. These rows open no event.

use harness::Expect;
use harness::prelude::*;

/// The words of `perf_event_attr` that a format can lie in, which an alias may also set whole.
const CONFIG_WORDS: [&str; 5] = ["config", "config1", "config2", "config3", "config4"];

fn pmus_where(host: &Host, wanted: impl Fn(&Pmu) -> bool) -> Vec<String> {
    host.pmus.iter().filter(|pmu| wanted(pmu)).map(|pmu| pmu.name.clone()).collect()
}

fn pmus_with(host: &Host, directory: &str) -> Vec<String> {
    pmus_where(host, |pmu| !pmu.list(directory).is_empty())
}

fn named(name: &str) -> Result<&'static Pmu> {
    host::current().pmu(name).with_context(|| format!("there is no PMU {name}"))
}

fn registered(host: &Host, name: &str) -> Gate {
    host.sysfs()?;
    require(
        host.pmu(name).is_some(),
        format!("sysfs has no {name} PMU"),
        "boot a kernel that has it",
    )
}

/// On x86 and 64-bit Arm the breakpoint PMU is always built, so a kernel that has the software PMU
/// must have it too.
fn due(host: &Host, name: &str) -> Gate {
    let is_always_built = name == "breakpoint" && (x86(host).is_ok() || arm64(host).is_ok());
    registered(host, if is_always_built { "software" } else { name })
}

/// The PMUs that predate sysfs are there, with the type numbers of the ABI.
#[pmu_case(due(name))]
#[uses(NoEvent)]
#[test_case("software" => kind::SOFTWARE)]
#[test_case("tracepoint" => 2)]
#[test_case("breakpoint" => kind::BREAKPOINT)]
fn sysfs_fixed_type(name: &'static str) -> Result<u32> {
    Ok(named(name)?.kind)
}

/// No two PMUs have one type number.
#[pmu_case]
#[uses(NoEvent)]
#[for_each(name in pmus_where(host, |_| true))]
#[test_case(=> Holds)]
fn sysfs_unique_type(name: String) -> Result<Holds> {
    let kind = named(&name)?.kind;
    let holders = pmus_where(host::current(), |pmu| pmu.kind == kind);
    ensure!(holders == [name], "type {kind} belongs to {holders:?}");
    Ok(Holds)
}

/// Each format names bits of one of the config words.
#[pmu_case]
#[uses(NoEvent)]
#[for_each(name in pmus_with(host, "format"))]
#[test_case(=> Holds)]
fn sysfs_formats(name: String) -> Result<Holds> {
    let pmu = named(&name)?;
    for field in pmu.list("format") {
        let is_valid =
            pmu.format(&field).is_some_and(|format| usize::from(format.word) < CONFIG_WORDS.len());
        ensure!(is_valid, "format/{field} reads {:?}", pmu.read(&format!("format/{field}")));
    }
    Ok(Holds)
}

/// Checks one `field=value` of an alias. A bare field means 1, and `?` is for the user to fill in.
fn check_term(pmu: &Pmu, term: &str) -> Result<()> {
    let (field, value) = term.split_once('=').unwrap_or((term, "1"));
    let value = match value.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16)?,
        None if value == "?" => 0,
        None => value.parse()?,
    };
    if !CONFIG_WORDS.contains(&field) && field != "period" {
        let format = pmu.format(field).with_context(|| format!("there is no format {field}"))?;
        ensure!(format.spread(value).is_some(), "{value:#x} does not fit in {field}");
    }
    Ok(())
}

fn check_alias(pmu: &Pmu, files: &[String], file: &str, text: &str) -> Result<()> {
    let Some((alias, property @ ("scale" | "unit" | "per-pkg" | "snapshot"))) =
        file.rsplit_once('.')
    else {
        return text.split(',').try_for_each(|term| check_term(pmu, term.trim()));
    };
    ensure!(files.iter().any(|other| other == alias), "there is no event {alias}");
    ensure!(property != "scale" || text.parse::<f64>()? > 0.0, "a scale is positive");
    Ok(())
}

/// Each event alias sets only fields that its PMU has, to values that fit, and each scale or unit
/// has its event.
#[pmu_case]
#[uses(NoEvent)]
#[for_each(name in pmus_with(host, "events"))]
#[test_case(=> Holds)]
fn sysfs_aliases(name: String) -> Result<Holds> {
    let pmu = named(&name)?;
    let files = pmu.list("events");
    for file in &files {
        let text = pmu
            .read(&format!("events/{file}"))
            .with_context(|| format!("events/{file} cannot be read"))?;
        // What follows the text is the business of the next table.
        check_alias(pmu, &files, file, text.trim_end_matches('\0'))
            .with_context(|| format!("events/{file} reads {text:?}"))?;
    }
    Ok(Holds)
}

fn no_padding(name: &str) -> Expect<bool> {
    if name == "cpu_atom" {
        false.since(harness::fix!("hybrid-alias-padding"), true)
    } else {
        false.into_expect()
    }
}

/// An event alias is text, and ends where its text does. The result is whether one has NUL bytes.
#[pmu_case]
#[uses(NoEvent)]
#[for_each(name in pmus_with(host, "events"))]
#[whether("an alias has NUL bytes")]
#[test_case(=> no_padding(&name))]
fn sysfs_alias_padding(name: String) -> Result<bool> {
    let pmu = named(&name)?;
    let read = |file: &String| {
        pmu.read(&format!("events/{file}")).with_context(|| format!("events/{file} cannot be read"))
    };
    let texts = pmu.list("events").iter().map(read).collect::<Result<Vec<_>>>()?;
    Ok(texts.iter().any(|text| text.contains('\0')))
}

/// A PMU that says where to open its events names at least one CPU.
#[pmu_case]
#[uses(NoEvent)]
#[for_each(name in pmus_where(host, |pmu| pmu.read("cpumask").is_some()))]
#[test_case(=> 1..)]
fn sysfs_cpumask(name: String) -> Result<u64> {
    Ok(named(&name)?.cpus("cpumask").context("cpumask is not a list of CPUs")?.len() as u64)
}

/// A PMU has no file for what it lacks: `perf` takes a cpumask to mean that events cannot follow a
/// task.
#[pmu_case(registered("software"))]
#[uses(NoEvent)]
#[test_case("cpumask" => None)]
#[test_case("nr_addr_filters" => None)]
fn sysfs_absent_from_software(file: &'static str) -> Result<Option<String>> {
    Ok(named("software")?.read(file))
}
