//! Debian's `perf` knows nothing of our rows, so its answers about a known program check the
//! models.

use crate::support::*;
use rstest::rstest;
use std::collections::BTreeSet;
use std::process::Command;
use tempfile::TempDir;

const TURNS: u64 = 20_000;
const INSTRUCTIONS: u64 = 32 * TURNS;

/// What a shell script prints in a guest that has the program of `known.S` as `/known`, with its
/// data at 0x600000.
fn printed_by(machine: &str, script: &str) -> String {
    let folder = TempDir::new().unwrap();
    let (source, program) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/known.S"), folder.path().join("known"));
    expect(
        0,
        Command::new("cc")
            .args(["-nostdlib", "-static", "-Wl,-Tdata=0x600000", source, "-o"])
            .arg(&program),
    );
    let mut exec = xtask(&format!("exec --machine {machine} --file {}:/known", program.display()));
    let output = exec.args(["--", "sh", "-ec", script]).output().unwrap();
    assert!(output.status.success(), "{}", text(&output));
    String::from_utf8(output.stdout).unwrap()
}

/// The count in the line of `perf stat -x,` that names this event.
fn count_of(event: &str, printed: &str) -> Option<u64> {
    let line = printed
        .lines()
        .find(|line| line.contains(event))
        .unwrap_or_else(|| panic!("no {event} in {printed}"));
    line.split(',').next()?.parse().ok()
}

#[rstest]
#[case("zen4")]
#[case("sapphirerapids")]
#[ignore = "needs the lab"]
fn perf_record_b_has_the_programs_branches_in_order(#[case] machine: &str) {
    let printed = printed_by(
        machine,
        "perf record -q -o p -b -e instructions:u -c 100003 /known; perf script -i p -F brstacksym",
    );
    assert!(printed.lines().count() >= 6, "{printed}");
    let newest_first =
        ["closer+0x0/load+0x0/", "callee+0x0/padding+0x0/", "caller+0x0/callee+0x0/"];
    for stack in printed.lines() {
        let branches: Vec<&str> = stack.split_whitespace().collect();
        let cycle = newest_first
            .iter()
            .cycle()
            .take(50)
            .skip_while(|known| !branches[0].starts_with(**known));
        assert_eq!(
            branches.iter().zip(cycle).filter(|(seen, known)| seen.starts_with(**known)).count(),
            branches.len(),
            "{stack}"
        );
        assert!(branches.len() >= 16, "{stack}");
    }
}

/// On the ideal model an instruction is a cycle, so a period of whole turns always ends at one
/// instruction.
#[test]
#[ignore = "needs the lab"]
fn perf_record_of_precise_cycles_names_one_instruction() {
    let printed = printed_by(
        "haswell",
        "perf record -q -o p -e cycles:upp -c 32000 /known; perf script -i p -F ip,sym",
    );
    let places: BTreeSet<&str> = printed.lines().collect();
    assert_eq!(
        (printed.lines().count() as u64, places.len()),
        (INSTRUCTIONS / 32_000, 1),
        "{printed}"
    );
}

#[test]
#[ignore = "needs the lab"]
fn perf_mem_finds_the_load_that_comes_from_ram() {
    let script = "perf mem -t load record -q -o p --all-user -c 1000 /known; perf script -i p -F \
                  ip,sym,addr,data_src,weight";
    let printed = printed_by("sapphirerapids", script);
    let is_the_miss = |line: &&str| {
        ["600000 ", "OP LOAD", "RAM hit", " 240 ", " load"].iter().all(|part| line.contains(part))
    };
    assert_eq!(printed.lines().filter(is_the_miss).count() as u64, TURNS / 1000 - 1, "{printed}");
}

#[test]
#[ignore = "needs the lab"]
fn perf_stat_counts_on_the_kind_of_core_that_ran_the_program() {
    let printed = printed_by("alderlake", "taskset 2 perf stat -x, -e instructions:u /known 2>&1");
    let on_the_small_core = count_of("cpu_atom", &printed).unwrap();
    assert!((INSTRUCTIONS..INSTRUCTIONS + 100).contains(&on_the_small_core), "{printed}");
    assert_eq!(count_of("cpu_core", &printed), None, "{printed}");
}

#[test]
#[ignore = "needs the lab"]
fn perf_stat_counts_the_misses_of_amds_l3() {
    let printed =
        printed_by("zen4-uncore", "perf stat -a -x, -e amd_l3/event=0x4,umask=0x1/ /known 2>&1");
    assert_eq!(count_of("amd_l3", &printed), Some(TURNS), "{printed}");
}
