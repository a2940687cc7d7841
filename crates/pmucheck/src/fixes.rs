//! `pmucheck fixes`.

use crate::cli::{Consent, FixListing, Fixes};
use crate::progress::Bar;
use anyhow::Result;
use host::Host;
use os::process::interrupt;
use present::stored::{self, Stored};
use report::Status;
use report::file::print;
use report::text::Palette;
use runner::{Unwatched, execute};

fn run_fix_rows(consent: &Consent) -> Result<Stored> {
    let host = consent.install(Host::live());
    let mut cases = harness::cases(host);
    cases.retain(|case| !case.fixes().is_empty());
    let report =
        execute(&cases, host, 1, &mut Bar::new(cases.len(), false, &mut Unwatched)?, &|_| false)?;
    Ok(Stored { name: "this machine".into(), report })
}

/// Prints whether the kernel has each fix, going by stored reports or by running the fixes' rows.
pub fn fixes(arguments: &Fixes) -> Result<u8> {
    let reports = match &arguments.reports[..] {
        [] => vec![run_fix_rows(&arguments.consent)?],
        paths => stored::load(paths)?,
    };
    print(&match arguments.format {
        FixListing::Git => present::fixes::git(&reports),
        FixListing::Text => present::fixes::text(&reports, Palette::for_stdout()),
        FixListing::Json => present::fixes::json(&reports)?,
    })?;
    Ok(interrupt::exit_status().unwrap_or(Status::Success as u8))
}
