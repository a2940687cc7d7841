//! Compares what two kernels do on each machine, beyond their rows' verdicts.

use super::pass::Pass;
use super::schedule::in_parallel;
use crate::{Guest, Setup};
use anyhow::{Context, Result, ensure};
use report::Plan;
use report::behaviour::{Example, Fact, differing};
use std::collections::BTreeSet;

/// A sentence about a guest whose facts could not be taken, and whether it is the baseline's.
pub type Failure = (String, bool);

/// How two kernels compare.
#[derive(Debug, Default)]
pub struct Compared {
    /// The facts that differ, each of which was seen twice.
    pub examples: Vec<Example>,
    #[allow(missing_docs)]
    pub failures: Vec<Failure>,
}

/// Boots a guest, and takes all that is compared.
pub fn facts_of(setup: &Setup) -> Result<Vec<Fact>> {
    let mut setup = setup.clone();
    // The writes of a nested machine are its host's, and come with each exit.
    setup.options.trace = !setup.machine.nested;
    let mut guest = Guest::start(&setup)?;
    guest.await_init()?;
    let (pass, ending) =
        Pass::run(&mut guest, &Plan { behaviour: true, ..Plan::default() }, |_| false);
    let last = pass.facts.last().map_or("nothing", |fact| &fact.subject.name);
    let exit = ending.map_err(anyhow::Error::from).with_context(|| format!("after `{last}`"))?;
    ensure!(exit.status == 0, "after `{last}`: {} {}", exit.stderr, pass.notes.join("; "));
    Ok(pass.facts)
}

/// What differs on each machine, or else which of its guests failed and how.
fn differences(
    pairs: &[[&Setup; 2]],
    jobs: Option<usize>,
) -> Vec<Result<BTreeSet<Example>, Failure>> {
    let facts = in_parallel(jobs, pairs.concat(), |setup| {
        let sentence =
            |error| format!("the behaviour of {} could not be taken: {error:#}", setup.name());
        facts_of(setup).map_err(|error| (sentence(error), setup.kernel.is_baseline))
    });
    let compare = |(pair, sides): (&[&Setup; 2], &[Result<Vec<Fact>, Failure>])| {
        let [before, after] = [0, 1].map(|side| sides[side].as_ref().map_err(Clone::clone));
        Ok(differing(&pair[0].machine.name, before?, after?))
    };
    pairs.iter().zip(facts.chunks(2)).map(compare).collect()
}

/// `setups` has each machine's baseline, and right after it the kernel under test.
pub fn compare(setups: &[&Setup], jobs: Option<usize>) -> Compared {
    let is_pair = |pair: &&[&Setup]| {
        pair[0].kernel.is_baseline && pair[0].machine.name == pair[1].machine.name
    };
    let pairs: Vec<[&Setup; 2]> =
        setups.windows(2).filter(is_pair).map(|pair| [pair[0], pair[1]]).collect();
    report::note!("lab: comparing behaviour");
    let (mut compared, mut to_confirm, mut first_time) =
        (Compared::default(), Vec::new(), Vec::new());
    for (pair, result) in pairs.iter().zip(differences(&pairs, jobs)) {
        match result {
            Ok(examples) if examples.is_empty() => {}
            Ok(examples) => {
                to_confirm.push(*pair);
                first_time.push(examples);
            }
            Err(failure) => compared.failures.push(failure),
        }
    }
    if !to_confirm.is_empty() {
        report::note!("lab: confirming the differences");
    }
    for (first, again) in first_time.iter().zip(differences(&to_confirm, jobs)) {
        match again {
            Ok(again) => compared.examples.extend(first.intersection(&again).cloned()),
            Err(failure) => compared.failures.push(failure),
        }
    }
    compared
}
