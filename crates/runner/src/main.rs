//! `pmucheck-rows`: what runs rows in a lab guest. Its one argument is a plan, as JSON.
//!
//! Without an argument it runs nothing, and tells the lab which rows it has.

use anyhow::Result;

fn main() -> Result<()> {
    suites::link();
    match std::env::args().nth(1).as_deref() {
        // Rows that need an `exec` run their own program again with this.
        Some("--help") => report::file::print("usage: pmucheck-rows [PLAN]\n")?,
        Some(plan) => pmucheck_runner::serve(&serde_json::from_str(plan)?)?,
        None => report::file::print(&serde_json::to_string(&pmucheck_runner::row_names())?)?,
    }
    Ok(())
}
