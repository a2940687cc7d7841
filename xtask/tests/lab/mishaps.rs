//! Bad input, and guests or models that die.

use crate::support::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rstest::rstest;
use std::fs;
use std::process::Stdio;
use std::time::Duration;
use tempfile::TempDir;

#[rstest]
#[case("lab --machine zen9", 2, "zen4")]
#[case("lab --kernel 4.19", 2, "x86 machines take 5.10")]
#[case("lab --machine power10 --kernel 5.10", 2, "no chosen machine can boot")]
#[case("lab --machine zen4 --fault uncore-stride", 2, "applies to none of the chosen machines")]
#[case("lab --machine k10 --fault split-aliases", 2, "applies to none of the chosen machines")]
#[case("lab --machine power10 --fault counts-zero", 2, "has no model")]
#[case("lab --bless --fault counts-zero", 2, "cannot be used with")]
#[case("lab --fix no-such-fix", 2, "not in fixtures/fixes")]
#[case("lab --kernel 4.19 --bisect", 125, "no kernel series")]
#[case("lab --kernel Cargo.toml", 125, "neither a bzImage, an Image nor an ELF vmlinux")]
#[case("lab --kernel src", 125, "build it first")]
#[case("lab --kernel no/such/file", 125, "No such file")]
fn bad_arguments_are_explained(#[case] arguments: &str, #[case] status: i32, #[case] cause: &str) {
    let printed = expect(status, &mut xtask(arguments));
    assert!(printed.contains(cause), "{printed}");
}

#[rstest]
#[case("ibs::period --append rdinit=/missing", 125, "never reached init")]
#[case("no-such-row", 2, "no row matches")]
#[case("ibs::period --bisect", 125, "does not expose IBS")]
#[ignore = "needs the lab"]
fn a_run_that_tests_nothing_is_not_green(
    #[case] arguments: &str,
    #[case] status: i32,
    #[case] cause: &str,
) {
    let printed = expect(status, &mut xtask(&format!("lab --machine no-pmu {arguments}")));
    assert!(printed.contains(cause), "{printed}");
}

/// The children of `parent` whose command line has `word` in it.
fn children(parent: u32, word: &str) -> Vec<i32> {
    let is_wanted = |pid: &i32| {
        let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
        read("status").contains(&format!("\nPPid:\t{parent}\n")) && read("cmdline").contains(word)
    };
    fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(is_wanted)
        .collect()
}

const QEMU: &str = "qemu-system";
const MODEL: &str = "pmucheck-lab-pci";

#[rstest]
#[case::ctrl_c(None, Signal::SIGINT, 130, "interrupted")]
#[case::qemu(Some(QEMU), Signal::SIGKILL, 125, "QEMU died")]
#[case::model(Some(MODEL), Signal::SIGKILL, 125, "the uncore model died")]
#[ignore = "needs the lab"]
fn a_signal_ends_the_run_and_leaves_nothing(
    #[case] victim: Option<&str>,
    #[case] signal: Signal,
    #[case] status: i32,
    #[case] cause: &str,
) {
    let scratch = TempDir::new().unwrap();
    let mut lab = xtask("lab uncore --machine snowridge --jobs 1")
        .env("TMPDIR", scratch.path())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // Building and fetching may come first, and have no time limit.
    while children(lab.id(), MODEL).is_empty() || children(lab.id(), QEMU).is_empty() {
        assert!(lab.try_wait().unwrap().is_none(), "the lab ended before its guest was seen");
        std::thread::sleep(Duration::from_millis(50));
    }
    let helpers = children(lab.id(), "");
    kill(Pid::from_raw(victim.map_or(lab.id() as i32, |word| children(lab.id(), word)[0])), signal)
        .unwrap();

    let printed = std::io::read_to_string(lab.stderr.take().unwrap()).unwrap();
    assert_eq!(
        (lab.wait().unwrap().code(), printed.contains(cause)),
        (Some(status), true),
        "{printed}"
    );
    assert!(
        helpers.len() == 2 && helpers.iter().all(|pid| kill(Pid::from_raw(*pid), None).is_err()),
        "{helpers:?}"
    );
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
}
