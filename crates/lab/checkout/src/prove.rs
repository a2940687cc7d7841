//! Holds the catalogue of fixes against what the lab's kernels really do.

use crate::blessed::{Blessed, tables_apart};
use crate::fix_table::Table;
use crate::{Checkout, kept};
use anyhow::{Context, Result, ensure};
use catalogue::{Fix, Version};
use lab::rows::Schedule;
use lab::{
    Kernel, Machine, NotServed, Options, Run, Setup, Usage, all_series, ensure_finished, machines,
};
use report::{Evidence, Plan, Presence, Record, Verdict};
use std::collections::BTreeMap;
use std::path::Path;

/// What was measured.
#[derive(Debug)]
pub struct Proof {
    /// Where each fix's rows are red and where green.
    pub table: Table,
    /// What contradicts the catalogue, and each red row that names no fix.
    pub errors: Vec<String>,
    /// The rows that ran on the default kernels, by their machines.
    pub rows: BTreeMap<&'static str, Vec<String>>,
    /// What else the user should know.
    pub remarks: Vec<String>,
    /// Why the lab could not finish some guests. The table leaves those out.
    pub unfinished: Vec<String>,
}

impl Proof {
    /// Fails if the lab could not finish some guest.
    pub fn ensure_finished(&self) -> Result<()> {
        ensure!(self.unfinished.is_empty(), "{}", self.unfinished.join("\n"));
        Ok(())
    }
}

/// What all the machines that booted one kernel showed.
struct Column<'a> {
    title: String,
    version: Version,
    evidence: BTreeMap<&'a str, Evidence<'a>>,
}

impl Column<'_> {
    fn presence(&self, fix: &Fix) -> Presence {
        self.evidence.get(fix.key.as_str()).map_or(Presence::Untestable, Evidence::presence)
    }

    fn contradiction(&self, fix: &Fix) -> Option<String> {
        let promised = fix.is_promised_by(self.version);
        let evidence = self.evidence.get(fix.key.as_str())?;
        let what = match (evidence.broken, self.presence(fix), promised) {
            (Some(row), ..) => {
                format!("{} fails, and not with the fix's symptom: {}", row.id, row.detail)
            }
            (_, Presence::Missing, true) => {
                "the catalogue promises it, but its rows are red".into()
            }
            (_, Presence::Present, false) => "its rows are green, but the catalogue does not \
                                              promise it: is a backport missing?"
                .into(),
            _ => return None,
        };
        Some(format!("{} on {}: {what}", fix.key, self.title))
    }
}

/// Which fixes to measure, or with none all rows, and where each guest's report and console log go.
struct Scope<'a> {
    keys: &'a [String],
    out: Option<&'a Path>,
}

fn run(guests: Vec<(&'static Machine, Kernel)>, scope: &Scope) -> Result<Vec<Run>> {
    let (mut done, mut left) = (Vec::new(), Vec::new());
    for setup in Setup::prepare(guests, &Options::default(), &Checkout::Working)? {
        // A machine that names its rows is not fit for the others.
        let filters = if scope.keys.is_empty() {
            tables_apart(setup.machine)?
        } else {
            setup.machine.rows_unless(&[])
        };
        let mut run =
            Run::new(setup, Plan { filters, fixes: scope.keys.into(), ..Plan::default() });
        match scope.out.map(|folder| kept::earlier(folder, &run)).transpose()?.flatten() {
            Some(report) => {
                run.report = report;
                done.push(run);
            }
            None => left.push(run),
        }
    }
    if !done.is_empty() {
        report::note!("lab: guests whose reports are kept: {}; to run: {}", done.len(), left.len());
    }
    let save = |run: &Run| {
        if let Some(Err(error)) = scope.out.map(|folder| kept::keep(folder, run)) {
            report::note!("error: {error:#}");
        }
    };
    done.extend(Schedule { on_end: Some(&save), ..Schedule::default() }.run(left)?);
    Ok(done)
}

/// Runs these machines on their default kernels.
fn run_defaults(
    machines: impl Iterator<Item = &'static Machine>,
    scope: &Scope,
) -> Result<Vec<Run>> {
    let guests = machines.map(|machine| Ok((machine, Kernel::default_for(machine.arch())?)));
    let runs = run(guests.collect::<Result<_>>()?, scope)?;
    ensure_finished(&runs).map(|()| runs)
}

/// Runs machines on their default kernels until each key has been tested, and keeps the runs that
/// were needed for that.
fn run_those_that_show(scope: &Scope) -> Result<Vec<Run>> {
    let (mut untested, mut needed) = (scope.keys.to_vec(), Vec::new());
    let mut left = Vec::from_iter(machines().iter().filter(|machine| machine.proves));
    // The rows that name the keys, as the machines so far have listed them.
    let mut rows: Vec<Record> = Vec::new();
    while !untested.is_empty() && !left.is_empty() {
        let runs_one = |machine: &Machine| {
            let verdicts = Blessed::load(&machine.name).unwrap_or_default().verdicts;
            let mut wanted =
                rows.iter().filter(|row| row.fixes.iter().any(|key| untested.contains(key)));
            wanted.any(|row| verdicts.get(&row.id).is_some_and(|it| *it != Verdict::Skip))
        };
        // First come the default machines, then one at a time those that are blessed with such a
        // row, and for a new row all the others.
        let mut next = Vec::from_iter(left.iter().copied().filter(|machine| machine.default));
        if next.is_empty() {
            let blessed = left.iter().copied().find(|machine| runs_one(machine));
            next = blessed.map_or(left.clone(), |machine| vec![machine]);
        }
        left.retain(|machine| next.iter().all(|other| other.name != machine.name));
        for run in run_defaults(next.into_iter(), scope)? {
            rows.extend(run.report.cases.iter().cloned());
            let (evidence, before) = (Evidence::gather(&run.report.cases), untested.len());
            untested.retain(|key| {
                evidence
                    .get(key.as_str())
                    .is_none_or(|rows| rows.green + rows.red == 0 && rows.broken.is_none())
            });
            needed.extend((untested.len() < before).then_some(run));
        }
    }
    Ok(needed)
}

/// Runs the other series on the machines that prove, unless one could run none of the rows on its
/// default kernel.
fn run_others(defaults: &[Run], scope: &Scope, remarks: &mut Vec<String>) -> Result<Vec<Run>> {
    let is_useful = |run: &&Run| {
        run.setup.machine.proves && run.report.count(Verdict::Skip) < run.report.cases.len()
    };
    let mut guests = Vec::new();
    for series in all_series() {
        let needs_it = |run: &&Run| {
            run.setup.kernel.arch == series.arch && run.setup.kernel.label != series.name
        };
        let machines: Vec<&Machine> = defaults
            .iter()
            .filter(is_useful)
            .filter(needs_it)
            .map(|run| run.setup.machine)
            .collect();
        match (!machines.is_empty()).then(|| Kernel::of_series(series)) {
            Some(Ok(kernel)) => {
                let able = machines
                    .into_iter()
                    .filter(|machine| !machine.is_for_kvm() || kernel.may_have_kvm());
                guests.extend(able.map(|machine| (machine, kernel.clone())));
            }
            Some(Err(error)) if error.is::<NotServed>() => remarks.push(error.to_string()),
            Some(Err(error)) => return Err(error),
            None => {}
        }
    }
    run(guests, scope)
}

fn columns(runs: &[Run]) -> Result<Vec<Column<'_>>> {
    let mut columns = Vec::new();
    for series in all_series() {
        let own = runs.iter().filter(|run| {
            (run.setup.kernel.arch, &run.setup.kernel.label) == (series.arch, &series.name)
        });
        if let Some(first) = own.clone().next() {
            // A nested guest reports its own version, which is not that of the column.
            let version = own
                .clone()
                .filter(|run| !run.setup.machine.nested)
                .find_map(|run| run.report.host.upstream());
            let version =
                version.with_context(|| format!("{} has no known version", first.setup.name()))?;
            let evidence = Evidence::gather(own.flat_map(|run| &run.report.cases));
            let title = format!(
                "{} {}{}",
                series.arch.name(),
                version.full_name(),
                series.variant_suffix()
            );
            columns.push(Column { title, version, evidence });
        }
    }
    Ok(columns)
}

fn table(fixes: &[&Fix], columns: &[Column]) -> Table {
    let mut table = Table::default();
    for column in columns {
        fixes.iter().for_each(|fix| table.note(&fix.key, &column.title, column.presence(fix)));
    }
    table
}

/// Measures the fixes with these keys, or with none runs all rows. It does so on the `chosen`
/// machines, or with none on all that are needed. It keeps each guest's report and console log in
/// the folder `out`, if there is one, and runs no guest again whose report is there.
///
/// A guest of another series that the lab cannot finish does not cost the results of the rest.
pub fn prove(keys: &[String], chosen: &[String], out: Option<&Path>) -> Result<Proof> {
    out.map(|folder| {
        std::fs::create_dir_all(folder)
            .map_err(|error| Usage(format!("cannot create {}: {error}", folder.display())))
    })
    .transpose()?;
    lab::ensure_catalogued(keys)?;
    let scope = Scope { keys, out };
    let fixes: Vec<&Fix> =
        catalogue::all().iter().filter(|fix| keys.is_empty() || keys.contains(&fix.key)).collect();
    let (mut errors, mut remarks) = (Vec::new(), Vec::new());
    let mut runs = match keys.is_empty() {
        _ if !chosen.is_empty() => run_defaults(
            machines().iter().filter(|machine| chosen.contains(&machine.name)),
            &scope,
        )?,
        true => run_defaults(machines().iter(), &scope)?,
        false => run_those_that_show(&scope)?,
    };
    let mut rows = BTreeMap::<&str, Vec<String>>::new();
    for run in &runs {
        for record in run.report.cases.iter().filter(|record| record.verdict != Verdict::Skip) {
            rows.entry(&run.setup.machine.name).or_default().push(record.id.clone());
        }
    }
    runs.extend(run_others(&runs, &scope, &mut remarks)?);
    // Guests that an interrupt kept from starting have no results to judge.
    ensure!(os::process::interrupt::received().is_none(), "interrupted");

    let (runs, cut_short): (Vec<Run>, Vec<Run>) =
        runs.into_iter().partition(|run| run.error.is_none());
    let unfinished =
        Vec::from_iter(ensure_finished(&cut_short).err().map(|error| error.to_string()));

    let columns = columns(&runs)?;
    errors.extend(
        fixes.iter().flat_map(|fix| columns.iter().filter_map(|column| column.contradiction(fix))),
    );
    for run in &runs {
        let is_unexplained = |case: &&Record| {
            case.verdict == Verdict::Inconclusive
                || (case.verdict == Verdict::Fail && case.fixes.is_empty())
        };
        let unexplained = run.report.cases.iter().filter(is_unexplained);
        errors.extend(unexplained.map(|case| {
            format!("{}: {} is {}: {}", run.setup.name(), case.id, case.verdict, case.detail)
        }));
    }
    Ok(Proof { table: table(&fixes, &columns), errors, rows, remarks, unfinished })
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    #[test_case("7.3-rc4", Verdict::Unfixed => None; "a candidate from before the fix")]
    #[test_case("7.3-rc5", Verdict::Fail => Some("the catalogue promises it".into()))]
    #[test_case("7.3", Verdict::Unfixed => Some("the catalogue promises it".into()); "whatever the guest said")]
    #[test_case("7.4", Verdict::Pass => None)]
    #[test_case("7.4", Verdict::Skip => None)]
    #[test_case("7.3-rc4", Verdict::Pass => Some("its rows are green".into()))]
    fn contradiction(release: &str, verdict: Verdict) -> Option<String> {
        let fix = catalogue::find("pebs-lnc-data-source").unwrap();
        let records =
            [Record { fixes: vec![fix.key.clone()], ..Record::new("pebs::row", verdict, "") }];
        let column = Column {
            title: "it".into(),
            version: Version::of_kernel(release, "").unwrap(),
            evidence: Evidence::gather(&records),
        };
        column
            .contradiction(fix)
            .map(|text| text.split([':', ',']).nth(1).unwrap().trim().to_owned())
    }
}
