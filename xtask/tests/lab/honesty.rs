//! A run is green only if it tested what was asked for, on the kernel that was asked for, and it
//! loses no result.

use crate::support::*;
use lab::{Arch, Kernel};
use report::Verdict::*;
use std::fs;
use std::process::Stdio;
use tempfile::TempDir;

const ROW: &str = "perf-core::count::dummy";

#[test]
#[ignore = "needs the lab"]
fn a_named_suite_that_could_not_run_is_not_green() {
    let kernel = Kernel::default_for(Arch::X86_64).unwrap();
    let lab = Lab::of(
        4,
        xtask(&format!("lab uncore {ROW} --machine snowridge --kernel")).arg(kernel.image()),
    );
    lab.guest("snowridge").with(ROW).are(Pass, "");
}

#[test]
#[ignore = "needs the lab"]
fn a_typing_mistake_is_refused_before_any_guest_boots() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("expected");
    fs::write(&file, format!("zen44 {ROW} fail\n")).unwrap();
    for mistake in
        ["--skip no-such-row".into(), "no-such-row".into(), format!("--expect {}", file.display())]
    {
        let printed = expect(2, &mut xtask(&format!("lab {ROW} --machine zen4 {mistake}")));
        assert!(!printed.contains("ends after"), "{printed}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn an_expected_pass_does_not_go_unchecked() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("expected");
    fs::write(&file, "ibs-min-period pass\n").unwrap();
    expect(
        1,
        xtask(&format!("lab {ROW} ibs::period::op_0x8f --machine no-pmu --expect")).arg(file),
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_kernel_is_not_its_own_baseline() {
    let (image, folder) =
        (Kernel::default_for(Arch::X86_64).unwrap().image().to_owned(), TempDir::new().unwrap());
    let copy = folder.path().join("before.img");
    fs::copy(&image, &copy).unwrap();
    let printed = expect(
        2,
        xtask(&format!("lab {ROW} --machine zen4 --baseline")).arg(copy).arg("--kernel").arg(image),
    );
    assert!(printed.contains("was it rebuilt?"), "{printed}");
}

mod on_x86_64_6_1 {
    use super::*;

    /// Two CI jobs that share a cache, each with its own `NEW`.
    #[test]
    #[ignore = "needs the lab"]
    fn two_kernels_of_one_name_keep_their_own_snapshots() {
        let folder = TempDir::new().unwrap();
        let old = Kernel::of_series(&lab::Series::named(Arch::X86_64, "6.1").unwrap()).unwrap();
        let run = |job: &str, kernel: &Kernel| {
            let file = folder.path().join(job).join("NEW");
            fs::create_dir_all(folder.path().join(job)).unwrap();
            fs::copy(kernel.image(), &file).unwrap();
            Lab::of(0, xtask(&format!("lab {ROW} --machine no-pmu --kernel")).arg(file))
                .report("no-pmu")
                .host
                .release
        };
        let new = Kernel::default_for(Arch::X86_64).unwrap();
        let releases = std::thread::scope(|scope| {
            let other = scope.spawn(|| run("first", &old));
            [run("second", &new), other.join().unwrap(), run("first", &new)]
        });
        assert_eq!(releases.map(|release| release.starts_with("6.1.")), [false, true, false]);
    }
}

#[test]
#[ignore = "needs the lab"]
fn results_are_saved_whatever_becomes_of_the_other_outputs() {
    let folder = TempDir::new().unwrap();
    let (out, report) = (folder.path().join("out"), folder.path().join("report"));
    let lab = || xtask(&format!("lab {ROW} --machine no-pmu --out {}", out.display()));
    let mut child = lab()
        .arg("--output")
        .arg(&report)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    assert!(
        child.wait().unwrap().success() && report.exists() && out.read_dir().unwrap().count() == 2
    );

    fs::remove_dir_all(&out).unwrap();
    assert!(!lab().args(["--output", "/dev/full"]).output().unwrap().status.success());
    assert_eq!(out.read_dir().unwrap().count(), 2);
}

#[test]
#[ignore = "needs the lab"]
fn a_program_that_hangs_does_not_hang_its_job() {
    // Without `panic=`, a kernel that has panicked stays as it is for ever.
    let mut exec = xtask("exec --machine no-pmu --timeout 25 --append panic=0 -- sh -c");
    let printed = expect(125, exec.arg("echo c > /proc/sysrq-trigger"));
    assert!(printed.contains("hung for 25s"), "{printed}");
}
