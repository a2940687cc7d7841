//! The files that go into a guest, and those that come back.

use crate::command::output;
use crate::elf::Program;
use crate::{Arch, Usage};
use anyhow::{Result, bail, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A program's working directory in the guest, from which relative paths start.
pub const WORKING_DIRECTORY: &str = "/tmp";

/// The two paths in `FROM[:TO]`. Without `TO`, a file keeps its name.
pub fn route(text: &str) -> (PathBuf, PathBuf) {
    let (from, to) =
        text.split_once(':').filter(|_| !Path::new(text).exists()).unwrap_or((text, ""));
    let name = Path::new(from).file_name().unwrap_or_default();
    let to = if to.is_empty() || to.ends_with('/') { Path::new(to).join(name) } else { to.into() };
    (from.into(), to)
}

/// The files that go in: each one's path in the guest, and here.
#[derive(Default)]
pub struct Files {
    pub files: Vec<(PathBuf, PathBuf)>,
    /// The folders that hold their libraries.
    pub library_path: Vec<String>,
    /// The guest has all the host's libraries already.
    pub has_libraries: bool,
}

impl Files {
    /// Adds a file or a whole folder, and the libraries of any program among them.
    pub fn add(&mut self, on_host: &Path, in_guest: &Path, arch: Arch) -> Result<()> {
        for entry in walkdir::WalkDir::new(on_host).follow_links(true) {
            let entry = entry.map_err(|error| Usage(error.to_string()))?;
            if entry.file_type().is_file() {
                let parts = in_guest.iter().chain(entry.path().strip_prefix(on_host)?);
                self.files.push((
                    Path::new(WORKING_DIRECTORY).join(PathBuf::from_iter(parts)),
                    entry.path().into(),
                ));
                self.add_libraries(entry.path(), arch)?;
            } else {
                ensure!(
                    entry.file_type().is_dir(),
                    Usage(format!("{} is not a regular file", entry.path().display()))
                );
            }
        }
        Ok(())
    }

    fn add_libraries(&mut self, file: &Path, arch: Arch) -> Result<()> {
        /// Larger files are refused as they are pushed, and need not be read first.
        const LARGEST: u64 = 256 << 20;
        let contents = if fs::metadata(file)?.len() <= LARGEST { fs::read(file)? } else { vec![] };
        let Ok(program) = Program::parse(&contents) else { return Ok(()) };
        let name = file.display();
        ensure!(
            program.architecture == arch.table().elf,
            Usage(format!("{name} is not for {}", arch.name()))
        );
        if program.loader.is_none() || self.has_libraries {
            return Ok(());
        }
        ensure!(
            arch == Arch::HOST,
            Usage(format!(
                "{name} must be static, as the host has no libraries for {}",
                arch.name()
            ))
        );
        for line in output(Command::new("ldd").arg(std::path::absolute(file)?))?.lines() {
            if let Some(library) = line.trim().strip_suffix(" => not found") {
                bail!(Usage(format!("{name} needs {library}, which the host lacks")));
            }
            let path = line
                .rsplit(" => ")
                .next()
                .and_then(|place| place.trim().rsplit_once(" (0x"))
                .map(|(path, _)| Path::new(path));
            if let Some(path) = path.filter(|path| {
                path.is_absolute() && self.files.iter().all(|(known, _)| known != path)
            }) {
                self.files.push((path.into(), path.into()));
                self.library_path
                    .extend(path.parent().map(|folder| folder.to_string_lossy().into_owned()));
            }
        }
        self.library_path.dedup();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    #[test_case("a/b.c" => "a/b.c b.c")]
    #[test_case("a/b.c:/etc/d" => "a/b.c /etc/d")]
    #[test_case("a/b.c:out/" => "a/b.c out/b.c")]
    fn routes(text: &str) -> String {
        let (from, to) = route(text);
        format!("{} {}", from.display(), to.display())
    }
}
