//! The comparison as one page that needs no other file and runs no script.

use super::comparison::Comparison;
use super::grid::{Cell, Grid};
use crate::fixes::{is_feature, union};
use crate::words::counted;
use report::behaviour::Difference;
use report::text::{one_line, tally};
use report::{Change, Evidence, Presence, Verdict};
use std::collections::{BTreeMap, BTreeSet};

const STYLE: &str = include_str!("page.css");
/// Where a machine did not run a kernel.
const NO_REPORT: &str = "<td></td>";

/// Text that is safe between tags and inside an attribute's quotes.
fn escape(text: &str) -> String {
    html_escape::encode_quoted_attribute(&one_line(text)).into_owned()
}

fn cell(word: &str, detail: &str, is_regression: bool) -> String {
    let detail = escape(detail);
    if is_regression {
        format!(r#"<td class="{word} regression">▼ {word}<small>{detail}</small></td>"#)
    } else if detail.is_empty() {
        format!(r#"<td class="{word}">{word}</td>"#)
    } else {
        format!(r#"<td class="{word}" title="{detail}">{word}</td>"#)
    }
}

fn small(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("<small>{}</small>", escape(text)) }
}

/// The citation of a fix, whose hash is a link to its commit.
fn cited(key: &str) -> String {
    let Some(fix) = catalogue::find(key) else { return String::new() };
    let link =
        fix.commit.as_deref().map(escape).map(|hash| {
            format!(r#"<a href="https://git.kernel.org/torvalds/c/{hash}">{hash}</a> "#)
        });
    format!("<small>{}{}</small>", link.unwrap_or_default(), escape(&fix.subject_and_releases()))
}

/// `small_print` is HTML.
fn line(name: &str, small_print: &str, cells: impl Iterator<Item = String>) -> String {
    format!(
        "<tr><th scope=\"row\">{}{small_print}</th>{}</tr>\n",
        escape(name),
        cells.collect::<String>()
    )
}

fn machine_cell(Cell { column, .. }: Cell) -> String {
    let regressions = column.regressions();
    let (class, alarm) = match (regressions, column.report.count(Verdict::Fail)) {
        (1.., _) => {
            ("regression", format!("▼ {}", counted(regressions, "regression", "regressions")))
        }
        (_, 1..) => ("fail", String::new()),
        _ if column.report.count(Verdict::Pass) == 0 => ("skip", String::new()),
        _ => ("pass", String::new()),
    };
    let [name, verdicts] = [column.name, &tally(column.report.cases.iter())].map(escape);
    format!(r#"<td class="{class}" title="{name}">{alarm}<small>{verdicts}</small></td>"#)
}

fn machine_lines(grid: &Grid) -> Vec<String> {
    let cells =
        |machine| grid.line(machine).map(|cell| cell.map_or(NO_REPORT.into(), machine_cell));
    grid.machines.iter().enumerate().map(|(machine, name)| line(name, "", cells(machine))).collect()
}

/// What became of a row on a machine, from the most to the least alarming.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Regressed,
    Failing,
    Changed,
    Unchanged,
}

/// A line for each row, under its fate. Machines that agree on a row share the line, and those that
/// only skip it have none.
fn row_lines<'a>(grid: &Grid<'_, 'a>) -> BTreeMap<Fate, Vec<String>> {
    let columns = grid.kernels.iter().flatten().flatten().map(|cell| cell.column);
    let ids: BTreeSet<&str> = columns.flat_map(|column| column.steps.keys().copied()).collect();
    let mut lines = BTreeMap::<Fate, Vec<String>>::new();
    for id in ids {
        let mut alike = BTreeMap::new();
        for (machine, name) in grid.machines.iter().enumerate() {
            let absent = report::Step { id, before: None, after: None, change: Change::Same };
            let step_in = |cell: Cell<'_, 'a>| cell.column.steps.get(id).copied().unwrap_or(absent);
            let steps: Vec<_> = grid.line(machine).map(|cell| cell.map(step_in)).collect();
            let verdicts: Vec<_> =
                steps.iter().map(|step| step.map(|step| step.verdicts()[1])).collect();
            let fate = match verdicts.iter().flatten().last() {
                _ if steps.iter().flatten().any(|step| step.change == Change::Regressed) => {
                    Fate::Regressed
                }
                Some(Some(Verdict::Fail)) => Fate::Failing,
                _ if steps.iter().flatten().any(|step| step.change != Change::Same) => {
                    Fate::Changed
                }
                Some(Some(Verdict::Skip)) if grid.machines.len() > 1 => continue,
                Some(Some(_)) => Fate::Unchanged,
                _ => continue,
            };
            alike.entry((fate, verdicts)).or_insert((steps, vec![])).1.push(name.as_str());
        }
        for ((fate, _), (steps, machines)) in alike {
            let cells = steps.iter().map(|step| {
                let Some(step) = step else { return NO_REPORT.into() };
                let red = step.after.filter(|record| record.verdict != Verdict::Pass);
                let detail = &red.map(report::Record::self_contained_detail).unwrap_or_default();
                cell(
                    step.after.map_or("absent", |record| record.verdict.name()),
                    detail,
                    step.change == Change::Regressed,
                )
            });
            let machines =
                if grid.machines.len() > 1 { machines.join(", ") } else { String::new() };
            let mut small_print = small(&machines);
            if fate <= Fate::Failing {
                let mut known =
                    steps.iter().flatten().filter_map(|step| step.after.or(step.before));
                let keys = known.next_back().into_iter().flat_map(|record| &record.fixes);
                small_print.extend(keys.map(|key| cited(key)));
            }
            lines.entry(fate).or_default().push(line(id, &small_print, cells));
        }
    }
    lines
}

/// A fix on each kernel, going by all the machines that ran it.
fn fix_line(key: &str, grid: &Grid, evidence: &[BTreeMap<&str, Evidence>]) -> String {
    let cells = grid.kernels.iter().zip(evidence).map(|(cells, evidence)| {
        let evidence = evidence.get(key).cloned().unwrap_or_default();
        let presences = |cell: &Cell| (cell.before.presence(key), cell.column.presence(key));
        let is_lost = cells
            .iter()
            .flatten()
            .any(|cell| presences(cell) == (Presence::Present, Presence::Missing));
        cell(evidence.presence().name(), &evidence.grounds(), is_lost)
    });
    line(key, &cited(key), cells)
}

/// A table under a heading that folds it away.
struct Section {
    anchor: &'static str,
    title: &'static str,
    open: bool,
    lines: Vec<String>,
}

impl Section {
    fn link(&self) -> String {
        format!(r##"<a href="#{}">{} ({})</a>"##, self.anchor, self.title, self.lines.len())
    }

    fn html(&self, heads: &str) -> String {
        let Self { anchor, title, lines, .. } = self;
        let (open, count, lines) =
            (if self.open { " open=\"\"" } else { "" }, lines.len(), lines.concat());
        format!(
            "<details id=\"{anchor}\"{open}><summary>{title} \
             ({count})</summary>\n<table><thead><tr><td></td>{heads}</tr></thead><tbody>\
             \n{lines}</tbody></table></details>\n"
        )
    }
}

fn sections(comparison: &Comparison, grid: &Grid) -> Vec<Section> {
    let evidence: Vec<_> = grid
        .kernels
        .iter()
        .map(|cells| union(cells.iter().flatten().map(|cell| cell.column.report)))
        .collect();
    let went = comparison.fixes_that_turned(Presence::Present, Presence::Missing);
    let came = comparison.fixes_that_turned(Presence::Missing, Presence::Present);
    let missing = comparison.still_missing();
    let mut keys: Vec<&str> =
        Vec::from_iter(BTreeSet::from_iter(evidence.iter().flat_map(BTreeMap::keys).copied()));
    keys.sort_by_key(|key| !went.contains(key));
    let is_tested = |key: &str| {
        evidence
            .iter()
            .filter_map(|all| all.get(key))
            .any(|own| own.presence() != Presence::Untestable)
    };
    let still_missing = missing.iter().map(|key| fix_line(key, grid, &evidence)).collect();
    keys.retain(|key| !missing.contains(key) || went.contains(key) || came.contains(key));
    // Each other fix goes into the first section that wants it.
    let mut fixes = |is_wanted: &dyn Fn(&str) -> bool| {
        let (wanted, rest): (Vec<&str>, Vec<&str>) = keys.iter().partition(|key| is_wanted(key));
        keys = rest;
        wanted.iter().map(|key| fix_line(key, grid, &evidence)).collect()
    };
    let mut lines = row_lines(grid);
    let mut rows = |fate| lines.remove(&fate).unwrap_or_default();
    let section = |anchor, title, open, lines| Section { anchor, title, open, lines };
    let all = [
        section("machines", "Machines", true, machine_lines(grid)),
        section("regressions", "Rows that regressed", true, rows(Fate::Regressed)),
        section(
            "fixes",
            "Fixes that went or came",
            true,
            fixes(&|key| went.contains(key) || came.contains(key) && !is_feature(key)),
        ),
        section("missing", "Fixes that are still missing", true, still_missing),
        section("failing", "Other rows that fail on the last kernel", true, rows(Fate::Failing)),
        section(
            "untestable",
            "Fixes that no report could test",
            false,
            fixes(&|key| !is_tested(key)),
        ),
        section("features", "Features", false, fixes(&is_feature)),
        section("present", "Other fixes", false, fixes(&|_| true)),
        section("changed", "Other changed rows", false, rows(Fate::Changed)),
        section("unchanged", "Unchanged rows", false, rows(Fate::Unchanged)),
    ];
    all.into_iter().filter(|section| !section.lines.is_empty()).collect()
}

/// The changes of behaviour, as a table of their own.
fn behaviour(changes: &[Difference]) -> String {
    let mut lines = String::new();
    for change in changes {
        for (nth, example) in change.examples.iter().enumerate() {
            let cells = [&example.before, &example.after]
                .map(|value| format!("<td>{}</td>", escape(value)));
            let remark = if nth == 0 {
                format!("{}. {}", change.extent(), change.command)
            } else {
                String::new()
            };
            lines += &line(&example.title(), &small(&remark), cells.into_iter());
        }
    }
    if changes.is_empty() {
        return lines;
    }
    format!(
        "<details id=\"behaviour\" open=\"\"><summary>Changes of behaviour \
         ({})</summary>\n<table><thead><tr><td></td><th scope=\"col\">Before</th><th \
         scope=\"col\">After</th></tr></thead><tbody>\n{lines}</tbody></table></details>\n",
        changes.len()
    )
}

/// The whole page.
pub fn page(comparison: &Comparison, changes: &[Difference]) -> String {
    let grid = Grid::of(comparison);
    let sections = sections(comparison, &grid);
    let heads: String = grid
        .titles()
        .iter()
        .map(|title| format!(r#"<th scope="col">{}</th>"#, escape(title)))
        .collect();
    let links: String = sections.iter().map(Section::link).collect();
    let tables: String = sections.iter().map(|section| section.html(&heads)).collect();
    let tables = behaviour(changes) + &tables;
    let gaps = if comparison.has_pairs() { comparison.gaps() } else { vec![] };
    let of_pairs = comparison.pairs().flat_map(|(before, after)| after.caveats_after(before));
    let caveats: BTreeSet<String> = of_pairs.chain(gaps.clone()).collect();
    let caveats: String = caveats
        .iter()
        .map(|caveat| format!("<p class=\"caveat\">{}</p>\n", escape(caveat)))
        .collect();
    let has_models = comparison.latest().any(|column| column.report.host.machine.is_some());
    let models = if has_models { " The lab's machines are models, not silicon." } else { "" };
    let (result, is_good) = if comparison.regressions() == 0 && !gaps.is_empty() {
        ("incomplete".into(), false)
    } else if comparison.has_pairs() {
        (comparison.count_regressions(), comparison.regressions() == 0)
    } else {
        // The lab has run one kernel, so nothing can have regressed.
        let failures: usize =
            comparison.latest().map(|column| column.report.count(Verdict::Fail)).sum();
        (
            format!("one kernel, on which {}", counted(failures, "row fails", "rows fail")),
            failures == 0,
        )
    };
    let (fixes, mood) = (comparison.fate_of_fixes(), if is_good { "pass" } else { "fail" });
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<title>pmucheck: {result}</title>
<style>
{STYLE}</style>
</head>
<body>
<h1>pmucheck compare <span class="{mood}">{result}</span></h1>
<p><strong>{fixes}.</strong> On each machine, each kernel is compared with the one to its left.
A regression (▼) is a new fail, or a pass that becomes anything else or vanishes; a row counts once for each machine and kernel.{models}</p>
{caveats}<nav>{links}</nav>
{tables}</body>
</html>
"#
    )
}
