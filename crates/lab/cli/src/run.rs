//! Runs rows in guests, and writes what was asked for.

use crate::arguments::{Arguments, Format};
use crate::errors::complain;
use crate::files::Files;
use crate::{changes, judge, names};
use anyhow::{Context, Result};
use lab::{Machine, Order, Run, Supply, Usage};
use present::compare::{self, Comparison};
use present::format::{json, junit, ktap};
use present::text;
use report::file::print;
use report::text::Palette;
use report::{Judged, Report, Results, Status};

/// What the caller has to say of the runs.
#[derive(Debug, Default)]
pub struct Findings {
    /// What fails the whole, one sentence each.
    pub objections: Vec<String>,
    /// What does not.
    pub notes: Vec<String>,
    /// What was asked for and could not be tested.
    pub gaps: Vec<String>,
}

type FiltersFor = fn(&Machine) -> Result<Vec<String>>;

/// What differs between `pmucheck-lab run`, which is the default, and `cargo xtask lab`.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// A file of the kernel under test that is read after each row.
    pub observe: Option<&'a str>,
    /// The words that start the command, for the line that reruns a row.
    pub command: &'static str,
    /// Gives each machine filters of its own.
    pub filters_for: Option<FiltersFor>,
    /// Looks at the runs once they have ended.
    pub review: &'a dyn Fn(&[Run]) -> Result<Findings>,
}

impl Default for Caller<'_> {
    fn default() -> Self {
        Self {
            command: "pmucheck-lab run",
            observe: None,
            filters_for: None,
            review: &|_| Ok(Findings::default()),
        }
    }
}

/// The results of the whole, and their report.
fn conclude(
    arguments: &Arguments,
    guests: &[Judged],
    mut results: Results,
    palette: Palette,
) -> Result<(Results, String)> {
    let comparison = arguments.baseline.as_ref().map(|_| Comparison::by_machine(guests));
    results.runs = guests.into();
    if let Some(compared) = comparison.as_ref().map(Comparison::results) {
        results.runs = compared.runs;
        results.gaps.extend(compared.gaps);
    }
    let document = match (arguments.format, comparison) {
        (Format::Text, _) if guests.is_empty() => String::new(),
        (Format::Text, Some(comparison)) => {
            text::against_baseline(&results, &comparison, arguments.verbose, palette)
        }
        (Format::Text, None) if arguments.verbose => text::verbose(&results, palette),
        (Format::Text, None) => text::brief(&results, palette),
        // Both kernels are kept, so that `pmucheck compare` can read the document.
        (Format::Json, _) => json::write(&Results { runs: guests.into(), ..results.clone() })?,
        (Format::Junit, _) => junit::write(&results)?,
        (Format::Kcidb, _) => {
            let build = arguments.build_id.as_ref();
            present::format::kcidb::write(&results, build.context("no --build-id")?)?
        }
        (Format::Ktap, _) => ktap::of_lab(&results),
    };
    Ok((results, document))
}

/// The reproducer of the one row that ran, as the first guest to run it saw it.
fn reproducer(runs: &[Run]) -> Result<os::trace::Reproducer, String> {
    let programs = runs.iter().map(|run| &run.reproducers).find(|programs| !programs.is_empty());
    let programs: Vec<_> = programs.into_iter().flat_map(|programs| programs.values()).collect();
    match programs[..] {
        [program] => program.clone(),
        _ => Err(format!("--repro and --save are for one row, but {} ran", programs.len())),
    }
}

fn run_and_report(arguments: &Arguments, supply: &dyn Supply, caller: &Caller) -> Result<u8> {
    let mut order = Order { filters_for: caller.filters_for, ..arguments.order()? };
    order.plan.observe = caller.observe.map(Into::into);
    if let Some(subject) = &arguments.about {
        return changes::show(subject, &order, supply);
    }
    names::check_before(&order, &arguments.require, supply)?;
    let mut files = Files::create(arguments)?;
    let runs = order.run(supply, &|run| files.save(run))?;
    let Findings { mut objections, notes, gaps } = (caller.review)(&runs)?;
    // An id that has vanished is a loss, and not a mistake in a filter.
    let mistake = if objections.is_empty() { names::check_after(&order, &runs) } else { Ok(()) };
    let guests = judge::each_guest(&order, &Vec::from_iter(&runs), caller.command);
    // A mistyped filter must not replace an earlier report with an empty one.
    if guests.is_empty() && mistake.is_err() {
        return mistake.map(|()| 0);
    }
    for run in runs.iter().filter(|run| run.error.is_some()) {
        objections.push(format!("the lab could not finish {}", run.setup.name()));
    }
    let mut whole = Results {
        runs: vec![],
        is_lab: true,
        required: arguments.require.clone(),
        objections,
        gaps: [judge::idle_suites(&order, &runs), gaps].concat(),
        notes: judge::missing_modules(&runs).into_iter().chain(notes).collect(),
        changes: None,
    };
    if caller.filters_for.is_none() {
        whole.notes.extend(judge::left_out(&order, &runs, caller.command));
    }
    if changes::are_wanted(arguments, &order) && lab::ensure_finished(&runs).is_ok() {
        let setups: Vec<_> = runs.iter().map(|run| &run.setup).collect();
        changes::add(&mut whole, arguments, &order, &setups, caller.command);
    }
    let palette = if files.report.is_some() { Palette::PLAIN } else { Palette::for_stdout() };
    let (results, document) = conclude(arguments, &guests, whole, palette)?;

    let mut outcomes: Vec<Result<()>> = files.take_errors().into_iter().map(Err).collect();
    let written =
        files.report.map_or_else(|| print(&document), |output| output.write(document.as_bytes()));
    if written.is_err() {
        // It is all that is left of the run.
        std::mem::forget(files.partial);
    }
    outcomes.push(written.context("cannot write the report"));
    if let Some(page) = files.page.filter(|_| !guests.is_empty()) {
        let text = compare::page(
            &Comparison::by_machine(&guests),
            results.changes.as_deref().unwrap_or_default(),
        );
        outcomes.push(page.write(text.as_bytes()).context("cannot write the page"));
    }
    if let Some(file) =
        files.expectations.filter(|_| !results.is_incomplete() && !results.is_empty_handed())
    {
        let tested: Vec<&Report> = runs
            .iter()
            .filter(|run| !run.setup.kernel.is_baseline)
            .map(|run| &run.report)
            .collect();
        let text = present::expect::write(&files.earlier_expectations, &tested);
        outcomes.push(file.write(text.as_bytes()).context("cannot write the expectations"));
    }
    if files.reproducer.are_wanted() {
        outcomes.push(files.reproducer.write(reproducer(&runs)).map_err(|why| Usage(why).into()));
    }
    outcomes.push(lab::ensure_finished(&runs));

    let mut status = if results.status() == Status::Untested {
        arguments.skip_exit_code
    } else {
        results.status() as u8
    };
    if let Err(error) = mistake {
        // What the guests have found counts for more than a filter that found nothing.
        let of_the_mistake = complain(&error, Status::LabBroken);
        status = if results.status() == Status::Failure { status } else { of_the_mistake };
    }
    for error in outcomes.into_iter().filter_map(Result::err) {
        status = complain(&error, Status::LabBroken);
    }
    Ok(status)
}

/// Runs the lab, and gives the exit status.
pub fn run(arguments: &Arguments, supply: &dyn Supply, caller: &Caller) -> u8 {
    let status = run_and_report(arguments, supply, caller)
        .unwrap_or_else(|error| complain(&error, Status::LabBroken));
    if arguments.bisect && status > Status::Failure as u8 {
        Status::LabBroken as u8
    } else {
        status
    }
}
