//! The changes of behaviour that `--baseline` reports.

use crate::arguments::Arguments;
use anyhow::Result;
use lab::rows::behaviour;
use lab::{Order, Setup, Supply};
use report::behaviour::{Difference, Example, by_cause};
use report::file::print;
use report::{Results, Status};

/// Whether behaviour is compared. One who asks about some rows wants only their verdicts.
pub fn are_wanted(arguments: &Arguments, order: &Order) -> bool {
    let (plan, options) = (&order.plan, &order.guests.options);
    let is_whole = plan.filters.is_empty() && plan.fixes.is_empty() && plan.shard.is_none();
    let is_steady = options.conditions.is_empty() && options.fault.is_none() && !options.host_clock;
    arguments.baseline.is_some() && (arguments.expect_no_change || is_whole && is_steady)
}

fn grouped(examples: &[Example], setups: &[&Setup], command: &str) -> Vec<Difference> {
    by_cause(examples, |example| {
        let own = setups.iter().filter(|setup| setup.machine.name == example.machine);
        let (baselines, tested): (Vec<&&Setup>, Vec<_>) =
            own.partition(|setup| setup.kernel.is_baseline);
        let sides = baselines.first().zip(tested.first());
        let options = sides.map(|(baseline, tested)| {
            format!("{} {}", tested.arguments(), baseline.as_baseline_of(tested))
        });
        format!(
            "{command} {} --about {}",
            options.unwrap_or_default(),
            lab::quoted(&example.subject.name)
        )
    })
}

/// Compares the guests, and adds what came of that to `results`.
pub fn add(
    results: &mut Results,
    arguments: &Arguments,
    order: &Order,
    setups: &[&Setup],
    command: &str,
) {
    let compared = behaviour::compare(setups, order.jobs);
    for (sentence, is_of_the_baseline) in compared.failures {
        if is_of_the_baseline {
            results.gaps.push(sentence)
        } else {
            results.objections.push(sentence)
        }
    }
    let changes = grouped(&compared.examples, setups, command);
    if arguments.expect_no_change && !changes.is_empty() {
        results.objections.push("no change of behaviour was expected".into());
    }
    results.changes = Some(changes);
}

/// `--about`: prints each fact that differs for one subject.
pub fn show(subject: &str, order: &Order, supply: &dyn Supply) -> Result<u8> {
    let setups = order.guests.prepare(supply)?;
    let compared = behaviour::compare(&Vec::from_iter(&setups), order.jobs);
    if let Some((sentence, _)) = compared.failures.first() {
        anyhow::bail!("{sentence}");
    }
    let own = compared.examples.iter().filter(|example| example.subject.name.contains(subject));
    let lines: String = own
        .map(|it| {
            report::text::one_line(&format!("{} {}, now {}", it.title(), it.before, it.after))
                + "\n"
        })
        .collect();
    print(if lines.is_empty() { "Nothing about that differs.\n" } else { &lines })?;
    Ok(Status::Success as u8)
}
