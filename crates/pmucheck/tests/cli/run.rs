//! `run`: exit statuses, options and the output file.

use crate::program::*;
use rstest::rstest;
use std::fs;

#[rstest]
#[ignore = "needs perf events"]
fn a_pass_exits_0() {
    let row = GREEN_ROW;
    let ran = pmucheck(&["run", row, FOREIGN_SUITE, "--strict", "--require", "perf-core"]).exits(0);
    assert!(
        !ran.prints(&format!("pass    {row}: saw ")).stdout.contains('\x1b'),
        "colour is for terminals"
    );
}

#[rstest]
#[ignore = "needs perf events"]
fn a_failure_exits_1_and_says_how_to_see_it_again() {
    let row = GREEN_ROW;
    on_a_faulty_kernel(&["run", row])
        .exits(1)
        .prints(&format!("fail    {row}\n    asked:"))
        .prints("even an event that tracks everything saw only")
        .prints(&format!("rerun:  pmucheck run {row}\n"));
}

#[rstest]
#[case("run no-such-row", "no row matches \"no-such-row\"")]
#[case("run power no-such-row", "no row matches \"no-such-row\"")]
#[case("run --require no-such-suite", &suite_names().join(", "))]
#[case("run --repeat 0", "--repeat")]
#[case("run --format yaml", "text, json, junit, ktap")]
#[case("run --fix no-such-fix", "not a catalogued fix")]
#[case("run power --fix ibs-min-period", "no selected row tests ibs-min-period")]
#[case("run --skip-exit-code 256", "--skip-exit-code")]
fn bad_usage_exits_2_and_runs_nothing(#[case] arguments: &str, #[case] message: &str) {
    assert_eq!(pmucheck(&arguments.split(' ').collect::<Vec<_>>()).refuses(message).stdout, "");
}

#[rstest]
#[ignore = "needs perf events"]
fn an_inconclusive_row_exits_3() {
    let row = GREEN_ROW;
    starved(&["run", row]).exits(3).prints(&format!("inconclusive {row}"));
}

#[test]
fn all_skipped_exits_4_or_as_asked() {
    let ran = pmucheck(&["run", FOREIGN_SUITE]).exits(4).prints("remedy: ");
    assert!(ran.stdout.lines().count() < 20, "skips are grouped:\n{}", ran.stdout);
    assert_eq!(ran.stderr, "", "progress is for terminals");
    pmucheck(&["run", FOREIGN_SUITE, "--skip-exit-code", "77"]).exits(77);
}

#[test]
fn skipped_filters_leave_rows_out() {
    let arguments = ["run", FOREIGN_SUITE, GREEN_ROW, "--skip", GREEN_ROW, "--format", "ktap"];
    let ran = pmucheck(&arguments).exits(4).prints(FOREIGN_SUITE);
    assert!(!ran.stdout.contains("perf-core"), "{}", ran.stdout);
}

#[test]
fn a_required_suite_that_runs_nothing_exits_1() {
    let message = format!("suite {FOREIGN_SUITE} is required but ran nothing: not a");
    pmucheck(&["run", FOREIGN_SUITE, "--require", FOREIGN_SUITE, "--skip-exit-code", "0"])
        .exits(1)
        .prints(&message);
    Ran::of(command(&["run", FOREIGN_SUITE]).env("PMUCHECK_REQUIRE", FOREIGN_SUITE))
        .exits(1)
        .prints(&message);
    pmucheck(&["run", FOREIGN_SUITE, "--require", "pmc"])
        .exits(1)
        .prints("no row of it was selected");
}

#[rstest]
#[case("pass", 0)]
#[case("fail", 1)]
#[case("unfixed", 1)]
#[ignore = "needs perf events"]
fn any_verdict_but_the_expected_one_exits_1(
    scratch: Scratch,
    #[case] expected: &str,
    #[case] status: i32,
) {
    let row = GREEN_ROW;
    let file = scratch.write("expected", format!("{row} {expected} # a reason\n"));
    pmucheck(&["run", row, "--expect", &file]).exits(status);
}

#[rstest]
#[ignore = "needs perf events"]
fn an_expected_failure_exits_0(scratch: Scratch) {
    let row = GREEN_ROW;
    let file = scratch.write("expected", format!("{row} fail\n"));
    on_a_faulty_kernel(&["run", row, "--expect", &file]).exits(0).prints("(as expected)");
}

#[rstest]
fn output_replaces_the_file_and_leaves_nothing_else(scratch: Scratch, skipped_row: String) {
    let file = scratch.write("report", "old");
    assert_eq!(pmucheck(&["run", &skipped_row, "--output", &file]).exits(4).stdout, "");
    assert_eq!(fs::read_to_string(&file).unwrap(), pmucheck(&["run", &skipped_row]).stdout);
    assert_eq!(scratch.names(), ["report"]);
}

#[rstest]
fn bad_usage_leaves_the_old_output_alone(scratch: Scratch) {
    let file = scratch.write("report", "old");
    pmucheck(&["run", "no-such-row", "--output", &file]).exits(2);
    assert_eq!(fs::read_to_string(file).unwrap(), "old");
}

#[rstest]
fn an_output_that_cannot_be_written_is_named(scratch: Scratch, skipped_row: String) {
    pmucheck(&["run", &skipped_row, "--output", &scratch.path("no/report")]).refuses("no/report");
}

#[test]
fn a_fix_selects_its_rows() {
    // Nothing need run for this, and on real IBS it would disturb the suite's own tests.
    let report = sandboxed(
        nix::errno::Errno::EPERM,
        &["run", "--fix", "ibs-min-period", "--format", "json"],
    )
    .report();
    let wanted = listed(&[])
        .into_iter()
        .filter(|row| row["fixes"][0] == "ibs-min-period")
        .map(|row| id(&row));
    assert_eq!(
        report.cases.into_iter().map(|record| record.id).collect::<Vec<_>>(),
        wanted.collect::<Vec<_>>()
    );
}

#[rstest]
fn every_row_is_listed_only_on_request() {
    let rows = listed(&[FOREIGN_SUITE]).len();
    let verbose = pmucheck(&["run", FOREIGN_SUITE, "-v"]).exits(4).stdout;
    assert_eq!(verbose.lines().filter(|line| line.starts_with("skip ")).count(), rows);
    assert!(verbose.lines().last().unwrap().starts_with("NOTHING WAS TESTED: "));
}

#[rstest]
fn the_first_row_that_fails_the_run_can_stop_it(scratch: Scratch) {
    let second = id(&listed(&[FOREIGN_SUITE])[1]);
    let file = scratch.write("expect.txt", format!("{second} pass\n"));
    let report =
        pmucheck(&["run", FOREIGN_SUITE, "--expect", &file, "--fail-fast", "--format", "json"])
            .exits(1)
            .report();
    assert_eq!((report.cases.len(), report.incomplete), (2, true));
}

#[rstest]
fn expectations_are_not_written_over_those_that_are_read(scratch: Scratch, skipped_row: String) {
    let file = scratch.write("expect.txt", "# a reason worth keeping\n");
    pmucheck(&["run", &skipped_row, "--expect", &file, "--write-expect", &file])
        .refuses("it is also an input");
    assert_eq!(fs::read_to_string(file).unwrap(), "# a reason worth keeping\n");
}

#[rstest]
#[ignore = "needs perf events"]
fn written_expectations_hold_until_the_kernel_is_mended(scratch: Scratch) {
    let file = scratch.path("expect.txt");
    on_a_faulty_kernel(&["run", GREEN_ROW, "--write-expect", &file]).exits(1);
    on_a_faulty_kernel(&["run", GREEN_ROW, "--expect", &file])
        .exits(0)
        .prints("AS EXPECTED: 1 row ran");
    pmucheck(&["run", GREEN_ROW, "--expect", &file]).exits(1).prints("(but fail was expected)");
}
