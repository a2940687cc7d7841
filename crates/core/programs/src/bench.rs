//! Runs programs on the live machine, and sorts what they show into the known and the new.

use crate::generate::{self, Theme};
use crate::model::{Judgement, judge, refused_fork};
use crate::probe::Probed;
use crate::result::Failure;
use crate::{Defect, Findings, Machine, Resources, Violation, c, can_run, shrink};
use anyhow::{Context, Result};
use harness::prelude::{inconclusive, reset_pebs_data_cfg};
use host::Host;
use os::trace::{self, Entry, Reproducer};
use player::{Ending, Stage, Transcript};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use steps::{Action, Program};

/// How long a program is shrunk for. A row's deadline must allow for it.
const SHRINKING: Duration = Duration::from_secs(15);

fn shows(judgement: &Judgement, defect: Defect) -> bool {
    judgement.violations.iter().any(|violation| violation.suspects.contains(&defect))
}

/// The live machine, set up for programs. A process can have one at a time.
pub struct Bench {
    host: &'static Host,
    stage: Stage,
    probed: Probed,
    /// The defects that have been looked for, each with whether this kernel has it.
    present: RefCell<BTreeMap<Defect, bool>>,
}

impl Bench {
    /// Sets it up. Call it in a row's own process.
    pub fn new(needed: Resources) -> Result<Self> {
        let host = host::current();
        let probed = trace::unheard(|| Probed::new(host, needed))?;
        Ok(Self {
            host,
            stage: Stage::new(&probed.machine.cpus)?,
            probed,
            present: RefCell::default(),
        })
    }

    /// The facts of the machine.
    pub fn machine(&self) -> &Machine {
        &self.probed.machine
    }

    /// Runs a program, and judges nothing.
    pub fn play(&self, program: &Program) -> Result<Transcript> {
        let resolve = |request| self.probed.resolve(self.host, request);
        let transcript =
            match self.probed.cgroup.as_ref().filter(|_| Resources::of(program).cgroups) {
                // A cgroup keeps its clock, so one that was used before would carry a defect of one
                // program over to the next.
                Some(parent) => {
                    let outer = parent.child("outer")?;
                    let inner = outer.child("inner")?;
                    let root = parent.path().parent().context("a cgroup has a parent")?;
                    self.stage.play(program, Some([outer.path(), inner.path(), root]), &resolve)?
                }
                None => self.stage.play(program, None, &resolve)?,
            };
        for step in program.steps() {
            if let Action::Offline { cpu } = step.action {
                let real_cpu = self.machine().cpus.get(usize::from(cpu));
                real_cpu.into_iter().for_each(|cpu| reset_pebs_data_cfg(*cpu));
            }
        }
        match (transcript.ending, transcript.steps.get(transcript.outcomes.len())) {
            (Ending::Denied(errno), Some(step)) if refused_fork(&transcript).is_none() => {
                Err(inconclusive(format!("the machine denied the step `{step}`: {errno}")))
            }
            (Ending::Stuck, Some(step)) if !self.machine().is_model => {
                // The row's deadline tells a hang from a starved machine.
                std::thread::sleep(Duration::from_secs(3600));
                Err(inconclusive(format!("the step `{step}` did not end")))
            }
            _ => Ok(transcript),
        }
    }

    /// Runs a program, and gives the values by which two kernels are compared.
    pub fn observe(&self, program: &Program) -> Result<Vec<crate::model::Observation>> {
        Ok(crate::model::observe(self.machine(), &self.play(program)?))
    }

    fn run(&self, program: &Program, keeps_held: bool) -> Result<(Transcript, Judgement)> {
        let transcript = self.play(program)?;
        let judgement = judge(self.machine(), &transcript, keeps_held);
        Ok((transcript, judgement))
    }

    /// The first run of a program that shows the defect, or else the last.
    fn look_for(
        &self,
        defect: Defect,
        program: &Program,
        keeps_held: bool,
    ) -> Result<(Transcript, Judgement)> {
        let mut run = self.run(program, keeps_held)?;
        // A preemption at the wrong moment hides some defects.
        for _ in 1..if self.machine().is_alone { 3 } else { 10 } {
            if !shows(&run.1, defect) {
                run = self.run(program, keeps_held)?;
            }
        }
        Ok(run)
    }

    /// Whether this kernel's version may have the defect, and its smallest program shows that it
    /// does. Where no such program can run, the version is all that there is to go by.
    fn is_present(&self, defect: Defect) -> bool {
        let look = || {
            let fix = catalogue::find(defect.key()).zip(self.host.version);
            let is_possible = fix.is_some_and(|(fix, version)| fix.may_be_missing_from(version));
            let is_shown = |program: Program| {
                self.look_for(defect, &program, false).is_ok_and(|(_, seen)| shows(&seen, defect))
            };
            let can_look = |program: &Program| {
                trace::unheard(|| can_run(self.host, program).is_ok())
                    && (self.machine().is_alone || !Resources::of(program).hardware)
            };
            is_possible
                && defect.can_be_on(self.host.cpu.vendor())
                && defect.smallest().filter(can_look).is_none_or(is_shown)
        };
        let known = self.present.borrow().get(&defect).copied();
        let is_present = known.unwrap_or_else(look);
        self.present.borrow_mut().insert(defect, is_present);
        is_present
    }

    fn culprit(&self, violation: &Violation) -> Option<Defect> {
        violation.suspects.iter().copied().find(|defect| self.is_present(*defect))
    }

    fn shrunk(&self, program: Program, mut violation: Violation) -> (Program, Violation) {
        let start = Instant::now();
        let program = shrink::shrink(program, |candidate| {
            if start.elapsed() > SHRINKING || harness::search::chosen().skips_shrinking {
                return false;
            }
            let violations = self.run(candidate, false).map(|(_, judgement)| judgement.violations);
            let is_same =
                |other: &Violation| other.rule == violation.rule && self.culprit(other).is_none();
            let found = violations.unwrap_or_default().into_iter().find(is_same);
            found.map(|found| violation = found).is_some()
        });
        (program, violation)
    }

    /// Shows a program under `--trace`, and hands it over under `--repro`.
    fn hand_over(
        &self,
        program: &Program,
        transcript: &Transcript,
        chosen: Option<&Violation>,
        is_broken: bool,
    ) {
        for (step, outcome) in transcript.steps.iter().zip(&transcript.outcomes) {
            trace::say(|| {
                format!(
                    "{step}{}  ({})",
                    transcript.describe(outcome),
                    outcome.after.since(outcome.before)
                )
            });
        }
        trace::note(|| {
            let chosen =
                chosen.ok_or_else(|| "has no value that a reproducer can look at".to_owned());
            let c = chosen.and_then(|violation| {
                c::of_violation(transcript, violation, is_broken, self.host, &self.machine().cpus)
            });
            Entry::Made(Reproducer { saved: program.to_file(), c })
        });
    }

    /// Runs the programs with these numbers, up to the first that shows something new.
    pub fn explore(&self, theme: &Theme, seeds: impl Iterator<Item = u64>) -> Result<Findings> {
        let mut findings = Findings::default();
        for seed in seeds {
            let program = generate::program(
                self.machine(),
                theme,
                self.host.lab.as_deref().unwrap_or(""),
                seed,
            );
            trace::say(|| format!("program {seed}: {program}"));
            let (mut transcript, Judgement { violations, checks, .. }) =
                self.run(&program, false)?;
            findings.programs += 1;
            findings.checks += checks;
            let mut culprits: Vec<Defect> =
                violations.iter().filter_map(|it| self.culprit(it)).collect();
            culprits.sort();
            culprits.dedup();
            for defect in culprits {
                *findings.known.entry(defect).or_default() += 1;
            }
            if let Some(violation) = violations.into_iter().find(|it| self.culprit(it).is_none()) {
                let (smallest, violation) = self.shrunk(program.clone(), violation);
                if smallest != program {
                    transcript = self.play(&smallest)?;
                }
                self.hand_over(&smallest, &transcript, Some(&violation), true);
                findings.failure = Some(Failure { program: smallest, violation, seed: Some(seed) });
                return Ok(findings);
            }
        }
        Ok(findings)
    }

    /// Runs one program as it is. If it is there to show a `defect`, no other is held against it
    /// that this kernel is known to have.
    pub fn replay(&self, program: &Program, defect: Option<Defect>) -> Result<Findings> {
        let (transcript, judgement) = match defect {
            Some(defect) => self.look_for(defect, program, trace::is_kept())?,
            None => self.run(program, trace::is_kept())?,
        };
        let mut findings =
            Findings { programs: 1, checks: judgement.checks, ..Findings::default() };
        let is_own = |violation: &&Violation| {
            defect.is_some_and(|it| violation.suspects.contains(&it) && violation.rule == it.rule())
        };
        let is_new = |violation: &&Violation| defect.is_none() || self.culprit(violation).is_none();
        let is_unrelated =
            |violation: &&Violation| defect.is_none_or(|it| !violation.suspects.contains(&it));
        let all = || judgement.violations.iter();
        let broken = all()
            .filter(is_unrelated)
            .find(is_new)
            .or(all().find(is_own))
            .or(all().find(|it| !is_unrelated(it)));
        let held = judgement.held.iter().rfind(|it| defect.is_none() || is_own(it));
        self.hand_over(program, &transcript, broken.or(held), broken.is_some());
        findings.failure = broken.map(|it| Failure {
            program: program.clone(),
            violation: it.clone(),
            seed: None,
        });
        Ok(findings)
    }
}
