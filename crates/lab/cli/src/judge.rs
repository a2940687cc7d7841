//! From the guests' runs to the results of the whole.

use lab::{Order, Run};
use report::{Judged, Policy, Record, Report, Verdict};
use std::collections::BTreeSet;

/// Each guest that gave a verdict, judged by itself. `command` starts the line that reruns a row.
pub fn each_guest(order: &Order, runs: &[&Run], command: &str) -> Vec<Judged> {
    let mut judged = Vec::new();
    for run in runs.iter().filter(|run| !run.report.cases.is_empty()) {
        let kernel = &run.setup.kernel;
        // The default kernels of the architectures count as one, though their series may differ.
        let is_same_kernel = |other: &&&Run| {
            let other = &other.setup.kernel;
            other.is_baseline == kernel.is_baseline
                && (order.guests.kernels.len() <= 1 || other.label == kernel.label)
        };
        let peers: Vec<&Report> =
            runs.iter().filter(is_same_kernel).map(|other| &other.report).collect();
        let policy = Policy {
            strict: order.is_strict(),
            expectations: order.expected.of_rows(&run.report, &peers),
        };
        let options =
            format!(" {}{}", run.setup.arguments(), if order.plan.slow { " --slow" } else { "" });
        let options = [vec![options], order.plan.search.options()].concat().join(" ");
        judged.push(Judged {
            name: run.setup.name(),
            report: run.report.clone(),
            policy,
            rerun: (command.into(), options),
        });
    }
    judged
}

/// A sentence for each suite that the user named and that ran nothing on a machine with its
/// hardware.
pub fn idle_suites(order: &Order, runs: &[Run]) -> Vec<String> {
    let mut gaps = Vec::new();
    for run in runs {
        for suite in order.plan.filters.iter().map(|filter| filter.trim_end_matches(':')) {
            // Reading sysfs does not test a suite's hardware.
            let is_own = |record: &&Record| record.suite() == suite && record.uses_its_pmu();
            let rows: Vec<&Record> = run.report.cases.iter().filter(is_own).collect();
            let all_skip =
                !rows.is_empty() && rows.iter().all(|record| record.verdict == Verdict::Skip);
            if all_skip
                && run.setup.machine.has_hardware_for(suite)
                && !run.report.is_unlucky_shard(rows.clone())
            {
                let first = rows.iter().max_by_key(|record| record.lacks).unwrap_or(&rows[0]);
                gaps.push(format!(
                    "no row of {suite} could run on {}: {}",
                    run.setup.name(),
                    first.detail
                ));
            }
        }
    }
    gaps
}

/// A sentence for each module that some kernel could not provide, however many machines needed it.
pub fn missing_modules(runs: &[Run]) -> BTreeSet<String> {
    let mut sentences = BTreeSet::new();
    for run in runs {
        for (name, reason) in &run.missing_modules {
            let kernel = &run.setup.kernel.label;
            sentences.insert(format!(
                "{kernel} lacks the module {name}: {reason}. The rows that need it skip"
            ));
        }
    }
    sentences
}

/// For a whole run of a kernel that the user has built, a sentence for each suite that needs
/// another machine.
pub fn left_out(order: &Order, runs: &[Run], command: &str) -> Vec<String> {
    let is_whole = order.guests.machines.is_empty() && order.plan.selection().is_empty();
    let Some(built) =
        runs.iter().map(|run| &run.setup.kernel).rfind(|kernel| is_whole && kernel.is_built_here())
    else {
        return Vec::new();
    };
    let mut sentences = Vec::new();
    let mut covered: BTreeSet<&String> =
        runs.iter().flat_map(|run| run.setup.machine.own_suites()).collect();
    // Those that the project proves its rows on have the most hardware.
    for machine in
        lab::machines().iter().filter(|machine| machine.arch() == built.arch && machine.proves)
    {
        let new: Vec<&str> = machine
            .own_suites()
            .iter()
            .filter(|suite| covered.insert(suite))
            .map(String::as_str)
            .collect();
        if !new.is_empty() {
            let (suites, kernel) = (new.join(" "), lab::quoted(&built.argument));
            sentences.push(format!(
                "no default machine can run {}: {command} {suites} --machine {} --kernel {kernel}",
                new.join(" or "),
                machine.name
            ));
        }
    }
    sentences
}
