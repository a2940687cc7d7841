//! The tree is as `docs/architecture.md` says.

#![allow(clippy::unwrap_used, reason = "these are tests and their helpers")]

mod imports;

use cargo_metadata::{DependencyKind, MetadataCommand, Package};
use checkout::workspace;
use std::collections::BTreeSet;

/// Each layer's folder, and the folders that it may depend on besides its own.
const LAYERS: [(&str, &[&str]); 8] = [
    ("crates/sys", &[]),
    ("crates/core", &["crates/sys"]),
    ("tests", &["crates/sys", "crates/core"]),
    ("crates/suites", &["crates/core", "tests"]),
    ("crates/runner", &["crates/sys", "crates/core", "crates/suites"]),
    ("crates/pmucheck", &["crates/sys", "crates/core", "crates/suites", "crates/runner"]),
    ("crates/lab", &["crates/sys", "crates/core"]),
    ("xtask", &["crates/sys", "crates/core", "crates/lab"]),
];

fn packages() -> Vec<Package> {
    MetadataCommand::new().current_dir(workspace()).no_deps().exec().unwrap().packages
}

fn folder(package: &Package) -> String {
    package.manifest_path.parent().unwrap().strip_prefix(workspace()).unwrap().to_string()
}

#[test]
fn dependencies_point_one_way() {
    for package in packages() {
        let own = folder(&package);
        let (layer, below) = LAYERS
            .iter()
            .find(|(layer, _)| own.starts_with(layer))
            .expect("each package is in a layer");
        let ours = package
            .dependencies
            .iter()
            .filter(|dependency| dependency.kind != DependencyKind::Development);
        for path in ours.filter_map(|dependency| dependency.path.as_ref()) {
            let other = path.strip_prefix(workspace()).unwrap();
            assert!(
                below.iter().chain([layer]).any(|allowed| other.starts_with(allowed)),
                "{own} depends on {other}"
            );
        }
    }
}

#[test]
fn the_manual_lists_exactly_the_crates_that_there_are() {
    let page = std::fs::read_to_string(workspace().join("docs/architecture.md")).unwrap();
    let first_cells = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('|').next());
    let names = first_cells.flat_map(|cell| cell.split('`'));
    let listed: BTreeSet<String> =
        names.filter(|name| name.starts_with("crates/")).map(String::from).collect();
    assert_eq!(
        listed,
        packages().iter().map(folder).filter(|folder| folder.starts_with("crates/")).collect()
    );
}

#[test]
fn every_folder_in_tests_is_a_registered_suite() {
    let list = packages().into_iter().find(|package| package.name == "pmucheck-suites").unwrap();
    let is_suite = |name: &String| workspace().join("tests").join(name).exists();
    let registered: Vec<String> =
        list.dependencies.into_iter().map(|dependency| dependency.name).filter(is_suite).collect();
    assert_eq!(
        BTreeSet::from_iter(registered),
        BTreeSet::from_iter(checkout::suites()),
        "see crates/suites/Cargo.toml"
    );
}

/// A path in a build script, or in a macro that includes a file, is a dependency that Cargo does
/// not show.
#[test]
fn no_package_reaches_into_another_behind_cargos_back() {
    for package in packages() {
        let own = workspace().join(folder(&package));
        for file in walkdir::WalkDir::new(&own).into_iter().map(|entry| entry.unwrap().into_path())
        {
            let text = std::fs::read_to_string(&file).unwrap_or_default();
            let is_build_script = file.ends_with("build.rs") && file.parent() == Some(&own);
            for line in text
                .lines()
                .filter(|line| is_build_script || line.contains("include") && line.contains("!("))
            {
                let leaves = line.split('"').filter(|literal| literal.contains("../"));
                for path in leaves.filter(|path| !path.contains("../fixtures/")) {
                    assert!(file.ends_with(file!()), "{} reads {path}", file.display());
                }
            }
        }
    }
}

#[test]
fn no_modules_import_each_other() {
    let cycle_of = |package: &Package| {
        let cycle = imports::Graph::of(&workspace().join(folder(package)).join("src")).cycle()?;
        Some(format!("{}: {cycle}", package.name))
    };
    assert_eq!(packages().iter().filter_map(cycle_of).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_cycle_is_seen_through_a_re_export() {
    let source = tempfile::tempdir().unwrap();
    let files = [
        ("lib.rs", "mod a; mod b; pub use a::A;"),
        ("a.rs", "fn f() { crate::b::g() }"),
        ("b.rs", "use crate::{A};"),
    ];
    files.iter().for_each(|(name, text)| std::fs::write(source.path().join(name), text).unwrap());
    assert_eq!(
        imports::Graph::of(source.path()).cycle().unwrap(),
        "crate::a -> crate::b -> crate::a"
    );
}

/// Empty test programs cost a link each, so some packages have none. A test that is added there
/// must not go unrun.
#[test]
fn no_test_is_in_a_target_that_has_tests_turned_off() {
    let metadata = cargo_metadata::MetadataCommand::new()
        .current_dir(checkout::workspace())
        .no_deps()
        .exec()
        .unwrap();
    for package in metadata.packages {
        let source = package.manifest_path.with_file_name("src");
        let files = walkdir::WalkDir::new(&source).into_iter().flatten();
        let text: String =
            files.filter_map(|file| std::fs::read_to_string(file.path()).ok()).collect();
        let own: Vec<_> =
            package.targets.iter().filter(|target| target.src_path.starts_with(&source)).collect();
        assert!(
            !text.contains("#[cfg(test)]") || own.iter().any(|target| target.test),
            "{}",
            package.name
        );
        assert!(
            !text.contains("/// ```\n") || own.iter().any(|target| target.doctest),
            "{}",
            package.name
        );
    }
}
