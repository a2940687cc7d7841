//! The machine that a command is about.

use crate::cli::Machine;
use anyhow::{Context, Result};
use host::Host;

/// The capture in `--root`, or else the live machine. Rows see it as the current one.
pub fn open(machine: &Machine) -> Result<&'static Host> {
    let host = match &machine.root {
        Some(root) => {
            Host::from_capture(root).with_context(|| format!("cannot read the capture {}", root.display()))?
        }
        None => Host::live(),
    };
    Ok(host.with_msr_writes(machine.consent.allow_msr_writes).install())
}
