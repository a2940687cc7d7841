//! Which programs a row runs.

use harness::prelude::*;
use harness::search::{self, Search};
use programs::generate::Theme;
use programs::{Bench, Findings};
use std::fmt;

/// By default each theme has so many programs.
const DEFAULT_PROGRAMS: u64 = 16;
/// No batch has more.
const BATCH: u64 = 100;

/// Some programs with consecutive numbers.
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    first: u64,
    programs: u64,
}

/// Its part of a row's id.
impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "from_{}", self.first)
    }
}

/// The batches of each theme.
pub fn batches() -> Vec<Batch> {
    let Search { seed, programs, .. } = search::chosen();
    let themes = Theme::ALL.len() as u64;
    let each = programs.map_or(DEFAULT_PROGRAMS, |all| all.div_ceil(themes));
    let batch = |offset: u64| Batch {
        first: seed.unwrap_or(0).wrapping_add(offset),
        programs: BATCH.min(each - offset),
    };
    (0..each).step_by(BATCH as usize).map(batch).collect()
}

/// Programs can run. Only the default ones are known to be safe, so others need a disposable
/// machine.
pub fn may_search(host: &Host) -> Gate {
    programs::programs_can_run(host)?;
    if search::chosen().goes_further() { disposable(host) } else { Ok(()) }
}

impl Batch {
    pub fn run(self, theme: &Theme) -> Result<Findings> {
        let seeds = (0..self.programs).map(|nth| self.first.wrapping_add(nth));
        Bench::new(theme.resources())?.explore(theme, seeds)
    }
}
