//! What is measured: a kernel's source, and the guests that run it.

use crate::kbuild::{Build, Config};
use crate::port::{CORE_FILES, Port};
use anyhow::{Result, ensure};
use lab::{Arch, Kernel, Machine, Options, Series, Setup, Usage};
use std::fs;
use std::path::PathBuf;

/// A kernel to build, and the rows to run on it.
#[derive(Clone, Debug, Default)]
pub struct Subject {
    /// A tree of the kernel's source. Without one, Debian's source of the default series.
    pub tree: Option<PathBuf>,
    /// How it is configured.
    pub config: Config,
    /// Names of machines, or none for all. Beside a default one, the others run only the tables
    /// that set them apart.
    pub machines: Vec<String>,
    /// The runner's filters.
    pub filters: Vec<String>,
}

/// A guest, and the runner's filters for it.
#[derive(Clone)]
pub struct Station {
    pub setup: Setup,
    pub filters: Vec<String>,
}

/// Does `work` for each item on all of the host's CPUs, until the user interrupts.
pub fn for_each<I: Sync, T: Send>(
    items: &[I],
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    os::process::interrupt::catch()?;
    let results = lab::rows::in_parallel(None, items.iter().collect(), |item| {
        ensure!(os::process::interrupt::received().is_none(), "interrupted");
        work(item)
    });
    results.into_iter().collect()
}

/// `7.3.8`, from the top of the kernel's Makefile.
fn version_in(makefile: &str) -> Option<String> {
    let value = |name: &str| {
        makefile.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(" =")?.trim()))
    };
    Some([value("VERSION")?, value("PATCHLEVEL")?, value("SUBLEVEL")?].join("."))
}

impl Subject {
    /// The source, which is only ever read, and its version.
    pub(crate) fn source(&self) -> Result<(PathBuf, String)> {
        let tree = match &self.tree {
            Some(tree) => tree
                .canonicalize()
                .map_err(|error| Usage(format!("{}: {error}", tree.display())))?,
            None => crate::source::debian_source(Series::default_for(self.port()?.arch))?,
        };
        let version = fs::read_to_string(tree.join("Makefile"))
            .ok()
            .and_then(|makefile| version_in(&makefile));
        let version = version.filter(|_| tree.join(CORE_FILES[0]).is_file());
        let version = version
            .ok_or_else(|| Usage(format!("{} is not a tree of Linux's source", tree.display())))?;
        Ok((tree, version))
    }

    pub(crate) fn open_build(&self) -> Result<Build> {
        self.chosen_machines()?;
        let (tree, version) = self.source()?;
        let by_path = || {
            format!("tree-{}", &lab::fetch::sha256_of(tree.as_os_str().as_encoded_bytes())[..12])
        };
        Build::open(
            &tree,
            &if self.tree.is_some() { by_path() } else { version },
            self.config,
            self.port()?,
        )
    }

    /// One kernel is built, for the architecture of the machines that are named, or else for the
    /// host's.
    pub(crate) fn port(&self) -> Result<&'static Port> {
        let mut arches =
            self.machines.iter().filter_map(|name| Machine::named(name)).map(Machine::arch);
        let first = arches.next().unwrap_or(Arch::HOST);
        ensure!(
            arches.all(|arch| arch == first),
            Usage("the machines must be of one architecture".into())
        );
        Port::of(first)
    }

    fn chosen_machines(&self) -> Result<Vec<&'static Machine>> {
        let (arch, wants_all) =
            (self.port()?.arch, self.machines.iter().any(|name| name == lab::ALL_MACHINES));
        for name in self.machines.iter().filter(|name| *name != lab::ALL_MACHINES) {
            ensure!(
                Machine::named(name).is_some(),
                Usage(format!("the lab has no machine {name}"))
            );
            let is_nested = Machine::named(name).is_some_and(|machine| machine.nested);
            ensure!(
                !is_nested,
                Usage(format!(
                    "rows on {name} run in another kernel than the one that is measured"
                ))
            );
        }
        let is_chosen = |machine: &&Machine| match self.machines.is_empty() {
            true => machine.default || self.filters.is_empty(),
            false => wants_all || self.machines.contains(&machine.name),
        };
        let able =
            lab::machines().iter().filter(|machine| machine.arch() == arch && !machine.nested);
        let mut chosen: Vec<&Machine> = able.filter(is_chosen).collect();
        // Those with no PCI units boot soonest.
        chosen.sort_by_key(|machine| (!machine.default, machine.has_pci()));
        Ok(chosen)
    }

    /// The guests.
    pub(crate) fn stations(&self, kernel: &Kernel) -> Result<Vec<Station>> {
        let options = Options { moves_files: true, ..Options::default() };
        let machines = self.chosen_machines()?;
        let is_brief = self.filters.is_empty() && machines.iter().any(|machine| machine.default);
        let guests = machines.into_iter().map(|machine| (machine, kernel.clone())).collect();
        let mut stations = Vec::new();
        for setup in Setup::prepare(guests, &options, &checkout::Checkout::Working)? {
            let filters = if is_brief {
                checkout::blessed::tables_apart(setup.machine)?
            } else {
                self.filters.clone()
            };
            stations.push(Station { setup, filters });
        }
        Ok(stations)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_read_from_the_makefile() {
        assert_eq!(
            version_in("# x\nVERSION = 7\nPATCHLEVEL = 3\nSUBLEVEL = 8\n").as_deref(),
            Some("7.3.8")
        );
        assert_eq!(version_in("all:\n"), None);
    }
}
