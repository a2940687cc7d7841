//! JSON, JUnit and KTAP tell the same story as the exit status.

use crate::program::*;
use roxmltree::Document;
use rstest::rstest;

/// Each `testcase` as its name and what is inside it.
pub fn junit_cases(xml: &str) -> Vec<(String, String)> {
    let document = Document::parse(xml).unwrap();
    let count =
        |tag| document.descendants().filter(|node| node.has_tag_name(tag)).count().to_string();
    for (total, tag) in [("tests", "testcase"), ("failures", "failure"), ("errors", "error")] {
        assert_eq!(document.root_element().attribute(total), Some(&*count(tag)));
    }
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    cases
        .map(|case| {
            (
                case.attribute("name").unwrap().into(),
                case.first_element_child().unwrap().tag_name().name().into(),
            )
        })
        .collect()
}

/// The result lines, once the version and the plan are seen to be right.
pub fn ktap_results(ktap: &str) -> Vec<&str> {
    let lines: Vec<&str> = ktap.lines().filter(|line| !line.starts_with("# ")).collect();
    assert_eq!(lines[..2], ["KTAP version 1", &format!("1..{}", lines.len() - 2)]);
    lines[2..].to_vec()
}

#[rstest]
fn json_has_the_fixed_keys(skipped_row: String) {
    let report = pmucheck(&["run", &skipped_row, "--format", "json"]).exits(4).json();
    let (host, case) = (&report["host"], &report["cases"][0]);
    assert_eq!(report["schema"], 1);
    assert_eq!(host["release"], nix::sys::utsname::uname().unwrap().release().to_str().unwrap());
    assert!(["amd", "intel", "power", "other"].contains(&host["vendor"].as_str().unwrap()));
    assert!(["metal", "guest", "lab"].contains(&host["platform"].as_str().unwrap()));
    assert!(host["pmus"].is_array() && host.get("version").is_some() && host.get("pvr").is_some());
    assert_eq!([&case["id"], &case["verdict"]], [&skipped_row, "skip"]);
    assert!(case["fixes"].is_array() && case["detail"].is_string() && case["ms"].is_number());
}

#[rstest]
#[case::pass(pmucheck, 0, "system-out", "ok 1 ROW")]
#[case::fail(on_a_faulty_kernel, 1, "failure", "not ok 1 ROW # fail: ")]
#[case::inconclusive(starved, 3, "skipped", "ok 1 ROW # SKIP inconclusive: ")]
#[ignore = "needs perf events"]
fn verdicts(
    #[case] start: fn(&[&str]) -> Ran,
    #[case] status: i32,
    #[case] element: &str,
    #[case] line: &str,
) {
    let row = GREEN_ROW;
    let run = |format| start(&["run", row, "--format", format]).exits(status).stdout;
    assert_eq!(junit_cases(&run("junit")), [(row.into(), element.into())]);
    let ktap = run("ktap");
    assert!(ktap_results(&ktap)[0].starts_with(&line.replace("ROW", row)), "{ktap}");
}

#[test]
fn every_skip_is_there_with_its_cause() {
    let rows = listed(&[FOREIGN_SUITE]);
    let xml = pmucheck(&["run", FOREIGN_SUITE, "--format", "junit"]).exits(4).stdout;
    assert_eq!(
        junit_cases(&xml),
        rows.iter().map(|row| (id(row), "skipped".into())).collect::<Vec<_>>()
    );
    let ktap = pmucheck(&["run", FOREIGN_SUITE, "--format", "ktap"]).exits(4).stdout;
    assert_eq!(ktap_results(&ktap).len(), rows.len());
    for ((line, row), number) in ktap_results(&ktap).iter().zip(&rows).zip(1..) {
        assert!(line.starts_with(&format!(
            "ok {number} {} # SKIP {}",
            id(row),
            row["cause"].as_str().unwrap()
        )));
    }
}

#[rstest]
fn an_unmet_requirement_shows_in_each_format(skipped_row: String) {
    let run = |format| {
        pmucheck(&["run", &skipped_row, "--require", FOREIGN_SUITE, "--format", format]).exits(1)
    };
    let (entry, why) =
        (format!("{FOREIGN_SUITE}::required"), format!("suite {FOREIGN_SUITE} is required"));
    assert!(run("json").report().notes[0].starts_with(&why));
    assert_eq!(
        junit_cases(&run("junit").prints(&why).stdout)[1],
        (entry.clone(), "failure".into())
    );
    assert!(ktap_results(&run("ktap").stdout)[1].starts_with(&format!("not ok 2 {entry} # {why}")));
}

#[rstest]
fn an_unexpected_verdict_shows_in_each_format(scratch: Scratch, skipped_row: String) {
    let file = scratch.write("expected", format!("{skipped_row} pass"));
    let run = |format| {
        pmucheck(&["run", &skipped_row, "--expect", &file, "--format", format])
            .exits(1)
            .prints("skip, but pass was expected")
    };
    assert_eq!(run("json").report().notes.len(), 1);
    assert_eq!(junit_cases(&run("junit").stdout), [(skipped_row.clone(), "failure".into())]);
    assert!(ktap_results(&run("ktap").stdout)[0].starts_with("not ok 1 "));
}
