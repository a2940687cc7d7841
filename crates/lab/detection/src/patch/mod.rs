//! `cargo xtask patch`: builds a tree with and without its patch, for the machines that the patch
//! can reach.

mod git;
mod reach;

use crate::c::probes;
use crate::cover::patch::{Line, since};
use crate::kbuild::{DoesNotBuild, Edits, failure};
use crate::subject::Subject;
use crate::survey::parse_reached;
use anyhow::{Context, Result};
use lab::{Arch, Machine, Run};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub use crate::c::probes::REACHED_FILE;

/// The difference between a tree and one of its commits.
pub struct Patch {
    tree: PathBuf,
    /// The commit.
    pub base: String,
    files: Vec<String>,
    /// The machines of the generations whose tables it touches.
    generations: Vec<&'static str>,
}

/// The two kernels of one architecture.
pub struct Built {
    /// The folder with the kernel of the base.
    pub base: PathBuf,
    /// That with the patched one, which has a probe in front of each changed statement.
    pub patched: PathBuf,
    /// The touched files that the configuration does not compile.
    pub uncompiled: Vec<String>,
    lines: Vec<Line>,
}

impl Patch {
    /// Without a `base`, the edits that are not committed, or if there are none the last commit.
    pub fn of(tree: &Path, base: Option<&str>) -> Result<Self> {
        let (tree, _) = Subject { tree: Some(tree.into()), ..Subject::default() }.source()?;
        let (base, files) = git::patch_of(&tree, base)?;
        let mut generations = Vec::new();
        for tables in reach::INTELS_TABLES {
            generations.extend(tables.machines_in(&git::diff_of(&tree, &base, tables.files)?));
        }
        Ok(Self { tree, base, files, generations })
    }

    /// The touched files that no machine can execute.
    pub fn out_of_reach(&self) -> Vec<&str> {
        self.files
            .iter()
            .map(String::as_str)
            .filter(|file| reach::machines_for(file).is_empty())
            .collect()
    }

    /// The machines that can execute the others.
    pub fn machines(&self) -> BTreeMap<Arch, BTreeSet<&'static str>> {
        let mut by_arch = BTreeMap::<Arch, BTreeSet<&str>>::new();
        for machine in self
            .files
            .iter()
            .flat_map(|file| reach::machines_for(file))
            .chain(&self.generations)
            .filter_map(|name| Machine::named(name))
        {
            by_arch.entry(machine.arch()).or_default().insert(&machine.name);
        }
        by_arch
    }

    /// The touched files that these machines can execute.
    pub fn files_for(&self, machines: &BTreeSet<&str>) -> Vec<&String> {
        self.files
            .iter()
            .filter(|file| reach::machines_for(file).iter().any(|it| machines.contains(it)))
            .collect()
    }

    /// Builds both kernels into `out`. The inner error is what the compiler said of the patch.
    pub fn build(&self, machines: &BTreeSet<&str>, out: &Path) -> Result<Result<Built, String>> {
        let names = machines.iter().map(|name| name.to_string()).collect();
        let build =
            Subject { tree: Some(self.tree.clone()), machines: names, ..Subject::default() }
                .open_build()?;
        let old_text =
            |file: &String| Some((file.clone(), git::text_at(&self.tree, &self.base, file)?));
        let edits: Edits = self.files.iter().filter_map(old_text).collect();
        let base = build.try_compile(&edits, &[])?.map_err(|complaints| failure(&complaints));
        let base = base.with_context(|| format!("the base, {:.12}", self.base))?;

        let (mut lines, probes) = since(&self.tree, &self.base)?;
        let patched = match probes::compile(&build, &self.tree, &probes, &[])
            .map_err(|error| error.downcast())
        {
            Ok(kernel) => kernel,
            Err(Ok(DoesNotBuild(complaints))) => {
                return Ok(Err(complaints.replace(&format!("{}/", build.source().display()), "")));
            }
            Err(Err(error)) => return Err(error),
        };
        let own = self.files_for(machines);
        let is_uncompiled = |file: &&String| {
            file.ends_with(".c")
                && self.tree.join(file).exists()
                && !build.objects().join(file).with_extension("o").exists()
        };
        let uncompiled: Vec<String> = own.iter().copied().filter(is_uncompiled).cloned().collect();
        lines.retain(|line| own.contains(&&line.file) && !uncompiled.contains(&line.file));
        let built =
            Built { base: out.join("base"), patched: out.join("patched"), uncompiled, lines };
        for (kernel, folder) in [(base, &built.base), (patched, &built.patched)] {
            kernel.export(folder).with_context(|| format!("cannot write {}", folder.display()))?;
            // As in a build folder. The lab finds the vendors' lists of events there.
            let _ = std::fs::remove_file(folder.join("source"));
            std::os::unix::fs::symlink(&self.tree, folder.join("source"))?;
        }
        Ok(Ok(built))
    }
}

impl Built {
    /// What the rows executed of the patch, in sentences.
    pub fn account(&self, runs: &[Run]) -> Vec<String> {
        const SHOWN: usize = 12;
        let reached: BTreeSet<usize> = runs
            .iter()
            .flat_map(|run| &run.observed)
            .flat_map(|text| parse_reached(text))
            .collect();
        let statements = self.lines.iter().filter_map(|line| Some((line, line.probe?)));
        let missed: Vec<&Line> = statements
            .clone()
            .filter(|(_, probe)| !reached.contains(probe))
            .map(|(line, _)| line)
            .collect();
        let (all, others) =
            (statements.count(), self.lines.iter().filter(|line| line.probe.is_none()).count());
        let mut sentences = vec![format!(
            "rows executed {} of the patch's {all} lines of statements; its {others} other new \
             lines are data, declarations, comments or in headers",
            all - missed.len()
        )];
        sentences.extend(
            missed.iter().take(SHOWN).map(|line| {
                format!("nothing executed {}:{}: {}", line.file, line.number, line.text)
            }),
        );
        sentences.extend((missed.len() > SHOWN).then(|| {
            format!("`cargo xtask cover --diff` lists the other {}", missed.len() - SHOWN)
        }));
        sentences
    }
}
