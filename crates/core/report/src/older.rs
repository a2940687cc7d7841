//! Fills in what the reports of release 0.1.0 did not say.

use crate::{Platform, Record, Report, Uses};
use os::kernel_log::{Kind, Splat};

/// A key of that release which named the wrong commit.
pub(crate) const WITHDRAWN_KEY: &str = "throttle-at-limit";

/// The key of the commit that does cure its row.
pub(crate) const SUCCESSOR_KEY: &str = "throttle-first-sample";

/// In that release the name of a table said what it used.
pub(crate) fn uses_by_name(id: &str) -> Uses {
    let mut parts = id.split("::");
    let (suite, table, row) =
        (parts.next(), parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    match (suite, table.split_once('_').map(|(prefix, _)| prefix)) {
        (Some("lab"), _) | (_, Some("sysfs" | "cpuid" | "spr" | "ptrace")) => Uses::NoEvent,
        (Some("perf-core"), _) => Uses::AnyEvent,
        (_, Some("software")) => Uses::SoftwareEvent,
        (_, prefix) if prefix == Some("msr") || row.starts_with("msr_") => Uses::Registers,
        _ => Uses::Pmu,
    }
}

/// It told of a splat only in a record's detail.
fn splat_in(record: &Record) -> Option<Splat> {
    for kind in [Kind::Warning, Kind::Oops, Kind::Panic, Kind::Hang] {
        if let Some((_, text)) = record.detail.split_once(&Splat::new(kind, "").to_string()) {
            return Some(Splat::new(kind, text));
        }
    }
    record.id.starts_with("lab::kernel_log::").then(|| Splat::new(Kind::Warning, &record.detail))
}

pub fn migrate(report: &mut Report) {
    let is_guest = report.host.platform == Platform::Guest || report.lab.guest_kernel.is_some();
    // It had the candidate only in the release.
    let host = &mut report.host;
    host.candidate = host.candidate.or(catalogue::Version::candidate_of(&host.release));
    for key in report.cases.iter_mut().flat_map(|record| &mut record.fixes) {
        if key == WITHDRAWN_KEY {
            *key = SUCCESSOR_KEY.into();
        }
    }
    for record in report.cases.iter_mut().filter(|record| record.uses.is_none()) {
        record.uses = Some(uses_by_name(&record.id));
        record.splat = splat_in(record).map(|splat| splat.signature());
        record.broken_unit = record.detail.starts_with("broken unit: ");
        // It named KVM's fixes even where a row met no KVM.
        if !is_guest && record.suite() != "kvm" {
            record.fixes.retain(|key| {
                catalogue::find(key).is_none_or(|fix| fix.kind != catalogue::Kind::HostFix)
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Verdict;

    #[test]
    fn a_record_with_the_withdrawn_key_gets_the_right_one() {
        let record = Record::new("perf-core::samples_per_tick::8", Verdict::Unfixed, "");
        let fixes = vec!["throttle-at-limit".into()];
        let mut report = Report {
            cases: vec![Record { fixes, ..record }],
            ..Report::new(crate::HostSummary::default())
        };
        migrate(&mut report);
        assert_eq!(report.cases[0].fixes, ["throttle-first-sample"]);
    }

    #[test]
    fn the_candidate_is_taken_from_the_release() {
        let (release, version) = ("7.3.0-rc4".into(), Some("7.3.0".into()));
        let mut report = Report::new(crate::HostSummary { release, version, ..Default::default() });
        migrate(&mut report);
        assert_eq!(report.host.upstream().unwrap().full_name(), "7.3.0-rc4");
    }
}
