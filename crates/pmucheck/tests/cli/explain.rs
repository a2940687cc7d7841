//! `explain`, and `--trace` on this machine.

use crate::machines::fixture;
use crate::program::*;

#[test]
fn a_row_is_explained_with_its_place_its_requirements_and_its_fix() {
    let ran =
        pmucheck(&["explain", "ibs::config::op_0x100000", "--root", &fixture("zen4")]).exits(0);
    let ran = ran
        .prints("ibs(unit), system_wide, extended_count")
        .prints("fix ibs-op-maxcnt-ext")
        .prints("Late(0x1000000)");
    let place = ran.stdout.lines().find_map(|line| line.trim().strip_prefix("source:")).unwrap();
    let (file, line) = place.trim().split_once(':').unwrap();
    let source =
        std::fs::read_to_string(format!("{}/../../{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    assert!(
        source
            .lines()
            .nth(line.parse::<usize>().unwrap() - 1)
            .unwrap()
            .starts_with("#[test_case(Op, 0x100000 =>")
    );
}

#[test]
fn a_fix_is_found_by_its_key_or_its_commit_however_long() {
    let by_key =
        pmucheck(&["explain", "ibs-ceil-period"]).exits(0).prints("ibs::l3missonly::op").stdout;
    for commit in ["fa5d0a8", "FA5D0A824E3B", "fa5d0a824e3b0123456789"] {
        assert_eq!(pmucheck(&["explain", commit]).stdout, by_key);
    }
    pmucheck(&["explain", "no-such-thing"]).refuses("no row of this machine");
}

#[test]
#[ignore = "needs perf events"]
fn a_trace_goes_to_standard_error_and_leaves_the_report_whole() {
    let ran = pmucheck(&["run", GREEN_ROW, "--trace", "--format", "json"]).exits(0);
    assert!(
        ran.stderr.starts_with(GREEN_ROW)
            && ran.stderr.contains("comm=1")
            && ran.stderr.contains("record: Comm")
    );
    assert_eq!(ran.report().cases.len(), 1);
}

#[test]
fn a_finding_leads_to_its_machine_and_can_be_mailed() {
    let command = "cargo xtask lab uncore::upper_half::m2m --machine snowridge";
    pmucheck(&["explain", "snr-m2m-umask"]).exits(0).prints(command).prints("Likely cure");
    pmucheck(&["explain", "snr-m2m-umask", "--mail"]).exits(0).prints("Subject: ").prints(command);
    pmucheck(&["explain", "ibs-min-period", "--mail"]).refuses("not the key of a finding");
}
