//! The changes of behaviour that `--baseline` reports.

use crate::support::*;

const ROW: &str =
    "ibs::period::op_0x90 --machine zen4 --kernel 7.3 --baseline 7.3 --expect-no-change";

#[test]
#[ignore = "needs the lab"]
fn a_kernel_does_not_differ_from_itself_in_another_layout() {
    let mut lab = xtask(&format!("lab {ROW} --baseline-append"));
    assert!(expect(0, lab.arg("nokaslr init_on_alloc=1")).contains("no change of behaviour"));
}

#[test]
#[ignore = "needs the lab"]
fn a_changed_setting_is_named_and_fails_the_run() {
    let printed = expect(
        1,
        &mut xtask(&format!(
            "lab {ROW} --append sysctl.kernel.perf_event_mlock_kb=1028 --baseline-append quiet="
        )),
    );
    assert!(
        printed.contains(r#"`kernel.perf_event_mlock_kb` on zen4 "516", now "1028""#),
        "{printed}"
    );
    assert!(printed.contains("1 change of behaviour"), "{printed}");
}
