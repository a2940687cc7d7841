//! Reads the reports that a command line names, as files or as folders.

use crate::age::{age, is_earlier};
use crate::compare::machine_of;
use anyhow::{Context, Result, ensure};
use report::{Report, Role};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A report, and where it is from.
#[derive(Clone, Debug)]
pub struct Stored {
    /// The name of its file, or of its guest.
    pub name: String,
    /// Its verdicts.
    pub report: Report,
}

/// The `.json` files in a folder, or else the file itself.
fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let listing = path.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let listing = listing.with_context(|| path.display().to_string())?;
    // Hidden files are the drafts of editors, and what macOS adds to archives.
    let visible =
        listing.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<PathBuf> = visible.map(|entry| entry.path()).collect();
    files.retain(|file| {
        file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
    });
    files.sort();
    ensure!(!files.is_empty(), "{}: the folder has no .json report", path.display());
    Ok(files)
}

/// Every file that `paths` stand for.
pub fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    Ok(paths.iter().map(|path| files_at(path)).collect::<Result<Vec<_>>>()?.concat())
}

/// The reports in one file, or in one folder.
fn reports_at(path: &Path) -> Result<Vec<(PathBuf, Stored)>> {
    let mut found = Vec::new();
    for file in files_at(path)? {
        let reports = Report::load_all(&file)?;
        let has_several = reports.len() > 1;
        for report in reports {
            let machine = report.host.machine.as_deref().unwrap_or_default();
            let guest = if has_several {
                format!(" ({machine}, {})", report.host.release)
            } else {
                String::new()
            };
            found.push((
                file.clone(),
                Stored { name: format!("{}{guest}", file.display()), report },
            ));
        }
    }
    Ok(found)
}

/// The reports that `paths` stand for, in no particular order.
pub fn load(paths: &[PathBuf]) -> Result<Vec<Stored>> {
    let all = paths.iter().map(|path| reports_at(path)).collect::<Result<Vec<_>>>()?;
    Ok(all.into_iter().flatten().map(|(_, stored)| stored).collect())
}

/// The reports of one file as it has them, or those of a folder with each machine's earliest first.
pub fn load_in_order(path: &Path) -> Result<Vec<Stored>> {
    let mut machines = BTreeMap::<String, Vec<(PathBuf, Stored)>>::new();
    for (file, stored) in reports_at(path)? {
        machines.entry(machine_of(&stored.report)).or_default().push((file, stored));
    }
    for own in machines.values_mut() {
        let is_baseline = |stored: &Stored| stored.report.lab.role == Some(Role::Baseline);
        if own.iter().all(|(file, _)| *file == own[0].0) {
            continue;
        }
        if own.len() == 2 && is_baseline(&own[0].1) != is_baseline(&own[1].1) {
            own.sort_by_key(|(_, stored)| !is_baseline(stored));
            continue;
        }
        own.sort_by_cached_key(|(_, stored)| age(&stored.report));
        for ((_, first), (_, second)) in own.iter().zip(&own[1..]) {
            ensure!(
                is_earlier(&first.report, &second.report),
                "the kernels' versions do not tell whether {} or {} is the earlier; name the \
                 reports one by one, the earlier first",
                first.name,
                second.name
            );
        }
    }
    Ok(machines.into_values().flatten().map(|(_, stored)| stored).collect())
}
