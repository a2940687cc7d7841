//! `fixes`.

use crate::program::{Scratch, offers, pmucheck, sandboxed, scratch};
use nix::errno::Errno;
use report::Verdict::{self, *};
use report::{HostSummary, Record, Report};
use rstest::rstest;

/// The word that the output gives a fix.
fn presence<'a>(output: &'a str, key: &str) -> &'a str {
    let mut lines = output.lines().filter_map(|line| line.split_once(' '));
    lines.find(|(_, rest)| rest.trim_start().starts_with(&format!("{key}:"))).expect(key).0
}

fn fixes_of(scratch: &Scratch, key: &str, verdicts: &[Verdict], off_symptom: bool) -> String {
    let row = |(verdict, n): (&Verdict, u32)| Record {
        fixes: vec![key.into()],
        off_symptom,
        ..Record::new(format!("s::{n}"), *verdict, "")
    };
    let report = Report {
        cases: verdicts.iter().zip(0..).map(row).collect(),
        ..Report::new(HostSummary::default())
    };
    pmucheck(&["fixes", &scratch.write("report.json", report.to_json())]).exits(0).stdout
}

#[rstest]
#[case(&[Pass, Skip], "present")]
#[case(&[Pass, Unfixed], "missing")]
#[case(&[Fail], "missing")]
#[case(&[Skip, Inconclusive], "untestable")]
#[case(&[], "untestable")]
fn rows_decide(scratch: Scratch, #[case] verdicts: &[Verdict], #[case] expected: &str) {
    assert_eq!(
        presence(&fixes_of(&scratch, "ibs-min-period", verdicts, false), "ibs-min-period"),
        expected
    );
}

#[rstest]
fn a_failure_that_is_not_the_symptom_proves_nothing(scratch: Scratch) {
    assert_eq!(
        presence(&fixes_of(&scratch, "ibs-min-period", &[Pass, Fail], true), "ibs-min-period"),
        "untestable"
    );
}

#[rstest]
fn the_whole_catalogue_is_shown_and_so_is_a_key_from_a_newer_one(scratch: Scratch) {
    let output = fixes_of(&scratch, "from-the-future", &[Unfixed], false);
    assert_eq!(presence(&output, "from-the-future"), "missing");
    assert!(catalogue::all().iter().all(|fix| presence(&output, &fix.key) == "untestable"));
}

#[rstest]
fn without_a_report_the_rows_are_run(scratch: Scratch) {
    // On real counters these rows would disturb the suites' own tests, so there they are only seen
    // to be tried.
    let start = |arguments: &[&str]| match offers("core_pmu") {
        true => sandboxed(Errno::EPERM, arguments),
        false => pmucheck(arguments),
    };
    let (key, report) = ("lost-samples", scratch.path("report.json"));
    start(&["run", "--fix", key, "--format", "json", "--output", &report]);
    let line = |output: String| {
        output.lines().find(|line| line.contains(&format!(" {key}: "))).unwrap().to_owned()
    };
    let live = line(start(&["fixes"]).exits(0).stdout);
    assert_eq!(live, line(pmucheck(&["fixes", &report]).exits(0).stdout));
    assert!(!live.contains("none of its rows was run"), "{live}");
}

#[rstest]
fn reports_count_together_with_missing_fixes_first_and_features_apart(scratch: Scratch) {
    let store = |machine: &str, rows: &[(&str, Verdict)]| {
        let row = |(key, verdict): &(&str, Verdict)| Record {
            fixes: vec![key.to_string()],
            ..Record::new(*key, *verdict, "")
        };
        let host = HostSummary {
            version: Some("6.12.20".into()),
            machine: Some(machine.into()),
            ..HostSummary::default()
        };
        let report = Report { cases: rows.iter().map(row).collect(), ..Report::new(host) };
        scratch.write(&format!("out/{machine}.json"), report.to_json())
    };
    store("zen4", &[("amd-lbr-leak", Unfixed), ("ibs-min-period", Pass), ("ibs-swfilt", Unfixed)]);
    store("zen5", &[("amd-lbr-leak", Pass), ("ibs-min-period", Skip), ("lost-samples", Skip)]);
    let text =
        pmucheck(&["fixes", &scratch.path("out")]).exits(0).prints("upgrade to: 6.12.97").stdout;
    let order = [
        "missing     amd-lbr-leak",
        "present     ibs-min-period",
        "Features:\nmissing     ibs-swfilt",
    ];
    assert!(order.map(|line| text.find(line).expect(line)).is_sorted(), "{text}");

    let json = pmucheck(&["fixes", &scratch.path("out"), "--format", "json"]).exits(0).json();
    let first = &json["fixes"][0];
    assert_eq!(
        [&first["key"], &first["presence"], &first["upgrade_to"][0]],
        ["amd-lbr-leak", "missing", "6.12.97"]
    );
    assert_eq!(first["missing_in"], serde_json::json!([scratch.path("out/zen4.json")]));
}

#[rstest]
fn a_missing_fix_can_be_picked(scratch: Scratch) {
    fixes_of(&scratch, "ibs-min-period", &[Unfixed], false);
    let ran = pmucheck(&["fixes", "--format", "git", &scratch.path("report.json")]).exits(0);
    ran.prints("\ngit cherry-pick -x b2fc7b282bf7 # perf/amd/ibs: Add PMU specific minimum");
}

#[rstest]
fn feedback_is_a_report_with_a_capture_that_stays_within_its_folder(scratch: Scratch) {
    let (file, folder) = (scratch.path("feedback.json"), scratch.path("capture"));
    sandboxed(Errno::EPERM, &["feedback", &file]).exits(0).prints("Nothing was sent");
    pmucheck(&["fixes", &file]).exits(0);
    pmucheck(&["capture", &folder, "--from", &file]).exits(0);
    pmucheck(&["doctor", "--root", &folder]).exits(0);

    let capture = [("../escaped".to_owned(), String::new())].into();
    let report = Report { capture, ..Report::new(HostSummary::default()) };
    let file = scratch.write("odd.json", report.to_json());
    pmucheck(&["capture", &scratch.path("other"), "--from", &file]).refuses("outside a capture");
}
