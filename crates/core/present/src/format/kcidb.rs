//! KCIDB, the format of KernelCI's common database, in version 5 of its schema.

use super::entry::{Entry, Outcome};
use anyhow::Result;
use report::Results;
use report::text::{headline, one_line};
use serde_json::{Value, json};
use std::str::FromStr;

/// The id of the build that was tested, which its CI system has sent to the database already.
#[derive(Clone, Debug)]
pub struct Build {
    origin: String,
    id: String,
}

impl FromStr for Build {
    type Err = &'static str;

    fn from_str(id: &str) -> Result<Self, Self::Err> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        match id.split_once(':') {
            Some((origin, _)) if !origin.is_empty() && origin.chars().all(is_plain) => {
                Ok(Self { origin: origin.into(), id: one_line(id) })
            }
            _ => Err("it must be ORIGIN:ID, where ORIGIN has only a to z, 0 to 9 and _"),
        }
    }
}

/// A test's place in the database's tree, whose names have few characters.
fn path_of(id: &str) -> String {
    let is_odd = |c: char| !c.is_ascii_alphanumeric() && c != '-';
    let names = id.split("::").filter(|name| !name.is_empty()).map(|it| it.replace(is_odd, "_"));
    Vec::from_iter(["pmucheck".to_owned()].into_iter().chain(names)).join(".")
}

fn test(entry: &Entry, build: &Build, guest: &str, machine: &str) -> Value {
    const LONGEST_EXCERPT: usize = 16_384;
    let status = match entry.outcome {
        Outcome::Passed => "PASS",
        Outcome::Failed => "FAIL",
        Outcome::Inconclusive => "ERROR",
        Outcome::Excused => "SKIP",
    };
    let excerpt = entry.explanation.replace('\0', "");
    json!({
        "id": one_line(&format!("{}:pmucheck:{guest}:{}", build.id, entry.id)),
        "origin": build.origin,
        "build_id": build.id,
        "path": path_of(&entry.id),
        "status": status,
        "comment": one_line(&entry.message),
        "log_excerpt": String::from_iter(excerpt.chars().take(LONGEST_EXCERPT)),
        "duration": entry.ms / 1000.0,
        "environment": { "comment": one_line(machine) },
    })
}

/// The whole document.
pub fn write(results: &Results, build: &Build) -> Result<String> {
    let mut tests = Vec::new();
    for run in &results.runs {
        let machine = headline(&run.report.host);
        tests.extend(Entry::of_rows(run).iter().map(|it| test(it, build, &run.name, &machine)));
    }
    for (nth, entry) in Entry::of_whole(results).iter().enumerate() {
        tests.push(test(entry, build, &nth.to_string(), "the whole run"));
    }
    let document = json!({ "version": { "major": 5, "minor": 0 }, "tests": tests });
    Ok(serde_json::to_string_pretty(&document)? + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::entry::tests::{AWKWARD, report_full_of, results_of};
    use proptest::prelude::*;

    #[test]
    fn a_build_has_its_origin_in_front() {
        assert_eq!("my_ci:42".parse::<Build>().unwrap().origin, "my_ci");
        assert!(["42", ":42", "My CI:42"].iter().all(|id| id.parse::<Build>().is_err()));
    }

    proptest! {
        #[test]
        fn paths_stay_plain_and_ids_apart(text in AWKWARD) {
            let results = results_of(&report_full_of(&text), &[], &["one", "two"]);
            let document = write(&results, &"ci:1".parse().unwrap()).unwrap();
            prop_assert!(!document.contains("\\u0000"));
            let document: Value = serde_json::from_str(&document).unwrap();
            let tests = document["tests"].as_array().unwrap();
            let ids = std::collections::BTreeSet::from_iter(tests.iter().map(|it| it["id"].as_str()));
            prop_assert_eq!(ids.len(), tests.len());
            for test in tests {
                let is_plain = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
                prop_assert!(test["path"].as_str().unwrap().split('.').all(is_plain));
            }
        }
    }
}
