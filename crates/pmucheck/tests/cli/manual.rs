//! The commands that the manual shows are ones that the program takes.

use crate::program::pmucheck;
use std::fs;
use std::path::Path;

#[test]
fn every_command_has_known_options() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = top
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([top.join("README.md")]);
    let text: String = pages.filter_map(|page| fs::read_to_string(page).ok()).collect();
    let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let commands: Vec<&str> =
        blocks.flat_map(str::lines).filter_map(|line| line.strip_prefix("pmucheck ")).collect();
    assert!(commands.len() > 15);
    for command in commands {
        let words = command.split_whitespace().take_while(|word| !["#", "|"].contains(word));
        pmucheck(&words.chain(["--help"]).collect::<Vec<_>>()).exits(0);
    }
}
