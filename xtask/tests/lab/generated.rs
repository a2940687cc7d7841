//! From a generated program that breaks a rule to a reproducer.

use crate::support::*;
use std::process::Command;
use tempfile::TempDir;

/// Every release from 6.12 on has the defect so far. Debian's 6.12 will keep it longest.
#[test]
#[ignore = "needs the lab"]
fn a_saved_program_and_its_c_are_red_on_one_kernel_and_green_on_another() {
    let folder = TempDir::new().unwrap();
    let [saved, source, program] =
        ["saved", "repro.c", "repro"].map(|name| folder.path().join(name));
    let row = "generated::smallest::shared_sample_data --machine zen4 --kernel 6.12";
    Lab::run(0, &format!("{row} --save {} --repro {}", saved.display(), source.display()));
    expect(
        0,
        Command::new("cc").args(["-static", "-Wall", "-Werror", "-o"]).args([&program, &source]),
    );
    for (kernel, statuses) in [("6.12", "1 1"), ("6.1", "0 0")] {
        let files =
            format!("--file {}:/saved --file {}:/repro", saved.display(), program.display());
        let mut exec = xtask(&format!("exec --kernel {kernel} {files} -- sh -c"));
        let printed =
            expect(0, exec.arg("pmucheck replay /saved; first=$?; /repro; echo gave $first $?"));
        assert!(printed.contains(&format!("gave {statuses}")), "{kernel}: {printed}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_faulty_counter_breaks_a_rule_and_its_program_is_shrunk() {
    let lab = Lab::run(1, "generated::counters --machine zen4 --fault lost-interrupt");
    let rows = lab.guest("zen4").with("generated::counters");
    rows.are(report::Verdict::Fail, "the rule");
    let steps = rows.0[0].detail.lines().count() - 2;
    assert!(steps <= 8, "{}", rows.0[0].detail);
}
