//! Finds or fetches a QEMU that has plugin interface 7 and vfio-user.

use super::apt::{self, Apt};
use super::cache;
use crate::Arch;
use crate::command::output;
use anyhow::{Context, Result, ensure};
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const SERIES: (u32, u32) = (11, 1);
const SUITES: [&str; 2] = ["trixie", "trixie-backports"];

/// An emulator for one architecture.
#[derive(Clone, Debug)]
pub struct Qemu {
    program: PathBuf,
    /// The unpacked packages that it must run from, if it is not the system's.
    tree: Option<PathBuf>,
    pub version: String,
}

fn series(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.').map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

impl Qemu {
    fn probe(program: PathBuf, tree: Option<PathBuf>) -> Result<Self> {
        let mut qemu = Self { program, tree, version: String::new() };
        let banner = output(qemu.command().arg("--version"))?;
        let version = banner.split_whitespace().skip_while(|word| *word != "version").nth(1);
        qemu.version =
            version.with_context(|| format!("{} is not QEMU", qemu.program.display()))?.into();
        Ok(qemu)
    }

    /// The user's choice, else the system's if it fits, else Debian's from the cache.
    pub fn find(arch: Arch) -> Result<Self> {
        if let Some(chosen) = env::var_os("PMUCHECK_QEMU").map(std::path::absolute).transpose()? {
            let program = if chosen.is_dir() { chosen.join(arch.table().emulator) } else { chosen };
            let qemu = Self::probe(program, None)
                .context("PMUCHECK_QEMU names QEMU's program or its directory")?;
            ensure!(
                series(&qemu.version) >= Some(SERIES),
                "PMUCHECK_QEMU is version {}, but the lab needs 11.1",
                qemu.version
            );
            return Ok(qemu);
        }
        if let Some(system) =
            Self::probe(arch.table().emulator.into(), None).ok().filter(Self::is_of_known_series)
        {
            return Ok(system);
        }
        let packages: Vec<&str> =
            Arch::ALL.iter().map(|arch| arch.table().emulator_package).collect();
        let name =
            cache::key("qemu", &[&format!("{SERIES:?}"), &SUITES.join(" "), &packages.join(" ")]);
        let tree = cache::fetch_once(&name, "fetching QEMU", |tree, scratch| {
            let apt = Apt::update(scratch, Arch::HOST.debian(), &SUITES)?;
            apt::unpack(&apt.download_with_dependencies(SUITES[1], &packages)?, tree)
        })?;
        Self::probe(tree.join("usr/bin").join(arch.table().emulator), Some(tree))
    }

    /// Whether it is of the series whose internals the plugin knows.
    pub fn is_of_known_series(&self) -> bool {
        series(&self.version) == Some(SERIES)
    }

    /// The command that starts it.
    pub fn command(&self) -> Command {
        let Some(tree) = self.tree.as_deref() else { return Command::new(&self.program) };
        // The tree's C library may be newer than the host's, so the tree's own loader starts the
        // program.
        let libraries = tree.join("usr/lib/x86_64-linux-gnu");
        let mut command = Command::new(libraries.join("ld-linux-x86-64.so.2"));
        command
            .arg("--library-path")
            .arg(&libraries)
            .arg(&self.program)
            .env("QEMU_MODULE_DIR", libraries.join("qemu"));
        for firmware in ["usr/share/qemu", "usr/share/seabios"].map(Path::new) {
            command.arg("-L").arg(tree.join(firmware));
        }
        command
    }
}
