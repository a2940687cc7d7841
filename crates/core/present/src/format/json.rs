//! JSON: one report, or for the lab a list of them.

use crate::{Judged, Results};
use anyhow::Result;
use report::{Report, SCHEMA};
use serde::Serialize;

#[derive(Serialize)]
struct Guest {
    name: String,
    #[serde(flatten)]
    report: Report,
}

#[derive(Serialize)]
struct OfTheLab {
    schema: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Vec<report::behaviour::Difference>>,
    guests: Vec<Guest>,
}

/// JSON holds verdicts alone, so one that was not the expected one has to be said in the notes.
fn with_surprises(run: &Judged) -> Report {
    let mut report = run.report.clone();
    for record in &run.report.cases {
        if let Some(expected) =
            run.policy.expectations.get(&record.id).filter(|verdict| **verdict != record.verdict)
        {
            report
                .notes
                .push(format!("{}: {}, but {expected} was expected", record.id, record.verdict));
        }
    }
    report
}

/// The whole document.
pub fn write(results: &Results) -> Result<String> {
    let unmet = results.unmet_suites().into_iter().map(|(_, message)| message);
    let notes: Vec<String> = unmet
        .chain(results.objections.clone())
        .chain(results.gaps.clone())
        .chain(results.caveat())
        .chain(results.notes.clone())
        .collect();
    let mut reports: Vec<Report> = results.runs.iter().map(with_surprises).collect();
    if let (false, [report]) = (results.is_lab, &mut reports[..]) {
        report.notes.extend(notes);
        return Ok(report.to_json());
    }
    let guests = results
        .runs
        .iter()
        .zip(reports)
        .map(|(run, report)| Guest { name: run.name.clone(), report });
    Ok(serde_json::to_string_pretty(&OfTheLab {
        schema: SCHEMA,
        notes,
        changes: results.changes.clone(),
        guests: guests.collect(),
    })? + "\n")
}
