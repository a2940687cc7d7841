//! Holds `fixtures/stable-fixes.tsv` to the catalogue and to the rows.

use std::fs;
use std::path::Path;

#[test]
fn every_stable_commit_has_a_row_or_a_reason() {
    suites::link();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures");
    // Some rows name one fix on AMD and another on Intel.
    let captures = fixtures.join("hosts").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let hosts =
        captures.filter(|path| path.is_dir()).map(|path| host::Host::from_capture(&path).unwrap());
    let rows: Vec<_> = hosts.flat_map(|host| harness::cases(&host)).collect();
    let table = fs::read_to_string(fixtures.join("stable-fixes.tsv")).unwrap();
    let commits: Vec<&str> = table.lines().filter(|line| !line.starts_with('#')).skip(1).collect();
    assert!(!commits.is_empty());
    for line in commits {
        let [_area, subject, _stable, outcome, detail] = line.split('\t').collect::<Vec<_>>()[..]
        else {
            panic!("not five columns: {line}");
        };
        let is_sound = match outcome {
            "fix" => {
                catalogue::find(detail).is_some_and(|fix| fix.subject.ends_with(subject))
                    && rows.iter().any(|row| row.fixes().contains(&detail))
            }
            "row" => rows
                .iter()
                .any(|row| row.id == detail || row.id.starts_with(&format!("{detail}::"))),
            "no-effect" | "race-or-memory" | "untested" | "hardware" => !detail.is_empty(),
            _ => false,
        };
        assert!(is_sound, "{line}");
    }
}

#[test]
fn no_change_is_in_the_catalogue_under_two_keys() {
    suites::link();
    let mut seen = std::collections::HashSet::new();
    for fix in catalogue::all() {
        for name in fix.commit.iter().chain([&fix.subject]) {
            assert!(seen.insert(name), "{}: another entry has {name:?}", fix.key);
        }
    }
}

#[test]
fn no_row_has_a_bare_truth_value_for_its_result() {
    suites::link();
    let hosts = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/hosts");
    let captures = hosts.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut bare = std::collections::BTreeSet::new();
    for capture in captures.filter(|path| path.is_dir()) {
        for row in harness::cases(&host::Host::from_capture(&capture).unwrap()) {
            let expected = row.expected();
            let mut words = expected.split(|c: char| !c.is_alphanumeric());
            if words.any(|word| word == "true" || word == "false") {
                bare.insert(row.id.split("::").take(2).collect::<Vec<_>>().join("::"));
            }
        }
    }
    assert!(bare.is_empty(), "these tables need #[whether(..)]: {bare:?}");
}
