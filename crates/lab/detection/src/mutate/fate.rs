//! What became of each mutant, the file that keeps that between runs, and the summary.

use crate::port::rank;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

/// How a trial ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    /// This row failed.
    Failed(String),
    /// This row never ended, on a kernel that still answered.
    Overdue(String),
    /// The kernel gave a warning during this row, which fails it.
    Warned(String),
    /// Every row held, but the kernel's behaviour differs from the sound one's, as this says.
    Changed(String),
    /// The kernel oopsed, panicked or hung. Any workload might have shown that, so it counts on
    /// neither side.
    Crashed,
    /// Every row that reaches the mutant held.
    Survived,
}

impl Fate {
    /// The row that noticed the mutant.
    pub fn killer(&self) -> Option<&str> {
        match self {
            Self::Failed(row) | Self::Overdue(row) | Self::Warned(row) => Some(row),
            Self::Changed(_) | Self::Crashed | Self::Survived => None,
        }
    }

    /// Whether a row or the comparison noticed it.
    pub fn is_killed(&self) -> bool {
        !matches!(self, Self::Crashed | Self::Survived)
    }
}

/// One mutant's result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// The word `probes.mutant=` with this number switches it on.
    pub number: usize,
    pub file: String,
    pub line: usize,
    pub function: String,
    pub change: String,
    pub fate: Fate,
    /// No ordinary row noticed it, but a generated program did.
    #[serde(default)]
    pub took_a_program: bool,
    /// It survived the rows, and its behaviour was then compared.
    #[serde(default)]
    pub was_compared: bool,
    /// The checksum of the runner that it was tried with.
    pub runner: String,
}

/// A file with one outcome on each line, which is added to as they come.
pub struct Ledger {
    file: File,
    pub outcomes: Vec<Outcome>,
}

impl Ledger {
    pub fn open(path: &Path) -> Result<Self> {
        let earlier = fs::read_to_string(path).unwrap_or_default();
        // A run that was killed may have left half a line.
        let outcomes = earlier.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let file = File::options()
            .create(true)
            .append(true)
            .open(path)
            .with_context(|| path.display().to_string())?;
        Ok(Self { file, outcomes })
    }

    pub fn add(&mut self, outcome: Outcome) -> Result<()> {
        write!(self.file, "\n{}", serde_json::to_string(&outcome)?)?;
        self.outcomes.push(outcome);
        Ok(())
    }
}

fn tally(name: &str, outcomes: &[&Outcome]) -> String {
    let count = |is_counted: fn(&Fate) -> bool| {
        outcomes.iter().filter(|outcome| is_counted(&outcome.fate)).count()
    };
    let (killed, survived) = (count(Fate::is_killed), count(|fate| *fate == Fate::Survived));
    let share = match killed + survived {
        0 => "-".into(),
        judged => format!("{:.1}%", 100.0 * killed as f64 / judged as f64),
    };
    format!(
        "{name:34} {killed:>6} {survived:>8} {:>7} {share:>7}\n",
        count(|fate| *fate == Fate::Crashed)
    )
}

/// The survivors by file and line, and then the figures for each file.
pub fn summary(outcomes: &[Outcome]) -> String {
    let mut all: Vec<&Outcome> = outcomes.iter().collect();
    all.sort_by_key(|outcome| (rank(&outcome.file), &outcome.file, outcome.line));
    let mut text = String::new();
    for Outcome { number, file, line, function, change, .. } in
        all.iter().filter(|outcome| outcome.fate == Fate::Survived)
    {
        text += &format!("{file}:{line}: in {function}, {change} (mutant {number})\n");
    }
    text += &format!(
        "\n{:34} {:>6} {:>8} {:>7} {:>7}\n",
        "File", "Killed", "Survived", "Crashed", "Share"
    );
    text.extend(all.chunk_by(|a, b| a.file == b.file).map(|own| tally(&own[0].file, own)));
    text += &tally("All", &all);
    let count = |is_counted: fn(&Fate) -> bool| {
        all.iter().filter(|outcome| is_counted(&outcome.fate)).count()
    };
    let killers = BTreeSet::from_iter(all.iter().filter_map(|outcome| outcome.fate.killer()));
    let (warned, overdue) = (
        count(|fate| matches!(fate, Fate::Warned(_))),
        count(|fate| matches!(fate, Fate::Overdue(_))),
    );
    if all.iter().any(|outcome| outcome.was_compared) {
        let changed = count(|fate| matches!(fate, Fate::Changed(_)));
        text += &format!("\n{changed} mutants were killed by the comparison alone.");
    }
    text + &format!(
        "\n{} rows killed; {warned} kills were warnings of the kernel's, and {overdue} rows that \
         never ended.\n{} mutants were killed by programs alone.\n",
        killers.len(),
        all.iter()
            .filter(|outcome| outcome.took_a_program && outcome.fate.killer().is_some())
            .count()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(fate: Fate) -> Outcome {
        let (file, function, change) = ("a.c".into(), "f".into(), "`g();` is dropped".into());
        Outcome {
            number: 4,
            file,
            line: 9,
            function,
            change,
            fate,
            took_a_program: false,
            was_compared: false,
            runner: String::new(),
        }
    }

    #[test]
    fn a_crash_counts_on_neither_side() {
        let killed = Fate::Failed("s::row".into());
        let text = summary(
            &[killed.clone(), killed, Fate::Warned("s::w".into()), Fate::Survived, Fate::Crashed]
                .map(outcome),
        );
        assert!(text.starts_with("a.c:9: in f, `g();` is dropped (mutant 4)\n"), "{text}");
        let total = text.lines().find(|line| line.starts_with("All")).unwrap();
        assert_eq!(Vec::from_iter(total.split_whitespace()), ["All", "3", "1", "1", "75.0%"]);
    }

    #[test]
    fn a_ledger_that_was_cut_short_loses_only_its_last_line() {
        let file = tempfile::NamedTempFile::new().unwrap();
        Ledger::open(file.path()).unwrap().add(outcome(Fate::Crashed)).unwrap();
        write!(Ledger::open(file.path()).unwrap().file, "\n{{\"number\":").unwrap();
        Ledger::open(file.path()).unwrap().add(outcome(Fate::Survived)).unwrap();
        let fates: Vec<Fate> = Ledger::open(file.path())
            .unwrap()
            .outcomes
            .into_iter()
            .map(|outcome| outcome.fate)
            .collect();
        assert_eq!(fates, [Fate::Crashed, Fate::Survived]);
    }
}
