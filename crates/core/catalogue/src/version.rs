use serde::Deserialize;
use std::fmt;

/// An upstream kernel version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Version {
    /// The `x` of `x.y.z`.
    pub major: u32,
    /// The `y`.
    pub minor: u32,
    /// The `z`: the stable level.
    pub patch: u32,
    /// For a kernel, the `N` of a `-rcN` that comes before `x.y.z`. For a change, the first
    /// candidate that has it.
    pub candidate: Option<u32>,
    /// Whether it is a vendor's kernel, which takes changes from any later version.
    pub has_backports: bool,
}

impl Version {
    /// Reads the version at the start of `text`, and gives the rest.
    fn split(text: &str) -> Option<(Self, &str)> {
        let (numbers, rest) = text
            .split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let mut numbers = numbers.split('.').map(|number| number.parse().ok());
        let (major, minor) = (numbers.next()??, numbers.next()??);
        let digits = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        let candidate = ["-rc", "~rc", "-0.rc"]
            .iter()
            .find_map(|mark| rest.strip_prefix(mark))
            .and_then(digits);
        let patch = numbers.next().flatten().unwrap_or(0);
        Some((Self { major, minor, patch, candidate, has_backports: false }, rest))
    }

    /// The `N` of a release that is a `-rcN`.
    pub fn candidate_of(release: &str) -> Option<u32> {
        Self::split(release)?.0.candidate
    }

    /// Whether a release ends with the hash of a commit, as `CONFIG_LOCALVERSION_AUTO` has it.
    pub fn is_from_git(release: &str) -> bool {
        let is_hash = |part: &str| part.len() >= 7 && part.chars().all(|c| c.is_ascii_hexdigit());
        release
            .trim_end_matches('+')
            .split('-')
            .any(|part| part.strip_prefix('g').is_some_and(is_hash))
    }

    /// Whether a kernel is one of those whose vendors backport far more than its stable series
    /// does.
    pub fn is_a_vendors(release: &str, banners: &str) -> bool {
        const MARKS: [&str; 8] = [".el", "uek", ".amzn", "-android", ".oe", ".an", ".al8", ".tl"];
        let first_number = release
            .split('-')
            .nth(1)
            .and_then(|build| build.split('.').next()?.parse::<u32>().ok());
        // SUSE numbers its builds from the service pack, as in 150600.
        let is_suse = first_number.is_some_and(|number| number >= 100_000);
        is_suse || banners.contains("Ubuntu") || MARKS.iter().any(|mark| release.contains(mark))
    }

    /// The upstream version of a kernel, from its release string and its banners (`uname -v`,
    /// Ubuntu's signature).
    ///
    /// Some distributions call every kernel of a series `x.y.0-ABI-flavour`, and state the true
    /// version in a banner. Others have a true `x.y.0` of that shape. So such a name is believed
    /// only beside a banner that is a plain build's.
    pub fn of_kernel(release: &str, banners: &str) -> Option<Self> {
        // The compiler's name may have a vendor's in it.
        let has_backports =
            Self::is_a_vendors(release, banners.split_once('#').map_or(banners, |(_, rest)| rest));
        Some(Self { has_backports, ..Self::upstream(release, banners)? })
    }

    fn upstream(release: &str, banners: &str) -> Option<Self> {
        let (named, suffix) = Self::split(release.trim())?;
        if named.patch != 0 || named.candidate.is_some() {
            return Some(named);
        }
        // What comes before the build number is about the compiler, which has versions of its own.
        let from_build_number = banners.split_once('#').map(|(_, rest)| rest);
        let words = from_build_number.unwrap_or(banners).split_whitespace();
        let without_epochs = words.filter_map(|word| word.rsplit(':').next());
        // A `x.y.0` with an ABI after it is only the release again. A bare one states the version.
        let is_stated = |(version, rest): &(Self, &str)| {
            version.patch != 0 || rest.is_empty() || version.candidate.is_some()
        };
        let stated =
            without_epochs.filter_map(Self::split).filter(is_stated).map(|(version, _)| version);
        let of_this_series = stated.filter(|version| version.series() == named.series());
        if let Some(stated) = of_this_series.max_by_key(|version| version.patch) {
            return Some(stated);
        }
        let build_number = from_build_number.and_then(|rest| rest.split_whitespace().next());
        let is_plain_build = build_number.is_some_and(|number| number.parse::<u64>().is_ok());
        let may_be_an_abi = suffix.starts_with('-')
            && suffix.matches('-').count() >= 2
            && !Self::is_from_git(suffix);
        (is_plain_build || !may_be_an_abi).then_some(named)
    }

    fn series(self) -> (u32, u32) {
        (self.major, self.minor)
    }

    /// Whether this kernel has a change first released in `first`: in mainline if that is `x.y`,
    /// else in one stable series.
    pub fn includes(self, first: Self) -> bool {
        /// Where the first candidate with a change is not known, it is taken to be in the last
        /// usual one.
        const LATE: u32 = 7;
        let is_its_release = (self.series(), self.patch) == (first.series(), first.patch);
        // The candidates of a stable release have its whole queue.
        let first_candidate = first.candidate.unwrap_or(if first.patch == 0 { LATE } else { 1 });
        self.may_include(first)
            && !(is_its_release && self.candidate.is_some_and(|own| own < first_candidate))
    }

    /// Like [`Version::includes`], counting the candidates for `first` as well.
    pub fn may_include(self, first: Self) -> bool {
        if first.patch == 0 {
            self.series() >= first.series()
        } else {
            self.series() == first.series() && self.patch >= first.patch
        }
    }

    /// A kernel's `x.y.z`, with its `-rcN` if it is a candidate.
    pub fn full_name(self) -> String {
        self.candidate.map_or(self.to_string(), |number| format!("{self}-rc{number}"))
    }

    /// `x.y` for a mainline release, else `x.y.z`.
    pub fn name(self) -> String {
        if self.patch == 0 { format!("{}.{}", self.major, self.minor) } else { self.to_string() }
    }
}

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match Self::split(&text) {
            Some((version, "")) => Ok(version),
            // It came after every candidate.
            Some((version, "-final")) => Ok(Self { candidate: Some(u32::MAX), ..version }),
            Some((version, rest))
                if version.candidate.is_some_and(|number| rest == format!("-rc{number}")) =>
            {
                Ok(version)
            }
            _ => Err(format!("`{text}` is not a version like 6.15, 6.15-rc3 or 6.12.31")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use test_case::test_case;

    #[test_case("6.1.0-50-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.176-1 (2026-07-02)" => "6.1.176")]
    #[test_case("5.10.0-32-amd64", "Linux version 5.10.0-32-amd64 (gcc 10.2.1) #1 SMP Debian 5.10.223-1" => "5.10.223")]
    #[test_case("6.1.0-50-amd64", "" => "unknown"; "the zero of debian is no stable level")]
    #[test_case("6.1.0-0.deb11.50-amd64", "Debian 6.1.176-1~deb11u1" => "6.1.176")]
    #[test_case("6.8.0-45-generic", "Ubuntu 6.8.0-45.45-generic 6.8.12" => "6.8.12")]
    #[test_case("6.14.0-15-generic", "#15-Ubuntu SMP Ubuntu 6.14.0-15.15-generic 6.14.0" => "6.14.0")]
    #[test_case("6.17.0-4-generic", "#4-Ubuntu SMP Ubuntu 6.17.0-4.4-generic 6.17.0-rc4" => "6.17.0")]
    #[test_case("6.8.0-45-generic", "#45~22.04.1-Ubuntu SMP Ubuntu 6.8.0-45.45~22.04.1-generic 6.8.12" => "6.8.12")]
    #[test_case("6.8.0-45-generic", "#45-Ubuntu SMP" => "unknown"; "a packager's build that states nothing")]
    #[test_case("6.1.0-rpi7-rpi-v8", "#1 SMP PREEMPT Debian 1:6.1.63-1+rpt1 (2023-11-24)" => "6.1.63")]
    #[test_case("6.1.0-kali9-amd64", "#1 SMP Debian 6.1.27-1kali1" => "6.1.27")]
    #[test_case("7.2.0-1-default", "#1 SMP Mon Aug 24 06:00:00 UTC 2026" => "7.2.0")]
    #[test_case("4.9.0-2-any", "Linux version 4.9.0-2-any (gcc version 4.9.2) #1 SMP" => "4.9.0"; "not the compiler's")]
    #[test_case("6.12.117+deb13-amd64", "" => "6.12.117")]
    #[test_case("5.15.90.1-microsoft-standard-WSL2", "" => "5.15.90")]
    #[test_case("6.14-amd64", "" => "6.14.0")]
    #[test_case("4.18.0-553.60.1.el8_10.x86_64", "" => "4.18.0")]
    #[test_case("4.14.0-rc7+", "" => "4.14.0")]
    #[test_case("6.14.0-01234-gabcdef012345", "" => "6.14.0"; "a build from git")]
    #[test_case("", "" => "unknown"; "empty")]
    fn upstream(release: &str, banners: &str) -> String {
        Version::of_kernel(release, banners).map_or("unknown".into(), |version| version.to_string())
    }

    #[test_case("7.3-powerpc64le", "#1 SMP Debian 7.3~rc7-1~exp1" => "7.3.0-rc7")]
    #[test_case("6.12.31-rc1", "" => "6.12.31-rc1")]
    #[test_case("6.12.31", "" => "6.12.31")]
    fn a_candidate_is_written_so_that_it_reads_back(release: &str, banners: &str) -> String {
        let version = Version::of_kernel(release, banners).unwrap();
        assert_eq!(Version::of_kernel(&version.full_name(), ""), Some(version));
        version.full_name()
    }

    proptest! {
        #[test]
        fn any_suffix_leaves_a_stable_version_alone(major: u32, minor: u32, patch in 1u32.., suffix in "([^0-9].*)?", banners: String) {
            let release = format!("{major}.{minor}.{patch}");
            prop_assert_eq!(Version::of_kernel(&(release.clone() + &suffix), &banners).unwrap().to_string(), release);
        }

        #[test]
        fn a_version_comes_only_from_digits(release in "[^0-9]*") {
            prop_assert_eq!(Version::of_kernel(&release, "6.1.176"), None);
        }
    }
}
