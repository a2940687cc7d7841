//! `compare`, in the terminal and as a page.

use crate::program::{Scratch, pmucheck, scratch, stored};
use report::Verdict::{self, *};
use report::{HostSummary, Record, Report};
use roxmltree::{Document, Node, ParsingOptions};
use rstest::rstest;
use std::fs;
use std::path::Path;

#[rstest]
fn a_regression_is_a_new_fail_or_a_pass_that_becomes_anything_else(scratch: Scratch) {
    let choices = || Verdict::ALL.map(Some).into_iter().chain([None]);
    let store = |name, verdict: Option<Verdict>| {
        let row = verdict.map(|verdict| ("s::row", verdict));
        scratch.report(name, &Vec::from_iter(row.into_iter().chain([("s::steady", Pass)])))
    };
    for (before, after) in choices().flat_map(|before| choices().map(move |after| (before, after)))
    {
        let regressed = before != after && (before == Some(Pass) || after == Some(Fail));
        let ran = pmucheck(&["compare", &store("old", before), &store("new", after)])
            .exits(regressed.into());
        assert_eq!(ran.stdout.contains("REGRESSION s::row "), regressed, "{}", ran.stdout);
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

/// Stores the report of a lab machine, in which one row has `verdict` and the machine has a row of
/// its own.
fn store_guest(
    scratch: &Scratch,
    folder: &str,
    machine: &str,
    version: &str,
    verdict: Verdict,
) -> String {
    let name = format!("{folder}/{machine}-{version}.json");
    let cases =
        vec![Record::new("s::row", verdict, ""), Record::new(format!("s::{machine}"), Pass, "")];
    let host = HostSummary {
        release: version.into(),
        machine: Some(machine.into()),
        ..HostSummary::default()
    };
    scratch.write(&name, Report { cases, ..Report::new(host) }.to_json())
}

#[rstest]
fn in_a_folder_each_machine_is_compared_with_itself_from_the_oldest_kernel_on(scratch: Scratch) {
    let mut files = Vec::new();
    for machine in ["zen4", "power10"] {
        for (version, verdict) in [("6.9.0", Unfixed), ("6.12.0", Pass)] {
            files.push(store_guest(&scratch, "out", machine, version, verdict));
        }
    }
    scratch.write("out/zen4.log", "the console");
    pmucheck(&["compare", &scratch.path("out")]).exits(0).prints("\nno regressions\n");
    pmucheck(&["compare", &files[0], &files[2], &files[1], &files[3]]).exits(0);
    pmucheck(&["compare", &files[1], &files[3], &files[0], &files[2]])
        .exits(1)
        .prints("\n2 regressions\n");
}

#[rstest]
fn folders_are_taken_in_their_order_and_a_lone_machine_is_pointed_out(scratch: Scratch) {
    store_guest(&scratch, "first", "zen4", "7.3.0", Pass);
    store_guest(&scratch, "first", "k10", "7.3.0", Pass);
    store_guest(&scratch, "second", "zen4", "6.1.0", Unfixed);
    let [first, second] = ["first", "second"].map(|name| scratch.path(name));
    pmucheck(&["compare", &first, &second])
        .exits(1)
        .prints("no other report is of k10")
        .prints("\n1 regression\n");
    pmucheck(&["compare", &first]).exits(4);
    scratch.write("empty/notes.txt", "");
    pmucheck(&["compare", &first, &scratch.path("empty")])
        .refuses("empty: the folder has no .json report");
}

#[rstest]
fn two_builds_of_one_release_have_no_order_but_the_one_that_is_given(scratch: Scratch) {
    let stored = |name: &str, verdict| {
        let report = fs::read(store_guest(&scratch, "made", "zen4", "7.3.0", verdict)).unwrap();
        scratch.write(&format!("out/{name}.json"), report)
    };
    let (before, after) = (stored("before", Pass), stored("after", Fail));
    pmucheck(&["compare", &scratch.path("out")]).refuses("is the earlier; name the reports");
    pmucheck(&["compare", &before, &after]).exits(1);
}

#[rstest]
fn nothing_compared_is_never_green(scratch: Scratch) {
    let skips = ["a", "b"].map(|release| scratch.report(release, &[("s::row", Skip)]));
    pmucheck(&["compare", &skips[0], &skips[1]]).exits(4).prints("nothing was compared");

    for (folder, machine) in [("first", "zen4"), ("first", "k10"), ("second", "zen4")] {
        store_guest(&scratch, folder, machine, "7.3.0", Pass);
    }
    pmucheck(&["compare", &scratch.path("first"), &scratch.path("second")]).exits(4).prints("k10");

    let whole = scratch.report("whole", &[("s::row", Pass), ("s::later", Pass)]);
    let mut cut = Report { incomplete: true, ..Report::load(whole.as_ref()).unwrap() };
    cut.cases.pop();
    pmucheck(&["compare", &scratch.write("cut.json", cut.to_json()), &whole]).exits(4);
}

#[rstest]
fn a_bare_truth_value_comes_with_what_the_row_asked(scratch: Scratch) {
    let before = scratch.report("a", &[("s::row", Pass)]);
    let mut later = Report::load(before.as_ref()).unwrap();
    let asked = Some("row(). Whether the time goes on.".into());
    later.cases[0] =
        Record { asked, ..Record::new("s::row", Fail, "expected false, but saw true") };
    let (after, page) = (scratch.write("b.json", later.to_json()), scratch.path("page.html"));
    pmucheck(&["compare", &before, &after, "--html", &page])
        .exits(1)
        .prints("Whether the time goes on");
    assert!(fs::read_to_string(page).unwrap().contains("Whether the time goes on"));
}

#[rstest]
fn the_page_has_machines_as_lines_and_names_those_that_agree_on_a_row(scratch: Scratch) {
    for (machine, old, verdict) in
        [("k10", "6.1.0", Fail), ("zen4", "6.1.0", Fail), ("power10", "6.2.0", Pass)]
    {
        store_guest(&scratch, "out", machine, old, Pass);
        store_guest(&scratch, "out", machine, "7.3.0", verdict);
    }
    pmucheck(&["compare", &scratch.path("out"), "--html", &scratch.path("page.html")]).exits(1);
    let text = fs::read_to_string(scratch.path("page.html")).unwrap();
    let page = parse(&text);
    assert_eq!(table(&page, "machines")[1], ["k10", "", "", "▼ 1 regression"]);
    assert_eq!(
        table(&page, "regressions"),
        [["", "6.1.0", "6.2.0", "7.3.0"], ["s::row", "pass", "", "▼ fail"]]
    );
    assert!(text.contains("s::row<small>k10, zen4</small>"));
}

fn parse(page: &str) -> Document<'_> {
    Document::parse_with_options(
        page,
        ParsingOptions { allow_dtd: true, ..ParsingOptions::default() },
    )
    .unwrap()
}

/// The first text of each cell of a section's table, line by line.
fn table(page: &Document, section: &str) -> Vec<Vec<String>> {
    let section = page.descendants().find(|node| node.attribute("id") == Some(section)).unwrap();
    let cells = |line: Node| {
        line.children().map(|cell| cell.text().unwrap_or_default().to_owned()).collect()
    };
    section.descendants().filter(|node| node.has_tag_name("tr")).map(cells).collect()
}

#[rstest]
fn the_page_has_kernels_as_columns_and_regressions_apart(scratch: Scratch) {
    let old = scratch.report(
        "6.1",
        &[("s::gone", Pass), ("s::cured", Unfixed), ("s::same", Pass), ("s::red", Fail)],
    );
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
    assert!(
        lines.iter().any(|line| *line == ["ibs-min-period", "missing", "present"]),
        "{lines:?}"
    );
}

#[rstest]
fn text_in_a_report_stays_text_and_the_page_stands_alone(scratch: Scratch) {
    const MARKUP: &str = "\"><script src='x'>&amp;\x1b[2J</script>";
    let store = |name, verdict| {
        let host = HostSummary {
            release: MARKUP.into(),
            cpu: Some(MARKUP.into()),
            ..HostSummary::default()
        };
        let record = Record { fixes: vec![MARKUP.into()], ..Record::new(MARKUP, verdict, MARKUP) };
        scratch.write(name, Report { cases: vec![record], ..Report::new(host) }.to_json())
    };
    let page = scratch.path("page.html");
    let ran =
        pmucheck(&["compare", &store("<a>", Pass), &store("\"b", Skip), "--html", &page]).exits(1);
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
    pmucheck(&["compare", &report, &report, "--html", &scratch.path("no/page.html")])
        .refuses("no/page.html");
}
