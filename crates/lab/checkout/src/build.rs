//! Builds the programs that run in and beside a guest.

use crate::cross;
use crate::workspace::{cargo, suites, workspace};
use anyhow::{Context, Result};
use cargo_metadata::{Artifact, Message};
use lab::command::output;
use lab::{Arch, Order, Run, Supply};
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// Makes `cargo` build static programs for a guest of `arch`, fetching the toolchain if need be.
pub fn for_guest(cargo: &mut Command, arch: Arch) -> Result<&mut Command> {
    cross::configure(cargo, arch)?;
    Ok(cargo.args(
        suites().iter().map(|suite| format!("--config=profile.guest.package.{suite}.opt-level=0")),
    ))
}

/// Runs a build that prints Cargo's JSON messages, and gives what it made. Progress and errors
/// reach the user.
pub fn artifacts(build: &mut Command) -> Result<Vec<Artifact>> {
    let (messages, mut made) = (output(build.stderr(Stdio::inherit()))?, Vec::new());
    for message in Message::parse_stream(messages.as_bytes()) {
        if let Message::CompilerArtifact(artifact) = message? {
            made.push(artifact);
        }
    }
    Ok(made)
}

/// Builds some packages, and finds a file of each by its name.
fn files<const N: usize>(cargo: &mut Command, wanted: [(&str, &str); N]) -> Result<[PathBuf; N]> {
    // Where nobody is watching, standard error is for a guest's program alone.
    if !std::io::stderr().is_terminal() {
        cargo.arg("--quiet");
    }
    cargo.arg("--message-format=json-render-diagnostics");
    cargo.args(wanted.map(|(package, _)| format!("--package={package}")));
    let made: Vec<_> =
        artifacts(cargo)?.into_iter().flat_map(|artifact| artifact.filenames).collect();
    let mut found = wanted.map(|_| PathBuf::new());
    for (file, (_, name)) in found.iter_mut().zip(wanted) {
        *file = made
            .iter()
            .find(|file| file.ends_with(name))
            .with_context(|| format!("cargo made no {name}"))?
            .into();
    }
    Ok(found)
}

/// The checkout, as what supplies the lab's programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checkout {
    /// They are built so that an edit soon has its verdict.
    Working,
    /// They are built whole and static, as a release should be.
    Release,
}

impl Checkout {
    fn cargo(self) -> Command {
        let mut cargo = cargo();
        cargo.args([
            "build",
            if self == Self::Release { "--profile=release" } else { "--profile=guest" },
        ]);
        cargo
    }

    fn cargo_for(self, arch: Arch) -> Result<Command> {
        let mut cargo = self.cargo();
        for_guest(&mut cargo, arch)?;
        Ok(cargo)
    }

    /// The program `pmucheck-lab`.
    pub fn lab(self) -> Result<PathBuf> {
        files(&mut self.cargo_for(Arch::HOST)?, [("pmucheck-lab-cli", "pmucheck-lab")])
            .map(|[file]| file)
    }
}

impl Supply for Checkout {
    fn guest_programs(&self, arch: Arch) -> Result<[PathBuf; 2]> {
        let wanted =
            [("pmucheck-lab-guest", "pmucheck-lab-guest"), ("pmucheck-runner", "pmucheck-rows")];
        files(&mut self.cargo_for(arch)?, wanted)
    }

    fn runner(&self, arch: Arch) -> Result<PathBuf> {
        files(&mut self.cargo_for(arch)?, [("pmucheck", "pmucheck")]).map(|[file]| file)
    }

    fn models(&self) -> Result<[PathBuf; 2]> {
        const SERVER: (&str, &str) = ("pmucheck-lab-pci", "pmucheck-lab-pci");
        let [plugin, mut server] =
            files(&mut self.cargo(), [("pmucheck-lab-x86", "libpmucheck_lab_x86.so"), SERVER])?;
        if *self == Self::Release {
            [server] = files(&mut self.cargo_for(Arch::HOST)?, [SERVER])?;
        }
        Ok([plugin, server])
    }

    fn data(&self) -> PathBuf {
        workspace().join("fixtures")
    }
}

/// Runs an order on the checkout's programs, and fails unless the lab could finish every guest.
pub fn run(order: &Order) -> Result<Vec<Run>> {
    let runs = order.run(&Checkout::Working, &|_| {})?;
    lab::ensure_finished(&runs).map(|()| runs)
}
