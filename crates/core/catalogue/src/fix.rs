//! One entry of the catalogue.

use crate::{Finding, Version};
use serde::{Deserialize, Serialize};

/// What sort of change an entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Without it, the kernel gives a wrong result, takes what cannot work, leaks or complains.
    Fix,
    /// It adds or redefines behaviour. One row probes for it, and rows that merely use it skip
    /// without it.
    Feature,
    /// It is in KVM, and a guest can test it. A guest that has not been told its host's version
    /// fails on a red row.
    HostFix,
}

impl Kind {
    /// The word in the catalogue.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fix => "fix",
            Self::Feature => "feature",
            Self::HostFix => "host-fix",
        }
    }
}

/// One entry of the catalogue.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fix {
    /// What rows call it.
    pub key: String,
    /// Its sort.
    pub kind: Kind,
    /// The commit's subject, or a description where there is no commit.
    pub subject: String,
    /// The commit's hash, if confirmed.
    pub commit: Option<String>,
    /// The first mainline release with it. Without one it is a known defect, or not merged yet.
    pub release: Option<Version>,
    /// The first version with it in each stable series.
    #[serde(default)]
    pub stable: Vec<Version>,
    /// For a regression: the mainline release that brought it in, and any stable versions that took
    /// it.
    #[serde(default)]
    pub introduced: Vec<Version>,
    /// The commits that brought the defect in, as its `Fixes:` tags have them.
    #[serde(default)]
    pub broken_by: Vec<String>,
    /// For a defect that rows have found.
    pub finding: Option<Finding>,
}

impl Fix {
    /// Whether a kernel of this version should have the right behaviour.
    pub fn is_promised_by(&self, version: Version) -> bool {
        self.began_after(version) || self.is_included_in(version)
    }

    /// Whether this version is from before the defect.
    pub fn began_after(&self, version: Version) -> bool {
        !self.introduced.is_empty() && !self.introduced.iter().any(|bad| version.may_include(*bad))
    }

    /// Whether its symptom is no surprise on this version: the version has the defect, or may have.
    ///
    /// A vendor may have backported a regression into a kernel that is older than it.
    pub fn may_be_missing_from(&self, version: Version) -> bool {
        !self.is_included_in(version) && (version.has_backports || !self.began_after(version))
    }

    /// Whether the change itself is in this version.
    pub fn is_included_in(&self, version: Version) -> bool {
        let mut release = self.release;
        // Features come in the merge window.
        if let (Kind::Feature, Some(release)) = (self.kind, &mut release) {
            release.candidate.get_or_insert(1);
        }
        release.iter().chain(&self.stable).any(|fixed| version.includes(*fixed))
    }

    /// The backport of the change to the stable series of `version`, if there is one.
    pub fn backport_for(&self, version: Version) -> Option<Version> {
        self.stable
            .iter()
            .copied()
            .find(|fixed| (fixed.major, fixed.minor) == (version.major, version.minor))
    }

    /// The first release with the defect, in words.
    pub fn first_bad(&self) -> String {
        let mainline = self.introduced.iter().find(|version| version.patch == 0);
        match mainline.or(self.introduced.first()) {
            Some(version) => version.name(),
            None => "no right one is known".into(),
        }
    }

    /// The subject, with the hash and the releases that have it.
    pub fn citation(&self) -> String {
        let commit = self.commit.as_ref().map(|hash| format!("{hash} ")).unwrap_or_default();
        commit + &self.subject_and_releases()
    }

    /// The same without the hash.
    pub fn subject_and_releases(&self) -> String {
        let releases: Vec<String> =
            self.release.iter().chain(&self.stable).map(|version| version.name()).collect();
        let whereabouts = if releases.is_empty() {
            "in no release yet".into()
        } else {
            format!("in {}", releases.join(", "))
        };
        format!("\"{}\", {whereabouts}", self.subject)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    fn promised(versions: &str, release: &str) -> bool {
        let fix: Fix =
            toml::from_str(&format!("key = 'k'\nkind = 'fix'\nsubject = 's'\n{versions}")).unwrap();
        fix.is_promised_by(Version::of_kernel(release, "").unwrap())
    }

    #[test_case("6.14" => false)]
    #[test_case("6.15" => true)]
    #[test_case("6.15.0-rc2" => false; "a candidate may predate the fix")]
    #[test_case("7.0" => true)]
    #[test_case("10.0" => true)]
    #[test_case("6.12.30" => false)]
    #[test_case("6.12.31" => true)]
    #[test_case("6.13.40" => false; "a backport holds for its own series only")]
    fn a_backported_fix(release: &str) -> bool {
        promised("release = '6.15'\nstable = ['6.12.31']", release)
    }

    #[test_case("6.1.176" => true; "never had the defect")]
    #[test_case("6.12.31" => false; "took the defect as a backport")]
    #[test_case("6.15.0-rc1" => false)]
    #[test_case("7.1.0" => true)]
    fn a_regression(release: &str) -> bool {
        promised("release = '7.1'\nintroduced = ['6.15', '6.12.31']", release)
    }

    #[test_case("6.15-rc3", "6.15.0-rc2" => false)]
    #[test_case("6.15-rc3", "6.15.0-rc3" => true)]
    #[test_case("6.15-rc3", "6.15.0-0.rc4.fc43.x86_64" => true)]
    #[test_case("6.15-final", "6.15.0-rc7" => false)]
    #[test_case("6.15-final", "6.15.0" => true)]
    #[test_case("6.15", "6.15.0-rc7" => true)]
    fn a_candidate(first: &str, release: &str) -> bool {
        promised(&format!("release = '{first}'"), release)
    }

    #[test_case("6.12.118" => false; "a stable series that was right")]
    #[test_case("6.12.0-55.el10.x86_64" => true)]
    #[test_case("6.4.0-150600.23-default" => true)]
    #[test_case("6.15.2" => true)]
    fn a_defect_of_6_15_may_be_in(release: &str) -> bool {
        let fix: Fix =
            toml::from_str("key = 'k'\nkind = 'fix'\nsubject = 's'\nintroduced = ['6.15']")
                .unwrap();
        fix.may_be_missing_from(Version::of_kernel(release, "#1 SMP").unwrap())
    }

    #[test]
    fn nothing_promises_the_cure_of_a_known_defect() {
        assert!(!promised("", "99.0"));
    }
}
