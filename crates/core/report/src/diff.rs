//! How the verdicts of two runs differ.
//!
//! `compare`, `--baseline`, `--check` and the conditions all start from [`diff`]. Each then says
//! which of the changes it excuses.

use crate::{Record, Verdict};
use std::collections::{HashMap, HashSet};

/// What happened to a row between two runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Nothing.
    Same,
    /// It is new, and does not fail.
    Added,
    /// It passes now, or at least has become conclusive.
    Gained,
    /// It did not pass before, and now it tells less or is gone.
    Lapsed,
    /// It no longer passes, or it fails as it did not before.
    Regressed,
}

/// A row in two runs.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Step<'a> {
    pub id: &'a str,
    pub before: Option<&'a Record>,
    pub after: Option<&'a Record>,
    pub change: Change,
}

/// Whether a row that failed before fails in a new way. The figures in a detail differ from run to
/// run, so they do not count.
fn is_another_failure(before: &Record, after: &Record) -> bool {
    let has_new_splat = after.splat.is_some() && after.splat != before.splat;
    has_new_splat
        || (after.off_symptom && !before.off_symptom)
        || (after.broken_unit && !before.broken_unit)
}

impl<'a> Step<'a> {
    fn new(id: &'a str, before: Option<&'a Record>, after: Option<&'a Record>) -> Self {
        use Verdict::*;
        let fails_anew =
            before.zip(after).is_some_and(|(before, after)| is_another_failure(before, after));
        let change = match [before, after].map(|record| Some(record?.verdict)) {
            [Some(Fail), Some(Fail)] if fails_anew => Change::Regressed,
            [was, is] if was == is => Change::Same,
            [Some(Pass), _] | [_, Some(Fail)] => Change::Regressed,
            [None, _] => Change::Added,
            [_, Some(Pass | Unfixed)] => Change::Gained,
            _ => Change::Lapsed,
        };
        Self { id, before, after, change }
    }

    /// The verdict before and the verdict after, where the row is there.
    pub fn verdicts(self) -> [Option<Verdict>; 2] {
        [self.before, self.after].map(|record| Some(record?.verdict))
    }
}

/// A step for each row of either run.
pub fn diff<'a>(before: &'a [Record], after: &'a [Record]) -> Vec<Step<'a>> {
    let by_id: HashMap<&str, &Record> =
        before.iter().map(|record| (record.id.as_str(), record)).collect();
    let mut steps = Vec::new();
    for record in after {
        // A splat that is no row's is known by its place, since its id depends on those before it.
        let mut same_splat = None;
        if record.suite() == Record::LAB && record.splat.is_some() {
            same_splat =
                before.iter().find(|old| old.suite() == Record::LAB && old.splat == record.splat);
        }
        let earlier = same_splat.or(by_id.get(record.id.as_str()).copied());
        steps.push(Step::new(&record.id, earlier, Some(record)));
    }
    let present: HashSet<&str> = after.iter().map(|record| record.id.as_str()).collect();
    for record in before.iter().filter(|record| !present.contains(record.id.as_str())) {
        steps.push(Step::new(&record.id, Some(record), None));
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    fn boot(splats: &[&str]) -> Vec<Record> {
        let record = |(splat, number): (&&str, usize)| Record {
            splat: Some(splat.to_string()),
            ..Record::of_the_lab(&format!("boot::{number}"), "")
        };
        splats.iter().zip(0..).map(record).collect()
    }

    #[test_case(&["a"], &["a"] => 0)]
    #[test_case(&["a"], &["b"] => 1; "another one in its place")]
    #[test_case(&["a"], &["a", "b"] => 1; "another one after it")]
    #[test_case(&["a"], &["b", "a"] => 1; "another one before it")]
    #[test_case(&["a", "b"], &["b"] => 0; "one is cured")]
    fn a_splat_on_both_sides_hides_no_other(before: &[&str], after: &[&str]) -> usize {
        diff(&boot(before), &boot(after))
            .iter()
            .filter(|step| step.change == Change::Regressed)
            .count()
    }

    #[test_case(|row| row.detail = "saw 2".into() => Change::Same; "another figure")]
    #[test_case(|row| row.splat = Some("oops in f".into()) => Change::Regressed; "a crash")]
    #[test_case(|row| row.off_symptom = true => Change::Regressed; "no longer the symptom")]
    #[test_case(|row| row.broken_unit = true => Change::Regressed; "a dead unit")]
    fn a_failure_becomes(alter: fn(&mut Record)) -> Change {
        let before = [Record::new("s::row", Verdict::Fail, "saw 1")];
        let mut after = before.clone();
        alter(&mut after[0]);
        diff(&before, &after)[0].change
    }
}
