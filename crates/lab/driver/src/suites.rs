//! Runs suites on the guests of a request, and judges them all together. This is `cargo xtask lab`, and `pmucheck-lab run`.

use crate::blessed::{self, Blessed, Differences};
use crate::rows::{Halt, is_about_the_log, run_split};
use crate::{Request, Run, Setup, Usage, ensure_finished};
use anyhow::{Context, Result, bail, ensure};
use report::expectations::ExpectFile;
use report::file::Output;
use report::{Policy, Record, Selection, Shard, Status};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// What to do about the blessed verdicts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Blessing {
    /// Nothing.
    #[default]
    Ignore,
    /// Fail if the run has lost any.
    Check,
    /// Replace them with the run's.
    Renew,
}

/// Which rows to run where, and how to judge them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Order {
    /// The guests.
    pub guests: Request,
    /// The runner's filters.
    pub filters: Vec<String>,
    /// The rows that these filters match are left out.
    pub skip: Vec<String>,
    /// Only the rows that test one of these fixes, if there are any.
    pub fixes: Vec<String>,
    /// On a machine that is not a default one, only the tables that set it apart.
    pub brief: bool,
    /// Slow rows run on every machine.
    pub slow: bool,
    /// How many times each row runs, if more than once.
    pub repeat: Option<u32>,
    /// `unfixed` fails the run.
    pub strict: bool,
    /// The status is for `git bisect run`.
    pub bisect: bool,
    /// What to do about the blessed verdicts.
    pub blessing: Blessing,
    /// The folder for each guest's report and console log.
    pub out: Option<PathBuf>,
    /// Each row that runs is also put as a C program, if it can be.
    pub reproducers: bool,
    /// How many guests may run at once, if not one for each of the host's CPUs.
    pub jobs: Option<usize>,
    /// Only this part of the rows.
    pub shard: Option<Shard>,
    /// The verdicts that rows must have.
    pub expected: ExpectFile,
    /// The first row that fails the run ends it.
    pub fail_fast: bool,
}

/// What the guests gave.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// One per guest.
    pub runs: Vec<Run>,
    /// How the runs differ from the blessed verdicts, if those were checked.
    pub differences: Differences,
    /// The filters of each run.
    filters: Vec<Vec<String>>,
}

/// The runner's arguments that choose the rows of these fixes.
pub(crate) fn fix_selection(keys: &[String]) -> Result<Vec<String>> {
    if let Some(unknown) = keys.iter().find(|key| catalogue::find(key).is_none()) {
        let nearest = catalogue::nearest_key(catalogue::all(), unknown).unwrap_or_default();
        bail!(Usage(format!("{unknown:?} is not in fixtures/fixes; the nearest key is {nearest}")));
    }
    Ok(keys.iter().map(|key| format!("--fix={key}")).collect())
}

pub(crate) fn create_folder(directory: &Path) -> Result<()> {
    Ok(fs::create_dir_all(directory)
        .map_err(|error| Usage(format!("cannot create {}: {error}", directory.display())))?)
}

/// Writes a guest's report and console log.
pub(crate) fn save(run: &Run, directory: &Path) -> Result<()> {
    let has_results = !run.report.host.release.is_empty() || !run.report.cases.is_empty();
    let report = has_results.then(|| ("json", run.report.to_json_on(run.processor.clone())));
    for (extension, contents) in [("log", run.console.clone())].into_iter().chain(report) {
        // The jobs of a CI system may put their files into one folder.
        let shard = run.report.lab.get(Shard::KEY).map(|shard| format!("-shard-{}", shard.replace('/', "-of-")));
        let path = directory.join(format!("{}{}.{extension}", run.setup.name(), shard.unwrap_or_default()));
        Output::create(&path)
            .and_then(|output| output.write(contents.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// How runs of these filters differ from the blessed verdicts, with each sentence under its machine's name.
fn check<'a>(runs: impl IntoIterator<Item = (&'a Run, &'a [String])>) -> Result<Differences> {
    let mut all = Differences::default();
    for (run, filters) in runs.into_iter().filter(|(run, _)| !run.report.incomplete) {
        let machine = run.setup.machine;
        let Differences { losses, remarks } = Blessed::load(machine)?.compare(&run.report, filters);
        all.losses.extend(losses.iter().map(|loss| format!("{}: {loss}", machine.name)));
        all.remarks.extend(remarks.iter().map(|remark| format!("{}: {remark}", machine.name)));
    }
    Ok(all)
}

/// A guest, with what its runner is asked.
pub(crate) struct Planned {
    pub setup: Setup,
    pub arguments: Vec<String>,
    filters: Vec<String>,
}

impl Order {
    pub(crate) fn plan(&self) -> Result<Vec<Planned>> {
        let mut options = fix_selection(&self.fixes)?;
        options.extend(self.reproducers.then(|| "--repro=-".into()));
        options.extend(self.skip.iter().map(|filter| format!("--skip={filter}")));
        options.extend(self.shard.map(|shard| format!("--shard={shard}")));
        options.extend(self.slow.then(|| "--slow".into()));
        options.extend(self.repeat.map(|times| format!("--repeat={times}")));
        let plan = |setup: Setup| {
            let filters = match self.brief {
                true => blessed::tables_apart(setup.machine)?,
                false => setup.machine.rows_unless(&self.filters),
            };
            Ok(Planned { setup, arguments: [&options[..], &["--".into()], &filters].concat(), filters })
        };
        self.guests.prepare()?.into_iter().map(plan).collect()
    }

    /// Boots the guests, and saves their reports.
    pub fn run(&self) -> Result<Outcome> {
        self.out.as_deref().map(create_folder).transpose()?;
        let (guests, filters): (Vec<_>, Vec<_>) =
            self.plan()?.into_iter().map(|guest| ((guest.setup, guest.arguments), guest.filters)).unzip();
        let jobs = self.jobs.unwrap_or(std::thread::available_parallelism()?.get());
        // Only whole suites are worth another guest's start.
        let is_large = self.fixes.is_empty()
            && !self.reproducers
            && self.filters.iter().all(|filter| report::SUITES.contains(&filter.as_str()));
        let parts = if is_large { (jobs / guests.len().max(1)).max(1) } else { 1 };
        let is_fatal = |setup: &Setup, record: &Record| {
            let expected = self.expected.of_row(record, Some(&setup.machine.name));
            let expectations = expected.map(|verdict| (record.id.clone(), verdict)).into_iter().collect();
            self.fail_fast && Policy { expectations, ..self.plain_policy() }.rejects(record)
        };
        let mut runs = run_split(jobs, parts, guests, &Halt::on(&is_fatal))?;
        for run in &mut runs {
            run.report.lab.extend(self.shard.map(|shard| (Shard::KEY.into(), shard.to_string())));
        }
        if let Some(directory) = &self.out {
            runs.iter().try_for_each(|run| save(run, directory))?;
        }
        let differences = match self.blessing {
            Blessing::Check => check(runs.iter().zip(filters.iter().map(Vec::as_slice)))?,
            _ => Differences::default(),
        };
        // A bisection of some rows is not about a warning that the commits on its way happen to give while booting.
        if self.bisect && !(self.filters.is_empty() && self.fixes.is_empty()) {
            runs.iter_mut().for_each(excuse_the_log);
        }
        Ok(Outcome { runs, differences, filters })
    }

    fn plain_policy(&self) -> Policy {
        Policy { strict: self.strict || self.bisect, ..Policy::default() }
    }

    /// What fails a row of this run.
    pub fn policy(&self, run: &Run) -> Policy {
        let expectations = self.expected.of_rows(&run.report.cases, Some(&run.setup.machine.name));
        Policy { expectations, ..self.plain_policy() }
    }

    /// Whether the row with this id would have run, if a guest had it.
    fn would_run(&self, id: &str, filters: &[String]) -> bool {
        let matches = |filters: &[String]| Selection::of(&[id], filters).chosen[0];
        // A filter that is a whole id may also be a part of this one, without selecting it.
        let is_certain = filters.iter().all(|filter| filter == id || report::SUITES.contains(&filter.as_str()));
        let is_left_out =
            (!self.skip.is_empty() && matches(&self.skip)) || self.shard.is_some_and(|shard| !shard.has(id));
        is_certain && self.fixes.is_empty() && !id.starts_with("lab::") && matches(filters) && !is_left_out
    }

    /// Fails if the lab could not finish, or if the user has named rows that no guest has.
    pub fn ensure_sound(&self, outcome: &Outcome) -> Result<()> {
        let Outcome { runs, filters, .. } = outcome;
        ensure_finished(runs)?;
        if runs.iter().any(|run| run.report.incomplete) {
            return Ok(());
        }
        if let Some(filter) = self.filters.iter().find(|filter| runs.iter().all(|run| run.unmatched.contains(filter))) {
            bail!(Usage(format!("no row matches {filter:?} on any of these machines")));
        }
        if runs.iter().all(|run| run.report.cases.is_empty()) && self.shard.is_none() {
            ensure!(self.skip.is_empty(), Usage("--skip leaves no row".into()));
            bail!(Usage(format!("no selected row tests {}", self.fixes.join(" or "))));
        }
        let is_in_some_guest = |id: &str| runs.iter().any(|run| run.report.cases.iter().any(|record| record.id == id));
        let unknown = self.expected.check(|line| {
            let is_due = |(run, filters): (&Run, &Vec<String>)| {
                line.applies_to(Some(&run.setup.machine.name)) && self.would_run(&line.subject, filters)
            };
            let is_unknown =
                !line.is_about_a_fix() && runs.iter().zip(filters).any(is_due) && !is_in_some_guest(&line.subject);
            is_unknown.then(|| format!("unknown id {:?}; none of these guests has it", line.subject))
        });
        Ok(unknown.map_err(|error| Usage(error.to_string()))?)
    }

    /// Renews the blessed verdicts, if that was ordered. `status` is that of the whole run.
    pub fn renew_blessing(&self, outcome: &Outcome, status: Status) -> Result<()> {
        for (run, filters) in outcome.runs.iter().zip(&outcome.filters).filter(|_| self.blessing == Blessing::Renew) {
            match blessed::bless(run.setup.machine, &run.report, filters) {
                Err(error) if status != Status::Success => eprintln!("lab: {}: {error}", run.setup.name()),
                blessed => blessed?,
            }
        }
        Ok(())
    }
}

/// Turns the verdicts on the kernel's log into notes.
fn excuse_the_log(run: &mut Run) {
    let (of_the_log, of_rows): (Vec<Record>, Vec<Record>) = run.report.cases.drain(..).partition(is_about_the_log);
    run.report.cases = of_rows;
    run.report
        .notes
        .extend(of_the_log.iter().map(|record| format!("{}, which does not decide: {}", record.id, record.detail)));
}

impl Outcome {
    /// Writes the reproducer of the one row that ran, as the first guest to run it saw it.
    pub fn write_reproducer(&self, file: &Path) -> Result<()> {
        let programs = self.runs.iter().map(|run| &run.reproducers).find(|programs| !programs.is_empty());
        let programs: Vec<_> = programs.into_iter().flat_map(|programs| programs.values()).collect();
        let [program] = programs[..] else {
            bail!(Usage(format!("--repro is for one row, but {} ran", programs.len())))
        };
        let program = program.as_ref().map_err(|why| Usage(why.clone()))?;
        let written = Output::create(file).and_then(|output| output.write(program.as_bytes()));
        Ok(written.map_err(|error| Usage(format!("cannot write {}: {error}", file.display())))?)
    }

    /// One sentence for each module that some kernel could not provide, however many machines needed it.
    pub fn missing_modules(&self) -> BTreeSet<String> {
        let of_run = |run: &Run| -> Vec<String> {
            let kernel = &run.setup.kernel.label;
            let describe =
                |(name, reason)| format!("{kernel} lacks the module {name}: {reason}. The rows that need it skip");
            run.missing_modules().map(describe).collect()
        };
        self.runs.iter().flat_map(of_run).collect()
    }
}
