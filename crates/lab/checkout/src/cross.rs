//! The toolchain for each guest architecture.

use anyhow::{Context, Result};
use lab::Arch;
use lab::command::{output, works};
use lab::fetch::apt::{self, Apt};
use lab::fetch::cache;
use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A release for which conda-forge has the standard library of each guest architecture.
const CONDA_RUST: &str = "1.93.1";

fn rustc() -> Command {
    Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
}

fn has_standard_library(arch: Arch) -> bool {
    output(rustc().args(["--print", "target-libdir", "--target", arch.target()]))
        .is_ok_and(|directory| Path::new(directory.trim()).is_dir())
}

/// Whether rustup did this. Without a network it would wait for a long time.
fn rustup(arguments: &[&str]) -> bool {
    report::note!("lab: rustup {}", arguments.join(" "));
    works(Command::new("timeout").args(["120", "rustup"]).args(arguments))
}

fn conda_entry(packages: &[String]) -> String {
    cache::key("rust", &[&packages.join(" ")])
}

/// The `bin` directory of a cache entry with these packages of conda-forge.
fn from_conda(packages: &[String]) -> Result<PathBuf> {
    let entry = cache::fetch_once(
        &conda_entry(packages),
        &format!("fetching {} from conda-forge", packages.join(" and ")),
        |entry, scratch| {
            let mut micromamba = Command::new("micromamba");
            micromamba
                .args([
                    "create",
                    "--yes",
                    "--override-channels",
                    "--channel",
                    "conda-forge",
                    "--root-prefix",
                ])
                .arg(scratch);
            output(micromamba.arg("--prefix").arg(entry.join("env")).args(packages)).map(drop)
        },
    )?;
    Ok(entry.join("env/bin"))
}

/// A compiler other than the user's, if theirs cannot be given the standard library for `arch`.
fn other_compiler(arch: Arch) -> Result<Option<PathBuf>> {
    if has_standard_library(arch) {
        return Ok(None);
    }
    let packages =
        [format!("rust={CONDA_RUST}"), format!("rust-std-{}={CONDA_RUST}", arch.target())];
    let is_cached = cache::find(&conda_entry(&packages)).is_some();
    if !is_cached && rustup(&["target", "add", arch.target()]) && has_standard_library(arch) {
        return Ok(None);
    }
    let advice = || format!("run `rustup target add {}`, or install micromamba", arch.target());
    report::note!(
        "lab: this Rust has no library for {}, so conda-forge's {CONDA_RUST} builds for it",
        arch.title()
    );
    Ok(Some(from_conda(&packages).with_context(advice)?.join("rustc")))
}

/// The directory with `cargo` and `rustc` of an older release of Rust: rustup's, or else
/// conda-forge's.
pub fn older_rust(release: &str) -> Result<PathBuf> {
    let packages = [format!("rust={release}")];
    let is_cached = cache::find(&conda_entry(&packages)).is_some();
    let installed = || {
        output(Command::new("rustup").env("RUSTUP_AUTO_INSTALL", "0").args([
            "which",
            "--toolchain",
            release,
            "rustc",
        ]))
        .ok()
    };
    if installed().is_none() && !is_cached {
        rustup(&["toolchain", "install", "--no-self-update", "--profile=minimal", release]);
    }
    match installed() {
        Some(rustc) => Ok(Path::new(rustc.trim()).with_file_name("")),
        None => from_conda(&packages).with_context(|| {
            format!("run `rustup toolchain install {release}`, or install micromamba")
        }),
    }
}

/// The compiler flags that link a program for another architecture: with the system's cross
/// compiler, or else with Rust's own linker and Debian's libraries, which need no installing.
fn link_flags(arch: Arch, triplet: &str) -> Result<Vec<String>> {
    const GCC: u32 = 14;
    const SUITE: &str = "trixie";
    const LINKER: &str = "linker";
    let cross_gcc = format!("{triplet}-gcc");
    if works(Command::new(&cross_gcc).arg("--version")) {
        return Ok(vec![format!("-Clinker={cross_gcc}")]);
    }
    let packages = [
        format!("libc6-dev-{}-cross", arch.debian()),
        format!("libgcc-{GCC}-dev-{}-cross", arch.debian()),
    ];
    // The start files must come before libc.a, which no stable flag of rustc's can arrange. Arm's
    // libm.a names absolute paths.
    let script = format!(
        r#"#!/bin/sh
tree=${{0%/*}}
libc=$tree/usr/{triplet}/lib libgcc=$tree/usr/lib/gcc-cross/{triplet}/{GCC}
exec rust-lld -flavor gnu --sysroot="$tree" -L"$libc" -L"$libgcc" \
    "$libc/crt1.o" "$libc/crti.o" "$libgcc/crtbeginT.o" "$@" "$libgcc/crtend.o" "$libc/crtn.o"
"#
    );
    let name = cache::key(&format!("libc-{}", arch.name()), &[SUITE, &packages.join(" "), &script]);
    let tree = cache::fetch_once(
        &name,
        &format!("fetching the C library for {}", arch.title()),
        |tree, scratch| {
            let files = Apt::update(scratch, Arch::HOST.debian(), &[SUITE])?.download(&packages)?;
            apt::unpack(&files, tree)?;
            fs::write(tree.join(LINKER), &script)?;
            Ok(fs::set_permissions(tree.join(LINKER), Permissions::from_mode(0o755))?)
        },
    )?;
    Ok(vec![format!("-Clinker={}", tree.join(LINKER).display()), "-Clinker-flavor=ld".into()])
}

/// Sets up `cargo`, or a tool that runs it, to build static programs for `arch`.
pub fn configure(cargo: &mut Command, arch: Arch) -> Result<()> {
    let mut flags = vec!["-Ctarget-feature=+crt-static".to_owned()];
    if let Some(triplet) = arch.gnu_triplet() {
        if let Some(compiler) = other_compiler(arch)? {
            cargo.env("RUSTC", compiler);
        }
        flags.extend(link_flags(arch, triplet)?);
    }
    cargo.args(["--target", arch.target()]).env("CARGO_ENCODED_RUSTFLAGS", flags.join("\u{1f}"));
    Ok(())
}

/// Runs clippy on what guests of the other architectures run. The host's clippy does not see their
/// own code.
pub fn clippy() -> Result<()> {
    for arch in Arch::ALL.iter().copied().filter(|arch| *arch != Arch::HOST) {
        let mut clippy = crate::cargo();
        // Clippy is a compiler too, and must be the one that has the library.
        if let Some(compiler) = other_compiler(arch)? {
            clippy = Command::new(compiler.with_file_name("cargo-clippy"));
            clippy.current_dir(crate::workspace()).env("CARGO", compiler.with_file_name("cargo"));
        }
        clippy.args([
            "clippy",
            "--locked",
            "--package=pmucheck-runner",
            "--package=pmucheck-lab-guest",
        ]);
        lab::command::run(clippy.args(["--target", arch.target(), "--", "-D", "warnings"]))?;
    }
    Ok(())
}
