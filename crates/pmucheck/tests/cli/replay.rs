//! `replay`, and the options that choose generated programs.

use crate::program::{pmucheck, scratch};
use rstest::rstest;

#[rstest]
#[case("", "does not begin with `pmucheck program 1`")]
#[case("pmucheck program 2\nexec\n", "it has format 2")]
#[case("\u{feff}pmucheck program 1\r\n\r\nfalt pages=1\r\n", "line 3: \"falt\" is no action")]
#[case("pmucheck program 1\nread e0\n", "step 1: no earlier step opens its event")]
fn a_bad_program_is_refused_with_its_cause(#[case] text: &str, #[case] cause: &str) {
    let folder = scratch();
    pmucheck(&["replay", &folder.write("saved", text)]).refuses(cause);
}

#[test]
fn a_program_that_changes_the_machine_needs_a_disposable_one() {
    let folder = scratch();
    let file = folder.write("saved", "pmucheck program 1\nsysctl perf_event_paranoid value=1\n");
    pmucheck(&["replay", &file]).exits(4).prints("skip: ");
}

#[test]
fn a_reproducer_does_not_replace_its_program() {
    let folder = scratch();
    let file = folder.write("saved", "pmucheck program 1\nexec\n");
    pmucheck(&["replay", &file, "--repro", &file]).refuses("cannot write");
}

#[rstest]
fn other_programs_need_a_disposable_machine(#[values("--seed=1", "--programs=1")] option: &str) {
    pmucheck(&["run", "generated", option]).refuses("--disposable");
}
