//! The series of Debian's kernels, from `fixtures/kernel/series.toml`.

use crate::Arch;
use once_cell::sync::Lazy;
use serde::Deserialize;

/// A series of Debian's kernels, or one build of it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Series {
    /// What it is built for.
    pub arch: Arch,
    /// Such as `6.12`, `6.12.117`, or for a variant `7.3-16k`.
    pub name: String,
    suite: String,
    #[serde(default)]
    default: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    suites: Vec<String>,
    series: Vec<Series>,
}

static FILE: Lazy<File> = Lazy::new(|| {
    toml::from_str(include_str!("../../../../fixtures/kernel/series.toml"))
        .unwrap_or_else(|error| panic!("fixtures/kernel/series.toml: {error}"))
});

/// Every listed kernel series, oldest first within an architecture.
pub fn all_series() -> &'static [Series] {
    &FILE.series
}

/// The numbers in a version, by which versions are ordered.
pub fn numbers(version: &str) -> Vec<u32> {
    version.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok()).collect()
}

fn flavour_of(arch: Arch, variant: &str) -> Option<&'static str> {
    arch.table().variants.iter().find(|(word, _)| *word == variant).map(|(_, flavour)| *flavour)
}

/// The version in a name such as `7.3-16k`, and the variant if there is one.
pub(crate) fn split_variant(name: &str) -> (&str, Option<&str>) {
    let is_variant = |word: &str| Arch::ALL.iter().any(|arch| flavour_of(*arch, word).is_some());
    match name.rsplit_once('-') {
        Some((version, variant)) if is_variant(variant) => (version, Some(variant)),
        _ => (name, None),
    }
}

impl Series {
    /// The name without its variant.
    pub(crate) fn version(&self) -> &str {
        split_variant(&self.name).0
    }

    /// `-16k` for that variant, and otherwise nothing.
    pub fn variant_suffix(&self) -> &str {
        &self.name[self.version().len()..]
    }

    /// The end of the release strings of its kernels.
    pub(crate) fn flavour(&self) -> String {
        let of_variant =
            split_variant(&self.name).1.and_then(|variant| flavour_of(self.arch, variant));
        of_variant.unwrap_or(self.arch.table().kernel_flavour).into()
    }

    /// This series if `word` names it, or just one build of it if `word` is like `6.16.3`.
    pub fn narrowed_to(&self, word: &str) -> Option<Self> {
        let build = word.strip_prefix(&self.name)?;
        let is_build = build.strip_prefix('.').is_some_and(|level| level.parse::<u32>().is_ok());
        (build.is_empty() || is_build).then(|| Self { name: word.into(), ..self.clone() })
    }

    /// The series or build that `word` names, whether or not it is listed. `None` if `word` is not
    /// like `6.18` or `7.1.13`, or is older than anything that the lab can boot.
    pub fn named(arch: Arch, word: &str) -> Option<Self> {
        if let (version, Some(variant)) = split_variant(word) {
            let plain =
                Self::named(arch, version).filter(|_| flavour_of(arch, variant).is_some())?;
            return Some(Self { name: word.into(), ..plain });
        }
        let parts: Vec<u32> =
            word.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        let oldest = Self::of(arch).next()?;
        if !(2..=3).contains(&parts.len()) || parts < numbers(&oldest.name) {
            return None;
        }
        let listed = Self::of(arch).find_map(|series| series.narrowed_to(word));
        listed.or_else(|| {
            Some(Self {
                arch,
                name: word.into(),
                suite: FILE.suites.first()?.clone(),
                default: false,
            })
        })
    }

    /// The listed series of an architecture, oldest first.
    pub(crate) fn of(arch: Arch) -> impl DoubleEndedIterator<Item = &'static Self> {
        all_series().iter().filter(move |series| series.arch == arch)
    }

    /// The series that boots when none is named.
    pub fn default_for(arch: Arch) -> &'static Self {
        Self::of(arch)
            .find(|series| series.default)
            .expect("a test sees to it that each architecture has a default")
    }

    /// The suites to look in, its own first.
    pub fn suites(&self) -> Vec<&str> {
        let others = FILE.suites.iter().filter(|suite| **suite != self.suite);
        std::iter::once(&self.suite).chain(others).map(String::as_str).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    #[test]
    fn each_architecture_has_one_default() {
        assert!(
            Arch::ALL
                .iter()
                .all(|arch| Series::of(*arch).filter(|series| series.default).count() == 1)
        );
    }

    #[test_case(Arch::Aarch64, "7.3-16k" => Some("arm64-16k".into()))]
    #[test_case(Arch::Aarch64, "7.3" => Some("arm64".into()))]
    #[test_case(Arch::Aarch64, "7.3-64k" => None)]
    #[test_case(Arch::X86_64, "7.3-16k" => None)]
    #[test_case(Arch::X86_64, "7.3-rt" => Some("rt-amd64".into()))]
    fn flavour(arch: Arch, word: &str) -> Option<String> {
        Series::named(arch, word).map(|series| series.flavour())
    }

    #[test_case("6.1.176" => Some("bookworm".into()))]
    #[test_case("6.19" => Some("trixie-backports".into()))]
    #[test_case("99.1.13" => Some("trixie-backports".into()))]
    #[test_case("4.19" => None)]
    #[test_case("7" => None)]
    #[test_case("7.3." => None)]
    #[test_case("bzImage" => None)]
    fn first_suite(word: &str) -> Option<String> {
        Series::named(Arch::X86_64, word).map(|series| series.suites()[0].to_owned())
    }
}
