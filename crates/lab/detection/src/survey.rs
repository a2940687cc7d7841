//! Runs every chosen row on an instrumented kernel, and notes which probes each one reaches.

use crate::c::probes::REACHED_FILE;
use crate::subject::Station;
use anyhow::{Result, bail};
use lab::rows::Pass;
use lab::{Guest, Lost};
use os::kernel_log;
use report::{Plan, Record, Verdict};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// What the rows did on one machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    pub machine: String,
    /// The probes that were reached before the first row.
    pub at_boot: BTreeSet<usize>,
    /// Each row that ran, with the probes that it reached.
    pub rows: Vec<(Record, BTreeSet<usize>)>,
    /// The rows that took the kernel down, which were left out.
    pub fatal: Vec<String>,
    /// The first line of each splat on the console.
    pub splats: Vec<String>,
}

/// The kernel writes four probes to a hexadecimal digit, the first in its lowest bit.
pub fn parse_reached(digits: &str) -> BTreeSet<usize> {
    let nibbles = digits.chars().map_while(|digit| digit.to_digit(16)).enumerate();
    nibbles
        .flat_map(|(place, bits)| {
            (0..4).filter(move |bit| bits >> bit & 1 == 1).map(move |bit| 4 * place + bit)
        })
        .collect()
}

/// Also gives the guest, which is still running. A guest that dies takes its gcov data along, so
/// after a fatal row all the others run again.
pub fn survey(station: &Station, has_probes: bool) -> Result<(Survey, Guest)> {
    let mut survey = Survey { machine: station.setup.machine.name.clone(), ..Survey::default() };
    report::note!("lab: {} starts", survey.machine);
    loop {
        let mut guest = Guest::start(&station.setup)?;
        guest.await_init()?;
        let mut plan = Plan {
            filters: station.filters.clone(),
            skip: survey.fatal.clone(),
            ..Plan::default()
        };
        if has_probes {
            survey.at_boot = parse_reached(&String::from_utf8(guest.pull(REACHED_FILE)?)?);
            plan.observe = Some(REACHED_FILE.into());
        }
        let (pass, ending) = Pass::run(&mut guest, &plan, |_| false);
        let splats = kernel_log::splats(&guest.console());
        let first = splats.iter().find(|splat| lab::known_boot_defect(splat).is_none());
        let first = first.map(|splat| splat.headline().to_owned());
        match (ending, pass.running) {
            (Ok(exit), _) if exit.status == 0 => {
                let ran = pass.done.into_iter().filter(|done| done.record.verdict != Verdict::Skip);
                survey.rows =
                    ran.map(|done| (done.record, parse_reached(&done.observed))).collect();
                survey.splats.extend(first);
                return Ok((survey, guest));
            }
            (Err(Lost::Kernel(_)) | Ok(_), Some(running)) => {
                let splat = format!(
                    "{}: {}",
                    running.row.id,
                    first.as_deref().unwrap_or("the kernel hung")
                );
                if running.declared.iter().any(|(_, record)| record.verdict == Verdict::Unfixed) {
                    report::note!(
                        "lab: {} leaves out a row that shows a known defect: {splat}",
                        survey.machine
                    );
                } else {
                    survey.splats.push(splat);
                }
                survey.fatal.push(running.row.id);
            }
            (Ok(exit), None) => {
                bail!("on {} the runner ended with status {}", survey.machine, exit.status)
            }
            (Err(lost), _) => return Err(lost.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn probes_survive_their_digits(probes in prop::collection::btree_set(0..40usize, 0..20)) {
            let nibble = |place: usize| (0..4usize).filter(|bit| probes.contains(&(4 * place + bit))).map(|bit| 1 << bit).sum::<u32>();
            let digits: String = (0..10).map(|place| format!("{:x}", nibble(place))).collect();
            prop_assert_eq!(parse_reached(&(digits + "\n")), probes);
        }
    }
}
