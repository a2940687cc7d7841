//! The kernels in Debian's index. The cache keeps each suite's list, so a warm run needs no
//! network.

use super::apt::{self, Apt};
use super::cache;
use crate::Series;
use crate::series::numbers;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::time::Duration;
use std::{env, fs};

const LIST: &str = "kernels.json";
/// Up to 6.18 one package has the image and the modules. Later ones have a package for each.
const WHOLE: &str = "linux-image-";
const IMAGE: &str = "linux-binary-";
const UNSIGNED_IMAGE: &str = "linux-binary-unsigned-";
const MODULES: &str = "linux-modules-";

/// A package, as the signed index describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    /// Its place on the mirror.
    pub path: String,
    pub sha256: String,
}

/// One build of Debian's plain kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    /// As `uname -r` has it.
    pub release: String,
    pub image: Package,
    /// `None` if they are in the image's package, or are no longer served.
    pub modules: Option<Package>,
}

impl Build {
    /// The upstream version, such as 6.1.176 for the release 6.1.0-50.
    pub fn upstream(&self) -> Vec<u32> {
        let mut parts =
            numbers(self.image.version.split(['-', '~', '+']).next().unwrap_or_default());
        parts.resize(3, 0);
        parts
    }

    /// A build is signed some days after it is made. Until then it is taken only by its own number.
    pub fn is_signed(&self) -> bool {
        !self.image.name.starts_with(UNSIGNED_IMAGE)
    }
}

fn package(paragraph: &str) -> Option<Package> {
    let field = |name: &str| {
        paragraph.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
    };
    Some(Package {
        name: field("Package:")?,
        version: field("Version:")?,
        path: field("Filename:")?,
        sha256: field("SHA256:")?,
    })
}

/// The plain builds among the paragraphs of an index, newest first.
fn builds(paragraphs: &str, flavour: &str) -> Vec<Build> {
    let packages: Vec<Package> = paragraphs.split("\n\n").filter_map(package).collect();
    let named = |prefix: &str, release: &str| {
        packages.iter().find(|package| package.name == format!("{prefix}{release}"))
    };
    // The cloud and real-time kernels have another word before the flavour.
    let is_plain = |release: &&str| {
        let abi = release.strip_suffix(flavour).and_then(|rest| rest.strip_suffix('-'));
        abi.is_some_and(|abi| {
            abi.starts_with(|c: char| c.is_ascii_digit())
                && abi.ends_with(|c: char| c.is_ascii_digit())
        })
    };
    let mut builds: Vec<Build> = Vec::new();
    for prefix in [IMAGE, UNSIGNED_IMAGE, WHOLE] {
        for release in
            packages.iter().filter_map(|package| package.name.strip_prefix(prefix)).filter(is_plain)
        {
            if let Some(image) = named(prefix, release)
                .filter(|_| builds.iter().all(|build| build.release != release))
            {
                builds.push(Build {
                    release: release.into(),
                    image: image.clone(),
                    modules: named(MODULES, release).cloned(),
                });
            }
        }
    }
    builds.sort_by_key(|build| std::cmp::Reverse((build.upstream(), numbers(&build.release))));
    builds
}

fn fill(suite: &str, series: &Series, entry: &Path, scratch: &Path) -> Result<()> {
    let paragraphs = match Apt::update(scratch, series.arch.debian(), &[suite]) {
        Ok(apt) => apt.describe(&[WHOLE, IMAGE, MODULES])?,
        // The suite has moved to Debian's archive.
        Err(error) if apt::is_gone(&error) => String::new(),
        Err(error) => return Err(error),
    };
    Ok(fs::write(entry.join(LIST), serde_json::to_vec(&builds(&paragraphs, &series.flavour()))?)?)
}

/// The builds in a suite that have the flavour of `series`, newest first. A list older than
/// `max_age` is fetched again.
pub fn builds_in(suite: &str, series: &Series, max_age: Duration) -> Result<Vec<Build>> {
    let arch = series.arch;
    let mirror = env::var("PMUCHECK_MIRROR").unwrap_or_default();
    let name = cache::key(&format!("index-{suite}-{}", arch.name()), &[&mirror, &series.flavour()]);
    let is_current = |entry: &Path| {
        let written = fs::metadata(entry.join(LIST)).and_then(|metadata| metadata.modified());
        written.is_ok_and(|written| written.elapsed().unwrap_or_default() <= max_age)
    };
    let what = format!("fetching the list of {} kernels in {suite}", arch.name());
    let entry = cache::fetch_current(&name, &what, &is_current, |entry, scratch| {
        fill(suite, series, entry, scratch)
    })?;
    Ok(serde_json::from_slice(&fs::read(entry.join(LIST))?)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const PACKAGES: [(&str, &str); 11] = [
        ("linux-image-6.1.0-9-amd64", "6.1.27-1"),
        ("linux-image-6.1.0-50-amd64", "6.1.176-1"),
        ("linux-image-6.1.0-50-cloud-amd64", "6.1.176-1"),
        ("linux-image-6.1.0-50-amd64-dbg", "6.1.176-1"),
        ("linux-image-amd64", "6.1.176-1"),
        ("linux-binary-7.1.13+deb13-amd64", "7.1.13-1~bpo13+1"),
        ("linux-image-7.3.4+deb13-amd64", "7.3.4-1~bpo13+1"),
        ("linux-binary-7.3.4+deb13-amd64", "7.3.4-1~bpo13+1"),
        ("linux-binary-unsigned-7.3.4+deb13-amd64", "7.3.4-1~bpo13+1"),
        ("linux-modules-7.3.4+deb13-amd64", "7.3.4-1~bpo13+1"),
        ("linux-binary-unsigned-7.4-amd64", "7.4~rc2-1~exp1"),
    ];

    proptest! {
        #[test]
        fn plain_builds_come_newest_first_in_any_order_of_the_index(packages in Just(PACKAGES.to_vec()).prop_shuffle()) {
            let paragraph = |(name, version)| format!("Package: {name}\nVersion: {version}\nFilename: f\nSHA256: 0\n\n");
            let index: String = packages.into_iter().map(paragraph).collect();
            let found: Vec<_> = builds(&index, "amd64").iter().map(|b| (b.upstream(), b.is_signed(), b.modules.is_some())).collect();
            let wanted = [([7, 4, 0], false, false), ([7, 3, 4], true, true), ([7, 1, 13], true, false), ([6, 1, 176], true, false), ([6, 1, 27], true, false)];
            prop_assert_eq!(found, wanted.map(|(version, signed, modules)| (version.to_vec(), signed, modules)));
        }
    }
}
