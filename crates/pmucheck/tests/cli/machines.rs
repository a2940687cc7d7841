//! Machines for `--root`: the fixtures, and copies of them with something changed.

use crate::program::{Ran, Scratch, listed, pmucheck, scratch};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

pub const FIXTURES: [&str; 3] = ["zen4", "hybrid", "power10"];

pub fn fixture(name: &str) -> String {
    format!("{}/../../fixtures/hosts/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// A copy of a fixture.
pub struct Capture(Scratch);

impl Capture {
    pub fn like(name: &str) -> Self {
        let copy = scratch();
        Ran::of(Command::new("cp").args(["-R", &format!("{}/.", fixture(name)), &copy.path("")]))
            .exits(0);
        Self(copy)
    }

    pub fn root(&self) -> String {
        self.0.path("")
    }

    pub fn with(self, file: &str, text: &str) -> Self {
        self.0.write(file, text);
        self
    }

    pub fn without(self, file: &str) -> Self {
        fs::remove_file(self.0.path(file)).unwrap();
        self
    }

    pub fn without_pmus(self, names: &[&str]) -> Self {
        names.iter().for_each(|name| fs::remove_dir_all(self.0.path(&pmu_file(name, ""))).unwrap());
        self
    }

    pub fn replacing(self, file: &str, old: &str, new: &str) -> Self {
        let text = fs::read_to_string(self.0.path(file)).unwrap();
        assert!(text.contains(old), "no {old:?} in {file}");
        self.with(file, &text.replace(old, new))
    }

    /// With another value in `probes.json`.
    pub fn probed(self, key: &str, value: Value) -> Self {
        let mut probes: Value =
            serde_json::from_slice(&fs::read(self.0.path("probes.json")).unwrap()).unwrap();
        probes[key] = value;
        self.with("probes.json", &probes.to_string())
    }

    /// With these capabilities, and its access left to be worked out from them and from
    /// `perf_event_paranoid`.
    pub fn used_with(self, capabilities: u64) -> Self {
        self.with(host::path::STATUS, &format!("CapEff:\t{capabilities:016x}"))
            .probed("access", serde_json::json!({}))
    }

    pub fn doctor(&self) -> Value {
        pmucheck(&["doctor", "--format", "json", "--root", &self.root()]).exits(0).json()
    }

    pub fn rows(&self, arguments: &[&str]) -> Vec<Value> {
        listed(&[arguments, &["--root", &self.root()]].concat())
    }

    /// What would become of the chosen rows: `runs`, or the cause of a skip.
    pub fn fates(&self, arguments: &[&str]) -> BTreeSet<String> {
        self.rows(arguments)
            .iter()
            .map(|row| row["cause"].as_str().unwrap_or("runs").to_owned())
            .collect()
    }
}

pub fn pmu_file(pmu: &str, file: &str) -> String {
    format!("{}/{pmu}/{file}", host::path::PMUS)
}
