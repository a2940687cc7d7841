//! `pmucheck compare`.

use crate::cli::Compare;
use anyhow::{Context, Result, ensure};
use present::compare::{self, Comparison};
use present::stored::{self, Stored};
use report::file::{Output, ensure_apart, print};
use report::text::Palette;
use report::{Judged, Policy, Status};
use std::collections::BTreeSet;

/// Compares each report with its machine's report before it, and gives the exit status.
pub fn compare(arguments: &Compare) -> Result<u8> {
    let paths = &arguments.reports;
    let (mut runs, mut sides) = (Vec::new(), Vec::new());
    for path in paths {
        let reports = stored::load_in_order(path)?;
        if path.is_dir() || reports.len() > 1 {
            sides.push((
                path,
                BTreeSet::from_iter(
                    reports.iter().map(|stored| compare::machine_of(&stored.report)),
                ),
            ));
        }
        for Stored { name, report } in reports {
            runs.push(Judged {
                name,
                report,
                policy: Policy::default(),
                rerun: Default::default(),
            });
        }
    }
    ensure!(
        runs.len() > 1,
        "one report is not a comparison: 2 values required, or a folder that has more"
    );
    let mut comparison = Comparison::by_machine(&runs);
    // Reports of different machines are compared only if the user has named them one by one.
    if !comparison.has_pairs() && sides.is_empty() {
        comparison = Comparison::in_a_row(&runs);
    }
    let mut results = comparison.results();
    // Among three folders, a machine that one lacks is still in a pair.
    let machines: BTreeSet<&String> = sides.iter().flat_map(|(_, machines)| machines).collect();
    for (path, own) in sides.iter().filter(|_| sides.len() > 2) {
        let absent = machines.iter().filter(|machine| !own.contains(**machine));
        results
            .gaps
            .extend(absent.map(|machine| format!("{} has no report of {machine}", path.display())));
    }

    let printed =
        print(&compare::write(&comparison, &results, arguments.verbose, Palette::for_stdout()));
    if let Some(path) = &arguments.html {
        ensure_apart(path, &stored::files(paths)?)
            .and_then(|()| Output::create(path))
            .and_then(|output| output.write(compare::page(&comparison, &[]).as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    printed?;
    // What spoiled a stored run was that run's to report. Here it counts only if it cost a pass.
    Ok(if results.status() == Status::Inconclusive { Status::Success } else { results.status() }
        as u8)
}
