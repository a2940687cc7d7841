//! The rows of one guest, over as many boots as they take.

use super::pass::Pass;
use super::splats::{Console, outside_rows};
use crate::{Guest, Lost, Setup};
use anyhow::{Context, Error, Result, ensure};
use indicatif::ProgressBar;
use lab_link::Condition;
use report::file::Output;
use report::{HostSummary, Lack, Plan, Record, Report};
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

/// What one guest gave.
#[derive(Debug)]
pub struct Run {
    /// The guest.
    pub setup: Setup,
    /// What it was asked.
    pub plan: Plan,
    /// The verdicts, as far as they got.
    pub report: Report,
    /// The filters that match no row on this machine.
    pub unmatched: Vec<String>,
    /// The modules that the machine needs and that the guest could not get, each with the reason.
    pub missing_modules: BTreeMap<String, String>,
    /// The console of every boot.
    pub console: String,
    /// The time on the host's clock.
    pub took: Duration,
    /// Why the lab could not finish.
    pub error: Option<Error>,
    /// If they were asked for: by id, the reproducer of each row that ran, or why it has none.
    pub reproducers: BTreeMap<String, Result<os::trace::Reproducer, String>>,
    /// What the file of [`Plan::observe`] held after each row.
    pub observed: Vec<String>,
    /// The lab's own verdicts, which follow those of the rows.
    own: Vec<Record>,
}

/// How one boot ended.
#[derive(PartialEq)]
enum Ending {
    /// Every row has its verdict.
    Done,
    /// A row took the kernel down, and the rest need a new one.
    Reboot,
    /// The kernel went down by itself and would again, or the whole run is to stop.
    GiveUp,
}

/// Sees a guest's latest verdict, and says whether the whole run is to stop.
pub(super) type Halt<'a> = &'a dyn Fn(Option<&Record>) -> bool;

impl Run {
    /// A run that has not started.
    pub fn new(setup: Setup, plan: Plan) -> Self {
        // The guest replaces this, unless it is lost before it can describe itself.
        let host =
            HostSummary { machine: Some(setup.machine.name.clone()), ..HostSummary::default() };
        let mut report = Report { incomplete: true, ..Report::new(host) };
        report.lab.guest_kernel =
            setup.inner_kernel.as_ref().and_then(|kernel| kernel.package.clone());
        report.lab.conditions =
            Some(Condition::join(&setup.options.conditions)).filter(|names| !names.is_empty());
        report.lab.fault = setup.options.fault.map(|fault| fault.name().into());
        report.lab.shard = plan.shard.map(|shard| shard.to_string());
        report.lab.role = setup.kernel.is_baseline.then_some(report::Role::Baseline);
        report.selection = Some(plan.selection());
        let facts = [
            ("machine", Some(setup.machine.name.clone())),
            ("kernel_package", setup.kernel.package.clone()),
            ("kernel_sha256", Some(setup.kernel.sha256.clone())),
            ("qemu", Some(setup.qemu.version.clone())),
            ("clock", Some(setup.clock.name().into())),
            ("seed", setup.seed().map(|seed| seed.to_string())),
        ];
        report.lab.others =
            facts.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        Self {
            setup,
            plan,
            report,
            unmatched: vec![],
            missing_modules: BTreeMap::new(),
            console: String::new(),
            took: Duration::ZERO,
            error: None,
            reproducers: BTreeMap::new(),
            observed: vec![],
            own: vec![],
        }
    }

    /// Takes in what another guest of the same setup gave for other rows.
    pub(super) fn absorb(&mut self, other: Self) {
        let cases = &mut self.report.cases;
        cases.extend(other.report.cases);
        cases.sort_by_cached_key(|record| (record.suite() == Record::LAB, record.id.clone()));
        cases.dedup_by(|a, b| a.id == b.id);
        self.report.notes.extend(other.report.notes);
        self.report.incomplete |= other.report.incomplete;
        self.console += &other.console;
        self.observed.extend(other.observed);
        self.took = self.took.max(other.took);
        self.error = self.error.take().or(other.error);
    }

    /// Runs the rows that are left in a guest that has just been started.
    fn continue_in(&mut self, guest: &mut Guest, bar: &ProgressBar, halt: Halt) -> Result<Ending> {
        bar.set_message("booting");
        let booted = guest.boot();
        let mut console = Console::default();
        let boot_failures = console.at_boot(&guest.console());
        let has_splat = !boot_failures.is_empty();
        self.own.extend(boot_failures);
        match booted {
            Ok(boot) => self.missing_modules.extend(boot.missing_modules),
            Err(Lost::Kernel(_)) if has_splat => return Ok(Ending::GiveUp),
            Err(lost) => return Err(lost.while_booting()),
        }

        let earlier = self.report.cases.len();
        let plan = Plan {
            resume_after: self.report.cases.last().map(|done| done.id.clone()),
            ..self.plan.clone()
        };
        let (pass, ending) = Pass::run(guest, &plan, |pass| {
            bar.set_length((earlier + pass.planned) as u64);
            bar.set_position((earlier + pass.done.len()) as u64);
            if let Some(running) = &pass.running {
                bar.set_message(running.row.id.clone());
            }
            for line in pass.printed.drain(..) {
                bar.suspend(|| report::note!("{line}"));
            }
            halt(pass.done.last().map(|done| &done.record))
        });
        if let Some(host) = pass.host {
            (self.report.host, self.unmatched) = (host, pass.unmatched);
        }
        self.report.notes.extend(pass.notes);
        for done in pass.done {
            self.reproducers
                .extend(done.reproducer.map(|program| (done.record.id.clone(), program)));
            self.observed.extend(Some(done.observed).filter(|text| !text.is_empty()));
            self.report.cases.push(done.record);
        }

        let splat = console.unclaimed(&guest.console(), &self.report.cases[earlier..]);
        match (ending, pass.running) {
            (Ok(exit), _) if exit.status != 0 && halt(None) => Ok(Ending::GiveUp),
            (Ok(exit), _) => {
                let said = exit.stderr + &self.report.notes.join("\n");
                ensure!(
                    exit.status == 0,
                    "the runner in the guest ended with status {}\n{said}",
                    exit.status
                );
                self.own.extend(splat.as_ref().map(outside_rows));
                Ok(Ending::Done)
            }
            (Err(Lost::Kernel(loss)), Some(row)) => {
                self.report.cases.push(row.lost(&loss, splat));
                Ok(if halt(self.report.cases.last()) { Ending::GiveUp } else { Ending::Reboot })
            }
            (Err(Lost::Kernel(_)), None) if splat.is_some() => {
                self.own.extend(splat.as_ref().map(outside_rows));
                Ok(Ending::GiveUp)
            }
            (Err(lost), _) => Err(lost.into()),
        }
    }

    fn boot_until_done(&mut self, bar: &ProgressBar, halt: Halt) -> Result<()> {
        let mut ending = Ending::Reboot;
        while ending == Ending::Reboot {
            let mut guest = Guest::start(&self.setup)?;
            self.report.lab.others.insert(
                "start".into(),
                if guest.is_restored() { "snapshot" } else { "boot" }.into(),
            );
            let result = self.continue_in(&mut guest, bar, halt);
            self.console += &guest.console();
            ending = result?;
        }
        if ending == Ending::Done {
            self.report.incomplete = false;
            // A module that came with the kernel and did not load is the kernel's failure.
            let has_driver = |name: &str| {
                self.setup.kernel.module(name).is_some() || !self.missing_modules.contains_key(name)
            };
            self.own.extend(self.setup.missing_pmus_given(&self.report.host.pmus, has_driver));
            let cannot_sample =
                self.report.cases.iter().any(|record| record.lacks == Some(Lack::Interrupt));
            if cannot_sample && !self.setup.options.conditions.contains(&Condition::NoInterrupt) {
                let detail =
                    "the machine's PMU has an interrupt, but the kernel does not let it sample";
                self.own.push(Record::of_the_lab("interrupt", detail));
            }
        }
        Ok(())
    }

    pub(super) fn execute(&mut self, bar: &ProgressBar, halt: Halt) {
        let start = Instant::now();
        self.error = self.boot_until_done(bar, halt).err();
        self.took = start.elapsed();
        // Each boot repeats the splats of booting.
        self.own.sort_by(|a, b| a.id.cmp(&b.id));
        self.own.dedup_by(|a, b| a.id == b.id);
        self.report.cases.append(&mut self.own);
        for (name, reason) in &self.missing_modules {
            self.report.lab.others.insert(format!("missing_module.{name}"), reason.clone());
        }
    }

    /// Writes its report and its console log into a folder.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let mut files = vec![("log", self.console.clone())];
        if !self.report.host.release.is_empty() || !self.report.cases.is_empty() {
            files.insert(0, ("json", self.report.to_json()));
        }
        // The jobs of a CI system may put their files into one folder.
        let shard = self
            .plan
            .shard
            .map(|shard| format!("-shard-{shard}").replace('/', "-of-"))
            .unwrap_or_default();
        for (extension, contents) in files {
            let path = folder.join(format!("{}{shard}.{extension}", self.setup.name()));
            let written =
                Output::create(&path).and_then(|output| output.write(contents.as_bytes()));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}
