//! `pmucheck run`.

use crate::cli::{Format, Run};
use crate::journal::Journal;
use crate::progress::Bar;
use anyhow::{Context, Result, ensure};
use harness::Case;
use host::Host;
use os::process::interrupt;
use present::format::ktap::Ktap;
use present::format::{json, junit, kcidb};
use present::text;
use report::expectations::ExpectFile;
use report::file::{Output, Partial, ReproducerFiles, ensure_apart, print};
use report::text::Palette;
use report::{Judged, Plan, Policy, Record, Report, Results, Search, Status};
use runner::{Unwatched, Watcher, execute, repro, select, tracing};
use std::io;
use std::path::Path;

/// A run that is about to start, or is over.
struct Trial<'a> {
    arguments: &'a Run,
    host: &'a Host,
    plan: Plan,
    expected: ExpectFile,
}

impl Trial<'_> {
    fn results(&self, mut report: Report) -> Results {
        report.selection = Some(self.plan.selection());
        let policy = Policy {
            strict: self.arguments.strict,
            expectations: self.expected.of_rows(&report, &[]),
        };
        let search: String = self.plan.search.options().iter().map(|it| format!(" {it}")).collect();
        let rerun = ("pmucheck run".into(), self.arguments.consent.options() + &search);
        let run = Judged { name: String::new(), report, policy, rerun };
        Results { runs: vec![run], required: self.arguments.require.clone(), ..Results::default() }
    }

    /// What is expected of one row, while others are still to run.
    fn policy_for(&self, record: &Record) -> Policy {
        self.expected.policy_for(record, self.host.lab.as_deref(), self.arguments.strict)
    }

    /// Opens a file for writing, unless that would destroy the expectations.
    fn create(&self, path: &Path) -> Result<Output> {
        let output = ensure_apart(path, &self.arguments.expect).and_then(|()| Output::create(path));
        output.with_context(|| format!("cannot write {}", path.display()))
    }

    fn document(&self, results: &Results, rows: usize, palette: Palette) -> Result<String> {
        Ok(match self.arguments.format {
            Format::Text if self.arguments.verbose => text::verbose(results, palette),
            Format::Text => text::brief(results, palette),
            Format::Json => json::write(results)?,
            Format::Junit => junit::write(results)?,
            Format::Kcidb => {
                kcidb::write(results, self.arguments.build_id.as_ref().context("no --build-id")?)?
            }
            Format::Ktap => Ktap::whole(results, rows),
        })
    }

    /// Runs `cases`, and gives the results with how writing their report went.
    fn report_on(
        &self,
        cases: &[Case],
        output: Option<Output>,
    ) -> Result<(Results, io::Result<()>)> {
        let Self { arguments, host, .. } = self;
        let partial =
            output.as_ref().and_then(Output::replaced_file).map(Partial::beside).transpose()?;
        let is_last =
            |record: &Record| arguments.fail_fast && self.policy_for(record).rejects(record);
        let run = |watcher: &mut dyn Watcher| {
            let mut bar = Bar::new(cases.len(), arguments.trace, watcher)?;
            execute(cases, host, arguments.repeat, &mut bar, &is_last)
                .map(|report| self.results(report))
        };
        // Whether a line for a fix is stale is known only after all its rows, too late for results
        // that are already out.
        let streams = arguments.format == Format::Ktap
            && !self.expected.lines().any(|line| line.is_about_a_fix());

        let results = if partial.is_some() || streams {
            let file = partial
                .as_ref()
                .map(|partial| &partial.file)
                .or(output.as_ref().and_then(Output::stream));
            let (before, policy_for) =
                (self.results(Report::new(host.summary())), &|record: &_| self.policy_for(record));
            let mut journal =
                Journal { ktap: Ktap::default(), run: &before.runs[0], file, policy_for };
            journal.write(&Ktap::head(&before, cases.len()))?;
            let results = run(&mut journal)?;
            if partial.is_none() {
                let tail = journal.ktap.tail(&results);
                return Ok((results, journal.write(&tail)));
            }
            results
        } else {
            run(&mut Unwatched)?
        };
        let palette = if output.is_some() { Palette::PLAIN } else { Palette::for_stdout() };
        let text = self.document(&results, cases.len(), palette)?;
        let written = output.map_or_else(|| print(&text), |output| output.write(text.as_bytes()));
        if written.is_err() {
            // It is all that is left of the run.
            std::mem::forget(partial);
        }
        Ok((results, written))
    }
}

/// A mistyped line must not pass for one that holds.
fn ensure_known(expected: &ExpectFile, all: &[Case], host: &Host) -> Result<()> {
    let elsewhere = runner::row_names();
    Ok(expected.check(|line| {
        if let Some(name) =
            line.machine.as_ref().filter(|name| !suites::LAB_MACHINES.contains(&name.as_str()))
        {
            return Some(format!("the lab has no machine {name:?}"));
        }
        let is_known = if line.applies_to(host.lab.as_deref()) {
            all.binary_search_by(|case| case.id.cmp(&line.subject)).is_ok()
        } else {
            elsewhere.may_have(&line.subject)
        };
        let is_unknown = !is_known && !line.is_about_a_fix() && !line.is_about_the_lab();
        is_unknown.then(|| {
            format!("unknown id {:?}; `pmucheck list` shows this machine's ids", line.subject)
        })
    })?)
}

/// Runs the chosen rows, writes the report, and gives the exit status.
pub fn run(arguments: &Run) -> Result<u8> {
    let host = arguments.consent.install(Host::live());
    let search = Search::new(arguments.seed, arguments.programs, arguments.point);
    ensure!(
        !search.goes_further() || host.has(host::Property::Disposable),
        "--seed and --programs may meet a defect that crashes the kernel; use them in the lab, or \
         pass --disposable"
    );
    harness::search::choose(search);
    let all = harness::cases(host);
    let expected =
        arguments.expect.as_deref().map(ExpectFile::load).transpose()?.unwrap_or_default();
    if arguments.expect.is_some() {
        ensure_known(&expected, &all, host)?;
    }
    for key in &arguments.fixes {
        ensure!(
            catalogue::find(key).is_some(),
            "{key:?} is not a catalogued fix; `pmucheck fixes` shows the keys"
        );
    }
    let (filters, skip, fixes) =
        (arguments.filters.clone(), arguments.skip.clone(), arguments.fixes.clone());
    let trial = Trial {
        arguments,
        host,
        plan: Plan { filters, skip, fixes, search, ..Plan::default() },
        expected,
    };
    let cases = select(host, &trial.plan)?.all_matched()?;
    ensure!(!cases.is_empty() || arguments.skip.is_empty(), "--skip leaves no row");
    ensure!(!cases.is_empty(), "no selected row tests {}", arguments.fixes.join(" or "));
    ensure!(
        arguments.repro.is_none() && arguments.save.is_none() || cases.len() == 1,
        "--repro and --save are for one row, but {} are selected",
        cases.len()
    );
    let paths = [&arguments.output, &arguments.write_expect, &arguments.repro, &arguments.save];
    report::file::ensure_distinct(paths.into_iter().flatten())?;
    let [output, new_expectations, reproducer, saved] =
        paths.map(|path| path.as_deref().map(|path| trial.create(path)).transpose());
    let (output, new_expectations) = (output?, new_expectations?);
    let handed_over = ReproducerFiles { c: reproducer?, saved: saved? };
    let earlier = ExpectFile::behind(new_expectations.as_ref())?;
    if arguments.trace {
        tracing::start();
    }
    if handed_over.are_wanted() {
        repro::prepare()?;
    }

    let cannot_write = || {
        format!(
            "cannot write {}",
            arguments.output.clone().unwrap_or("the report".into()).display()
        )
    };
    let (results, written) = trial.report_on(&cases, output).with_context(cannot_write)?;
    // One file that cannot be written does not cost the others.
    let mut outcomes = vec![written.with_context(cannot_write)];
    if let Some(output) =
        new_expectations.filter(|_| !results.is_incomplete() && !results.is_empty_handed())
    {
        let text = present::expect::write(&earlier, &[&results.runs[0].report]);
        outcomes.push(output.write(text.as_bytes()).context("cannot write the expectations"));
    }
    if handed_over.are_wanted() {
        let made = repro::of_last_row(&cases[0], host);
        outcomes.push(handed_over.write(made).map_err(anyhow::Error::msg));
    }
    outcomes.into_iter().collect::<Result<()>>()?;
    Ok(interrupt::exit_status().unwrap_or(match results.status() {
        Status::Untested => arguments.skip_exit_code,
        status => status as u8,
    }))
}
