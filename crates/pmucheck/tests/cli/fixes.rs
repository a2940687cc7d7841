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
    let report = Report { cases: verdicts.iter().zip(0..).map(row).collect(), ..Report::new(HostSummary::default()) };
    pmucheck(&["fixes", &scratch.write("report.json", report.to_json())]).exits(0).stdout
}

#[rstest]
#[case(&[Pass, Skip], "present")]
#[case(&[Pass, Unfixed], "missing")]
#[case(&[Fail], "missing")]
#[case(&[Skip, Inconclusive], "untestable")]
#[case(&[], "untestable")]
fn rows_decide(scratch: Scratch, #[case] verdicts: &[Verdict], #[case] expected: &str) {
    assert_eq!(presence(&fixes_of(&scratch, "ibs-min-period", verdicts, false), "ibs-min-period"), expected);
}

#[rstest]
fn a_failure_that_is_not_the_symptom_proves_nothing(scratch: Scratch) {
    assert_eq!(presence(&fixes_of(&scratch, "ibs-min-period", &[Pass, Fail], true), "ibs-min-period"), "untestable");
}

#[rstest]
fn the_whole_catalogue_is_shown_and_so_is_a_key_from_a_newer_one(scratch: Scratch) {
    let output = fixes_of(&scratch, "from-the-future", &[Unfixed], false);
    assert_eq!(presence(&output, "from-the-future"), "missing");
    assert!(catalogue::all().iter().all(|fix| presence(&output, &fix.key) == "untestable"));
}

#[rstest]
fn without_a_report_the_rows_are_run(scratch: Scratch) {
    // On real counters these rows would disturb the suites' own tests, so there they are only seen to be tried.
    let start = |arguments: &[&str]| match offers("core_pmu") {
        true => sandboxed(Errno::EPERM, arguments),
        false => pmucheck(arguments),
    };
    let (key, report) = ("lost-samples", scratch.path("report.json"));
    start(&["run", "--fix", key, "--format", "json", "--output", &report]);
    let line = |output: String| output.lines().find(|line| line.contains(&format!(" {key}: "))).unwrap().to_owned();
    let live = line(start(&["fixes"]).exits(0).stdout);
    assert_eq!(live, line(pmucheck(&["fixes", &report]).exits(0).stdout));
    assert!(!live.contains("none of its rows was run"), "{live}");
}
