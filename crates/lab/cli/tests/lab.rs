//! `pmucheck-lab` as a distribution uses it: installed, in an empty folder, with no Rust to be
//! found.

#![allow(clippy::unwrap_used, reason = "helpers of tests are tests too")]

use lab::Arch;
use report::{Report, Verdict};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

const BUILT: &str = env!("CARGO_BIN_EXE_pmucheck-lab");

struct Installed {
    prefix: PathBuf,
    folder: TempDir,
}

impl Installed {
    /// The prefix is the same from run to run, so that the cache keeps one set of snapshots for it.
    fn under(name: &str) -> Self {
        let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        lab::installed::Installed::create(
            &prefix,
            BUILT.as_ref(),
            &checkout::Checkout::Working,
            &[Arch::HOST],
        )
        .unwrap();
        Self { prefix, folder: TempDir::new().unwrap() }
    }

    /// Runs `pmucheck-lab run`, which must end with `status`, and gives all that it printed.
    #[track_caller]
    fn run(&self, status: i32, arguments: &str) -> String {
        let mut command = Command::new(self.prefix.join("bin/pmucheck-lab"));
        command.current_dir(&self.folder).env("PATH", "/usr/bin:/bin").env("CARGO", "/no/cargo");
        let output = command.arg("run").args(arguments.split_whitespace()).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{printed}");
        printed
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }
}

#[test]
fn a_program_without_its_files_says_what_is_missing() {
    let output = Command::new(BUILT).arg("run").output().unwrap();
    assert_eq!(output.status.code(), Some(125));
    assert!(String::from_utf8(output.stderr).unwrap().contains("lib/pmucheck-lab is missing"));
}

#[test]
fn the_man_page_has_each_command() {
    let page =
        String::from_utf8(Command::new(BUILT).args(["generate", "man"]).output().unwrap().stdout)
            .unwrap();
    for command in ["run", "exec", "shell"] {
        assert!(page.contains(&format!(".SS \"pmucheck-lab {command} ")), "{page}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn shards_share_out_the_rows_and_the_first_red_row_can_stop_a_run() {
    let lab = Installed::under("shards");
    let ids = |options: &str| -> Vec<String> {
        lab.run(
            0,
            &format!("ibs::config:: --machine zen4 --format json --output run.json {options}"),
        );
        let guests = Report::load_all(&lab.path("run.json")).unwrap();
        guests.into_iter().flat_map(|guest| guest.cases).map(|record| record.id).collect()
    };
    let (all, first, second) = (ids(""), ids("--shard 1/2"), ids("--shard 2/2 --jobs 1"));
    assert!(!first.is_empty() && !second.is_empty() && first.len() + second.len() == all.len());
    assert_eq!(BTreeSet::from_iter(first.iter().chain(&second)), all.iter().collect());

    fs::write(lab.path("wrong.txt"), format!("zen4 {} fail\n", all[0])).unwrap();
    let printed = lab.run(
        1,
        "ibs --machine zen4 --jobs 1 --expect wrong.txt --fail-fast --format ktap --out out",
    );
    assert!(printed.contains(&format!("/{} # pass, but fail was expected", all[0])), "{printed}");
    let stopped = Report::load(&lab.path("out/zen4-7.3.json")).unwrap();
    assert!(
        stopped.incomplete
            && stopped.cases.iter().all(|record| !record.id.starts_with("ibs::spacing"))
    );

    let kept = lab.read("run.json");
    lab.run(2, "no-such-row --machine zen4 --format json --output run.json");
    assert_eq!(lab.read("run.json"), kept);

    fs::write(lab.path("typo.txt"), "zen9 ibs-min-period unfixed\n").unwrap();
    assert!(lab.run(2, "--expect typo.txt").contains("typo.txt: line 1: the lab has no machine"));
}

mod on_x86_64_6_1 {
    use super::*;

    const ROWS: &str = "--fix ibs-min-period --machine zen4";

    #[test]
    #[ignore = "needs the lab"]
    fn going_back_to_an_older_kernel_is_a_regression_unless_it_is_expected() {
        let lab = Installed::under("baseline");
        let printed = lab.run(0, &format!("{ROWS} --baseline 6.1 --html page.html"));
        assert!(
            printed.contains("PASSED: no regressions on 1 machine; 1 fix came, 0 went"),
            "{printed}"
        );
        assert!(lab.read("page.html").contains("<title>pmucheck: no regressions</title>"));

        let back = format!("{ROWS} --baseline 7.3 --kernel 6.1");
        lab.run(
            1,
            &format!("{back} --format junit --output run.xml --write-expect known.txt --out out"),
        );
        let unfixed = Report::load(&lab.path("out/zen4-6.1.json")).unwrap().count(Verdict::Unfixed);
        let xml = lab.read("run.xml");
        let xml = roxmltree::Document::parse(&xml).unwrap();
        assert_eq!(xml.descendants().filter(|node| node.has_tag_name("failure")).count(), unfixed);
        let known = lab.read("known.txt");
        let lines: Vec<&str> = known.lines().filter(|line| !line.starts_with('#')).collect();
        assert!(
            unfixed > 1 && lines.iter().any(|line| line.starts_with("ibs-min-period unfixed")),
            "{known}"
        );
        assert!(lines.iter().all(|line| !line.contains("::")), "{known}");

        lab.run(0, &format!("{back} --expect known.txt"));
        // On a kernel that has the fix, the line is stale.
        assert!(
            lab.run(1, &format!("{ROWS} --expect known.txt"))
                .contains("rerun:  pmucheck-lab run ibs::")
        );
    }
}
