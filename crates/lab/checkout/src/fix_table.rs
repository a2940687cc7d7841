//! Where each fix's rows are red and where green: `fixtures/proofs.toml`, and the manual's table of
//! it.

use crate::workspace::workspace;
use anyhow::Result;
use catalogue::{Fix, Kind};
use lab::{Arch, numbers};
use report::Presence;
use report::file::Output;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

const FILE: &str = "fixtures/proofs.toml";

/// The kernels, such as `x86_64 7.3.8`, on which one fix's rows could run.
#[derive(Clone, Debug, Default, Deserialize)]
struct Proof {
    red: BTreeSet<String>,
    green: BTreeSet<String>,
}

impl Proof {
    fn is_proven(&self) -> bool {
        !self.red.is_empty() && !self.green.is_empty()
    }

    fn result(&self) -> &'static str {
        match (self.red.is_empty(), self.green.is_empty()) {
            (false, false) => "proven",
            (true, false) => "never red",
            (false, true) => "never green",
            (true, true) => "no row ran",
        }
    }
}

/// A defect of common code is alike on every architecture, so one of them is shown: the first on
/// which the entry is proven, or else has run.
fn one_architecture(proof: &Proof) -> Proof {
    let of = |arch: &Arch| {
        let own = |kernels: &BTreeSet<String>| {
            kernels.iter().filter(|kernel| kernel.starts_with(arch.name())).cloned().collect()
        };
        Proof { red: own(&proof.red), green: own(&proof.green) }
    };
    let is_typical = |own: &Proof| own.result() == proof.result();
    Arch::ALL.iter().map(of).find(is_typical).unwrap_or_else(|| proof.clone())
}

/// What has been measured, by the keys of the fixes.
#[derive(Debug, Default, Deserialize)]
pub struct Table(BTreeMap<String, Proof>);

/// Kernels by architecture, in the lab's order, and then by version.
fn in_order<'a>(kernels: impl IntoIterator<Item = &'a String>) -> Vec<&'a str> {
    let mut kernels: Vec<&str> = kernels.into_iter().map(String::as_str).collect();
    kernels.sort_by_key(|kernel| {
        let (arch, version) = kernel.split_once(' ').unwrap_or_default();
        (Arch::ALL.iter().position(|known| known.name() == arch), numbers(version))
    });
    kernels
}

/// Such as `x86_64 5.10.223 to 6.12.117`, for each stretch of `kernels` that none of `others`
/// breaks.
fn ranges(kernels: &BTreeSet<String>, others: &BTreeSet<String>) -> String {
    let all = in_order(kernels.iter().chain(others));
    let is_alike = |a: &&str, b: &&str| {
        a.split(' ').next() == b.split(' ').next() && kernels.contains(*a) == kernels.contains(*b)
    };
    let (mut ranges, mut last_arch) = (Vec::new(), "");
    for stretch in all.chunk_by(is_alike).filter(|stretch| kernels.contains(stretch[0])) {
        let (arch, first) = stretch[0].split_once(' ').unwrap_or_default();
        let mut range = if arch == last_arch { first } else { stretch[0] }.to_owned();
        if let [_, .., last] = stretch {
            range += &format!(" to {}", last.rsplit(' ').next().unwrap_or_default());
        }
        ranges.push(range);
        last_arch = arch;
    }
    ranges.join(", ")
}

impl Table {
    /// Reads the stored measurements.
    pub fn load() -> Result<Self> {
        Ok(toml::from_str(&report::file::read(&workspace().join(FILE))?)?)
    }

    /// Replaces them.
    pub fn store(&self) -> Result<()> {
        let mut text = "# On which stock kernels the rows of each fix are red and green. `cargo \
                        xtask prove --write` writes this file.\n"
            .to_owned();
        for (key, Proof { red, green }) in &self.0 {
            // A JSON array of strings is a TOML one too.
            let [red, green] = [red, green].map(|kernels| serde_json::json!(in_order(kernels)));
            text += &format!("\n[{key}]\nred = {red}\ngreen = {green}\n");
        }
        Ok(Output::create(&workspace().join(FILE))?.write(text.as_bytes())?)
    }

    /// Notes what some machines showed of a fix on a kernel. One that saw it missing outweighs
    /// those that did not.
    pub fn note(&mut self, key: &str, kernel: &str, presence: Presence) {
        let proof = self.0.entry(key.into()).or_default();
        if presence == Presence::Missing {
            proof.green.remove(kernel);
            proof.red.insert(kernel.into());
        } else if presence != Presence::Untestable && !proof.red.contains(kernel) {
            proof.green.insert(kernel.into());
        }
    }

    /// Notes all that `other` has.
    pub fn add(&mut self, other: &Self) {
        for (key, proof) in &other.0 {
            // An entry that no row could test still counts among those that were tried.
            self.0.entry(key.clone()).or_default();
            proof.red.iter().for_each(|kernel| self.note(key, kernel, Presence::Missing));
            proof.green.iter().for_each(|kernel| self.note(key, kernel, Presence::Present));
        }
    }

    /// The entries of the catalogue that are red on one kernel and green on another.
    pub fn proven(&self) -> impl Iterator<Item = &'static Fix> {
        catalogue::all().iter().filter(|fix| self.0.get(&fix.key).is_some_and(Proof::is_proven))
    }

    /// How many of those are upstream fixes whose commits are known.
    pub fn upstream_fixes(&self) -> usize {
        self.proven().filter(|fix| fix.kind != Kind::Feature && fix.commit.is_some()).count()
    }

    /// A Markdown table with a line for each entry that was measured, and a sentence that sums it
    /// up.
    pub fn render(&self) -> String {
        let mut text =
            "| Subject | Red | Green | Result | Key |\n|---|---|---|---|---|\n".to_owned();
        for (fix, proof) in
            catalogue::all().iter().filter_map(|fix| Some((fix, self.0.get(&fix.key)?)))
        {
            let Proof { red, green } = &one_architecture(proof);
            let (red, green) = (ranges(red, green), ranges(green, red));
            let kind = if fix.kind == Kind::Feature { " (feature)" } else { "" };
            let (subject, result, key) = (&fix.subject, proof.result(), &fix.key);
            text += &format!("| {subject}{kind} | {red} | {green} | {result} | `{key}` |\n");
        }
        let (proven, upstream) = (self.proven().count(), self.upstream_fixes());
        let features = self.proven().filter(|fix| fix.kind == Kind::Feature).count();
        let findings = self.proven().filter(|fix| fix.finding.is_some()).count();
        let kinds = format!(
            "upstream fixes: {upstream}, defects with no fix yet: {findings}, features: \
             {features}, fixes with no confirmed commit: {}",
            proven - upstream - features - findings
        );
        format!("{text}| {proven} of {} entries are proven ({kinds}) | | | | |\n", self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_run_adds_its_kernels_and_cannot_hide_a_red_one() {
        let (mut earlier, mut later) = (Table::default(), Table::default());
        earlier.note("ibs-min-period", "x86_64 6.12.117", Presence::Missing);
        earlier.note("ibs-min-period", "x86_64 6.9.1", Presence::Missing);
        earlier.note("ibs-min-period", "aarch64 6.1.176", Presence::Untestable);
        later.note("ibs-min-period", "x86_64 7.3.8", Presence::Present);
        later.note("ibs-min-period", "x86_64 6.12.117", Presence::Present);
        earlier.add(&later);
        let text = earlier.render();
        assert!(text.contains("| x86_64 6.9.1 to 6.12.117 | x86_64 7.3.8 | proven |"), "{text}");
    }

    #[test]
    fn a_later_run_adds_an_entry_for_which_no_row_ran() {
        let (mut earlier, mut later) = (Table::default(), Table::default());
        later.note("ibs-min-period", "aarch64 6.1.176", Presence::Untestable);
        earlier.add(&later);
        let text = earlier.render();
        assert!(text.contains("| no row ran | `ibs-min-period` |\n| 0 of 1 entries"), "{text}");
    }

    /// An edit of the catalogue can contradict the proofs without any guest being run.
    #[test]
    fn the_catalogue_promises_no_fix_on_a_kernel_where_it_was_red() {
        for (key, proof) in Table::load().unwrap().0 {
            let fix = catalogue::find(&key).expect(&key);
            for kernel in &proof.red {
                let version = catalogue::Version::of_kernel(kernel.split(' ').nth(1).unwrap(), "");
                assert!(!fix.is_promised_by(version.unwrap()), "{key} is red on {kernel}");
            }
        }
    }

    #[test]
    fn a_finding_is_not_counted_among_the_upstream_fixes() {
        let mut table = Table::default();
        for key in ["ibs-min-period", "haswell-bts-period", "cgroup-switches"] {
            table.note(key, "x86_64 6.1", Presence::Missing);
            table.note(key, "x86_64 7.3", Presence::Present);
        }
        assert!(
            table.render().contains("upstream fixes: 1, defects with no fix yet: 1, features: 1")
        );
    }
}
