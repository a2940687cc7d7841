//! The part of `prove` that holds rows to their verdicts: on each machine, on untidy ones, under
//! faults, and when repeated.

use crate::Checkout;
use crate::build::run;
use anyhow::{Result, ensure};
use lab::rows::Schedule;
use lab::{Kernel, Machine, Options, Order, Run, Setup, Usage, ensure_finished, machines};
use lab_link::{Condition, Fault};
use report::{Change, Lack, Plan, Record, Verdict};

/// The machines that run under every condition, each group with the rows that it runs there. None
/// means all.
const UNDER_CONDITIONS: [(&[&str], &[&str]); 5] = [
    (&["zen4", "snowridge", "zen4-smp", "power10", "neoverse-n2"], &[]),
    (&["zen4-kvm"], &["kvm"]),
    (&["haswell", "sapphirerapids"], &["bts", "lbr", "pebs", "pmc"]),
    (&["alderlake"], &["pebs", "pmc"]),
    (&["zen4-uncore"], &["uncore"]),
];
const REPEATS: u32 = 100;

/// The rows that measure time, rates or spacing. Of a table that does so for each counter or value,
/// one row stands for all.
const TIMED_ON_AMD: &[&str] = &[
    "ibs::spacing::",
    "ibs::ioctl_takes_effect::",
    "ibs::ops_between_samples",
    "ibs::l3missonly::",
    "ibs::freq::fetch_0x1007",
    "ibs::freq::op_0x1007",
    "pmc::overflow_interrupt::core_2",
    "pmc::privilege_filters::msr_core_2",
    "pmc::privilege_filters::perf_core_2",
    "pmc::msr_write_while_running::core_2",
    "perf-core::times",
    "perf-core::time_of_waiting_child",
    "perf-core::timer_sampling::frequency",
    "perf-core::exclusive_events_rotate",
    "perf-core::interrupt_signal::",
    "perf-core::group_throttle",
    "perf-core::clock_count::cpu_clock_stopped",
    "perf-core::samples_per_tick::8",
    "perf-core::scaled_counts::task",
    "perf-core::frequency::as_opened",
];
const TIMED_ON_INTEL: &[&str] = &[
    "uncore::multiplexing::cha_8",
    "uncore::multiplexing::pcie3",
    "uncore::disabled_siblings::",
    "perf-core::period_in_frequency_mode::",
];

/// What a part of the matrix showed.
#[derive(Debug, Default)]
pub struct Findings {
    /// One line for each guest.
    pub lines: Vec<String>,
    /// What is not as it should be.
    pub errors: Vec<String>,
}

fn order(machines: &[&str], filters: &[&str], conditions: &[Condition]) -> Order {
    let owned = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
    let mut order = Order::default();
    order.plan.filters = owned(filters);
    order.guests.machines = owned(machines);
    order.guests.options.conditions = conditions.iter().copied().collect();
    order
}

/// What a row that skips under this condition must lack. With nothing, a tenth of the rows may skip
/// for any cause.
fn withheld(condition: Condition) -> Option<Lack> {
    match condition {
        Condition::Unprivileged => Some(Lack::Privilege),
        Condition::Lockdown => Some(Lack::Lockdown),
        Condition::NoInterrupt => Some(Lack::Interrupt),
        Condition::Contended => Some(Lack::FreePmu),
        Condition::SmallLimits => Some(Lack::Other),
        _ => None,
    }
}

/// What is wrong with `records`, given those of the same machine when it is tidy.
fn objections(condition: Condition, tidy: &[Record], records: &[Record]) -> Vec<String> {
    let mut objections = Vec::new();
    for step in report::diff(tidy, records) {
        let Some(record) = step.after.filter(|_| step.change != Change::Same) else { continue };
        let is_excused = match (step.verdicts()[0], record.verdict) {
            (_, Verdict::Inconclusive) => {
                matches!(condition, Condition::Busy | Condition::Contended)
            }
            (_, Verdict::Skip) => {
                step.before.is_none()
                    || withheld(condition).is_none_or(|lack| record.lacks == Some(lack))
            }
            // A condition that hides a defect is as bad as one that feigns it.
            (Some(Verdict::Unfixed), Verdict::Pass) => false,
            _ => step.change != Change::Regressed,
        };
        if !is_excused {
            objections.push(format!("{} is {}: {}", record.id, record.verdict, record.detail));
        }
    }
    let failing = tidy.iter().filter(|record| record.verdict == Verdict::Fail);
    objections.extend(
        failing.map(|record| format!("{} fails even without it: {}", record.id, record.detail)),
    );
    // Without its first CPU, a hybrid processor has lost a whole kind of core.
    if withheld(condition).is_none()
        && condition != Condition::Confined
        && percent_kept(tidy, records) < 90.0
    {
        objections.push("under 90% of the passes are kept".into());
    }
    objections
}

fn percent_kept(tidy: &[Record], records: &[Record]) -> f64 {
    let passes = |records: &[Record]| {
        records.iter().filter(|record| record.verdict == Verdict::Pass).count() as f64
    };
    100.0 * passes(records) / passes(tidy)
}

/// Holds every machine to its blessed verdicts, with all the rows that it runs when none is named.
pub fn blessed() -> Result<Findings> {
    let runs = run(&order(&[lab::ALL_MACHINES], &[], &[]))?;
    let differences = crate::blessed::check(&runs)?;
    let tallies = runs.iter().map(|run| {
        format!("{}: {}", run.setup.name(), report::text::tally(run.report.cases.iter()))
    });
    Ok(Findings { lines: tallies.chain(differences.remarks).collect(), errors: differences.losses })
}

/// Boots each machine with each of its other model numbers. The lab fails a guest whose PMUs do not
/// register, or whose kernel complains.
pub fn models() -> Result<Findings> {
    let mut guests = Vec::new();
    for machine in machines() {
        for model in &machine.other_models {
            guests.push((machine.with_model(*model)?, Kernel::default_for(machine.arch())?));
        }
    }
    let filters = vec!["pmc::generic_event::instructions".into()];
    let plan = Plan { filters, ..Plan::default() };
    let setups = Setup::prepare(guests, &Options::default(), &Checkout::Working)?;
    let planned = setups.into_iter().map(|setup| Run::new(setup, plan.clone())).collect();
    let (runs, mut findings) = (Schedule::default().run(planned)?, Findings::default());
    ensure_finished(&runs)?;
    for run in &runs {
        let (name, cases) = (run.setup.name(), &run.report.cases);
        findings.lines.push(format!("{name}: {}", report::text::tally(cases.iter())));
        for record in cases.iter().filter(|record| record.verdict != Verdict::Pass) {
            let Record { id, verdict, detail, .. } = record;
            findings.errors.push(format!("{name}: {id} is {verdict}: {detail}"));
        }
    }
    Ok(findings)
}

/// Runs every row under each condition: on the `chosen` machines, or with none on all that are
/// meant for it.
pub fn conditions(chosen: &[String]) -> Result<Findings> {
    let mut findings = Findings::default();
    for (names, filters) in UNDER_CONDITIONS {
        let is_chosen = |name: &&str| chosen.is_empty() || chosen.iter().any(|other| other == name);
        let names: Vec<&str> = names.iter().copied().filter(is_chosen).collect();
        if !names.is_empty() {
            under_each_condition(&names, filters, &mut findings)?;
        }
    }
    ensure!(
        !findings.lines.is_empty(),
        Usage("none of these machines is tried under the conditions".into())
    );
    Ok(findings)
}

fn under_each_condition(
    machines: &[&str],
    filters: &[&str],
    findings: &mut Findings,
) -> Result<()> {
    let tidy = run(&order(machines, filters, &[]))?;
    for condition in Condition::ALL.iter().copied() {
        let allows =
            |name: &&str| Machine::named(name).is_some_and(|machine| machine.allows(condition));
        let names: Vec<&str> = machines.iter().copied().filter(allows).collect();
        if names.is_empty() {
            continue;
        }
        for untidy in run(&order(&names, filters, &[condition]))? {
            let name = &untidy.setup.machine.name;
            let Some(tidy) = tidy.iter().find(|run| run.setup.machine.name == *name) else {
                continue;
            };
            let (tidy, records) = (&tidy.report.cases, &untidy.report.cases);
            let (tally, kept) = (report::text::tally(records.iter()), percent_kept(tidy, records));
            findings.lines.push(format!(
                "{name} under {condition}: {tally}; {kept:.1}% of the passes are kept"
            ));
            findings.errors.extend(
                objections(condition, tidy, records)
                    .iter()
                    .map(|error| format!("{name} under {condition}: {error}")),
            );
        }
    }
    Ok(())
}

/// Rows that must all fail under a fault.
fn rows_that_catch(fault: Fault) -> &'static str {
    match fault {
        Fault::CountsZero | Fault::CountsDouble | Fault::WildValue => {
            "pmc::generic_event::instructions"
        }
        Fault::FaultingRdpmc => "pmc::generic_event::cycles",
        Fault::NarrowCounter => "pmc::msr_amd_width::core_5_0xff0123456789",
        Fault::SplitAliases => "pmc::msr_alias::3_",
        Fault::LostInterrupt => "pmc::overflow_interrupt::core_2",
        Fault::NoPrivilegeFilter => "pmc::privilege_filters::perf_core_2",
        Fault::DeadCounter => "pmc::amd_event::perf_core_5_instructions",
        Fault::FirmwareCounter => "pmc::amd_event::perf_core_1_instructions",
        Fault::UncoreStride | Fault::UncoreNarrowCounter => "uncore::exact_counts::pcie3",
        Fault::UncoreStuckEnable => "uncore::controls::pcie3",
        Fault::UncoreUpperHalf => "uncore::upper_half::pcie3",
        Fault::LostBranch => "lbr::path::any_branch",
        Fault::PebsSkid => "pebs::eventing_instruction::2",
        Fault::SwappedMetrics => "pmc::retiring_slots::",
        Fault::DeadSmallCore => "pmc::migrating_task",
        Fault::EnergyUnit => "uncore::plausible_power::",
    }
}

/// Sees each fault of the models caught while the watchdog is on and the model is rough.
pub fn faults() -> Result<Findings> {
    let mut findings = Findings::default();
    for fault in Fault::ALL.iter().copied() {
        let able = machines().iter().filter(|machine| machine.can_have(fault));
        let preference = |machine: &&Machine| {
            (machine.name == "zen4", machine.default, machine.name == "sapphirerapids")
        };
        let machine = able.max_by_key(preference).map(|machine| machine.name.as_str());
        let mut order = order(
            machine.as_slice(),
            &[rows_that_catch(fault)],
            &[Condition::Watchdog, Condition::Rough],
        );
        order.guests.options.fault = Some(fault);
        let records: Vec<Record> =
            run(&order)?.into_iter().flat_map(|run| run.report.cases).collect();
        match records
            .first()
            .filter(|_| records.iter().all(|record| record.verdict == Verdict::Fail))
        {
            Some(record) => {
                findings.lines.push(format!("{} is caught by {}", fault.name(), record.id))
            }
            None => findings.errors.push(format!(
                "{} is not caught by {}",
                fault.name(),
                rows_that_catch(fault)
            )),
        }
    }
    Ok(findings)
}

/// Whether every repeat had the row's verdict.
fn is_steady(record: &Record) -> bool {
    matches!(record.verdict, Verdict::Pass | Verdict::Unfixed)
        && record.repeats.get(&record.verdict) == Some(&REPEATS)
}

/// Repeats the rows that measure time, rates or spacing: on a rough model, and on several CPUs.
pub fn repeats() -> Result<Findings> {
    let rough: &[Condition] = &[Condition::Rough];
    let guests = [
        ("zen4", TIMED_ON_AMD, rough),
        ("zen4-smp", TIMED_ON_AMD, &[]),
        ("snowridge", TIMED_ON_INTEL, rough),
        ("snowridge-2s", TIMED_ON_INTEL, &[]),
    ];
    let mut planned = Vec::new();
    for (machine, rows, conditions) in guests {
        let mut order = order(&[machine], rows, conditions);
        order.plan.repeat = Some(REPEATS);
        planned.extend(order.prepare(&Checkout::Working)?);
    }
    let (runs, mut findings) = (Schedule::default().run(planned)?, Findings::default());
    ensure_finished(&runs)?;
    for run in &runs {
        let name = run.setup.arguments();
        let ran = run.report.cases.iter().filter(|record| record.verdict != Verdict::Skip);
        let (steady, unsteady): (Vec<&Record>, Vec<&Record>) =
            ran.partition(|record| is_steady(record));
        findings
            .lines
            .push(format!("{name}: {} rows keep their verdict in {REPEATS} repeats", steady.len()));
        findings.errors.extend(
            unsteady
                .iter()
                .map(|record| format!("{name}: {} wavers: {}", record.id, record.detail)),
        );
    }
    Ok(findings)
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    #[test_case(Condition::Busy, Verdict::Inconclusive, None => 0)]
    #[test_case(Condition::Rough, Verdict::Inconclusive, None => 1)]
    #[test_case(Condition::Contended, Verdict::Fail, None => 1)]
    #[test_case(Condition::Lockdown, Verdict::Skip, Some(Lack::Lockdown) => 0)]
    #[test_case(Condition::Lockdown, Verdict::Skip, Some(Lack::Hardware) => 1)]
    fn one_of_twenty_passes_becomes(
        condition: Condition,
        verdict: Verdict,
        lacks: Option<Lack>,
    ) -> usize {
        let tidy: Vec<Record> =
            (0..20).map(|n| Record::new(format!("s::{n}"), Verdict::Pass, "")).collect();
        let records =
            [&[Record { lacks, ..Record::new("s::0", verdict, "") }], &tidy[1..]].concat();
        objections(condition, &tidy, &records).len()
    }

    #[test_case(Verdict::Pass, 100 => true)]
    #[test_case(Verdict::Unfixed, 99 => false)]
    fn steadiness(verdict: Verdict, times: u32) -> bool {
        is_steady(&Record {
            repeats: [(verdict, times)].into(),
            ..Record::new("s::row", verdict, "")
        })
    }
}
