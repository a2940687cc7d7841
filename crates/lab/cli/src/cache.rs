//! `cache`: shows what the lab keeps, and removes it.

use crate::errors::complain;
use anyhow::Result;
use clap::{Args, ValueEnum};
use lab::fetch::{bound, cache};
use report::Status;
use report::file::print;
use report::text::one_line;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Action {
    /// Remove every entry that no run is using
    Clean,
}

/// What to do with the cache.
#[derive(Debug, Args)]
#[command(about = None, long_about = None)]
pub struct Cache {
    /// Without one, list the entries in the order in which they would be dropped
    action: Option<Action>,
}

fn mib(bytes: u64) -> u64 {
    bytes.div_ceil(1 << 20)
}

impl Cache {
    fn show(&self) -> Result<()> {
        let (root, limit) = (cache::root()?, bound::limit()?);
        if self.action.is_some() {
            let before: u64 = bound::entries(&root).iter().map(|entry| entry.bytes).sum();
            let left = bound::trim(&root, 0)?;
            let in_use = if left > 0 {
                format!("; {} MiB are in use, and stay", mib(left))
            } else {
                String::new()
            };
            return Ok(print(&format!(
                "Removed {} MiB from {}{in_use}\n",
                mib(before.saturating_sub(left)),
                root.display()
            ))?);
        }
        let (mut text, mut total) = (String::new(), 0);
        for entry in bound::entries(&root) {
            let days = entry.last_used.elapsed().unwrap_or_default().as_secs() / (24 * 60 * 60);
            let name = one_line(&entry.path.file_name().unwrap_or_default().to_string_lossy());
            text += &format!("{:>6} MiB  unused for {days:>3} days  {name}\n", mib(entry.bytes));
            total += entry.bytes;
        }
        let bound = format!("of at most {} MiB ({})", mib(limit), bound::LIMIT_VARIABLE);
        Ok(print(&format!("{text}{:>6} MiB  in {}, {bound}\n", mib(total), root.display()))?)
    }

    /// Does it, and gives the exit status.
    pub fn run(&self) -> u8 {
        self.show().map_or_else(|error| complain(&error, Status::LabBroken), |()| 0)
    }
}
