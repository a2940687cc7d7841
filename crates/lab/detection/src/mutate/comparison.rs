//! Judges a mutant as `--baseline` would judge a patch, by the behaviour of the kernel without it.

use crate::c::probes::SWITCH;
use crate::mutate::fate::Fate;
use crate::subject::Station;
use anyhow::{Result, ensure};
use lab::rows::behaviour::facts_of;
use report::behaviour::{Example, Fact, differing};
use std::collections::BTreeSet;

/// One machine, with what the sound kernel does on it.
pub struct Baseline<'a> {
    station: &'a Station,
    facts: Vec<Fact>,
}

impl<'a> Baseline<'a> {
    pub fn take(station: &'a Station) -> Result<Self> {
        Ok(Self { station, facts: facts_of(&station.setup)? })
    }

    /// The inner result is `None` if the kernel did not get through.
    fn differences(&self, number: usize) -> Result<Option<BTreeSet<Example>>> {
        let mut setup = self.station.setup.clone();
        setup.options.append = format!("{SWITCH}{number}");
        let facts = facts_of(&setup).ok();
        ensure!(os::process::interrupt::received().is_none(), "interrupted");
        Ok(facts.map(|facts| differing(&setup.machine.name, &self.facts, &facts)))
    }

    /// A difference counts only if a second guest shows it too.
    pub fn judge(&self, number: usize) -> Result<Fate> {
        let Some(first) = self.differences(number)? else { return Ok(Fate::Crashed) };
        if first.is_empty() {
            return Ok(Fate::Survived);
        }
        let again = self.differences(number)?.unwrap_or_default();
        Ok(match first.intersection(&again).next() {
            Some(it) => Fate::Changed(format!("{} {}, now {}", it.title(), it.before, it.after)),
            None => Fate::Survived,
        })
    }
}
