//! `pmucheck replay`.

use crate::cli::Replay;
use anyhow::{Context, Result};
use harness::{Case, Expected, Table};
use host::Host;
use programs::{Bench, Conforms, Resources};
use report::file::{Output, ensure_apart, print};
use report::{Status, Verdict};
use runner::{Unwatched, execute, repro, tracing};
use steps::Program;

/// The program as a row, so that it is run and watched as rows are.
fn row(program: Program) -> Case {
    let table = Table {
        suite: "generated",
        name: "replay",
        about: "A saved program breaks no rule.",
        needs: |host, program: Program| programs::can_run(host, &program),
        uses: None,
        vouches_for: None,
        whether: "",
        body: |program| Bench::new(Resources::of(&program))?.replay(&program, None),
    };
    table.row("", "", "", program, Conforms.within_secs(1200))
}

/// Runs a saved program, says what the rules make of it, and gives the exit status.
pub fn replay(arguments: &Replay) -> Result<u8> {
    let name = || arguments.file.display().to_string();
    let text = report::file::read(&arguments.file)?;
    let case = row(Program::from_file(&text).with_context(name)?);
    let host = arguments.consent.install(Host::live());
    let mut reproducer = None;
    if let Some(path) = &arguments.repro {
        let output =
            ensure_apart(path, &Some(arguments.file.clone())).and_then(|()| Output::create(path));
        reproducer = Some(output.with_context(|| format!("cannot write {}", path.display()))?);
        repro::prepare()?;
    }
    if arguments.trace {
        tracing::start();
    }
    let cases = [case];
    let report = execute(&cases, host, 1, &mut Unwatched, &|_| false)?;
    let Some(record) = report.cases.first() else {
        return Ok(os::process::interrupt::exit_status().unwrap_or(Status::Untested as u8));
    };
    let remedy = record.remedy.as_ref().map_or(String::new(), |remedy| format!("; {remedy}"));
    print(&format!("{}: {}{remedy}\n", record.verdict, record.detail))?;
    if let Some(output) = reproducer.filter(|_| record.verdict != Verdict::Skip) {
        let c = repro::of_last_row(&cases[0], host)
            .and_then(|made| made.c)
            .map_err(anyhow::Error::msg)?;
        output.write(c.as_bytes()).context("cannot write the reproducer")?;
    }
    Ok(match record.verdict {
        Verdict::Pass => Status::Success,
        Verdict::Skip => Status::Untested,
        Verdict::Inconclusive => Status::Inconclusive,
        _ => Status::Failure,
    } as u8)
}
