//! `list`, and the filters that it shares with `run`.

use crate::machines::{Capture, FIXTURES, fixture};
use crate::program::*;
use serde_json::Value;

fn ids(filters: &[&str]) -> Vec<String> {
    listed(filters).iter().map(id).collect()
}

#[test]
fn a_suite_selects_its_own_rows_and_together_they_are_all() {
    let by_suite: Vec<_> = suite_names().iter().map(|suite| ids(&[suite])).collect();
    for (suite, ids) in suite_names().iter().zip(&by_suite) {
        assert!(ids.iter().all(|id| id.starts_with(&format!("{suite}::"))), "{suite}");
    }
    assert_eq!(by_suite.concat(), ids(&[]));
}

#[test]
fn a_whole_id_selects_one_row_and_a_part_selects_many() {
    let all = ids(&[]);
    let pair =
        all.windows(2).find(|pair| pair[1].starts_with(&pair[0])).expect("some id begins another");
    assert_eq!(ids(&[&pair[0]]), pair[..1]);
    let part = &pair[0][1..];
    assert_eq!(
        ids(&[part]),
        all.iter().filter(|id| id.contains(part)).cloned().collect::<Vec<_>>()
    );
    assert_eq!(
        ids(&[&pair[1], &pair[0], &pair[1]]),
        pair,
        "filters add up, and no row comes twice"
    );
}

#[test]
fn a_filter_that_matches_nothing_is_an_error() {
    pmucheck(&["list", "ibs", "no-such-row"]).refuses("no row matches \"no-such-row\"");
}

#[test]
fn text_has_the_id_the_fixes_and_the_fate() {
    let line = |machine| {
        pmucheck(&["list", "ibs::period::op_0x8f", "--root", &fixture(machine)]).exits(0).stdout
    };
    assert_eq!(line("zen4"), "ibs::period::op_0x8f\tibs-min-period\truns\n");
    assert_eq!(
        line("power10"),
        "ibs::period::op_0x8f\tibs-min-period\tskip: not an AMD processor\n"
    );
}

#[test]
fn json_is_laid_out_like_a_report() {
    let list = pmucheck(&["list", "--format", "json", FOREIGN_SUITE]).exits(0).json();
    let report = pmucheck(&["run", "--format", "json", FOREIGN_SUITE]).json();
    let column = |json: &Value, key| {
        Vec::from_iter(json["cases"].as_array().unwrap().iter().map(|row| row[key].clone()))
    };
    assert_eq!([&list["schema"], &list["host"]], [&report["schema"], &report["host"]]);
    for (in_list, in_report) in
        [("id", "id"), ("fixes", "fixes"), ("cause", "detail"), ("remedy", "remedy")]
    {
        assert_eq!(column(&list, in_list), column(&report, in_report));
    }
}

/// The rows here and on each fixture, since some rows exist only where their hardware does.
fn every_row() -> impl Iterator<Item = Value> {
    let guest = Capture::like("zen4").replacing(host::path::CPUINFO, "fpu", "hypervisor");
    FIXTURES
        .map(Capture::like)
        .into_iter()
        .chain([guest])
        .flat_map(|machine| machine.rows(&[]))
        .chain(listed(&[]))
}

#[test]
fn every_fix_of_a_row_is_in_the_catalogue() {
    let mut keys = 0;
    for row in every_row() {
        for key in row["fixes"].as_array().unwrap() {
            assert!(
                catalogue::find(key.as_str().unwrap()).is_some(),
                "{row}: its fix is not in fixtures/fixes"
            );
            keys += 1;
        }
    }
    assert!(keys > 0);
}

#[test]
fn every_id_can_be_typed_and_every_skip_has_a_remedy() {
    for row in every_row() {
        assert!(id(&row).chars().all(|c| c.is_ascii_alphanumeric() || "_-:.".contains(c)), "{row}");
        let is_explained = ["cause", "remedy"]
            .iter()
            .all(|key| row[key].as_str().is_some_and(|text| !text.is_empty()));
        assert_eq!(is_explained, row["runs"] == false, "{row}");
    }
}

#[rstest::rstest]
#[case("perf-core::group_throttle", "--disposable", "the row disturbs the whole machine")]
#[case(
    "perf-core::unprivileged::0_whole_cpu",
    "--disposable",
    "the row is for perf_event_paranoid=0"
)]
fn a_real_machine_can_claim_to_be_disposable(
    #[case] row: &str,
    #[case] option: &str,
    #[case] cause: &str,
) {
    let machine = Capture::like("zen4");
    assert!(machine.fates(&[row]).first().unwrap().starts_with(cause));
    assert_eq!(machine.fates(&[row, option]), ["runs".to_owned()].into());
}

#[test]
fn a_lab_guest_has_its_properties_and_not_those_of_its_name() {
    let fate = |cmdline| {
        Capture::like("zen4")
            .with(host::path::CMDLINE, cmdline)
            .fates(&["perf-core::group_throttle"])
    };
    let runs = ["runs".to_owned()].into();
    assert_eq!(fate("pmucheck.lab=zen4 pmucheck.properties=disposable"), runs);
    assert_ne!(fate("pmucheck.lab=zen4 pmucheck.properties=slow"), runs);
    assert_eq!(
        fate("pmucheck.lab=zen4"),
        runs,
        "a capture of the first release names no properties"
    );
}
