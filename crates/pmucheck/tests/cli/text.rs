//! Whole pages of text, against the snapshots beside this file. `INSTA_UPDATE=always` renews them.

use crate::program::{Scratch, pmucheck, scratch, stored};
use insta::assert_snapshot;
use report::text::{Palette, Writer};
use report::{Judged, Policy, Report, Verdict};
use rstest::rstest;

fn stored_report() -> Report {
    Report::load(stored("report.json").as_ref()).unwrap()
}

#[test]
fn a_run() {
    let run = Judged {
        name: String::new(),
        report: stored_report(),
        policy: Policy { strict: true, ..Policy::default() },
        rerun: ("pmucheck run".into(), String::new()),
    };
    assert_snapshot!(Writer { run: &run, palette: Palette::PLAIN }.write());
}

#[rstest]
fn a_comparison(scratch: Scratch) {
    let mut later = stored_report();
    for record in &mut later.cases {
        record.verdict =
            if record.verdict == Verdict::Pass { Verdict::Fail } else { Verdict::Pass };
    }
    let files = [
        scratch.write("before.json", stored_report().to_json()),
        scratch.write("after.json", later.to_json()),
    ];
    assert_snapshot!(
        pmucheck(&["compare", &files[0], &files[1]]).exits(1).stdout.replace(&scratch.path(""), "")
    );
}

#[test]
fn a_power_event_code() {
    assert_snapshot!(
        pmucheck(&["decode", "0x35340401e0", "--cpu", "power10", "--config1", "1000"])
            .exits(0)
            .stdout
    );
}
