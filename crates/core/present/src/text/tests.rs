//! Whole pages, against the snapshots beside this file. `INSTA_UPDATE=always` renews them.

use super::*;
use Verdict::*;
use insta::assert_snapshot;
use report::Platform::{self, *};
use report::{HostSummary, Lack, Policy, Report, Trust, Uses};

const OTHER_HARDWARE: &str = "run these rows on a model: cargo xtask lab --machine snowridge";

/// `count` rows of a table.
fn table(name: &str, count: usize, verdict: Verdict, detail: &str) -> Vec<Record> {
    let row = |n| Record {
        uses: Some(if name.starts_with("perf-core") { Uses::AnyEvent } else { Uses::Pmu }),
        broken_unit: detail.starts_with("broken unit"),
        vouches_for: match name {
            "pmc::generic_event" => Some(Trust::Counting),
            "pmc::overflow_interrupt" => Some(Trust::Sampling),
            "pmc::privilege_filters" => Some(Trust::PrivilegeFilters),
            "arm::count_by_page" | "pmc::rdpmc_agrees_with_read" => Some(Trust::Rdpmc),
            _ => None,
        },
        ..Record::new(format!("{name}::row_{n}"), verdict, detail)
    };
    (0..count).map(row).collect()
}

fn of_fix(key: &str, records: Vec<Record>) -> Vec<Record> {
    records.into_iter().map(|record| Record { fixes: vec![key.into()], ..record }).collect()
}

fn skipped(name: &str, count: usize, cause: &str, remedy: &str) -> Vec<Record> {
    let lacks = Some(if remedy == OTHER_HARDWARE || remedy.ends_with("PMU") {
        Lack::Vendor
    } else {
        Lack::Other
    });
    table(name, count, Skip, cause)
        .into_iter()
        .map(|record| Record { lacks, remedy: Some(remedy.into()), ..record })
        .collect()
}

fn report(platform: Platform, pmus: &[&str], tables: &[Vec<Record>]) -> Report {
    let host = HostSummary {
        release: "6.12.117".into(),
        version: Some("6.12.117".into()),
        cpu: Some("AMD EPYC".into()),
        platform,
        core_pmu: pmus.contains(&"cpu").then(|| "cpu".into()),
        pmus: pmus.iter().map(|pmu| pmu.to_string()).collect(),
        ..HostSummary::default()
    };
    Report { cases: tables.concat(), ..Report::new(host) }
}

fn results(reports: &[(&str, &Report)]) -> Results {
    let judged = |&(name, report): &(&str, &Report)| Judged {
        name: name.into(),
        report: report.clone(),
        policy: Policy::default(),
        rerun: ("pmucheck run".into(), String::new()),
    };
    Results {
        runs: reports.iter().map(judged).collect(),
        is_lab: reports.len() > 1,
        ..Results::default()
    }
}

fn page(report: &Report) -> String {
    brief(&results(&[("", report)]), Palette::PLAIN)
}

fn green() -> Report {
    let tables = [
        table("perf-core::count", 400, Pass, ""),
        table("ibs::config", 300, Pass, ""),
        of_fix("ibs-min-period", table("ibs::period", 21, Unfixed, "saw Accepted")),
        of_fix("ibs-raw-overflow", table("ibs::longest_raw_record", 1, Unfixed, "saw a panic")),
        skipped("uncore::group", 144, "not a Snow Ridge processor", OTHER_HARDWARE),
        skipped("power::code", 282, "not a POWER processor", OTHER_HARDWARE),
        skipped("perf-core::tracepoint", 12, "tracefs is not mounted", "mount it"),
    ];
    report(Metal, &["cpu"], &tables)
}

#[test]
fn a_green_run() {
    assert_snapshot!(page(&green()));
}

#[test]
fn a_green_run_with_many_causes_of_skips_stays_within_twenty_lines() {
    let mut report = green();
    report.cases.extend(
        (0..40).flat_map(|n| skipped(&format!("pmc::table_{n}"), 2, &format!("cause {n}"), "")),
    );
    assert_eq!(page(&report).lines().count(), 19, "{}", page(&report));
}

#[test]
fn red_rows_are_grouped_by_cause() {
    let tables = [
        table("perf-core::count", 400, Pass, ""),
        of_fix(
            "ibs-min-period",
            table("ibs::period", 21, Fail, "expected Refused(EINVAL), but saw Accepted"),
        ),
        table("ibs::spacing", 2, Fail, "broken unit: ibs_op gives no sample"),
        table("ibs::freq", 1, Fail, "broken unit: ibs_op gives no sample"),
        table("perf-core::refresh", 1, Fail, "expected 3, but saw 4"),
        table("perf-core::times", 3, Inconclusive, "another task had the CPU"),
    ];
    assert_snapshot!(page(&report(Metal, &["cpu"], &tables)));
}

#[test]
fn a_virtual_pmu_is_judged() {
    let tables = [
        table("pmc::generic_event", 8, Pass, ""),
        table("pmc::overflow_interrupt", 6, Fail, "expected 10, but saw 1"),
        table("pmc::privilege_filters", 12, Pass, ""),
        skipped("arm::count_by_page", 2, "not a 64-bit Arm processor", OTHER_HARDWARE),
        skipped("pmc::rdpmc_agrees_with_read", 6, "rdpmc is switched off", "switch it on"),
    ];
    assert_snapshot!(page(&report(Guest, &["cpu"], &tables)));
}

#[test]
fn a_guest_without_a_pmu_does_not_pass_for_a_test_of_hardware() {
    let tables = [
        table("perf-core::count", 400, Pass, ""),
        skipped(
            "pmc::generic_event",
            8,
            "the hypervisor exposes no PMU",
            "turn on the guest's virtual PMU",
        ),
    ];
    assert_snapshot!(page(&report(Guest, &["software"], &tables)));
}

#[test]
fn a_run_that_tests_nothing_gives_the_causes() {
    assert_snapshot!(page(&report(
        Metal,
        &[],
        &[skipped("uncore::group", 9, "not a Snow Ridge", OTHER_HARDWARE)]
    )));
}

#[test]
fn an_interrupted_run_of_few_rows() {
    assert_snapshot!(page(&Report {
        incomplete: true,
        ..report(Metal, &[], &[table("ibs::period", 2, Pass, "saw 1")])
    }));
}

#[test]
fn guests_share_the_explanation_of_a_cause() {
    let (green, red) =
        (green(), report(Lab, &["cpu"], &[table("pmc::first_count", 2, Fail, "saw 0")]));
    assert_snapshot!(brief(
        &results(&[("zen4-6.12", &green), ("k10-6.12", &red), ("zen3-6.12", &red)]),
        Palette::PLAIN
    ));
}

#[test]
fn every_row_is_listed_on_request() {
    let tables = [
        table("ibs::period", 7, Pass, "saw 1"),
        skipped("uncore::group", 2, "not a Snow Ridge", OTHER_HARDWARE),
    ];
    assert_snapshot!(verbose(&results(&[("", &report(Metal, &[], &tables))]), Palette::PLAIN));
}
