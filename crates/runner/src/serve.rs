//! Runs a plan inside a lab guest. The lab judges the run itself, over all its guests.

use crate::execute::{Watcher, execute};
use crate::select::{Selection, select};
use crate::{behaviour, repro, tracing};
use anyhow::Result;
use harness::Case;
use host::{Consent, Host};
use report::{Plan, Progress, Record, Verdict};

fn send(step: &Progress) -> Result<()> {
    report::file::print(&format!("{}{}\n", Progress::MARK, serde_json::to_string(step)?))?;
    tracing::await_delivery();
    Ok(())
}

struct Lab<'a> {
    host: &'a Host,
    plan: &'a Plan,
}

impl Watcher for Lab<'_> {
    fn starting(&mut self, case: &Case) -> Result<()> {
        send(&Progress::Start {
            row: case.record(Verdict::Fail, ""),
            if_lost: case.records_if_lost(self.host),
            deadline: case.deadline,
        })
    }

    fn repeating(&mut self) -> Result<()> {
        send(&Progress::Again)
    }

    fn ran(&mut self, case: &Case) -> Result<()> {
        if let Some(file) = &self.plan.observe {
            send(&Progress::Observed(std::fs::read_to_string(file)?))?;
        }
        if self.plan.reproducers {
            send(&Progress::Reproducer(repro::of_last_row(case, self.host)))?;
        }
        Ok(())
    }

    fn done(&mut self, record: &Record) -> Result<()> {
        send(&Progress::Done(record.clone()))
    }
}

/// Runs the rows, and tells of each step on standard output.
pub fn serve(plan: &Plan) -> Result<()> {
    // What rows print then reaches the lab in its place between their starts and their verdicts.
    nix::unistd::dup2_stderr(std::io::stdout())?;
    os::process::inherited::normalise_for_runner();
    let host = Host::live();
    anyhow::ensure!(
        host.lab.is_some(),
        "this program is for the lab's guests; elsewhere use pmucheck"
    );
    let host = host
        .with_consent(Consent { msr_writes: true, slow: plan.slow, disposable: false })
        .install();
    if plan.behaviour {
        return behaviour::take(host, &|step| {
            send(step)?;
            // The models print beside the serial line, which must not lag behind them.
            if let Progress::Programming(_) = step {
                nix::sys::termios::tcdrain(std::io::stdout())?;
            }
            Ok(())
        });
    }
    let Selection { cases, unmatched } = select(host, plan)?;
    if plan.trace {
        tracing::start();
    }
    if plan.reproducers {
        repro::prepare()?;
    }
    send(&Progress::Begin { host: host.summary(), rows: cases.len(), unmatched })?;
    let report =
        execute(&cases, host, plan.repeat.unwrap_or(1), &mut Lab { host, plan }, &|_| false)?;
    report.notes.into_iter().try_for_each(|note| send(&Progress::Note(note)))
}
