//! What a runner is asked to do, and what it says as it goes.

use crate::behaviour::Subject;
use crate::{HostSummary, Record, Shard};
use os::kernel_log::Symptom;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Which programs are generated. By default they are the same every time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Search {
    /// The seed that all the others are made from.
    pub seed: Option<u64>,
    /// How many programs the themes have together.
    pub programs: Option<u64>,
    /// The one point at which each sweep is tried.
    pub point: Option<u64>,
    /// Only the verdict is wanted of a program that breaks a rule.
    pub skips_shrinking: bool,
}

impl Search {
    /// A run keeps a record for each hundred programs.
    pub const MOST_PROGRAMS: u64 = 10_000_000;

    /// The one that a user's options ask for.
    pub fn new(seed: Option<u64>, programs: Option<u64>, point: Option<u64>) -> Self {
        Self { seed, programs, point, skips_shrinking: false }
    }

    /// Whether it goes beyond the default programs.
    pub fn goes_further(&self) -> bool {
        self.seed.or(self.programs).is_some()
    }

    /// The options that ask for it.
    pub fn options(&self) -> Vec<String> {
        let all = [("seed", self.seed), ("programs", self.programs), ("point", self.point)];
        all.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?))).collect()
    }
}

/// Which rows to run, and how.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The rows that one of these matches. None selects every row.
    pub filters: Vec<String>,
    /// The rows that one of these matches are left out.
    pub skip: Vec<String>,
    /// Only the rows that test one of these fixes, if there are any.
    pub fixes: Vec<String>,
    /// Only this job's part of the rows.
    pub shard: Option<Shard>,
    /// Only every Nth row from the Ith, as `(I, N)`. So several guests share a machine's rows.
    pub part: Option<(usize, usize)>,
    /// Only the ids that are the lines of this file, in its order.
    pub listed_in: Option<PathBuf>,
    /// Only the ids after this one, in which an earlier guest was lost.
    pub resume_after: Option<String>,
    /// How many times each row runs, if more than once.
    pub repeat: Option<u32>,
    /// Rows may take a minute or more.
    pub slow: bool,
    /// Which programs are generated.
    pub search: Search,
    /// Rows print their steps.
    pub trace: bool,
    /// Each row that runs is also put as a C program, if it can be.
    pub reproducers: bool,
    /// No row runs. The facts of the kernel's behaviour are sent instead.
    pub behaviour: bool,
    /// A file whose text is sent after each row.
    pub observe: Option<PathBuf>,
}

impl Plan {
    /// The words of a command line that choose its rows, in an order that does not depend on the
    /// user's.
    pub fn selection(&self) -> String {
        let mut words = self.filters.clone();
        words.extend(self.skip.iter().map(|filter| format!("--skip={filter}")));
        words.extend(self.fixes.iter().map(|key| format!("--fix={key}")));
        words.extend(self.search.options());
        words.sort();
        words.join(" ")
    }
}

/// For each id, whether `filter` matches it: as a suite's name, as a whole id, or else as a part.
pub fn matching(filter: &str, ids: &[&str]) -> Vec<bool> {
    let is_named = |id: &&str| *id == filter || crate::Record::suite_of(id) == filter;
    if ids.iter().any(is_named) {
        ids.iter().map(is_named).collect()
    } else {
        ids.iter().map(|id| id.contains(filter)).collect()
    }
}

/// For each id, whether one of `filters` matches it. No filter at all selects everything.
pub fn selected(filters: &[String], ids: &[&str]) -> Vec<bool> {
    let mut chosen = vec![filters.is_empty(); ids.len()];
    for filter in filters {
        for (is_chosen, matches) in chosen.iter_mut().zip(matching(filter, ids)) {
            *is_chosen |= matches;
        }
    }
    chosen
}

/// The rows that a runner has, as far as they are known without a machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RowNames {
    /// The ids that are the same on every machine.
    pub ids: Vec<String>,
    /// How the ids begin of the tables that have rows for each counter or PMU.
    pub open_tables: Vec<String>,
}

impl RowNames {
    /// Whether `filter` matches a row here, or might on a machine with other counters.
    pub fn may_match(&self, filter: &str) -> bool {
        // The filter may begin anywhere in the table's part of an id, and go on into the row's.
        let overlaps = |table: &String| {
            let tails = (0..table.len() - 1).filter_map(|start| table.get(start..));
            table.contains(filter)
                || tails.filter(|tail| *tail != "::").any(|tail| filter.starts_with(tail))
        };
        self.ids.iter().any(|id| id.contains(filter)) || self.open_tables.iter().any(overlaps)
    }

    /// Whether some machine might have exactly this id.
    pub fn may_have(&self, id: &str) -> bool {
        // A row for a further kind of core has the name of its PMU after an id that is known.
        let is_it = |known: &String| {
            id.strip_prefix(known).is_some_and(|rest| {
                rest.is_empty() || rest.starts_with("_on_") || rest.starts_with("::on_")
            })
        };
        self.ids.iter().any(is_it) || self.open_tables.iter().any(|table| id.starts_with(table))
    }
}

/// A step of a run in a lab guest. Each is sent at once, so that a crash loses no verdict.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Progress {
    /// The run begins.
    Begin {
        /// On this machine.
        host: HostSummary,
        /// With this many rows.
        rows: usize,
        /// These filters match no row here.
        unmatched: Vec<String>,
    },
    /// A row's body is about to run.
    Start {
        /// The record that stands if the machine dies now.
        row: Record,
        /// Those that stand instead if it dies with one of the row's declared symptoms.
        if_lost: Vec<(Symptom, Record)>,
        /// How long the runner will wait for it.
        deadline: std::time::Duration,
    },
    /// It is about to run once more, which shows that the machine lives.
    Again,
    /// The reproducer of the row that has just run, or why it has none.
    Reproducer(Result<os::trace::Reproducer, String>),
    /// What [`Plan::observe`] held once that row had run.
    Observed(String),
    /// A row is done.
    Done(Record),
    /// Facts about one subject, each as its aspect, its kind and its value.
    Facts(Subject, Vec<[String; 3]>),
    /// The register writes from now on are for this subject, or for none.
    Programming(Option<Subject>),
    /// A note for the report.
    Note(String),
}

impl Progress {
    /// Begins the JSON of each step, which sets it apart from what rows print.
    pub const MARK: char = '\u{1d}';
}
