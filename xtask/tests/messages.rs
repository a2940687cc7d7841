//! The compiler points at a row's mistake, in plain words.

use checkout::{cargo, workspace};

const FILE: &str = "crates/core/harness/tests/mistakes.rs";

#[test]
#[ignore = "compiles the harness"]
fn each_mistake_is_reported_at_its_row() {
    // With the whole workspace's features, the libraries that clippy has checked serve here too.
    let check = [
        "check",
        "--workspace",
        "--test=mistakes",
        "--features=pmucheck-harness/mistakes",
        "--message-format=short",
    ];
    let messages = String::from_utf8(cargo().args(check).output().unwrap().stderr).unwrap();
    let source = std::fs::read_to_string(workspace().join(FILE)).unwrap();
    let wanted: Vec<_> = source
        .lines()
        .zip(1..)
        .filter_map(|(line, number)| Some((number, line.split_once(")] // ")?.1)))
        .collect();
    assert!(!wanted.is_empty());
    for (number, words) in wanted {
        let is_it = |message: &str| {
            message.starts_with(&format!("{FILE}:{number}:")) && message.contains(words)
        };
        assert!(messages.lines().any(is_it), "line {number} lacks {words:?}:\n{messages}");
    }
}
