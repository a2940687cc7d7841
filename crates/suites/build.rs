//! Mentions each suite's crate, since the linker leaves out one that nothing mentions.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=Cargo.toml\ncargo::rerun-if-changed=../../fixtures/fixes");
    let manifest: toml::Table = fs::read_to_string("Cargo.toml")?.parse()?;
    let mut code = String::new();
    for (name, source) in manifest["dependencies"].as_table().into_iter().flatten() {
        // The suites are the dependencies that are taken by path.
        if source.get("path").is_some() {
            code += &format!("use {} as _;\n", name.replace('-', "_"));
        }
    }
    println!("cargo::rerun-if-changed=../../fixtures/machines");
    let mut machines = Vec::new();
    for file in fs::read_dir("../../fixtures/machines")? {
        machines
            .extend(file?.file_name().to_string_lossy().strip_suffix(".toml").map(String::from));
    }
    machines.sort();
    code += "/// The machines that a file of expectations may name.\n";
    code += &format!("pub const LAB_MACHINES: &[&str] = &{machines:?};\n");
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("suites.rs"), code)?)
}
