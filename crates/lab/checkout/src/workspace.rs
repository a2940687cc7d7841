//! The checkout that the lab is run in.

use once_cell::sync::OnceCell;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The root of the workspace.
pub fn workspace() -> &'static Path {
    static ROOT: OnceCell<PathBuf> = OnceCell::new();
    ROOT.get_or_init(|| catalogue::checkout().unwrap_or(".".into()))
}

/// `cargo`, run in the workspace.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(workspace());
    // These describe the package that is running. Build scripts that watch them would run again.
    let about_us =
        |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(about_us) {
        cargo.env_remove(name);
    }
    cargo
}

/// The names of the suites, which are the folders in `tests`, sorted.
pub fn suites() -> Vec<String> {
    let folders = workspace().join("tests").read_dir().into_iter().flatten().flatten();
    let packages = folders.filter(|folder| folder.path().join("Cargo.toml").exists());
    let mut names: Vec<String> =
        packages.map(|folder| folder.file_name().to_string_lossy().into()).collect();
    names.sort();
    names
}
