//! `cargo xtask test`: every test of the project, those in the lab included.

use anyhow::Result;
use lab::build::{cargo, older_rust, workspace};
use lab::command::{run, works};
use std::env;
use std::ffi::OsString;
use std::process::Command;

/// The version that `nextest.toml` requires.
const NEXTEST: &str = "0.9.143";

/// The search path, with a nextest of our own in front if the user's is missing or too old.
fn path_with_nextest() -> Result<OsString> {
    let path = env::var_os("PATH").unwrap_or_default();
    if works(cargo().args(["nextest", "show-config", "version"])) {
        return Ok(path);
    }
    let root = lab::fetch_once(&format!("nextest-{NEXTEST}"), "cargo-nextest", |root, _| {
        run(cargo().args(["install", "--locked", "cargo-nextest", "--version", NEXTEST, "--root"]).arg(root))
    })?;
    Ok(env::join_paths([root.join("bin")].into_iter().chain(env::split_paths(&path)))?)
}

/// Distributions build the runner with older compilers than we use.
fn build_with_oldest_rust() -> Result<()> {
    let tools = older_rust(env!("CARGO_PKG_RUST_VERSION"))?;
    let mut build = Command::new(tools.join("cargo"));
    build
        .current_dir(workspace())
        .env("RUSTC", tools.join("rustc"))
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("CARGO_INCREMENTAL", "0");
    run(build.args(["build", "--locked", "--package=pmucheck", "--target-dir=target/oldest-rust"]))
}

/// Stops at the first step that fails. A lab that cannot start is such a failure, never a skip.
pub fn test() -> Result<()> {
    let path = path_with_nextest()?;
    let nextest = |arguments: &[&str]| {
        run(cargo().env("PATH", &path).args(["nextest", "run", "--workspace", "--profile=ci"]).args(arguments))
    };
    nextest(&[])?;
    run(cargo().args(["test", "--workspace", "--doc", "--quiet"]))?;
    build_with_oldest_rust()?;
    nextest(&["--run-ignored=only", "--filterset=binary(lab)", "--status-level=pass"])
}
