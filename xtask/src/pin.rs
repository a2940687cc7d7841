//! `cargo xtask pin`: all that follows the edit which gives a fix its row.

use crate::lab;
use anyhow::{Result, ensure};
use checkout::fix_table::Table;
use clap::Parser;
use report::Status;
use report::file::print;

#[derive(Parser)]
struct Lab {
    #[command(flatten)]
    arguments: lab::Arguments,
}

/// Proves a fix on every series, blesses its rows and renews the manual. Gives the exit status.
pub fn pin(key: &str) -> Result<u8> {
    let proof = checkout::prove::prove(&[key.into()], &[], None)?;
    print(&proof.table.render())?;
    proof.errors.iter().for_each(|error| report::note!("error: {error}"));
    proof.ensure_finished()?;
    if !proof.errors.is_empty() {
        return Ok(Status::Failure as u8);
    }
    ensure!(!proof.rows.is_empty(), ::lab::Usage(format!("no machine can run a row of {key}")));
    for (machine, ids) in &proof.rows {
        let words = ["lab", "--bless", "--machine", machine].into_iter();
        let status =
            lab::lab(&Lab::parse_from(words.chain(ids.iter().map(String::as_str))).arguments);
        if status != Status::Success as u8 {
            return Ok(status);
        }
    }
    let mut table = Table::load()?;
    table.add(&proof.table);
    table.store()?;
    checkout::write_figures()?;
    Ok(Status::Success as u8)
}
