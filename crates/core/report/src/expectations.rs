//! The file of `--expect`: lines of `[machine] id-or-fix verdict # reason`.

use crate::file::{self, InputError, Output};
use crate::older::{SUCCESSOR_KEY, WITHDRAWN_KEY};
use crate::{Evidence, Expectations, Policy, Presence, Record, Report, Verdict};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// One line of the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// Its number in the file.
    pub number: usize,
    /// The lab machine that it is for, if not for all.
    pub machine: Option<String>,
    /// A row's id, or a fix's key.
    pub subject: String,
    /// What is expected.
    pub verdict: Verdict,
}

impl Line {
    /// Whether it names a fix. Every id has `::` in it, and no key does.
    pub fn is_about_a_fix(&self) -> bool {
        !self.subject.contains("::")
    }

    /// Whether it names one of the lab's own verdicts, which only a kernel that is at fault has.
    pub fn is_about_the_lab(&self) -> bool {
        Record::suite_of(&self.subject) == Record::LAB
    }

    /// Whether it holds on this lab machine, or with `None` outside the lab.
    pub fn applies_to(&self, machine: Option<&str>) -> bool {
        self.machine.is_none() || self.machine.as_deref() == machine
    }
}

/// A whole file.
#[derive(Clone, Debug, Default)]
pub struct ExpectFile {
    path: PathBuf,
    text: String,
    lines: BTreeMap<(String, Option<String>), Line>,
}

fn parse_line(text: &str, number: usize) -> Result<Option<Line>, String> {
    // A lone carriage return would hide the rows after it inside a comment.
    if text.trim_end().contains('\r') {
        return Err("lines must end with LF or CRLF, not with CR alone".into());
    }
    let words: Vec<&str> = text.split('#').next().unwrap_or_default().split_whitespace().collect();
    let (machine, subject, word) = match words[..] {
        [] => return Ok(None),
        [subject, word] => (None, subject, word),
        [machine, subject, word]
            if !machine.contains("::") && catalogue::find(machine).is_none() =>
        {
            (Some(machine), subject, word)
        }
        _ => {
            return Err("expected `id verdict # reason`, with a machine before it or a fix for \
                        the id"
                .into());
        }
    };
    let verdict =
        Verdict::ALL.into_iter().find(|verdict| verdict.name().eq_ignore_ascii_case(word));
    let choices = Verdict::ALL.map(Verdict::name).join(", ");
    let verdict =
        verdict.ok_or_else(|| format!("{word:?} is not a verdict; use one of {choices}"))?;
    let line =
        Line { number, machine: machine.map(String::from), subject: subject.into(), verdict };
    if line.is_about_a_fix() && subject != WITHDRAWN_KEY && catalogue::find(subject).is_none() {
        let nearest = catalogue::nearest_key(catalogue::all(), subject).unwrap_or_default();
        return Err(format!(
            "unknown id or fix {subject:?}; the nearest key of a fix is {nearest}"
        ));
    }
    if line.is_about_a_fix() && [Verdict::Skip, Verdict::Inconclusive].contains(&verdict) {
        return Err(format!(
            "a fix can be expected to be unfixed, fail or pass, but not {verdict}"
        ));
    }
    Ok(Some(line))
}

impl ExpectFile {
    /// Reads a file.
    pub fn load(path: &Path) -> Result<Self, InputError> {
        let file = Self::parse(&file::read(path)?).map_err(|cause| InputError::new(path, cause))?;
        Ok(Self { path: path.into(), ..file })
    }

    /// Reads the file that `output` is going to replace, if there is one.
    pub fn behind(output: Option<&Output>) -> Result<Self, InputError> {
        match output.and_then(Output::replaced_file) {
            Some(path) if path.exists() => Self::load(path),
            _ => Ok(Self::default()),
        }
    }

    /// Reads a file's text.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut file = Self { text: text.into(), ..Self::default() };
        for (text, number) in text.lines().zip(1..) {
            let Some(line) =
                parse_line(text, number).map_err(|what| format!("line {number}: {what}"))?
            else {
                continue;
            };
            let earlier = file
                .lines
                .entry((line.subject.clone(), line.machine.clone()))
                .or_insert(line.clone());
            if earlier.verdict != line.verdict {
                return Err(format!(
                    "line {number}: {} is already expected to be {}",
                    line.subject, earlier.verdict
                ));
            }
        }
        file.replace_withdrawn_key();
        Ok(file)
    }

    /// A line for the withdrawn key holds for its successor, unless that has a line of its own.
    fn replace_withdrawn_key(&mut self) {
        let (withdrawn, others): (BTreeMap<_, _>, _) = std::mem::take(&mut self.lines)
            .into_iter()
            .partition(|(_, line)| line.subject == WITHDRAWN_KEY);
        self.lines = others;
        let own =
            Vec::from_iter(self.lines().filter(|line| line.subject == SUCCESSOR_KEY).cloned());
        for line in withdrawn.into_values() {
            if own.iter().any(|own| own.applies_to(line.machine.as_deref())) {
                continue;
            }
            // Its row was `fail` only because the wrong commit promised a cure.
            let verdict =
                if line.verdict == Verdict::Fail { Verdict::Unfixed } else { line.verdict };
            let line = Line { subject: SUCCESSOR_KEY.into(), verdict, ..line };
            self.lines.insert((line.subject.clone(), line.machine.clone()), line);
        }
    }

    /// Every line as it was written, with what it says.
    pub fn as_written(&self) -> impl Iterator<Item = (&str, Option<Line>)> {
        self.text.lines().zip(1..).map(|(text, number)| match parse_line(text, number) {
            Ok(Some(line)) if line.subject == WITHDRAWN_KEY => {
                (text, self.lines().find(|line| line.number == number).cloned())
            }
            line => (text, line.ok().flatten()),
        })
    }

    /// Every line that says something.
    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.lines.values()
    }

    /// Fails at the first line of which `objection` has something to say.
    pub fn check(&self, objection: impl Fn(&Line) -> Option<String>) -> Result<(), InputError> {
        let objections = self.lines().filter_map(|line| Some((line.number, objection(line)?)));
        objections.min().map_or(Ok(()), |(number, what)| {
            Err(InputError::new(&self.path, format!("line {number}: {what}")))
        })
    }

    /// A line that names the machine comes before one that does not.
    fn verdict_of(&self, subject: &str, machine: Option<&str>) -> Option<Verdict> {
        let line = |machine: Option<&str>| {
            self.lines.get(&(subject.to_owned(), machine.map(String::from)))
        };
        line(machine).or(line(None)).map(|line| line.verdict)
    }

    /// What is expected of one row, as far as that is known before the other rows of its fixes have
    /// run.
    ///
    /// A line for a fix speaks of the rows that show its symptom. The others may pass or skip, as
    /// they do on a kernel that lacks it.
    pub fn of_row(&self, record: &Record, machine: Option<&str>) -> Option<Verdict> {
        let shows_symptom =
            [Verdict::Unfixed, Verdict::Fail].contains(&record.verdict) && !record.off_symptom;
        let of_fixes: Vec<Verdict> =
            record.fixes.iter().filter_map(|key| self.verdict_of(key, machine)).collect();
        let by_fix =
            of_fixes.iter().find(|verdict| **verdict == record.verdict).or(of_fixes.first());
        self.verdict_of(&record.id, machine).or(by_fix.copied().filter(|_| shows_symptom))
    }

    /// What is expected of one row, as the policy for that row.
    pub fn policy_for(&self, record: &Record, machine: Option<&str>, strict: bool) -> Policy {
        let expected = self.of_row(record, machine).map(|verdict| (record.id.clone(), verdict));
        Policy { strict, expectations: expected.into_iter().collect() }
    }

    /// What is expected of the rows of a finished run. `kernel` has the reports of all its
    /// machines.
    ///
    /// A line for a fix must not go unchecked. So if the fix has come, its passes are not as
    /// expected, and if it is to pass but all its rows skip, the skips are not.
    pub fn of_rows(&self, report: &Report, kernel: &[&Report]) -> Expectations {
        let machine = report.host.machine.as_deref();
        let mut unchecked = BTreeMap::new();
        for (key, evidence) in Evidence::gather(&report.cases) {
            let Some(expected) = self.verdict_of(key, machine) else { continue };
            let is_for_all = machine.is_none()
                || !self.lines.contains_key(&(key.into(), machine.map(String::from)));
            let rows =
                report.cases.iter().filter(|record| record.fixes.iter().any(|other| other == key));
            let ran_elsewhere = is_for_all
                && kernel.iter().any(|other| other.conclusive_about(key).next().is_some());
            let all_skip = rows.clone().all(|record| record.verdict == Verdict::Skip)
                && !report.is_unlucky_shard(rows);
            if expected != Verdict::Pass && evidence.presence() == Presence::Present {
                unchecked.insert(key, (Verdict::Pass, expected));
            } else if expected == Verdict::Pass && all_skip && !ran_elsewhere {
                unchecked.insert(key, (Verdict::Skip, expected));
            }
        }
        let mut expectations = Expectations::new();
        for record in &report.cases {
            let mut of_fixes = record.fixes.iter().filter_map(|key| unchecked.get(key.as_str()));
            let by_fix =
                of_fixes.find(|(seen, _)| *seen == record.verdict).map(|(_, expected)| *expected);
            expectations.extend(
                self.of_row(record, machine).or(by_fix).map(|verdict| (record.id.clone(), verdict)),
            );
        }
        expectations
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Verdict::*;
    use proptest::prelude::*;
    use test_case::test_case;

    #[test_case("a::b" => "line 1: expected `id verdict # reason`, with a machine before it or a fix for the id")]
    #[test_case("a::b fail why" => "line 1: expected `id verdict # reason`, with a machine before it or a fix for the id")]
    #[test_case("\na::b red" => "line 2: \"red\" is not a verdict; use one of pass, fail, unfixed, inconclusive, skip")]
    #[test_case("a::b fail\na::b pass" => "line 2: a::b is already expected to be fail")]
    #[test_case("# why\ra::b fail\r" => "line 1: lines must end with LF or CRLF, not with CR alone")]
    #[test_case("ibs-min-perod fail" => "line 1: unknown id or fix \"ibs-min-perod\"; the nearest key of a fix is ibs-min-period")]
    #[test_case("ibs-min-period skip" => "line 1: a fix can be expected to be unfixed, fail or pass, but not skip")]
    fn refuses(text: &str) -> String {
        ExpectFile::parse(text).unwrap_err()
    }

    #[test_case("throttle-at-limit pass" => Some(Pass))]
    #[test_case("throttle-at-limit fail" => Some(Unfixed))]
    #[test_case("k10 throttle-at-limit pass" => None; "for another machine")]
    #[test_case("throttle-at-limit pass\nthrottle-first-sample unfixed" => Some(Unfixed); "its own line wins")]
    #[test_case("zen4 throttle-at-limit pass\nthrottle-first-sample unfixed" => Some(Unfixed); "also over one for a machine")]
    fn a_line_for_the_withdrawn_key_holds_for_its_successor(text: &str) -> Option<Verdict> {
        let file = ExpectFile::parse(text).unwrap();
        assert!(file.as_written().filter_map(|(_, line)| line).eq(file.lines().cloned()));
        file.verdict_of("throttle-first-sample", Some("zen4"))
    }

    /// What is expected on `zen4` of two rows of one fix.
    #[test_case("a::0 fail\nzen4 a::0 skip\nk10 a::1 skip", [Pass, Pass] => [Some(Skip), None]; "the machine's own line wins")]
    #[test_case("ibs-min-period unfixed", [Unfixed, Pass] => [Some(Unfixed), None]; "some rows pass without the fix")]
    #[test_case("ibs-min-period unfixed", [Pass, Skip] => [Some(Unfixed), None]; "the fix has come")]
    #[test_case("ibs-min-period unfixed", [Skip, Skip] => [None, None]; "no row can tell")]
    #[test_case("ibs-min-period unfixed", [Fail, Pass] => [Some(Unfixed), None]; "the version now promises it")]
    #[test_case("ibs-min-period pass", [Skip, Skip] => [Some(Pass), Some(Pass)]; "a pass goes unchecked")]
    #[test_case("ibs-min-period pass", [Pass, Skip] => [None, None]; "one row is enough to check it")]
    #[test_case("ibs-min-period pass", [Unfixed, Pass] => [Some(Pass), None]; "a backport is held")]
    #[test_case("ibs-min-period fail\na::0 pass", [Fail, Fail] => [Some(Pass), Some(Fail)]; "an id wins over its fix")]
    fn expected(text: &str, verdicts: [Verdict; 2]) -> [Option<Verdict>; 2] {
        let row = |n: usize| Record {
            fixes: vec!["ibs-min-period".into()],
            ..Record::new(format!("a::{n}"), verdicts[n], "")
        };
        let host = crate::HostSummary { machine: Some("zen4".into()), ..Default::default() };
        let report = Report { cases: vec![row(0), row(1)], ..Report::new(host) };
        let expectations = ExpectFile::parse(text).unwrap().of_rows(&report, &[&report]);
        ["a::0", "a::1"].map(|id| expectations.get(id).copied())
    }

    #[test]
    fn a_fix_does_not_excuse_a_failure_of_another_kind() {
        let row = Record {
            fixes: vec!["ibs-min-period".into()],
            off_symptom: true,
            ..Record::new("a::b", Fail, "")
        };
        assert_eq!(ExpectFile::parse("ibs-min-period fail").unwrap().of_row(&row, None), None);
    }

    proptest! {
        #[test]
        fn spacing_and_comments_change_nothing(pad in "[ \t]{0,3}", gap in "[ \t]{1,3}", reason in "(#[^\r\n]*)?", end in "\r?\n") {
            let text = format!("{pad}{end}{pad}a::b{gap}unfixed{pad}{reason}{end}{reason}{end}");
            let line = Line { number: 2, machine: None, subject: "a::b".into(), verdict: Unfixed };
            prop_assert_eq!(ExpectFile::parse(&text).unwrap().lines().cloned().collect::<Vec<_>>(), [line]);
        }
    }
}
