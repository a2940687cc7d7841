//! Reports side by side.

use report::{Change, Evidence, Judged, Presence, Report, Step, diff};
use std::collections::{BTreeMap, BTreeSet};

/// One report, ready to be set beside others.
pub struct Column<'a> {
    pub(super) run: &'a Judged,
    pub(super) name: &'a str,
    pub(super) report: &'a Report,
    pub(super) fixes: BTreeMap<&'a str, Evidence<'a>>,
    /// By id, the steps from the report before it. The first of a machine comes after itself.
    pub(super) steps: BTreeMap<&'a str, Step<'a>>,
}

/// What tells a report's machine from others. Each shard counts as one, since it has rows of its
/// own.
pub fn machine_of(report: &Report) -> String {
    let host = &report.host;
    let real =
        || format!("{} ({})", host.cpu.as_ref().unwrap_or(&host.vendor), host.platform.name());
    let shard =
        report.lab.shard.as_ref().map(|shard| format!(", shard {shard}")).unwrap_or_default();
    // A guest that died while booting has not described itself.
    host.machine.as_ref().or(report.lab.others.get("machine")).cloned().unwrap_or_else(real)
        + &shard
}

impl<'a> Column<'a> {
    pub(super) fn after(before: &'a Report, run: &'a Judged) -> Self {
        let mut steps = BTreeMap::new();
        for mut step in diff(&before.cases, &run.report.cases) {
            let is_excused = match step.after {
                Some(record) => run.policy.expectations.get(step.id) == Some(&record.verdict),
                // The run did not get that far, which says nothing against the row.
                None => run.report.incomplete,
            };
            if step.change == Change::Regressed && is_excused {
                step.change = Change::Lapsed;
            }
            steps.insert(step.id, step);
        }
        Self {
            run,
            name: &run.name,
            report: &run.report,
            fixes: Evidence::gather(&run.report.cases),
            steps,
        }
    }

    pub(super) fn machine(&self) -> String {
        machine_of(self.report)
    }

    pub(super) fn presence(&self, key: &str) -> Presence {
        self.fixes.get(key).map_or(Presence::Untestable, Evidence::presence)
    }

    pub(super) fn regressions(&self) -> usize {
        self.steps.values().filter(|step| step.change == Change::Regressed).count()
    }

    /// The fixes whose presence differs: each key, with what it was and what it is.
    pub(super) fn fix_changes_from(&self, before: &Self) -> Vec<(&'a str, Presence, Presence)> {
        let keys: BTreeSet<&str> = before.fixes.keys().chain(self.fixes.keys()).copied().collect();
        let presences = keys.into_iter().map(|key| (key, before.presence(key), self.presence(key)));
        presences.filter(|(_, was, is)| was != is).collect()
    }

    /// Reasons for which rows may differ though the kernel is not to blame.
    pub(super) fn caveats_after(&self, before: &Self) -> Vec<String> {
        let (was, is) = (&before.report.lab, &self.report.lab);
        let differences = [
            (before.machine() != self.machine(), "are from different machines"),
            (was.conditions != is.conditions, "differ in the lab's conditions"),
            (was.fault != is.fault, "differ in the lab's fault"),
        ];
        let found = differences.into_iter().filter(|(differs, _)| *differs);
        found.map(|(_, how)| format!("{} and {} {how}", before.name, self.name)).collect()
    }
}
