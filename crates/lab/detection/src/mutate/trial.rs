//! Tries one mutant: on each machine in turn it runs the rows that reach it, until one notices.

use crate::c::probes::SWITCH;
use crate::mutate::fate::Fate;
use crate::subject::Station;
use crate::survey::Survey;
use anyhow::Result;
use lab::rows::{Done, Pass};
use lab::{Guest, Lost};
use os::kernel_log;
use os::kernel_log::Kind;
use os::process;
use report::{Plan, Search, Verdict};
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

/// No row that is tried takes a tenth of this on a sound kernel.
const ROW_TIMEOUT: Duration = Duration::from_secs(30);
/// A row that takes longer on the guest's clock waits for a timer, and would seem overdue.
const SLOWEST_MS: f64 = 3000.0;
const ROWS_FILE: &str = "/rows";

/// The filter for the table of a row.
fn table_of(id: &str) -> &str {
    id.match_indices("::").nth(1).map_or(id, |(at, _)| &id[..at])
}

/// The rows to try on one machine, the likeliest killers first.
///
/// Code that runs while the machine boots may change what any row sees. `proven` has the rows that
/// have killed a mutant in the same function.
fn likeliest_first<'a>(survey: &'a Survey, number: usize, proven: &[String]) -> Vec<&'a str> {
    let (mut seen_of_table, mut ranked) = (HashMap::<&str, usize>::new(), Vec::new());
    // Only a row that held without the mutant can tell of it.
    let sound = survey.rows.iter().filter(|(record, _)| {
        matches!(record.verdict, Verdict::Pass | Verdict::Unfixed) && record.ms < SLOWEST_MS
    });
    for (record, reached) in
        sound.filter(|(_, reached)| reached.contains(&number) || survey.at_boot.contains(&number))
    {
        // The first row of each table comes before the second of any.
        let earlier_siblings = seen_of_table.entry(table_of(&record.id)).or_default();
        let rank = (
            !proven.contains(&record.id),
            !reached.contains(&number),
            *earlier_siblings,
            record.ms as u64,
        );
        ranked.push((rank, record.id.as_str()));
        *earlier_siblings += 1;
    }
    ranked.sort();
    ranked.into_iter().map(|(_, id)| id).collect()
}

/// The fate of a mutant whose kernel has died, or has complained while `row` ran.
fn by_console(console: &str, row: &str) -> Fate {
    match kernel_log::splats(console).first() {
        Some(splat) if splat.kind == Kind::Warning => Fate::Warned(row.into()),
        _ => Fate::Crashed,
    }
}

fn try_on(station: &Station, number: usize, rows: &[&str]) -> Result<Fate> {
    let mut setup = station.setup.clone();
    setup.options.append = format!("{SWITCH}{number}");
    setup.options.timeout = Some(ROW_TIMEOUT + ROW_TIMEOUT / 3);
    let list = tempfile::NamedTempFile::new()?;
    std::fs::write(&list, rows.join("\n"))?;
    setup.files.push((ROWS_FILE.into(), list.path().into()));
    let mut guest = Guest::start(&setup)?;
    let booted = guest.await_init();
    if process::interrupt::received().is_none()
        && (booted.is_err() || !kernel_log::splats(&guest.console()).is_empty())
    {
        return Ok(if booted.is_ok() {
            by_console(&guest.console(), "lab::kernel_log::boot")
        } else {
            Fate::Crashed
        });
    }
    let has_failed = |done: &&Done| done.record.verdict == Verdict::Fail;
    let search = Search { skips_shrinking: true, ..Search::default() };
    let (plan, mut is_overdue) =
        (Plan { listed_in: Some(ROWS_FILE.into()), search, ..Plan::default() }, false);
    let (pass, ending) = Pass::run(&mut guest, &plan, |pass| {
        is_overdue |= pass.last_heard.is_some_and(|then| then.elapsed() > ROW_TIMEOUT);
        is_overdue || pass.done.iter().any(|done| has_failed(&done))
    });
    let failed = pass.done.iter().find(has_failed).map(|done| done.record.clone());
    let unregistered = pass.host.and_then(|host| setup.missing_pmus(&host.pmus).pop());
    let row = pass.running.map_or("lab::kernel_log::probing".into(), |running| running.row.id);
    Ok(match (failed.or(unregistered), ending) {
        (_, Err(Lost::Lab(error))) => return Err(error),
        (Some(record), _) => Fate::Failed(record.id),
        (None, Ok(_)) if is_overdue => Fate::Overdue(row),
        (None, Ok(exit)) if exit.status == 0 => Fate::Survived,
        (None, _) => by_console(&guest.console(), &row),
    })
}

/// `is_generic` is for code that does the same on every machine, where no row need run twice. The
/// result also says whether it took a program.
pub fn trial(
    stations: &[(Station, Survey)],
    number: usize,
    is_generic: bool,
    proven: &[String],
) -> Result<(Fate, bool)> {
    let mut tried = BTreeSet::new();
    // Programs come last, so that what they kill is what no row does.
    for wants_programs in [false, true] {
        for (station, survey) in stations {
            let is_its_turn = |id: &&str| {
                survey
                    .rows
                    .iter()
                    .any(|(record, _)| record.id == *id && record.is_a_program == wants_programs)
            };
            let mut rows = likeliest_first(survey, number, proven);
            rows.retain(|id| is_its_turn(id) && (tried.insert(*id) || !is_generic));
            if !rows.is_empty() {
                match try_on(station, number, &rows)? {
                    Fate::Survived => {}
                    fate => return Ok((fate, wants_programs)),
                }
            }
        }
    }
    Ok((Fate::Survived, false))
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    #[test_case(&[], &[] => "s::a::1 s::b::1 s::a::2"; "tables take turns")]
    #[test_case(&[], &["s::a::2"] => "s::a::2 s::a::1 s::b::1"; "a proven row leads")]
    #[test_case(&[0], &[] => "s::a::1 s::b::1 s::a::2 s::c::1"; "boot code concerns every row")]
    fn order(at_boot: &[usize], proven: &[&str]) -> String {
        let row = |id, verdict, reached| {
            (report::Record::new(id, verdict, ""), BTreeSet::from([reached]))
        };
        let passing = [("s::a::1", 0), ("s::a::2", 0), ("s::b::1", 0), ("s::c::1", 1)]
            .map(|(id, probe)| row(id, Verdict::Pass, probe));
        let rows = [&passing[..], &[row("s::red::1", Verdict::Fail, 0)]].concat();
        let survey =
            Survey { at_boot: at_boot.iter().copied().collect(), rows, ..Survey::default() };
        likeliest_first(&survey, 0, &Vec::from_iter(proven.iter().map(|id| id.to_string())))
            .join(" ")
    }

    #[test_case("[ 1.0] WARNING: CPU: 0 at f+0x1/0x2\n[ 1.1] Kernel panic - not syncing: panic_on_warn set\n" => Fate::Warned("r".into()))]
    #[test_case("[ 1.0] BUG: kernel NULL pointer dereference, address: 0\n" => Fate::Crashed)]
    #[test_case("" => Fate::Crashed; "a silent hang")]
    fn only_a_warning_kills(console: &str) -> Fate {
        by_console(console, "r")
    }
}
