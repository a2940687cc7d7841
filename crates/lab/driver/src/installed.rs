//! The lab as an installed program, which brings what a checkout would build.

use crate::{Arch, Supply};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};

/// Where the files are, from the prefix whose `bin` has the program.
const FOLDER: &str = "lib/pmucheck-lab";

/// The folder of the installed files.
#[derive(Debug)]
pub struct Installed(PathBuf);

impl Supply for Installed {
    fn guest_programs(&self, arch: Arch) -> Result<[PathBuf; 2]> {
        Ok(["init", "pmucheck-rows"].map(|name| self.0.join(arch.name()).join(name)))
    }

    fn runner(&self, arch: Arch) -> Result<PathBuf> {
        Ok(self.0.join(arch.name()).join("pmucheck"))
    }

    fn models(&self) -> Result<[PathBuf; 2]> {
        Ok(["libpmucheck_lab_x86.so", "pmucheck-lab-pci"].map(|name| self.0.join(name)))
    }

    fn data(&self) -> PathBuf {
        self.0.clone()
    }
}

impl Installed {
    /// The files that were installed with the running program. Call it before anything reads the
    /// catalogue.
    pub fn find() -> Result<Self> {
        let root =
            std::env::current_exe()?.ancestors().nth(2).unwrap_or(Path::new("/")).join(FOLDER);
        ensure!(
            root.join("fixes").is_dir(),
            "{} is missing. Keep the package's bin and lib folders together; in a checkout, use \
             `cargo xtask lab`",
            root.display()
        );
        catalogue::relocate(root.join("fixes"));
        Ok(Self(root))
    }

    /// Lays out `bin` and `lib` under `prefix`: the lab's `program`, and what `source` has for
    /// these architectures.
    pub fn create(
        prefix: &Path,
        program: &Path,
        source: &dyn Supply,
        arches: &[Arch],
    ) -> Result<()> {
        let target = Self(prefix.join(FOLDER));
        let mut files = vec![(program.to_owned(), prefix.join("bin/pmucheck-lab"))];
        files.extend(source.models()?.into_iter().zip(target.models()?));
        for arch in arches.iter().copied() {
            files
                .extend(source.guest_programs(arch)?.into_iter().zip(target.guest_programs(arch)?));
            files.push((source.runner(arch)?, target.runner(arch)?));
        }
        let mut data = vec![PathBuf::from("expected/ids.txt")];
        for entry in source.data().join("fixes").read_dir()? {
            data.push(Path::new("fixes").join(entry?.file_name()));
        }
        files.extend(data.iter().map(|file| (source.data().join(file), target.data().join(file))));
        for (from, to) in files {
            fs::create_dir_all(to.parent().unwrap_or(prefix))?;
            fs::copy(&from, &to).with_context(|| format!("cannot copy {}", from.display()))?;
        }
        Ok(())
    }
}
