//! `doctor`, `capture` and `--root`.

use crate::machines::{Capture, fixture};
use crate::program::*;
use host::path;
use rstest::rstest;
use serde_json::{Value, json};
use std::fs;

#[rstest]
#[case("zen4", json!(["6.12.107", "amd", null, "metal", ["cpu", "ibs_fetch", "ibs_op", "software"]]))]
#[case("hybrid", json!(["6.8.12", "intel", null, "metal", ["cpu_atom", "cpu_core", "software"]]))]
#[case("power10", json!(["6.12.107", "power", "0x00800200", "guest", ["cpu", "software"]]))]
fn a_stored_capture_still_opens(#[case] name: &str, #[case] expected: Value) {
    let diagnosis =
        pmucheck(&["doctor", "--format", "json", "--root", &fixture(name)]).exits(0).json();
    assert_eq!(diagnosis["schema"], 1);
    assert_eq!(
        json!(["version", "vendor", "pvr", "platform", "pmus"].map(|key| &diagnosis["host"][key])),
        expected
    );
}

#[test]
fn the_host_is_that_of_the_report() {
    let report = pmucheck(&["run", FOREIGN_SUITE, "--format", "json"]).json();
    assert_eq!(pmucheck(&["doctor", "--format", "json"]).exits(0).json()["host"], report["host"]);
}

#[test]
fn the_counts_are_those_of_the_rows() {
    let machine = Capture::like("zen4");
    let diagnosis = machine.doctor();
    for name in suite_names() {
        let (suite, rows) = (&diagnosis["suites"][name], machine.rows(&[name]));
        assert_eq!(suite["rows"], rows.len());
        assert_eq!(suite["runnable"], rows.iter().filter(|row| row["runs"] == true).count());
        for skips in suite["skips"].as_array().unwrap() {
            let stopped = rows
                .iter()
                .filter(|row| row["cause"] == skips["cause"] && row["remedy"] == skips["remedy"]);
            assert_eq!(skips["rows"], stopped.count());
        }
    }
}

#[test]
fn the_text_has_the_machine_and_each_cause_with_its_remedy() {
    let ibs_rows = Capture::like("power10").rows(&["ibs"]).len();
    pmucheck(&["doctor", "--root", &fixture("power10")])
        .exits(0)
        .prints("6.12.107+deb13-powerpc64le (upstream 6.12.107)")
        .prints("(power, PVR 0x00800200)")
        .prints("cpu (POWER10)")
        .prints("0, of 8 allowed and online")
        .prints(&format!("ibs: 0 of {ibs_rows} rows can run\n"))
        .prints("not an AMD processor\n        remedy: ");
}

#[test]
fn only_the_command_line_makes_a_lab() {
    let guest = Capture::like("zen4").replacing(path::CPUINFO, "fpu", "hypervisor");
    let guest = guest.replacing(path::CPUINFO, "Synthetic Zen 4", "QEMU Virtual CPU");
    assert_eq!(guest.doctor()["host"]["platform"], "guest");
    assert_eq!(
        guest.with(path::CMDLINE, "quiet pmucheck.lab=zen4").doctor()["host"]["platform"],
        "lab"
    );
}

#[rstest]
fn nothing_comes_from_the_live_machine(scratch: Scratch) {
    scratch.write(path::CPUINFO, "");
    let diagnosis =
        pmucheck(&["doctor", "--format", "json", "--root", &scratch.path("")]).exits(0).json();
    let host =
        ["release", "version", "vendor", "pmus", "pinned_cpu"].map(|key| &diagnosis["host"][key]);
    assert_eq!(json!(host), json!(["", null, "other", [], null]));
    assert!(
        diagnosis["access"]
            .as_object()
            .unwrap()
            .values()
            .all(|facility| facility["available"] == false)
    );
}

#[test]
fn text_from_the_machine_cannot_steer_a_terminal() {
    let machine = Capture::like("zen4").with(path::RELEASE, "6.1.1\x1b[2J\nforged");
    pmucheck(&["doctor", "--root", &machine.root()])
        .exits(0)
        .prints("6.1.1 [2J forged (upstream 6.1.1)");
}

#[test]
fn four_thousand_processors_are_ordinary_input() {
    let stanza = fs::read_to_string(format!("{}/{}", fixture("zen4"), path::CPUINFO)).unwrap();
    let stanza = stanza.replace("fpu", &"a_flag ".repeat(250)) + "\n";
    let large = Capture::like("zen4").with(path::CPUINFO, &stanza.repeat(4096));
    assert_eq!(large.doctor(), Capture::like("zen4").doctor());
}

#[rstest]
#[case("{\"schema\": 2}", "probes.json: schema 2 is newer")]
#[case("{\"schema\": 1, \"cpu", "probes.json: EOF")]
fn a_bad_capture_is_named_with_its_cause(#[case] probes: &str, #[case] cause: &str) {
    let machine = Capture::like("zen4").with("probes.json", probes);
    pmucheck(&["list", "--root", &machine.root()]).refuses(&format!("{}: {cause}", machine.root()));
}

#[rstest]
fn a_root_that_is_not_there_is_an_error(scratch: Scratch) {
    pmucheck(&["doctor", "--root", &scratch.path("gone")]).refuses("gone: No such file");
}

#[rstest]
fn a_capture_reads_back_as_the_machine(scratch: Scratch) {
    let root = scratch.path("new/capture");
    pmucheck(&["capture", &root]).exits(0);
    let [live, captured] = [&[][..], &["--root", &root]]
        .map(|root| pmucheck(&[&["doctor", "--format", "json"], root].concat()).json());
    for key in [
        "host",
        "hypervisor",
        "core_pmu",
        "pmu_name",
        "usable_cpus",
        "nmi_watchdog",
        "paranoid",
        "access",
    ] {
        assert_eq!(live[key], captured[key], "{key}");
    }
    let (live, captured) = (listed(&[]), listed(&["--root", &root]));
    assert_eq!(
        live.iter().map(id).collect::<Vec<_>>(),
        captured.iter().map(id).collect::<Vec<_>>()
    );
    // A capture cannot be probed for features, so more rows may seem able to run on it, but never
    // fewer.
    for (live, captured) in live.iter().zip(&captured).filter(|(live, _)| live["runs"] == true) {
        assert_eq!(live, captured);
    }
}

#[rstest]
fn a_capture_takes_an_empty_directory_and_no_other(scratch: Scratch) {
    pmucheck(&["capture", &scratch.path("")]).exits(0);
    let kept = scratch.write("other/.notes", "mine");
    pmucheck(&["capture", &scratch.path("other")]).refuses("other: it is not empty");
    pmucheck(&["capture", &kept]).refuses(".notes");
    assert_eq!(
        (fs::read_dir(scratch.path("other")).unwrap().count(), fs::read(kept).unwrap()),
        (1, b"mine".into())
    );
}
