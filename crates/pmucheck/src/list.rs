//! `pmucheck list`.

use crate::cli::{List, Listing};
use crate::machine;
use anyhow::Result;
use harness::Case;
use host::Host;
use report::file::print;
use report::text::one_line;
use report::{HostSummary, Plan, SCHEMA};
use serde::Serialize;

#[derive(Serialize)]
struct Row {
    id: String,
    fixes: Vec<&'static str>,
    runs: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

#[derive(Serialize)]
struct Rows {
    schema: u32,
    host: HostSummary,
    cases: Vec<Row>,
}

impl Row {
    fn of(case: Case, host: &Host) -> Self {
        let (cause, remedy) =
            case.gate(host).err().map(|unmet| (unmet.cause, unmet.remedy.advice)).unzip();
        Self { fixes: case.fixes(), id: case.id, runs: cause.is_none(), cause, remedy }
    }

    /// Tabs part the columns, so that `cut -f1` gives the ids.
    fn line(&self) -> String {
        let fixes = if self.fixes.is_empty() { "-".into() } else { self.fixes.join(",") };
        let fate =
            self.cause.as_ref().map_or("runs".into(), |cause| format!("skip: {}", one_line(cause)));
        format!("{}\t{fixes}\t{fate}\n", one_line(&self.id))
    }
}

/// Prints the chosen rows, and whether each would run.
pub fn list(arguments: &List) -> Result<()> {
    let host = machine::open(&arguments.machine)?;
    let plan = Plan { filters: arguments.filters.clone(), ..Plan::default() };
    let cases = runner::select(host, &plan)?.all_matched()?;
    let cases: Vec<Row> = cases.into_iter().map(|case| Row::of(case, host)).collect();
    Ok(print(&match arguments.format {
        Listing::Text => cases.iter().map(Row::line).collect(),
        Listing::Json => {
            serde_json::to_string_pretty(&Rows { schema: SCHEMA, host: host.summary(), cases })?
                + "\n"
        }
    })?)
}
