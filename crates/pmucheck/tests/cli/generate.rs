//! `generate`.

use crate::program::{Scratch, pmucheck, scratch};
use report::Verdict;
use rstest::rstest;
use std::process::Command;

const COMMANDS: [&str; 7] = ["run", "list", "doctor", "fixes", "compare", "decode", "capture"];

#[test]
fn the_man_page_covers_commands_verdicts_and_statuses() {
    let page = pmucheck(&["generate", "man"]).exits(0).stdout;
    let commands = COMMANDS.map(|command| format!(".SS \"pmucheck {command} "));
    let terms = Verdict::ALL.map(Verdict::name).into_iter().chain(["0", "1", "2", "3", "4"]);
    for wanted in commands.into_iter().chain(terms.map(|term| format!(".TP\n\\fB{term}\\fR\n"))) {
        assert!(page.contains(&wanted), "no {wanted:?}");
    }
    assert!(page.contains(r"skip\-exit\-code") && !page.contains("resume"));
}

#[rstest]
fn completions_offer_the_public_commands(#[values("bash", "zsh", "fish")] shell: &str) {
    let script = pmucheck(&["generate", shell]).exits(0).stdout;
    assert!(COMMANDS.iter().all(|command| script.contains(command)), "{script}");
    // The suite `generated` is offered, but not the hidden command.
    assert!(!script.replace("generated", "").contains("generate"), "{script}");
}

#[rstest]
fn bash_completes_a_format(scratch: Scratch) {
    let script = scratch.write("completions", pmucheck(&["generate", "bash"]).stdout);
    let ask = r#". "$0"; COMP_WORDS=(pmucheck run --format k) COMP_CWORD=3; _pmucheck pmucheck k --format; echo "${COMPREPLY[@]}""#;
    assert_eq!(
        Command::new("bash").args(["-c", ask, &script]).output().unwrap().stdout,
        b"ktap kcidb\n"
    );
}
