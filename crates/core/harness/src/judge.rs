//! From an observation to a verdict. Only here does the kernel's version matter.

use crate::observation::{Observation, Sight};
use catalogue::{Fix, Kind, Version};
use report::{Record, Verdict};

/// The versions of the kernels that a row tests, where they are known.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Versions {
    /// That of the kernel which runs the row.
    pub own: Option<Version>,
    /// That of the kernel whose KVM the row meets. A guest does not know it, unless it is told.
    pub kvm: Option<Version>,
}

impl Versions {
    /// The fix with this key, and the version of the kernel that it belongs in.
    fn with_fix(self, key: &str) -> Option<(&'static Fix, Version)> {
        let fix = catalogue::find(key)?;
        Some((fix, if fix.kind == Kind::HostFix { self.kvm } else { self.own }?))
    }
}

/// Whether a kernel of this version may lack the fix without that being a failure.
fn is_excused(key: &str, versions: Versions) -> bool {
    versions.with_fix(key).is_some_and(|(fix, version)| !fix.is_promised_by(version))
}

/// Whether the symptom of this fix is `unfixed` on this version.
pub(crate) fn is_tolerated(key: &str, versions: Versions) -> bool {
    versions.with_fix(key).is_some_and(|(fix, version)| fix.may_be_missing_from(version))
}

/// Whether the fix is in a hypervisor that the row does not meet.
pub(crate) fn is_foreign(key: &str, meets_kvm: bool) -> bool {
    !meets_kvm && catalogue::find(key).is_some_and(|fix| fix.kind == Kind::HostFix)
}

/// Why the symptom of this fix is a failure.
fn why_it_fails(key: &str, versions: Versions) -> String {
    match (catalogue::find(key), versions.with_fix(key)) {
        (_, Some((fix, version))) if !fix.is_included_in(version) => {
            format!("a defect that {version} should not have, since it began later")
        }
        (_, Some((_, version))) => format!("a missing fix, which {version} should have"),
        (Some(fix), None) if fix.kind == Kind::HostFix => {
            "a fix missing from the hypervisor".into()
        }
        (Some(_), None) => "a missing fix, and the kernel's version is unknown".into(),
        (None, None) => "a fix that is not in fixtures/fixes".into(),
    }
}

/// Fills in the verdict of `row`, whose `fixes` are all that the row names.
///
/// A symptom says nothing about the row's other fixes, so its record keeps only those that it
/// points to.
pub(crate) fn judge(
    row: Record,
    Observation { sight, detail }: Observation,
    versions: Versions,
) -> Record {
    let with = |verdict, detail| Record { verdict, detail, ..row.clone() };
    match sight {
        Sight::Expected => {
            let unpromised = row
                .fixes
                .iter()
                .filter(|key| is_excused(key, versions))
                .find_map(|key| catalogue::find(key));
            let remark = match unpromised.map(|fix| fix.release) {
                Some(Some(_)) => "; the fix is backported, as this version does not promise it",
                Some(None) => {
                    "; this kernel lacks the known defect, though no release has a fix yet"
                }
                None => "",
            };
            with(Verdict::Pass, detail + remark)
        }
        Sight::Symptom(keys) => {
            // A fix that this version is known to lack is a likelier cause than a backported
            // regression.
            let is_any_known = keys.iter().any(|key| is_excused(key, versions));
            let explains = if is_any_known { is_excused } else { is_tolerated };
            let (excused, promised): (Vec<String>, Vec<String>) =
                keys.into_iter().partition(|key| explains(key, versions));
            match promised.first() {
                Some(key) if excused.is_empty() => {
                    let detail =
                        format!("{detail}; that is the symptom of {}", why_it_fails(key, versions));
                    Record { fixes: promised, ..with(Verdict::Fail, detail) }
                }
                _ => Record { fixes: excused, ..with(Verdict::Unfixed, detail) },
            }
        }
        Sight::Wrong | Sight::TimedOut | Sight::BrokenUnit => {
            let (off_symptom, broken_unit) = (!row.fixes.is_empty(), sight == Sight::BrokenUnit);
            Record { off_symptom, broken_unit, ..with(Verdict::Fail, detail) }
        }
        Sight::Inconclusive => with(Verdict::Inconclusive, detail),
    }
}

#[cfg(test)]
mod tests {
    use super::Sight::*;
    use super::*;
    use test_case::test_case;

    fn owned(keys: &[&str]) -> Vec<String> {
        keys.iter().map(|key| key.to_string()).collect()
    }

    fn judged(sight: Sight, fixes: &[&str], release: &str) -> Record {
        let row = Record { fixes: owned(fixes), ..Record::new("s::row", Verdict::Skip, "") };
        judge(
            row,
            Observation::new(sight, ""),
            Versions { own: Version::of_kernel(release, ""), kvm: None },
        )
    }

    #[test_case(Expected, "ibs-min-period", "6.6.0" => Verdict::Pass; "a backport")]
    #[test_case(Symptom(vec![]), "ibs-min-period", "6.14.0" => Verdict::Unfixed)]
    #[test_case(Symptom(vec![]), "ibs-min-period", "7.0.0" => Verdict::Fail)]
    #[test_case(Symptom(vec![]), "ibs-min-period", "" => Verdict::Fail; "an unknown version")]
    #[test_case(Wrong, "ibs-min-period", "6.14.0" => Verdict::Fail)]
    #[test_case(Symptom(vec![]), "kvm-counter-width", "5.10.1" => Verdict::Fail; "a host fix")]
    #[test_case(Symptom(vec![]), "child-time-enabled-again", "5.14.0-70.el9" => Verdict::Unfixed; "a backported regression")]
    #[test_case(Symptom(vec![]), "child-time-enabled-again", "6.12.118" => Verdict::Fail; "a series that was right")]
    #[test_case(Symptom(vec![]), "ibs-min-period", "6.15.0-rc7" => Verdict::Fail; "a candidate that has the fix")]
    #[test_case(Symptom(vec![]), "no-such-key", "5.10.1" => Verdict::Fail)]
    #[test_case(Inconclusive, "ibs-min-period", "7.0.0" => Verdict::Inconclusive)]
    fn verdict(sight: Sight, fix: &str, release: &str) -> Verdict {
        judged(if let Symptom(_) = sight { Symptom(owned(&[fix])) } else { sight }, &[fix], release)
            .verdict
    }

    #[test_case("5.15.1", "7.0.0" => false)]
    #[test_case("7.0.0", "5.15.1" => true)]
    fn a_host_fix_goes_by_the_hosts_version(own: &str, kvm: &str) -> bool {
        let versions =
            Versions { own: Version::of_kernel(own, ""), kvm: Version::of_kernel(kvm, "") };
        is_tolerated("kvm-counter-width", versions)
    }

    #[test]
    fn a_pass_on_an_older_version_is_noted_as_a_backport() {
        assert!(judged(Expected, &["ibs-min-period"], "6.6.0").detail.contains("backported"));
        assert!(
            !judged(Expected, &["child-time-enabled-again"], "7.3.8").detail.contains("backported")
        );
    }

    /// These came in 6.6 and 6.15.
    const BOTH: &[&str] = &["ibs-group", "ibs-min-period"];

    #[test_case(BOTH, "6.12.1" => "unfixed ibs-min-period"; "a shared symptom goes to the fix that may be missing")]
    #[test_case(BOTH, "7.0.0" => "fail ibs-group ibs-min-period"; "both are promised")]
    #[test_case(&["ibs-group"], "6.12.1" => "fail ibs-group"; "one missing fix does not excuse the symptom of another")]
    fn several_fixes(symptom_of: &[&str], release: &str) -> String {
        let record = judged(Symptom(owned(symptom_of)), BOTH, release);
        format!("{} {}", record.verdict, record.fixes.join(" "))
    }
}
