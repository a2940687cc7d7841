//! `pmucheck doctor`.

use crate::cli::{Doctor, Listing};
use crate::machine;
use anyhow::Result;
use harness::Case;
use host::{Access, Gate, Host, Unmet};
use report::file::print;
use report::text::one_line;
use report::{HostSummary, SCHEMA};
use serde::{Serialize, Serializer};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Something that the machine offers, or why it does not.
#[derive(Serialize)]
struct Facility {
    #[serde(skip)]
    key: &'static str,
    #[serde(skip)]
    label: &'static str,
    available: bool,
    #[serde(flatten)]
    unmet: Option<Unmet>,
}

#[derive(Serialize)]
struct Skips {
    rows: usize,
    #[serde(flatten)]
    unmet: Unmet,
}

#[derive(Serialize)]
struct Suite {
    rows: usize,
    runnable: usize,
    skips: Vec<Skips>,
}

#[derive(Serialize)]
struct Diagnosis {
    schema: u32,
    host: HostSummary,
    hypervisor: Option<String>,
    core_pmu: Option<String>,
    pmu_name: Option<String>,
    usable_cpus: usize,
    nmi_watchdog: bool,
    #[serde(skip)]
    watchdog_holds_a_counter: bool,
    /// The core PMUs of a hybrid processor that rows do not use, each with a CPU that has it.
    other_core_pmus: BTreeMap<String, usize>,
    /// On Arm, the name of each of those CPUs.
    #[serde(skip)]
    other_cores: BTreeMap<usize, String>,
    /// Whether a task may read Arm's or RISC-V's counters itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    perf_user_access: Option<String>,
    paranoid: Option<i32>,
    max_sample_rate: Option<u64>,
    #[serde(serialize_with = "by_key")]
    access: Vec<Facility>,
    suites: BTreeMap<&'static str, Suite>,
}

impl Suite {
    fn of(name: &str, cases: &[Case], host: &Host) -> Self {
        let gates: Vec<Gate> =
            cases.iter().filter(|case| case.suite == name).map(|case| case.gate(host)).collect();
        let (rows, runnable) = (gates.len(), gates.iter().flatten().count());
        let mut counts = BTreeMap::<Unmet, usize>::new();
        gates
            .into_iter()
            .filter_map(Result::err)
            .for_each(|unmet| *counts.entry(unmet).or_default() += 1);
        let mut skips: Vec<Skips> =
            counts.into_iter().map(|(unmet, rows)| Skips { rows, unmet }).collect();
        skips.sort_by_key(|skips| Reverse(skips.rows));
        Self { rows, runnable, skips }
    }

    fn text(&self, name: &str) -> String {
        let skips = self.skips.iter().map(|Skips { rows, unmet }| {
            format!(
                "  {rows:>4}  {}\n        remedy: {}\n",
                one_line(&unmet.cause),
                one_line(&unmet.remedy.advice)
            )
        });
        format!(
            "{name}: {} of {} rows can run\n{}",
            self.runnable,
            self.rows,
            skips.collect::<String>()
        )
    }
}

fn by_key<S: Serializer>(facilities: &[Facility], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(facilities.iter().map(|facility| (facility.key, facility)))
}

fn facilities(host: &Host) -> Vec<Facility> {
    let mut gates = vec![
        ("core_pmu", "hardware counters", harness::needs::core_pmu(host)),
        ("own_task", Access::OwnTask.description(), host.allows(Access::OwnTask)),
        ("kernel", Access::Kernel.description(), host.allows(Access::Kernel)),
        ("system_wide", Access::SystemWide.description(), host.allows(Access::SystemWide)),
    ];
    if host.cpu.family_and_model().is_some() {
        // The question here is whether the kernel would allow writes, not whether the user has
        // agreed to them.
        let agreed =
            host.clone().with_consent(host::Consent { msr_writes: true, ..Default::default() });
        gates.push(("msr_reads", "MSR reads", harness::needs::msr_reads(host)));
        gates.push(("msr_writes", "MSR writes", harness::needs::msr_writes(&agreed)));
    }
    gates
        .into_iter()
        .map(|(key, label, gate)| Facility {
            key,
            label,
            available: gate.is_ok(),
            unmet: gate.err(),
        })
        .collect()
}

fn entry(label: &str, text: &str) -> String {
    format!("{label:<22}{}\n", one_line(text))
}

fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or("unknown".into(), |value| value.to_string())
}

/// `main`, then in brackets the details that are known.
fn with_details(main: &str, details: &[Option<&String>]) -> String {
    let known: Vec<&str> = details.iter().flatten().map(|detail| detail.as_str()).collect();
    if known.is_empty() { main.into() } else { format!("{main} ({})", known.join(", ")) }
}

impl Diagnosis {
    fn of(host: &Host) -> Self {
        let (cases, core) = (harness::cases(host), host.core_pmu().ok());
        let others = host.other_kinds_of_core();
        Self {
            schema: SCHEMA,
            host: host.summary(),
            hypervisor: host.hypervisor(),
            core_pmu: core.map(|pmu| pmu.name.clone()),
            pmu_name: core.and_then(|pmu| pmu.read("caps/pmu_name")),
            usable_cpus: host.usable_cpus().len(),
            nmi_watchdog: host.watchdog_is_on(),
            watchdog_holds_a_counter: host.watchdog_holds_a_counter(),
            other_core_pmus: others.iter().map(|(pmu, cpu)| (pmu.name.clone(), *cpu)).collect(),
            other_cores: others
                .iter()
                .filter_map(|(_, cpu)| Some((*cpu, host.midr_of(*cpu)?.name())))
                .collect(),
            perf_user_access: host.read(host::path::USER_ACCESS),
            paranoid: host.paranoid(),
            max_sample_rate: host.sample_rate_limit(),
            access: facilities(host),
            suites: harness::suite_names()
                .into_iter()
                .map(|name| (name, Suite::of(name, &cases, host)))
                .collect(),
        }
    }

    fn machine_text(&self) -> String {
        let host = &self.host;
        let release = or_unknown(Some(&host.release).filter(|release| !release.is_empty()));
        let pvr = host.pvr.as_ref().map(|pvr| format!("PVR {pvr}"));
        let model = host.machine.as_ref().map(|machine| format!("{machine}: a model, not silicon"));
        let cpu =
            host.pinned_cpu.map(|cpu| format!("{cpu}, of {} allowed and online", self.usable_cpus));
        let watchdog = match (self.nmi_watchdog, self.watchdog_holds_a_counter) {
            (true, true) => "on: it holds a counter (sysctl kernel.nmi_watchdog=0 frees it)",
            (true, false) => "on, without a counter",
            (false, _) => "off",
        };
        // Any vendor but those of x86 and POWER is `other`, which says less than the architecture.
        let family = host.arch.as_ref().filter(|_| host.vendor == "other").or(Some(&host.vendor));
        let mut entries = vec![
            ("kernel", format!("{release} (upstream {})", or_unknown(host.version.as_ref()))),
            ("processor", with_details(&or_unknown(host.cpu.as_ref()), &[family, pvr.as_ref()])),
            (
                "platform",
                with_details(host.platform.name(), &[model.as_ref().or(self.hypervisor.as_ref())]),
            ),
            ("PMUs", if host.pmus.is_empty() { "none".into() } else { host.pmus.join(" ") }),
            (
                "core PMU",
                with_details(self.core_pmu.as_deref().unwrap_or("none"), &[self.pmu_name.as_ref()]),
            ),
            ("CPU used", or_unknown(cpu)),
            ("NMI watchdog", watchdog.into()),
            ("perf_event_paranoid", or_unknown(self.paranoid)),
            ("sample-rate limit", or_unknown(self.max_sample_rate)),
        ];
        entries.extend(self.perf_user_access.clone().map(|value| ("perf_user_access", value)));
        for (name, cpu) in &self.other_core_pmus {
            let advice = format!("tested on CPU {cpu}");
            entries.push((
                "other core PMU",
                with_details(name, &[self.other_cores.get(cpu), Some(&advice)]),
            ));
        }
        entries.iter().map(|(label, text)| entry(label, text)).collect()
    }

    fn text(&self) -> String {
        let access = self.access.iter().map(|facility| match &facility.unmet {
            None => entry(facility.label, "yes"),
            Some(Unmet { cause, remedy }) => {
                entry(facility.label, &format!("no: {cause}"))
                    + &entry("", &format!("remedy: {}", remedy.advice))
            }
        });
        let suites = self.suites.iter().map(|(name, suite)| suite.text(name));
        [self.machine_text(), access.collect(), suites.collect()].join("\n")
    }
}

/// Prints what the machine has, what it lacks, and what would help.
pub fn doctor(arguments: &Doctor) -> Result<()> {
    let diagnosis = Diagnosis::of(machine::open(&arguments.machine)?);
    Ok(print(&match arguments.format {
        Listing::Text => diagnosis.text(),
        Listing::Json => serde_json::to_string_pretty(&diagnosis)? + "\n",
    })?)
}
