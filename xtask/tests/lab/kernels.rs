//! The forms in which a user may have a kernel.

use crate::support::*;
use lab::{Arch, Kernel};
use report::Verdict::*;
use std::fs;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

const ROWS: &str = "uncore::exact_counts::pcie3 pmc::msr_wrap::general_0";

/// Makes `NAME.deb` in `folder`, with each of these files of ours at its path.
fn make_deb(folder: &Path, name: &str, files: &[(&Path, &str)]) {
    let tree = TempDir::new().unwrap();
    let control = format!(
        "Package: {name}\nVersion: 1\nArchitecture: amd64\nMaintainer: none\nDescription: a test\n"
    );
    fs::create_dir(tree.path().join("DEBIAN")).unwrap();
    fs::write(tree.path().join("DEBIAN/control"), control).unwrap();
    for (source, path) in files {
        let target = tree.path().join(path);
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::copy(source, target).unwrap();
    }
    // With a fixed time the packages are the same on each run, and share one entry of the cache.
    let mut build = Command::new("dpkg-deb");
    build
        .env("SOURCE_DATE_EPOCH", "0")
        .args(["--root-owner-group", "--nocheck", "-Znone", "--build"])
        .arg(tree.path());
    expect(0, build.arg(folder.join(format!("{name}.deb"))));
}

#[test]
#[ignore = "needs the lab"]
fn a_folder_of_packages_brings_its_modules() {
    let (kernel, folder) = (Kernel::default_for(Arch::X86_64).unwrap(), TempDir::new().unwrap());
    make_deb(folder.path(), "image", &[(kernel.image(), "boot/vmlinuz-r")]);
    let modules =
        [("msr", "lib/modules/r/a/msr.ko"), ("intel-uncore", "lib/modules/r/b/intel_uncore.ko")];
    make_deb(
        folder.path(),
        "modules",
        &modules.map(|(name, path)| (kernel.module(name).unwrap().as_path(), path)),
    );
    let lab =
        Lab::of(0, xtask(&format!("lab {ROWS} --machine snowridge --kernel")).arg(folder.path()));
    lab.guest("snowridge").are(Pass, "");
}

#[test]
#[ignore = "needs the lab"]
fn each_module_that_a_bare_image_lacks_is_said_once() {
    let kernel = Kernel::default_for(Arch::X86_64).unwrap();
    let lab = Lab::of(
        4,
        xtask(&format!("lab {ROWS} --machine zen4 --machine snowridge --kernel"))
            .arg(kernel.image()),
    );
    for module in ["msr", "intel-uncore"] {
        assert_eq!(
            lab.1.matches(&format!("lacks the module {module}: it did not come with")).count(),
            1,
            "{}",
            lab.1
        );
    }
}
