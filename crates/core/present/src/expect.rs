//! Writes the file that `--expect` reads.

use catalogue::Fix;
use report::expectations::{ExpectFile, Line};
use report::text::{headline, one_line};
use report::{Evidence, Presence, Record, Report, Verdict};
use std::collections::BTreeMap;

/// For each id or fix, its verdict and a reason.
type Lines = BTreeMap<String, (Verdict, String)>;

/// A line for each missing fix, and one for each red row that no such line covers.
fn red_lines(report: &Report, known: &ExpectFile) -> Lines {
    let machine = report.host.machine.as_deref();
    let mut lines = Lines::new();
    for record in report
        .cases
        .iter()
        .filter(|record| [Verdict::Unfixed, Verdict::Fail].contains(&record.verdict))
    {
        if known.of_row(record, machine) == Some(record.verdict) {
            continue;
        }
        let is_free = |key: &&String| {
            known.lines().all(|line| line.subject != **key || !line.applies_to(machine))
        };
        let keys = record
            .fixes
            .iter()
            .filter(|key| !record.off_symptom && catalogue::find(key).is_some())
            .filter(is_free);
        let mut is_covered = false;
        for key in keys {
            let citation = catalogue::find(key).map(Fix::citation).unwrap_or_default();
            is_covered |=
                lines.entry(key.clone()).or_insert((record.verdict, citation)).0 == record.verdict;
        }
        if !is_covered {
            lines.insert(record.id.clone(), (record.verdict, record.detail.clone()));
        }
    }
    lines
}

/// Whether a line for `subject` would say anything about this report.
fn is_concerned(report: &Report, subject: &str) -> bool {
    let of_fix = report
        .cases
        .iter()
        .filter(|record: &&Record| record.fixes.iter().any(|key| key == subject));
    let presence = Evidence::gather(of_fix).get(subject).map(Evidence::presence);
    presence.is_some_and(|presence| presence != Presence::Untestable)
        || report.cases.iter().any(|record| record.id == subject)
}

/// Whether a run has shown that a line is no longer so. One that did not run its rows has not.
fn is_stale(line: &Line, file: &ExpectFile, reports: &[&Report]) -> bool {
    let is_contradicted = |report: &&Report| {
        let machine = report.host.machine.as_deref();
        let has_own_line = file.lines().any(|own| {
            own.subject == line.subject && own.machine.is_some() && own.applies_to(machine)
        });
        if !line.applies_to(machine) || (line.machine.is_none() && has_own_line) {
            return false;
        }
        let expected = file.of_rows(report, reports);
        let is_unexpected = |row: &Record| {
            expected.get(&row.id) == Some(&line.verdict) && row.verdict != line.verdict
        };
        report.conclusive_about(&line.subject).any(is_unexpected)
    };
    reports.iter().any(is_contradicted)
}

/// The lines of `earlier` that still hold, with its comments. A stale line becomes a comment too.
fn kept_lines(earlier: &ExpectFile, reports: &[&Report]) -> String {
    let mut text = String::new();
    for (written, line) in earlier.as_written() {
        let Some(stale) = line.filter(|line| is_stale(line, earlier, reports)) else {
            text += &format!("{written}\n");
            continue;
        };
        let reason = written.split_once('#').map(|(_, reason)| reason.trim().to_owned());
        let is_generated = stale.verdict != Verdict::Pass
            && (reason.is_none() || reason == catalogue::find(&stale.subject).map(Fix::citation));
        if !is_generated {
            text += &format!("# no longer so: {written}\n");
        }
    }
    text
}

/// `earlier`, changed as little as it takes for these reports, one for each machine, to be as
/// expected.
///
/// A new line names its machine only if it would be wrong for another.
pub fn write(earlier: &ExpectFile, reports: &[&Report]) -> String {
    // A stale line for a row can hide one for its fix, and a stale line for a machine one for all
    // machines.
    let (mut still, mut kept) = (earlier.clone(), kept_lines(earlier, reports));
    while let Some(fewer) =
        ExpectFile::parse(&kept).ok().filter(|file| file.lines().count() < still.lines().count())
    {
        kept = kept_lines(&fewer, reports);
        still = fewer;
    }
    let red: Vec<Lines> = reports.iter().map(|report| red_lines(report, &still)).collect();
    let mut lines = BTreeMap::new();
    for (report, own) in reports.iter().zip(&red) {
        for (subject, (verdict, reason)) in own {
            let agrees = |(other, theirs): (&&Report, &Lines)| match theirs.get(subject) {
                Some((their_verdict, _)) => their_verdict == verdict,
                None => !is_concerned(other, subject),
            };
            let machine =
                report.host.machine.as_ref().filter(|_| !reports.iter().zip(&red).all(agrees));
            let machine = machine.map(|name| format!("{name} ")).unwrap_or_default();
            // The lab's own verdict on a PMU that has two names has spaces in its id, which no line
            // can hold.
            let comment = if subject.contains([' ', '#']) { "# " } else { "" };
            let line = one_line(&format!("{comment}{machine}{subject} {verdict}  # {reason}"));
            lines.entry((subject, machine)).or_insert(line + "\n");
        }
    }
    let head: String =
        reports.iter().map(|report| format!("# {}\n", headline(&report.host))).collect();
    let lines: String = lines.into_values().collect();
    if kept.trim().is_empty() {
        format!(
            "{head}# Each line is `[machine] id-or-fix verdict`. Rows that have no line are \
             judged as usual.\n{lines}"
        )
    } else if lines.is_empty() {
        kept
    } else {
        kept + &head + &lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use report::{HostSummary, Policy};

    const KEYS: [&str; 2] = ["ibs-min-period", "ibs-check-period"];

    /// Each row is its verdict, a mask of the fixes that it names, and whether it is off their
    /// symptom.
    fn report(machine: &str, rows: &[(Verdict, usize, bool)]) -> Report {
        let row = |(n, &(verdict, mask, is_off)): (usize, &(Verdict, usize, bool))| Record {
            fixes: (0..KEYS.len())
                .filter(|bit| mask >> bit & 1 == 1)
                .map(|bit| KEYS[bit].into())
                .collect(),
            off_symptom: is_off && verdict == Verdict::Fail,
            ..Record::new(format!("s::{n}"), verdict, "saw\n# 2")
        };
        let host = HostSummary {
            release: "6.1".into(),
            machine: Some(machine.into()),
            ..HostSummary::default()
        };
        Report { cases: rows.iter().enumerate().map(row).collect(), ..Report::new(host) }
    }

    #[test]
    fn a_fix_stands_for_its_rows_and_a_machine_is_named_where_they_differ() {
        use Verdict::*;
        let zen4 = report("zen4", &[(Unfixed, 1, false), (Unfixed, 1, false), (Fail, 0, false)]);
        let k10 = report("k10", &[(Unfixed, 1, false), (Skip, 1, false), (Pass, 0, false)]);
        insta::assert_snapshot!(write(&ExpectFile::default(), &[&zen4, &k10]));
    }

    #[test]
    fn comments_stay_and_so_do_the_lines_of_rows_that_did_not_run() {
        use Verdict::*;
        let stays = "# ours\n\nibs-check-period pass # we carry it\ns::9 fail\nk10 s::0 \
                     fail\ns::1 fail # why\n";
        let earlier =
            ExpectFile::parse(&format!("{stays}ibs-min-period unfixed # waiting\n")).unwrap();
        let zen4 = report("zen4", &[(Pass, 1, false), (Fail, 0, false), (Skip, 2, false)]);
        assert_eq!(
            write(&earlier, &[&zen4]),
            format!("{stays}# no longer so: ibs-min-period unfixed # waiting\n")
        );
    }

    proptest! {
        #[test]
        fn a_run_is_as_its_own_file_expects(
            rows in prop::array::uniform2(prop::collection::vec((prop::sample::select(&Verdict::ALL[..]), 0..4usize, any::<bool>()), 0..6))
        ) {
            let reports = [report("zen4", &rows[0]), report("k10", &rows[1])];
            // The file is first written for other verdicts, and then renewed.
            let earlier = write(&ExpectFile::default(), &[&report("zen4", &rows[1]), &report("k10", &rows[0])]);
            let renewed = write(&ExpectFile::parse(&earlier).unwrap(), &[&reports[0], &reports[1]]);
            let file = ExpectFile::parse(&renewed).unwrap();
            for report in &reports {
                let expectations = file.of_rows(report, &[]);
                let policy = Policy { strict: true, expectations };
                prop_assert_eq!(report.cases.iter().find(|record| record.verdict.is_conclusive() && policy.rejects(record)), None, "{}", renewed);
            }
        }
    }
}
