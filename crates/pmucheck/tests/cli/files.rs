//! The files that users bring: stored by an earlier version, saved by another editor, or damaged.

use crate::program::{Scratch, pmucheck, scratch, skipped_row, stored};
use report::file::SIZE_LIMIT;
use rstest::rstest;
use std::fs::{self, File};

type Edit = fn(String) -> String;

const EDITORS: [Edit; 4] = [
    |text| text.replace('\n', "\r\n"),
    |text| format!("\u{feff}{text}"),
    |text| format!("\n{}", text.replace('\n', "  \t\n\n")),
    |text| text.trim_end().to_owned(),
];

fn stored_report() -> String {
    fs::read_to_string(stored("report.json")).unwrap()
}

#[test]
fn a_schema_1_report_still_opens() {
    pmucheck(&["fixes", &stored("report.json")])
        .exits(0)
        .prints("Linux 6.1.0-50-amd64 (upstream 6.1.176)");
}

#[rstest]
fn the_fixed_keys_alone_make_a_report_and_unknown_ones_are_ignored(scratch: Scratch) {
    let report = r#"{ "schema": 1, "later": [],
        "host": { "release": "6.1.0-50-amd64", "version": null, "vendor": "amd", "pvr": null, "pmus": [], "platform": "lab" },
        "cases": [ { "id": "ibs::period::op_0x8f", "verdict": "unfixed", "fixes": ["ibs-min-period"], "detail": "", "ms": 1, "later": 0 } ] }"#;
    pmucheck(&["fixes", &scratch.write("bare.json", report)])
        .exits(0)
        .prints("missing     ibs-min-period");
}

#[rstest]
fn stored_expectations_still_open(skipped_row: String) {
    let report = pmucheck(&[
        "run",
        &skipped_row,
        "--format",
        "json",
        "--expect",
        &stored("expectations.txt"),
    ]);
    assert_eq!(report.exits(4).report().cases.len(), 1);
}

#[rstest]
fn a_report_reads_the_same_from_any_editor(scratch: Scratch) {
    let clean = pmucheck(&["fixes", &stored("report.json")]).stdout;
    for edit in EDITORS {
        assert_eq!(
            pmucheck(&["fixes", &scratch.write("report.json", edit(stored_report()))])
                .exits(0)
                .stdout,
            clean
        );
    }
}

#[rstest]
fn expectations_read_the_same_from_any_editor(scratch: Scratch, skipped_row: String) {
    for edit in EDITORS {
        let file = scratch.write("expected", edit(format!("{skipped_row} pass\n# a comment\n")));
        pmucheck(&["run", &skipped_row, "--expect", &file])
            .exits(1)
            .prints("(but pass was expected)");
    }
}

#[rstest]
#[case::truncated(|text: String| text[..text.len() / 2].to_owned(), "the report is truncated")]
#[case::empty(|_| String::new(), "the report is truncated")]
#[case::newer(|text: String| text.replace("\"schema\": 1", "\"schema\": 2"), "schema 2 is newer")]
#[case::ktap(|_| "KTAP version 1\n".to_owned(), "not a pmucheck JSON report")]
#[case::unknown_verdict(|text: String| text.replace("\"unfixed\"", "\"red\""), "not a pmucheck JSON report: unknown variant `red`")]
fn a_bad_report_is_named_with_its_cause(
    scratch: Scratch,
    #[case] damage: Edit,
    #[case] cause: &str,
) {
    let file = scratch.write("bad.json", damage(stored_report()));
    pmucheck(&["fixes", &file]).refuses(&format!("{file}: {cause}"));
    pmucheck(&["compare", &stored("report.json"), &file]).refuses(&format!("{file}: {cause}"));
}

#[rstest]
fn an_unknown_id_is_named_with_its_file_and_line(scratch: Scratch, skipped_row: String) {
    let file = scratch.write("expected", "\nibs::no_such_row fail\n");
    pmucheck(&["run", &skipped_row, "--expect", &file])
        .refuses(&format!("{file}: line 2: unknown id \"ibs::no_such_row\""));
}

#[rstest]
fn a_missing_file_is_named(scratch: Scratch) {
    pmucheck(&["fixes", &scratch.path("gone.json")]).refuses("gone.json: No such file");
}

#[rstest]
fn the_size_limit_is_exact(scratch: Scratch, skipped_row: String) {
    let report = stored_report();
    let file =
        scratch.write("large.json", " ".repeat(SIZE_LIMIT as usize - report.len()) + &report);
    pmucheck(&["fixes", &file]).exits(0);
    File::options().write(true).open(&file).unwrap().set_len(SIZE_LIMIT + 1).unwrap();
    pmucheck(&["fixes", &file]).refuses("large.json: larger than the limit of 32 MiB");
    pmucheck(&["run", &skipped_row, "--expect", &file])
        .refuses("large.json: larger than the limit of 32 MiB");
}
