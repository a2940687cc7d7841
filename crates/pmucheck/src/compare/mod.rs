//! `pmucheck compare`.

mod html;
mod text;

use crate::cli::Compare;
use anyhow::{Context, Result};
use report::file::{Output, print};
use report::text::Palette;
use report::{Evidence, Presence, Record, Report, Status, Verdict};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

/// One report, ready to be set beside others.
struct Column<'a> {
    path: &'a Path,
    report: &'a Report,
    rows: HashMap<&'a str, &'a Record>,
    fixes: BTreeMap<&'a str, Evidence<'a>>,
}

/// A row in two neighbouring reports.
#[derive(Clone, Copy)]
struct Step<'a> {
    id: &'a str,
    before: Option<&'a Record>,
    after: Option<&'a Record>,
}

impl Step<'_> {
    fn verdicts(self) -> [Option<Verdict>; 2] {
        [self.before, self.after].map(|record| Some(record?.verdict))
    }

    fn is_change(self) -> bool {
        let [before, after] = self.verdicts();
        before != after
    }

    /// A pass that becomes anything else, or vanishes.
    fn is_regression(self) -> bool {
        self.is_change() && self.verdicts()[0] == Some(Verdict::Pass)
    }
}

impl<'a> Column<'a> {
    fn new(path: &'a Path, report: &'a Report) -> Self {
        let rows = report.cases.iter().map(|record| (record.id.as_str(), record)).collect();
        Self { path, report, rows, fixes: Evidence::gather(&report.cases) }
    }

    fn presence(&self, key: &str) -> Presence {
        self.fixes.get(key).map_or(Presence::Untestable, Evidence::presence)
    }

    fn step_from(&self, before: &Self, id: &'a str) -> Step<'a> {
        Step { id, before: before.rows.get(id).copied(), after: self.rows.get(id).copied() }
    }

    /// The rows whose verdicts differ, those that came or went included.
    fn changes_from(&self, before: &Self) -> Vec<Step<'a>> {
        let new = self.report.cases.iter().filter(|record| !before.rows.contains_key(record.id.as_str()));
        let steps = before.report.cases.iter().chain(new).map(|record| self.step_from(before, &record.id));
        steps.filter(|step| step.is_change()).collect()
    }

    /// Reasons for which rows may differ though the kernel is not to blame.
    fn caveats_after(&self, before: &Self) -> Vec<String> {
        let [old, new] = [before, self].map(|column| {
            let host = &column.report.host;
            (&host.vendor, &host.cpu, &host.platform, &host.machine)
        });
        let [old_path, new_path] = [before.path.display(), self.path.display()];
        let other_machine = (old != new).then(|| format!("{old_path} and {new_path} are from different machines"));
        let incomplete = [before, self].into_iter().filter(|column| column.report.incomplete);
        let incomplete = incomplete.map(|column| format!("{} is from an interrupted run", column.path.display()));
        other_machine.into_iter().chain(incomplete).collect()
    }
}

/// Such as `1 regression` or `no regressions`.
fn count_regressions(count: usize) -> String {
    match count {
        0 => "no regressions".into(),
        1 => "1 regression".into(),
        count => format!("{count} regressions"),
    }
}

/// Compares each report with the one before it, and gives the exit status.
pub fn compare(arguments: &Compare) -> Result<u8> {
    let reports = arguments.reports.iter().map(|path| Report::load(path)).collect::<Result<Vec<_>, _>>()?;
    let columns: Vec<Column> =
        arguments.reports.iter().zip(&reports).map(|(path, report)| Column::new(path, report)).collect();
    let changes: Vec<Vec<Step>> = columns.windows(2).map(|pair| pair[1].changes_from(&pair[0])).collect();
    let regressions = changes.iter().flatten().filter(|step| step.is_regression()).count();
    if let Some(path) = &arguments.html {
        Output::create(path)
            .and_then(|output| output.write(html::page(&columns, &changes, regressions).as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    print(&text::write(&columns, &changes, regressions, Palette::for_stdout()))?;
    Ok(if regressions == 0 { Status::Success } else { Status::Failure } as u8)
}
