//! The manual's links lead somewhere, its commands are ones that the lab takes, and its pages
//! agree.

#![allow(clippy::unwrap_used, reason = "these are tests and their helpers")]

use checkout::workspace;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

fn pages() -> Vec<(PathBuf, String)> {
    let in_docs = workspace().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let all = in_docs.chain(["README.md", "CONTRIBUTING.md"].map(|name| workspace().join(name)));
    let pages = all.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// What a link must end with to reach a heading, as GitHub makes it.
fn anchor(heading: &str) -> String {
    let kept = heading
        .trim_start_matches('#')
        .trim()
        .chars()
        .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (page, text) in pages() {
        for link in text.split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(
                target.exists() && (heading.is_empty() || has_heading()),
                "{}: {link}",
                page.display()
            );
        }
    }
}

/// The arguments for `cargo xtask` of each line that is one of its commands, or one of
/// `pmucheck-lab`.
fn commands(text: &str) -> Vec<Vec<String>> {
    let arguments = |line: &str| {
        let line = line
            .trim_start()
            .trim_start_matches("$ ")
            .replace("pmucheck-lab run", "cargo xtask lab");
        shlex::split(line.strip_prefix("cargo xtask ").or(line.strip_prefix("pmucheck-lab "))?)
    };
    text.lines().filter_map(arguments).collect()
}

#[test]
fn every_command_has_known_options_and_names_rows_that_exist() {
    let blessed = workspace().join("fixtures/expected").read_dir().unwrap();
    let ids: String =
        blessed.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()).collect();
    let commands: Vec<Vec<String>> = pages().iter().flat_map(|(_, text)| commands(text)).collect();
    assert!(commands.len() > 30);
    for command in commands {
        // clap reads from the left, so it refuses an unknown option or machine before it comes to
        // `--help`.
        let own = command.iter().take_while(|word| *word != "--");
        let output =
            Command::new(env!("CARGO_BIN_EXE_xtask")).args(own).arg("--help").output().unwrap();
        assert!(
            output.status.success(),
            "{command:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        for filter in command.iter().filter(|word| word.contains("::")) {
            assert!(ids.contains(filter.as_str()), "{command:?}: no row matches {filter}");
        }
    }
}

#[test]
fn the_readme_has_the_number_of_proven_fixes_that_their_table_has() {
    let read = |name: &str| fs::read_to_string(workspace().join(name)).unwrap();
    let proven = checkout::fix_table::Table::load().unwrap().upstream_fixes();
    assert!(
        read("README.md").contains(&format!("[{proven} upstream fixes]")),
        "README.md should say {proven}"
    );
}
