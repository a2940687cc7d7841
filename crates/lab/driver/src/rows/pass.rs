//! One start of the runner in a guest, and what it says.

use super::{programming, registers};
use crate::guest::ROWS_PROGRAM;
use crate::{Guest, Lost};
use lab_link::{Exit, Job, WRITE_MARK, Write};
use os::kernel_log::Symptom;
use report::behaviour::{Fact, Subject};
use report::{HostSummary, Plan, Progress, Record};
use std::cell::RefCell;
use std::time::{Duration, Instant};

/// A row that has started and not ended.
#[derive(Debug)]
pub struct Running {
    /// The record that stands if the guest is lost now.
    pub row: Record,
    /// Its declared symptoms, each with the record that stands if the guest is lost with it.
    pub declared: Vec<(Symptom, Record)>,
}

/// A row that has its verdict.
#[derive(Debug)]
pub struct Done {
    #[allow(missing_docs)]
    pub record: Record,
    /// What the file of [`Plan::observe`] held afterwards.
    pub observed: String,
    /// If reproducers were asked for: its own, or why it has none.
    pub reproducer: Option<Result<os::trace::Reproducer, String>>,
}

/// All that the runner has said so far.
#[derive(Debug, Default)]
pub struct Pass {
    /// The machine, once the runner has looked at it.
    pub host: Option<HostSummary>,
    /// How many rows it is going to run.
    pub planned: usize,
    /// The filters that match no row on this machine.
    pub unmatched: Vec<String>,
    #[allow(missing_docs)]
    pub done: Vec<Done>,
    #[allow(missing_docs)]
    pub running: Option<Running>,
    /// How long that row may take, by the guest's clock.
    deadline: Duration,
    /// Notes for the report.
    pub notes: Vec<String>,
    /// What rows have printed, and their register writes, each line under its row's id.
    pub printed: Vec<String>,
    /// When the guest last said anything.
    pub last_heard: Option<Instant>,
    /// The facts of the kernel's behaviour, if they were asked for.
    pub facts: Vec<Fact>,
    /// The subject whose register writes are coming, with those that have.
    programming: Option<(Subject, Vec<Write>)>,
    observed: String,
    reproducer: Option<Result<os::trace::Reproducer, String>>,
    /// How many register writes of the running row have been traced.
    writes: usize,
}

impl Pass {
    /// Runs `plan`. `watch` sees each step, and is asked often whether to stop the runner.
    pub fn run(
        guest: &mut Guest,
        plan: &Plan,
        mut watch: impl FnMut(&mut Self) -> bool,
    ) -> (Self, Result<Exit, Lost>) {
        let plan = serde_json::to_string(plan).expect("a plan has only string keys");
        let job = Job { program: ROWS_PROGRAM.into(), arguments: vec![plan], ..Job::default() };
        let pass = RefCell::new(Self::default());
        let (patience, is_patient) = (guest.patience.clone(), !guest.has_own_timeout());
        let take = |line: &str| {
            let mut pass = pass.borrow_mut();
            pass.take(line);
            if is_patient {
                // On a busy host, a guest's clock is slow.
                patience.set(2 * pass.deadline);
            }
        };
        let ending = guest.run(job, take, || watch(&mut pass.borrow_mut()));
        let mut pass = pass.into_inner();
        watch(&mut pass);
        (pass, ending)
    }

    fn take(&mut self, line: &str) {
        self.last_heard = Some(Instant::now());
        // A row may have printed half a line before a step.
        let (text, step) = line.split_once(Progress::MARK).unwrap_or((line, ""));
        match serde_json::from_str(step) {
            Ok(step) => {
                self.take_text(text);
                self.take_step(step);
            }
            Err(_) => self.take_text(line),
        }
    }

    fn take_step(&mut self, step: Progress) {
        match step {
            Progress::Begin { host, rows, unmatched } => {
                (self.host, self.planned, self.unmatched) = (Some(host), rows, unmatched);
            }
            Progress::Start { row, if_lost, deadline } => {
                self.running = Some(Running { row, declared: if_lost });
                (self.deadline, self.writes) = (deadline, 0);
            }
            Progress::Again => {}
            Progress::Observed(text) => self.observed = text,
            Progress::Reproducer(program) => self.reproducer = Some(program),
            Progress::Done(record) => {
                (self.running, self.deadline) = (None, Duration::ZERO);
                let (observed, reproducer) =
                    (std::mem::take(&mut self.observed), self.reproducer.take());
                self.done.push(Done { record, observed, reproducer });
            }
            Progress::Facts(subject, facts) => {
                let fact = |[aspect, kind, value]: [String; 3]| Fact {
                    subject: subject.clone(),
                    aspect,
                    kind,
                    value,
                };
                self.facts.extend(facts.into_iter().map(fact));
            }
            Progress::Programming(next) => {
                let ended = std::mem::replace(
                    &mut self.programming,
                    next.map(|subject| (subject, Vec::new())),
                );
                self.facts.extend(
                    ended.iter().flat_map(|(subject, writes)| programming::facts(subject, writes)),
                );
            }
            Progress::Note(note) => self.notes.push(note),
        }
    }

    fn take_text(&mut self, line: &str) {
        const MOST_WRITES: usize = 200;
        if let Some((_, writes)) = &mut self.programming {
            writes.extend(Write::parse(line));
        }
        let (Some(running), false) = (&self.running, line.is_empty()) else {
            if !line.is_empty() && !line.starts_with(WRITE_MARK) {
                self.notes.push(format!("the guest also said: {line}"));
            }
            return;
        };
        let mut text = line.trim_start().to_owned();
        if let Some(write) = Write::parse(line) {
            self.writes += 1;
            text = match self.writes {
                ..=MOST_WRITES => format!("    {}", registers::describe(write)),
                writes if writes == MOST_WRITES + 1 => "    (later writes are not shown)".into(),
                _ => return,
            };
        }
        self.printed.push(format!("{}: {}", running.row.id, report::text::one_line(&text)));
    }
}
