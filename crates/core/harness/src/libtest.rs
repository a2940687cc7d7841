//! The front end for nextest and `cargo test`.
//!
//! nextest cannot skip a test once it has started. So skips are decided when rows are listed, and
//! the reason goes into the name, which is the only text that nextest shows for a skipped test.

use crate::environment::is_set;
use crate::search::{self, Search};
use crate::{Case, cases};
use host::{Consent, Host};
use libtest_mimic::{Arguments, Trial};
use os::process;
use report::text::{explain, one_line};
use report::{Lack, Uses, Verdict};
use std::collections::BTreeMap;
use std::env;
use std::path::Path;
use std::process::ExitCode;

/// The name by which nextest's configuration finds the test of [`notice`].
const NOTICE: &str = "NOTHING_WAS_TESTED_ON_THIS_MACHINE";

/// Why the row will not run.
fn excuse(case: &Case, host: &Host) -> Option<String> {
    if let Some(unmet) = case.gate(host).err().filter(|unmet| unmet.remedy.lacks != Lack::Witness) {
        return Some(format!("skip: {}; {}", unmet.cause, unmet.remedy.advice));
    }
    let fix = case.unpromised_fix(host).filter(|_| !is_set("PMUCHECK_STRICT"))?;
    Some(format!(
        "skip: this kernel's version does not promise {fix}; PMUCHECK_STRICT=1 runs the row"
    ))
}

/// The live machine, with what the environment says of it.
fn host_under_test() -> Host {
    Host::live().with_consent(Consent {
        msr_writes: is_set("PMUCHECK_ALLOW_MSR_WRITES"),
        disposable: is_set("PMUCHECK_DISPOSABLE"),
        slow: is_set("PMUCHECK_SLOW"),
    })
}

fn trial(case: Case, host: &'static Host) -> Trial {
    let excuse = excuse(&case, host);
    let name = excuse
        .as_ref()
        .map_or_else(|| case.id.clone(), |excuse| format!("{} ({})", case.id, one_line(excuse)));
    let run = move || {
        let record =
            case.gate(host).map_or_else(|unmet| case.not_run(unmet, host), |()| case.run(host));
        let rerun = format!("cargo nextest run -p {} -E 'test(={})'", case.suite, case.id);
        match record.verdict {
            Verdict::Pass => Ok(()),
            Verdict::Skip => Err(format!("forced to run, but {}", record.detail).into()),
            verdict => {
                Err(format!("{}\n{}", verdict.name().to_uppercase(), explain(&record, &rerun))
                    .into())
            }
        }
    };
    Trial::test(name, run).with_ignored_flag(excuse.is_some())
}

/// With `PMUCHECK_REQUIRE`, a test that fails unless the suite can run something.
fn requirement(suite: &str, host: &'static Host) -> Option<Trial> {
    let required = env::var("PMUCHECK_REQUIRE").ok()?;
    let required: Vec<&str> = required.split([',', ' ']).filter(|name| !name.is_empty()).collect();
    let name = format!("{suite}::required");
    // This program has one suite. The others are the folders beside its own, unless it has been
    // moved.
    let folders =
        env::var_os("CARGO_MANIFEST_DIR").and_then(|own| Path::new(&own).parent()?.read_dir().ok());
    let mut suites: Vec<String> = folders
        .into_iter()
        .flatten()
        .flatten()
        .map(|folder| folder.file_name().to_string_lossy().into())
        .collect();
    suites.sort();
    if let Some(unknown) =
        required.iter().find(|name| !suites.is_empty() && !suites.contains(&name.to_string()))
    {
        let message =
            format!("PMUCHECK_REQUIRE names {unknown:?}, but the suites are {}", suites.join(", "));
        return Some(Trial::test(name, || Err(message.into())));
    }
    let check = move || match nothing_to_test(host) {
        Some(why) => Err(format!("the suite is required but can run nothing ({why})").into()),
        None => Ok(()),
    };
    required.contains(&suite).then(|| Trial::test(name, check))
}

/// Why no row that opens an event can run, if that is so.
fn nothing_to_test(host: &Host) -> Option<String> {
    let with_events =
        cases(host).into_iter().filter(|case| matches!(case.uses, Uses::Pmu | Uses::AnyEvent));
    let excuses: Vec<String> =
        with_events.map(|case| excuse(&case, host)).collect::<Option<_>>()?;
    Some(
        excuses
            .into_iter()
            .next()
            .unwrap_or_else(|| "this machine has none of its counters".into()),
    )
}

/// The command that runs a suite's tests on the model that most of its rows ask for.
fn in_the_lab(suite: &str, host: &Host) -> String {
    let mut votes = BTreeMap::<String, usize>::new();
    for case in cases(host) {
        if let Some(options) = case.gate(host).err().and_then(|unmet| unmet.remedy.lab_options) {
            *votes.entry(options + " ").or_default() += 1;
        }
    }
    let options = votes.into_iter().max_by_key(|(_, count)| *count).unwrap_or_default().0;
    format!("cargo xtask nextest {options}-- -p {suite}")
}

/// Where nothing can be tested, a test whose name and output say so. Else the unit tests would end
/// the run in green.
fn notice(suite: &str, host: &'static Host) -> Option<Trial> {
    let (why, suite) = (nothing_to_test(host)?, suite.to_owned());
    Some(Trial::test(format!("{suite}::{NOTICE}"), move || {
        eprintln!("NOTHING WAS TESTED: no row of {suite} can open an event here ({why})");
        eprintln!("Any passes are of the suite's own code, or of sysfs.");
        eprintln!("PMUCHECK_REQUIRE makes this a failure.");
        eprintln!("To run these tests in the lab: {}", in_the_lab(&suite, host));
        Ok(())
    }))
}

/// The `main` of a suite's `rows` test.
pub fn main(suite: &str) -> ExitCode {
    // Rows compete for counters, and each is forked, which wants a process with one thread.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    process::inherited::normalise_for_runner();
    let host = host_under_test().install();
    let number = |variable| {
        let text = env::var(variable).ok()?;
        Some(text.parse().unwrap_or_else(|_| panic!("{variable} is {text:?}, and not a number")))
    };
    let [seed, programs, point] =
        ["PMUCHECK_SEED", "PMUCHECK_PROGRAMS", "PMUCHECK_POINT"].map(number);
    search::choose(Search::new(seed, programs, point));
    let mut cases = cases(host);
    assert!(!cases.is_empty(), "no rows are linked in: is `use {suite} as _;` missing?");
    // nextest starts a process for each row, which need not check the requirements of all the
    // others.
    let single = arguments.filter.as_deref().filter(|_| arguments.exact && !arguments.list);
    cases.retain(|case| single.is_none_or(|name| name.split(" (").next() == Some(&case.id)));
    let notice =
        single.is_none_or(|name| name.ends_with(NOTICE)).then(|| notice(suite, host)).flatten();
    if notice.is_some() {
        // Hundreds of skips with one cause would bury it.
        cases.retain(|case| excuse(case, host).is_none());
    }
    let trials = cases
        .into_iter()
        .map(|case| trial(case, host))
        .chain(requirement(suite, host))
        .chain(notice);
    let conclusion = libtest_mimic::run(&arguments, trials.collect());
    // nextest takes status 0 for a pass, even from a process that ran nothing.
    if single.is_some() && is_set("NEXTEST") && conclusion.num_passed + conclusion.num_failed == 0 {
        eprintln!("nothing ran: the machine has changed since the rows were listed");
        return ExitCode::FAILURE;
    }
    conclusion.exit_code()
}
