//! Tells which events a program has used that the models do not count.

use crate::Guest;
use anyhow::Result;
use lab_link::{Reply, Request, UNCOUNTED_FILE};
use std::collections::BTreeSet;

/// perf's names for a code, or else its raw form.
fn name_of(code: u64, known: &[(String, u64)]) -> String {
    let names = known.iter().filter(|(_, own)| *own == code).map(|(name, _)| name.as_str());
    let names = Vec::from_iter(names).join(" or ");
    if names.is_empty() { format!("r{code:x}") } else { names }
}

pub fn tell(guest: &mut Guest) -> Result<()> {
    // Asking for the names enables every event, so the file is read first.
    let text = std::fs::read_to_string(guest.scratch.path().join(UNCOUNTED_FILE));
    let text = text.unwrap_or_default();
    let codes = BTreeSet::from_iter(text.lines().flat_map(|line| u64::from_str_radix(line, 16)));
    if codes.is_empty() {
        return Ok(());
    }
    let known = match guest.ask(&Request::NameEvents)? {
        Some(Reply::EventCodes(known)) => known,
        _ => vec![],
    };
    let names = Vec::from_iter(codes.into_iter().map(|code| name_of(code, &known)));
    report::note!("lab: the model does not count these, so they read zero: {}", names.join(", "));
    Ok(())
}
