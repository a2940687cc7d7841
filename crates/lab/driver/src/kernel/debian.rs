//! Debian's kernels, by series or by build.

use super::ready::Kernel;
use super::{installed, search};
use crate::fetch::index::{self, Build, Package};
use crate::fetch::{apt, cache};
use crate::machine::modules_for;
use crate::series::numbers;
use crate::{Arch, Series};
use anyhow::{Error, Result};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

/// How old a list of kernels may be before a kernel that it lacks is taken not to exist.
const RECENT: Duration = Duration::from_secs(24 * 60 * 60);

/// The error for a series or build that Debian has retired, or never had.
#[derive(Debug)]
pub struct NotServed {
    /// What was asked for.
    pub series: Series,
}

impl fmt::Display for NotServed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Series { name, arch, .. } = &self.series;
        write!(
            f,
            "Debian serves no Linux {name} for {}: it has been retired, or was never built",
            arch.name()
        )
    }
}

impl std::error::Error for NotServed {}

fn is_of(build: &Build, series: &Series) -> bool {
    let wanted = numbers(series.version());
    build.upstream().starts_with(&wanted) && (build.is_signed() || wanted.len() == 3)
}

/// The cache entry of one build, downloaded if need be.
fn fetch(build: &Build, arch: Arch) -> Result<PathBuf> {
    let modules = build.modules.iter().filter(|_| !modules_for(arch).is_empty());
    let packages: Vec<&Package> = std::iter::once(&build.image).chain(modules).collect();
    let checksums: Vec<String> = packages.iter().map(|package| package.sha256.clone()).collect();
    let name = installed::entry_name(&format!("linux-{}", build.release), &checksums);
    cache::fetch_once(&name, &format!("fetching Linux {}", build.release), |entry, scratch| {
        let mut files = Vec::new();
        for package in packages {
            let file = scratch.join(format!("{}.deb", package.name));
            apt::download_file(&package.path, &package.sha256, &file)?;
            files.push(file);
        }
        search::kernel_in(&files, None, scratch)?.0.store(Some(&build.image.version), entry)
    })
}

/// The newest build of `series` that one suite really serves: an index may list files that are
/// gone.
///
/// What the cache knows is tried first, however old it is, so that a warm run needs no network and
/// keeps its build.
fn newest_in(suite: &str, series: &Series) -> Result<Option<PathBuf>> {
    let mut tried: Vec<String> = Vec::new();
    for max_age in [Duration::MAX, RECENT] {
        let builds = match index::builds_in(suite, series, max_age) {
            // Without a network, the old list stands.
            Err(_) if max_age == RECENT && tried.is_empty() => return Ok(None),
            builds => builds?,
        };
        for build in builds.iter().filter(|build| is_of(build, series)) {
            let gone = cache::key(&format!("gone-{}", build.release), &[&build.image.sha256]);
            let is_known_to_be_gone = max_age != RECENT && cache::find(&gone).is_some();
            if is_known_to_be_gone || tried.contains(&gone) {
                continue;
            }
            match fetch(build, series.arch) {
                Err(error) if apt::is_gone(&error) => {
                    cache::mark(&gone)?;
                    tried.push(gone);
                }
                fetched => return fetched.map(Some),
            }
        }
    }
    Ok(None)
}

impl Kernel {
    /// The newest build of a series, downloaded if need be. The error is [`NotServed`] if Debian
    /// has none.
    pub fn of_series(series: &Series) -> Result<Self> {
        for (index, suite) in series.suites().into_iter().enumerate() {
            match newest_in(suite, series) {
                Ok(Some(entry)) => return installed::load(&entry, &series.name, &series.name),
                Ok(None) => {}
                Err(error) if index == 0 => return Err(error),
                // A mirror need not carry every suite, nor a keyring know the keys of the newest.
                Err(error) => report::note!(
                    "lab: passing over {suite}: {}",
                    format!("{error:#}").replace('\n', " ")
                ),
            }
        }
        Err(Error::new(NotServed { series: series.clone() }))
    }

    /// The kernel that boots when none is named. Once Debian has retired that series, it is the
    /// newest in its suite.
    pub fn default_for(arch: Arch) -> Result<Self> {
        let default = Series::default_for(arch);
        let retired = match Self::of_series(default) {
            Err(error) if error.is::<NotServed>() => error,
            result => return result,
        };
        for suite in default.suites() {
            let builds = index::builds_in(suite, default, RECENT)?;
            let Some(newest) = builds.iter().find(|build| build.is_signed()).map(Build::upstream)
            else {
                continue;
            };
            if let Some(series) = Series::named(arch, &format!("{}.{}", newest[0], newest[1])) {
                report::note!("lab: {retired}. Booting {} instead", series.name);
                return Self::of_series(&series);
            }
        }
        Err(retired)
    }
}
