//! The report for people.

use crate::{HostSummary, Judged, Record, Verdict};
use anstyle::{AnsiColor, Style};
use std::collections::BTreeMap;

/// Whether to use colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Palette(bool);

impl Palette {
    /// No colour.
    pub const PLAIN: Self = Self(false);

    /// Colour if standard output is a terminal, and the user has not set `NO_COLOR`.
    pub fn for_stdout() -> Self {
        Self(anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never)
    }

    /// `text` in the colour of `verdict`.
    pub fn paint(self, verdict: Verdict, text: &str) -> String {
        let style = match verdict {
            _ if !self.0 => Style::new(),
            Verdict::Pass => AnsiColor::Green.on_default(),
            Verdict::Fail => AnsiColor::Red.on_default().bold(),
            Verdict::Unfixed => AnsiColor::Yellow.on_default(),
            Verdict::Inconclusive => AnsiColor::Magenta.on_default(),
            Verdict::Skip => Style::new().dimmed(),
        };
        format!("{style}{text}{style:#}")
    }
}

/// `text` on one line, with nothing in it that a terminal or a line-based parser would act on.
pub fn one_line(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ")
}

/// The kernel and the machine, in one line.
pub fn headline(host: &HostSummary) -> String {
    let version = host.version.as_deref().unwrap_or("unknown");
    let machine = match (&host.machine, &host.cpu) {
        (Some(machine), _) => format!("the lab's {machine}: a model, not silicon"),
        (None, cpu) => {
            format!("{} ({})", cpu.as_ref().unwrap_or(&host.vendor), host.platform.name())
        }
    };
    if host.release.is_empty() {
        return one_line(&format!("A kernel that never gave its release, on {machine}"));
    }
    one_line(&format!("Linux {} (upstream {version}) on {machine}", host.release))
}

/// How many rows have each verdict, such as `3 pass, 1 skip`.
pub fn tally<'a>(records: impl Iterator<Item = &'a Record> + Clone) -> String {
    let counts = Verdict::ALL.map(|verdict| {
        (records.clone().filter(|record| record.verdict == verdict).count(), verdict)
    });
    let parts: Vec<String> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, verdict)| format!("{count} {verdict}"))
        .collect();
    if parts.is_empty() { "no rows".into() } else { parts.join(", ") }
}

/// The records that share each key, in their own order.
pub fn group<'a, K: Ord>(
    records: impl Iterator<Item = &'a Record>,
    key: impl Fn(&'a Record) -> K,
) -> BTreeMap<K, Vec<&'a Record>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    records.for_each(|record| groups.entry(key(record)).or_default().push(record));
    groups
}

/// Two lines for each cause of skips: how many rows it stops, and its remedy.
pub fn skips(records: &[Record]) -> String {
    let skipped = records.iter().filter(|record| record.verdict == Verdict::Skip);
    let mut groups: Vec<_> =
        group(skipped, |record| (&record.detail, &record.remedy)).into_iter().collect();
    groups.sort_by_key(|(_, rows)| std::cmp::Reverse(rows.len()));
    let describe = |((cause, remedy), rows): ((&String, &Option<String>), Vec<&Record>)| {
        let suites: Vec<&str> = group(rows.iter().copied(), Record::suite).into_keys().collect();
        let whose = if let [only] = rows[..] { only.id.clone() } else { suites.join(", ") };
        let remedy =
            remedy.as_ref().map(|remedy| format!("        remedy: {}\n", one_line(remedy)));
        format!(
            "  {:>4}  {} [{}]\n{}",
            rows.len(),
            one_line(cause),
            one_line(&whose),
            remedy.unwrap_or_default()
        )
    };
    groups.into_iter().map(describe).collect()
}

/// The key of a fix, with its commit and releases if the catalogue has it.
pub fn cite(key: &str) -> String {
    catalogue::find(key).map_or_else(|| key.to_owned(), |fix| format!("{key}: {}", fix.citation()))
}

/// What was asked, expected and seen, the fix that it points to, and how to run the row again.
pub fn explain(record: &Record, rerun: &str) -> String {
    let mut lines: Vec<(&str, String)> =
        record.asked.iter().map(|asked| ("asked:", asked.clone())).collect();
    lines.extend(
        record
            .detail
            .lines()
            .zip(0..)
            .map(|(line, n)| (if n == 0 { "result:" } else { "" }, line.to_owned())),
    );
    let shown = record
        .fixes
        .iter()
        .filter(|_| !record.off_symptom && record.verdict != Verdict::Inconclusive);
    lines.extend(shown.map(|key| ("fix:", cite(key))));
    lines.push(("rerun:", rerun.to_owned()));
    lines.iter().map(|(label, text)| format!("    {label:<8}{}\n", one_line(text))).collect()
}

/// Writes the long text report.
pub struct Writer<'a> {
    /// The verdicts, and which of them are failures.
    pub run: &'a Judged,
    /// The colours.
    pub palette: Palette,
}

impl Writer<'_> {
    /// A row's verdict and id, with what was expected of it.
    pub fn line(&self, record: &Record) -> String {
        let verdict = self.palette.paint(record.verdict, &format!("{:<7}", record.verdict));
        let id = one_line(&record.id);
        match self.run.policy.expectations.get(&record.id) {
            Some(expected) if *expected == record.verdict => {
                format!("{verdict} {id} (as expected)")
            }
            Some(expected) => format!("{verdict} {id} (but {expected} was expected)"),
            None => format!("{verdict} {id}"),
        }
    }

    /// Rows that failed on one broken unit are listed together, above one explanation.
    fn failures(&self, rejected: &[&Record]) -> String {
        let explained = |record: &Record| explain(record, &self.run.rerun(record));
        let (of_units, others): (Vec<&Record>, Vec<&Record>) =
            rejected.iter().partition(|record| record.broken_unit);
        let mut text: String = others
            .iter()
            .map(|record| format!("{}\n{}", self.line(record), explained(record)))
            .collect();
        for rows in group(of_units.into_iter(), |record| &record.detail).values() {
            text.extend(rows.iter().map(|record| self.line(record) + "\n"));
            text.extend(rows.last().map(|record| explained(record)));
        }
        text
    }

    /// The whole report. What needs attention comes last, where a terminal still shows it.
    pub fn write(&self) -> String {
        let report = &self.run.report;
        let (rejected, others): (Vec<&Record>, Vec<&Record>) =
            report.cases.iter().partition(|record| self.run.policy.rejects(record));
        let listed = others.iter();
        let missing = group(
            report.cases.iter().filter(|record| record.verdict == Verdict::Unfixed),
            |record| record.fixes.join(", "),
        );
        let interrupted =
            report.incomplete.then(|| "INCOMPLETE: the run was interrupted".to_owned());
        let suites = group(report.cases.iter(), Record::suite);
        let titled = |title: &str, body: String| {
            if body.is_empty() { body } else { format!("{title}\n{body}") }
        };
        let sections: [String; 7] = [
            headline(&report.host) + "\n",
            listed
                .map(|record| format!("{}: {}\n", self.line(record), one_line(&record.detail)))
                .collect(),
            titled("Skipped:", skips(&report.cases)),
            titled(
                "Missing from this kernel:",
                missing
                    .iter()
                    .map(|(key, rows)| format!("  {:>4}  {}\n", rows.len(), cite(key)))
                    .collect(),
            ),
            self.failures(&rejected),
            report
                .notes
                .iter()
                .cloned()
                .chain(interrupted)
                .map(|note| one_line(&note) + "\n")
                .collect(),
            suites
                .iter()
                .map(|(suite, rows)| format!("{suite}: {}\n", tally(rows.iter().copied())))
                .collect(),
        ];
        sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
    }
}
