//! `--repro`: a C program that takes the steps which a row was seen to take.

mod c;
mod headers;
mod plot;

use anyhow::Result;
use harness::Case;
use host::Host;
use os::trace;

/// From now on, rows keep their steps.
pub fn prepare() -> Result<()> {
    trace::keep(tempfile::tempfile()?);
    Ok(())
}

/// The program for the row that has just run, or why there can be none.
pub fn of_last_row(case: &Case, host: &Host) -> Result<String, String> {
    let entries = trace::kept().map_err(|error| error.to_string())?;
    let program =
        plot::Plot::of(case.claim.as_ref(), entries).and_then(|plot| c::program(&plot, case, host));
    program.map_err(|why| format!("{} cannot be put as a reproducer: it {why}", case.id))
}
