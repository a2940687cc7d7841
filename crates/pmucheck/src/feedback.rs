//! `pmucheck feedback`.

use crate::progress::Bar;
use anyhow::{Context, Result};
use host::Host;
use os::process::interrupt;
use report::file::{Output, print};
use report::{Report, Status};
use runner::{Unwatched, execute};
use std::env;
use std::path::{Path, PathBuf};

/// Takes these folders out of what the rows saw, since their names may be a person's.
fn hide(report: &mut Report, mut folders: Vec<PathBuf>) {
    folders.retain(|folder| folder.is_absolute() && folder.parent().is_some());
    // One may be within another.
    folders.sort_by_key(|folder| std::cmp::Reverse(folder.as_os_str().len()));
    let details = report.cases.iter_mut().map(|record| &mut record.detail);
    for text in details.chain(&mut report.notes) {
        for folder in &folders {
            *text = text.replace(&format!("{}/", folder.display()), ".../");
        }
    }
}

/// Runs the rows that need no consent, and writes their report with the machine's capture in it.
pub fn feedback(file: &Path) -> Result<u8> {
    let cannot_write = || format!("cannot write {}", file.display());
    let output = Output::create(file).with_context(cannot_write)?;
    let host = Host::live().install();
    let cases = harness::cases(host);
    let mut report =
        execute(&cases, host, 1, &mut Bar::new(cases.len(), false, &mut Unwatched)?, &|_| false)?;
    report.capture = host.captured()?;
    let own_folder = env::current_exe().ok().and_then(|own| Some(own.parent()?.to_owned()));
    let home = env::var_os("HOME").map(PathBuf::from);
    let folders = [own_folder, home, env::current_dir().ok(), Some(env::temp_dir())];
    hide(&mut report, folders.into_iter().flatten().collect());
    output.write(report.to_json().as_bytes()).with_context(cannot_write)?;
    print(&format!(
        "{}\n{}\nWrote {}. It is text: read it, and then attach it to an issue. Nothing was \
         sent.\n",
        report::text::headline(&report.host),
        report::text::tally(report.cases.iter()),
        file.display()
    ))?;
    Ok(interrupt::exit_status().unwrap_or(Status::Success as u8))
}
