//! `cargo xtask cover`: which of the kernel's lines the rows execute.

mod gcov;
mod page;
pub(crate) mod patch;

use crate::c::probes;
use crate::kbuild::{Edits, failure};
use crate::port::rank;
use crate::subject::Subject;
use crate::subject::for_each;
use crate::survey::{Survey, survey};
use anyhow::{Result, ensure};
use gcov::{Coverage, tally};
use lab::Usage;
use report::Verdict;
use std::fs;
use std::path::Path;

/// What a run showed.
#[derive(Debug)]
pub struct Findings {
    /// The table, or the account of a patch.
    pub text: String,
    /// The rows that were red, and the kernel's complaints, one line each.
    pub trouble: Vec<String>,
}

fn table(coverage: &Coverage) -> String {
    let mut files: Vec<_> = coverage
        .iter()
        .filter(|(file, counts)| file.ends_with(".c") && tally(&counts.lines).0 > 0)
        .collect();
    files.sort_by_key(|(file, _)| rank(file));
    let mut text = format!("{:44} {:>6} {:>8} {:>11}\n", "File", "Lines", "Executed", "Functions");
    for (file, counts) in files {
        let ((hit, all), (called, functions)) = (tally(&counts.lines), tally(&counts.functions));
        let (percent, functions) =
            (100.0 * hit as f64 / all as f64, format!("{called} of {functions}"));
        text += &format!("{file:44} {all:>6} {percent:>7.1}% {functions:>11}\n");
    }
    text
}

fn trouble(survey: &Survey) -> Vec<String> {
    let red = survey
        .rows
        .iter()
        .map(|(record, _)| record)
        .filter(|record| matches!(record.verdict, Verdict::Fail | Verdict::Inconclusive));
    let red = red.map(|record| format!("{} is {}: {}", record.id, record.verdict, record.detail));
    red.chain(survey.splats.clone()).map(|line| format!("{}: {line}", survey.machine)).collect()
}

/// Measures, and writes `lcov.info` and the pages into `out`. With a `revision`, it also tells
/// which rows execute the lines that have changed since.
pub fn run(subject: &Subject, revision: Option<&str>, out: &Path) -> Result<Findings> {
    fs::create_dir_all(out)
        .map_err(|error| Usage(format!("cannot create {}: {error}", out.display())))?;
    let (tree, version) = subject.source()?;
    let (changed, probes) =
        revision.map(|revision| patch::since(&tree, revision)).transpose()?.unwrap_or_default();
    ensure!(
        revision.is_none() || !changed.is_empty(),
        Usage("the tree adds no line of C to that revision".into())
    );
    let changed_files = probes.iter().map(|probe| probe.file.as_str());
    let mut profiled: Vec<String> =
        subject.port()?.profiled.iter().copied().chain(changed_files).map(String::from).collect();
    profiled.sort();
    profiled.dedup();

    let build = subject.open_build()?;
    let kernel = match probes.is_empty() {
        true => build
            .try_compile(&Edits::new(), &profiled)?
            .map_err(|complaints| failure(&complaints))?,
        false => probes::compile(&build, &tree, &probes, &profiled)?,
    };
    let results = for_each(&subject.stations(&kernel)?, |station| {
        let (survey, mut guest) = survey(station, !probes.is_empty())?;
        Ok((survey, gcov::collect(&mut guest, &build, &profiled)?))
    })?;
    let (surveys, by_machine): (Vec<Survey>, Vec<Coverage>) = results.into_iter().unzip();
    ensure!(
        surveys.iter().any(|survey| !survey.rows.is_empty()),
        Usage("no row ran, so nothing was measured".into())
    );

    let mut coverage = Coverage::new();
    by_machine.into_iter().for_each(|more| gcov::add(&mut coverage, more));
    let is_wanted = |file: &str| {
        (gcov::is_among(file, &profiled) || changed.iter().any(|line| line.file == file))
            && tree.join(file).is_file()
    };
    coverage.retain(|file, _| is_wanted(file));
    fs::write(out.join("lcov.info"), gcov::lcov(&coverage))?;
    page::write(
        &coverage,
        &format!("Linux {version}, {} configuration", subject.config.name()),
        &tree,
        out,
    )?;
    let mut text = table(&coverage);
    if revision.is_some() {
        let (account, rows) = patch::account(&changed, &coverage, &surveys);
        fs::write(out.join("rows.txt"), rows)?;
        text = account;
    }
    Ok(Findings { text, trouble: surveys.iter().flat_map(trouble).collect() })
}
