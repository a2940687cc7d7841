//! `compare`, in the terminal and as a page.

use crate::program::{Scratch, pmucheck, scratch, stored};
use report::Verdict::{self, *};
use report::{HostSummary, Record, Report};
use roxmltree::{Document, Node, ParsingOptions};
use rstest::rstest;
use std::fs;
use std::path::Path;

#[rstest]
fn a_regression_is_a_pass_that_becomes_anything_else_or_vanishes(scratch: Scratch) {
    let choices = || Verdict::ALL.map(Some).into_iter().chain([None]);
    let store = |name, verdict: Option<Verdict>| {
        scratch.report(name, &Vec::from_iter(verdict.map(|verdict| ("s::row", verdict))))
    };
    for (before, after) in choices().flat_map(|before| choices().map(move |after| (before, after))) {
        let regressed = before == Some(Pass) && after != Some(Pass);
        let ran = pmucheck(&["compare", &store("old", before), &store("new", after)]).exits(regressed.into());
        assert_eq!(ran.stdout.contains("REGRESSION s::row pass -> "), regressed, "{}", ran.stdout);
    }
}

#[rstest]
fn each_report_is_set_against_the_one_before(scratch: Scratch) {
    let [a, b, c, d] = [("a", Unfixed), ("b", Pass), ("c", Fail), ("d", Pass)]
        .map(|(release, verdict)| scratch.report(release, &[("s::row", verdict)]));
    pmucheck(&["compare", &a, &b, &c, &d])
        .exits(1)
        .prints("s::row unfixed -> pass\n")
        .prints("REGRESSION s::row pass -> fail: why fail\n")
        .prints("\n1 regression\n");
}

#[rstest]
fn one_report_is_not_a_comparison(scratch: Scratch) {
    pmucheck(&["compare", &scratch.report("a", &[])]).refuses("2 values required");
}

#[rstest]
fn another_machine_and_an_interrupted_run_are_pointed_out(scratch: Scratch) {
    let host = HostSummary { vendor: "power".into(), ..HostSummary::default() };
    let cut = scratch.write("cut.json", Report { incomplete: true, ..Report::new(host) }.to_json());
    pmucheck(&["compare", &scratch.report("a", &[]), &cut])
        .prints("are from different machines")
        .prints("cut.json is from an interrupted run");
}

fn parse(page: &str) -> Document<'_> {
    Document::parse_with_options(page, ParsingOptions { allow_dtd: true, ..ParsingOptions::default() }).unwrap()
}

/// The first text of each cell of a section's table, line by line.
fn table(page: &Document, section: &str) -> Vec<Vec<String>> {
    let section = page.descendants().find(|node| node.attribute("id") == Some(section)).unwrap();
    let cells = |line: Node| line.children().map(|cell| cell.text().unwrap_or_default().to_owned()).collect();
    section.descendants().filter(|node| node.has_tag_name("tr")).map(cells).collect()
}

#[rstest]
fn the_page_has_kernels_as_columns_and_regressions_apart(scratch: Scratch) {
    let old = scratch.report("6.1", &[("s::gone", Pass), ("s::cured", Unfixed), ("s::same", Pass), ("s::red", Fail)]);
    let new = scratch.report("7.3", &[("s::cured", Pass), ("s::same", Pass), ("s::red", Fail)]);
    pmucheck(&["compare", &old, &new, "--html", &scratch.path("page.html")]).exits(1);
    let page = fs::read_to_string(scratch.path("page.html")).unwrap();
    let page = parse(&page);
    assert_eq!(table(&page, "regressions"), [["", "6.1", "7.3"], ["s::gone", "pass", "▼ absent"]]);
    assert_eq!(table(&page, "failing")[1..], [["s::red", "fail", "fail"]]);
    assert_eq!(table(&page, "changed")[1..], [["s::cured", "unfixed", "pass"]]);
    assert_eq!(table(&page, "unchanged")[1..], [["s::same", "pass", "pass"]]);
}

#[rstest]
fn a_fix_that_arrives_is_shown(scratch: Scratch) {
    let mut report = Report::load(Path::new(&stored("report.json"))).unwrap();
    report.cases.iter_mut().for_each(|record| record.verdict = Pass);
    let (fixed, page) = (scratch.write("fixed.json", report.to_json()), scratch.path("page.html"));
    pmucheck(&["compare", &stored("report.json"), &fixed, "--html", &page])
        .exits(0)
        .prints("ibs-min-period missing -> present");
    let lines = table(&parse(&fs::read_to_string(page).unwrap()), "fixes");
    assert!(lines.iter().any(|line| *line == ["ibs-min-period", "missing", "present"]), "{lines:?}");
}

#[rstest]
fn text_in_a_report_stays_text_and_the_page_stands_alone(scratch: Scratch) {
    const MARKUP: &str = "\"><script src='x'>&amp;\x1b[2J</script>";
    let store = |name, verdict| {
        let host = HostSummary { release: MARKUP.into(), cpu: Some(MARKUP.into()), ..HostSummary::default() };
        let record = Record { fixes: vec![MARKUP.into()], ..Record::new(MARKUP, verdict, MARKUP) };
        scratch.write(name, Report { cases: vec![record], ..Report::new(host) }.to_json())
    };
    let page = scratch.path("page.html");
    let ran = pmucheck(&["compare", &store("<a>", Pass), &store("\"b", Skip), "--html", &page]).exits(1);
    assert!(!ran.stdout.contains('\x1b'));
    let page = fs::read_to_string(page).unwrap();
    let document = parse(&page);
    assert_eq!(table(&document, "regressions")[1][0], MARKUP.replace('\x1b', " "));
    for node in document.descendants() {
        assert!(!node.has_tag_name("script") && !node.has_attribute("src"));
        assert!(node.attribute("href").is_none_or(|target| target.starts_with('#')));
    }
}

#[rstest]
fn a_page_that_cannot_be_written_is_named(scratch: Scratch) {
    let report = scratch.report("a", &[]);
    pmucheck(&["compare", &report, &report, "--html", &scratch.path("no/page.html")]).refuses("no/page.html");
}
