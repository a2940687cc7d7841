//! `cargo xtask prove`: holds the fix catalogue against what the lab's kernels really do.

use crate::lab::{ensure_finished, fix_selection};
use anyhow::{Context, Result};
use catalogue::{Fix, Kind, Version};
use clap::Args;
use lab::{Kernel, Machine, Run, Series, Setup, Tuning};
use report::file::{Output, print};
use report::{Evidence, Presence, Status, Verdict};
use std::collections::BTreeMap;

const PAGE: &str = "docs/fixes.md";
/// The page's own text ends with this line.
const TABLE_MARK: &str = "<!-- `cargo xtask prove --write` generates the rest of this page. -->\n";

#[derive(Debug, Args)]
pub struct Arguments {
    /// Keys of fixtures/fixes.toml [default: all]
    #[arg(value_name = "FIX")]
    fixes: Vec<String>,
    /// Put the table into docs/fixes.md
    #[arg(long, conflicts_with = "fixes")]
    write: bool,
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
        let promised = fix.kind == Kind::HostFix || fix.is_promised_by(self.version);
        let what = match (self.evidence.get(fix.key.as_str())?.broken, self.presence(fix), promised) {
            (Some(row), ..) => format!("{} fails, and not with the fix's symptom: {}", row.id, row.detail),
            (_, Presence::Missing, true) => "the catalogue promises it, but its rows are red".into(),
            (_, Presence::Present, false) => {
                "its rows are green, but the catalogue does not promise it: is a backport missing?".into()
            }
            _ => return None,
        };
        Some(format!("{} on {}: {what}", fix.key, self.title))
    }
}

fn run<'a>(guests: impl Iterator<Item = (&'static Machine, &'a Series)>, selection: &[String]) -> Result<Vec<Run>> {
    let guests = guests.map(|(machine, series)| Ok((machine, Kernel::of_series(series)?))).collect::<Result<_>>()?;
    let runs = lab::run_all(Setup::prepare(guests, &Tuning::default())?, selection)?;
    ensure_finished(&runs).map(|()| runs)
}

/// The newest kernel goes first. A machine that can run none of the rows there is not booted again.
fn measure(selection: &[String]) -> Result<Vec<Run>> {
    let machines = lab::machines().iter().filter(|machine| machine.proves);
    let mut runs = run(machines.filter_map(|machine| Some((machine, machine.series().next_back()?))), selection)?;
    let useful =
        runs.iter().filter(|run| run.report.count(Verdict::Skip) < run.report.cases.len()).map(|run| run.setup.machine);
    let older: Vec<_> =
        useful.flat_map(|machine| machine.series().rev().skip(1).map(move |series| (machine, series))).collect();
    runs.extend(run(older.into_iter(), selection)?);
    Ok(runs)
}

fn columns(runs: &[Run]) -> Result<Vec<Column<'_>>> {
    let mut columns = Vec::new();
    for series in lab::all_series() {
        let own =
            runs.iter().filter(|run| (run.setup.kernel.arch, &run.setup.kernel.label) == (series.arch, &series.name));
        if let Some(first) = own.clone().next() {
            let version = first.report.host.version.as_deref().and_then(|version| Version::of_kernel(version, ""));
            let version = version.with_context(|| format!("{} has no known version", first.setup.name()))?;
            let evidence = Evidence::gather(own.flat_map(|run| &run.report.cases));
            columns.push(Column { title: format!("{} {version}", series.arch.name()), version, evidence });
        }
    }
    Ok(columns)
}

fn is_proven(cells: &[Presence]) -> bool {
    cells.contains(&Presence::Missing) && cells.contains(&Presence::Present)
}

fn conclusion(cells: &[Presence]) -> &'static str {
    match (cells.contains(&Presence::Missing), cells.contains(&Presence::Present)) {
        (true, true) => "proven",
        (false, true) => "unproven: never red",
        (true, false) => "unproven: never green",
        (false, false) => "unproven: no row ran",
    }
}

fn table(fixes: &[&Fix], columns: &[Column]) -> String {
    let cells = |fix: &Fix| columns.iter().map(|column| column.presence(fix)).collect::<Vec<_>>();
    let colour = |presence| match presence {
        Presence::Present => "green",
        Presence::Missing => "red",
        Presence::Untestable => "",
    };
    let header = ["Entry", "Kind"]
        .into_iter()
        .chain(columns.iter().map(|column| column.title.as_str()))
        .chain(["Result"])
        .collect();
    let mut lines: Vec<Vec<&str>> = vec![header];
    for fix in fixes {
        lines.push(
            [fix.key.as_str(), fix.kind.name()]
                .into_iter()
                .chain(cells(fix).into_iter().map(colour))
                .chain([conclusion(&cells(fix))])
                .collect(),
        );
    }
    let widths: Vec<usize> =
        (0..lines[0].len()).map(|n| lines.iter().map(|line| line[n].len()).max().unwrap_or(0)).collect();
    let mut text: Vec<String> = lines
        .iter()
        .map(|line| line.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} ")).collect())
        .collect();
    text.insert(1, widths.iter().map(|width| format!("|{}", "-".repeat(width + 2))).collect());
    let proven: Vec<_> = fixes.iter().filter(|fix| is_proven(&cells(fix))).collect();
    let corrections = proven.iter().filter(|fix| fix.kind == Kind::Fix).count();
    format!(
        "{}|\n\n{} of {} entries are proven, {corrections} of them fixes rather than features.\n",
        text.join("|\n"),
        proven.len(),
        fixes.len()
    )
}

fn write_page(table: &str) -> Result<()> {
    let path = lab::build::workspace().join(PAGE);
    let page = std::fs::read_to_string(&path).context(PAGE)?;
    let (own_text, _) = page.split_once(TABLE_MARK).with_context(|| format!("{PAGE} has lost its mark"))?;
    Ok(Output::create(&path)?.write(format!("{own_text}{TABLE_MARK}\n{table}").as_bytes())?)
}

/// Prints where each fix's rows are red and where green. Fails if the catalogue says otherwise.
pub fn prove(arguments: &Arguments) -> Result<u8> {
    fix_selection(&arguments.fixes)?;
    let fixes: Vec<&Fix> = catalogue::all()
        .iter()
        .filter(|fix| arguments.fixes.is_empty() || arguments.fixes.contains(&fix.key))
        .collect();
    let runs = measure(&fix_selection(&fixes.iter().map(|fix| fix.key.clone()).collect::<Vec<_>>())?)?;
    let columns = columns(&runs)?;
    let table = table(&fixes, &columns);
    print(&table)?;
    let lab_failures = runs.iter().flat_map(|run| {
        run.report
            .cases
            .iter()
            .filter(|case| case.suite() == "lab")
            .map(|case| format!("{}: {}", run.setup.name(), case.detail))
    });
    let contradictions = fixes.iter().flat_map(|fix| columns.iter().filter_map(|column| column.contradiction(fix)));
    let errors: Vec<String> = contradictions.chain(lab_failures).collect();
    errors.iter().for_each(|error| eprintln!("error: {error}"));
    if arguments.write && errors.is_empty() {
        write_page(&table)?;
    }
    Ok(if errors.is_empty() { Status::Success } else { Status::Failure } as u8)
}

#[cfg(test)]
mod tests {
    use super::*;
    use report::Record;
    use test_case::test_case;

    #[test_case("6.12", Verdict::Unfixed => None)]
    #[test_case("6.16", Verdict::Pass => None)]
    #[test_case("6.16", Verdict::Skip => None)]
    #[test_case("6.16", Verdict::Fail => Some("the catalogue promises it".into()))]
    #[test_case("6.12", Verdict::Pass => Some("its rows are green".into()))]
    fn contradiction(release: &str, verdict: Verdict) -> Option<String> {
        let fix = catalogue::find("ibs-min-period").unwrap();
        let records = [Record { fixes: vec![fix.key.clone()], ..Record::new("ibs::row", verdict, "") }];
        let column = Column {
            title: "it".into(),
            version: Version::of_kernel(release, "").unwrap(),
            evidence: Evidence::gather(&records),
        };
        column.contradiction(fix).map(|text| text.split([':', ',']).nth(1).unwrap().trim().to_owned())
    }
}
