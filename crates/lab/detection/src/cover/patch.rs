//! Which lines of a patch no row executes, and which rows execute the others.

use crate::c::probes::{Probe, Wrap};
use crate::c::syntax::{Source, line_of};
use crate::cover::gcov::Coverage;
use crate::survey::Survey;
use anyhow::Result;
use lab::Usage;
use lab::command::output;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

/// A line that a patch adds or changes.
pub struct Line {
    pub file: String,
    pub number: usize,
    pub text: String,
    /// The number of the probe in front of its statement, if it has one.
    pub probe: Option<usize>,
}

/// The new lines of a diff that has no context.
fn parse(diff: &str) -> Vec<Line> {
    let (mut lines, mut file, mut number, mut is_in_hunk) = (Vec::new(), "", 0, false);
    for line in diff.lines() {
        if line.starts_with("diff ") {
            is_in_hunk = false;
        } else if let Some(path) = line.strip_prefix("+++ ").filter(|_| !is_in_hunk) {
            file = path.trim_end();
        } else if line.starts_with("@@ ") {
            let start = line
                .split_once('+')
                .and_then(|(_, rest)| rest.split([',', ' ']).next()?.parse().ok());
            (number, is_in_hunk) = (start.unwrap_or(0), true);
        } else if let Some(text) = line.strip_prefix('+').filter(|_| is_in_hunk) {
            lines.push(Line { file: file.into(), number, text: text.trim().into(), probe: None });
            number = number.saturating_add(1);
        }
    }
    lines
}

/// The lines of C in which `tree` differs from `revision`, and the probes for them.
pub fn since(tree: &Path, revision: &str) -> Result<(Vec<Line>, Vec<Probe>)> {
    let mut git = Command::new("git");
    git.current_dir(tree).env("GIT_OPTIONAL_LOCKS", "0").args([
        "-c",
        "diff.autoRefreshIndex=false",
        "diff",
        "--unified=0",
        "--no-prefix",
        "--no-color",
        "--no-ext-diff",
        "--relative",
    ]);
    let diff = output(git.args(["--end-of-options", revision, "--", "*.c", "*.h"]));
    let mut lines = parse(
        &diff.map_err(|error| Usage(format!("--diff needs a revision of the tree: {error}")))?,
    );
    let mut probes = Vec::new();
    // A probe in a header would rebuild everything, and be missing from the boot code that includes
    // it too.
    for own in lines.chunk_by_mut(|a, b| a.file == b.file).filter(|own| own[0].file.ends_with(".c"))
    {
        let source = Source::parse(&fs::read_to_string(tree.join(&own[0].file))?)?;
        for line in own.iter_mut().filter(|line| !line.text.is_empty()) {
            if let Some(statement) = source.statement_at(line.number) {
                let (first, wraps) = (line_of(statement), vec![Wrap::in_front_of(statement)]);
                line.probe = Some(probes.len());
                probes.push(Probe { file: line.file.clone(), lines: first..first + 1, wraps });
            }
        }
    }
    Ok((lines, probes))
}

/// A few rows by name, and more by their tables.
fn in_brief(ids: &BTreeSet<&str>) -> String {
    const SHOWN: usize = 4;
    if ids.len() <= SHOWN {
        return Vec::from_iter(ids.iter().copied()).join(", ");
    }
    let tables = BTreeSet::from_iter(
        ids.iter().map(|id| id.match_indices("::").nth(1).map_or(*id, |(at, _)| &id[..at])),
    );
    let more = if tables.len() > SHOWN {
        format!(" and {} other tables", tables.len() - SHOWN)
    } else {
        String::new()
    };
    format!(
        "{} rows, of {}{more}",
        ids.len(),
        Vec::from_iter(tables.into_iter().take(SHOWN)).join(", ")
    )
}

fn rows_that_reach(probe: usize, surveys: &[Survey]) -> BTreeSet<&str> {
    let rows = surveys.iter().flat_map(|survey| &survey.rows);
    rows.filter(|(_, reached)| reached.contains(&probe))
        .map(|(record, _)| record.id.as_str())
        .collect()
}

/// The account for the terminal, and every row of each line.
pub fn account(lines: &[Line], coverage: &Coverage, surveys: &[Survey]) -> (String, String) {
    let (mut executed, mut missed, mut all_rows) = (Vec::new(), Vec::new(), String::new());
    let mut unmeasured = BTreeMap::<&str, usize>::new();
    for line in lines {
        let place = format!("{}:{}", line.file, line.number);
        match coverage.get(&line.file).map(|counts| counts.lines.get(&line.number)) {
            None => *unmeasured.entry(&line.file).or_default() += 1,
            Some(None) => {}
            Some(Some(0)) => missed.push(format!("  {place}: {}\n", line.text)),
            Some(Some(_)) => {
                let rows = line.probe.map(|probe| rows_that_reach(probe, surveys));
                let who = match &rows {
                    None => "rows that cannot be told, as the line has no probe".into(),
                    Some(rows) if rows.is_empty() => "the boot alone".into(),
                    Some(rows) => in_brief(rows),
                };
                executed.push(format!("  {place}: {}\n      by {who}\n", line.text));
                all_rows.extend(rows.iter().flatten().map(|id| format!("{place} {id}\n")));
            }
        }
    }
    let mut text =
        format!("Lines of the patch that are executed: {}\n{}", executed.len(), executed.concat());
    text +=
        &format!("Lines of the patch that no row executes: {}\n{}", missed.len(), missed.concat());
    text.extend(unmeasured.iter().map(|(file, count)| {
        format!("This configuration has no code of {file}, with {count} changed lines.\n")
    }));
    (text, all_rows)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cover::gcov::Counts;
    use proptest::prelude::*;
    use report::{Record, Verdict};

    const DIFF: &str = "diff --git a.c a.c\n--- a.c\n+++ a.c\n@@ -3 +3,3 @@ f\n-old\n+new();\n+++ \
                        n;\n+/* why */\ndiff --git b.c b.c\n--- b.c\n+++ b.c\n@@ -0,0 +1 \
                        @@\n+other\n";

    #[test]
    fn each_line_is_executed_by_rows_or_missed_or_not_code() {
        let mut lines = parse(DIFF);
        lines[0].probe = Some(0);
        let coverage =
            [("a.c".into(), Counts { lines: [(3, 9), (4, 0)].into(), ..Counts::default() })].into();
        let row = |id, reached| (Record::new(id, Verdict::Pass, ""), BTreeSet::from([reached]));
        let surveys = [Survey {
            rows: vec![row("s::t::here", 0), row("s::t::elsewhere", 1)],
            ..Survey::default()
        }];
        let wanted = "Lines of the patch that are executed: 1\n  a.c:3: new();\n      by \
                      s::t::here\nLines of the patch that no row executes: 1\n  a.c:4: ++ \
                      n;\nThis configuration has no code of b.c, with 1 changed lines.\n";
        assert_eq!(
            account(&lines, &coverage, &surveys),
            (wanted.into(), "a.c:3 s::t::here\n".into())
        );
    }

    proptest! {
        #[test]
        fn no_diff_has_more_lines_than_it_adds(diff in "((@@ -1 \\+[0-9,]{0,22} @@|\\+\\+\\+ f|\\+x|-x|diff )\n){0,9}") {
            prop_assert!(parse(&diff).len() <= diff.lines().filter(|line| line.starts_with('+')).count());
        }
    }
}
