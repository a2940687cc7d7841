//! Line counts: from a guest's gcov data, and as lcov has them.

use crate::kbuild::Build;
use anyhow::Result;
use lab::Guest;
use lab::command::output;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use walkdir::{DirEntry, WalkDir};

/// How often each part of one file was executed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// By line.
    pub lines: BTreeMap<usize, u64>,
    /// By first line and name.
    pub functions: BTreeMap<(usize, String), u64>,
}

/// The counts of each file, by its path in the tree.
pub type Coverage = BTreeMap<String, Counts>;

/// How many of these counts are not zero, and how many there are.
pub fn tally<K>(counts: &BTreeMap<K, u64>) -> (usize, usize) {
    (counts.values().filter(|count| **count > 0).count(), counts.len())
}

/// Adds what another guest or another object file counted.
pub fn add(total: &mut Coverage, more: Coverage) {
    for (file, counts) in more {
        let sum = total.entry(file).or_default();
        counts
            .lines
            .into_iter()
            .for_each(|(line, count)| *sum.lines.entry(line).or_default() += count);
        counts
            .functions
            .into_iter()
            .for_each(|(function, count)| *sum.functions.entry(function).or_default() += count);
    }
}

/// What `gcov --json-format` prints for one object file.
#[derive(Deserialize)]
struct Object {
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    file: String,
    lines: Vec<Line>,
    functions: Vec<Function>,
}

#[derive(Deserialize)]
struct Line {
    line_number: usize,
    count: u64,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    start_line: usize,
    execution_count: u64,
}

fn parse(json: &str, within_tree: impl Fn(&str) -> String) -> Result<Coverage> {
    let mut coverage = Coverage::new();
    for object in serde_json::Deserializer::from_str(json).into_iter::<Object>() {
        for file in object?.files {
            let sum = coverage.entry(within_tree(&file.file)).or_default();
            for Line { line_number, count } in file.lines {
                *sum.lines.entry(line_number).or_default() += count;
            }
            for Function { name, start_line, execution_count } in file.functions {
                *sum.functions.entry((start_line, name)).or_default() += execution_count;
            }
        }
    }
    Ok(coverage)
}

/// Whether a file of the tree is one of `profiled`, or lies right in a folder that is.
pub fn is_among(file: &str, profiled: &[String]) -> bool {
    let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
    profiled.iter().any(|path| path == file || path == folder)
}

/// What a guest has executed of these folders and files.
pub fn collect(guest: &mut Guest, build: &Build, profiled: &[String]) -> Result<Coverage> {
    let (scratch, mut gcov) = (lab::Scratch::new()?, Command::new(build.port.tool("gcov")));
    gcov.args(["--json-format", "--stdout"]);
    let objects = build.objects();
    let is_wanted = |notes: &DirEntry| {
        let within = notes.path().strip_prefix(&objects).unwrap_or(notes.path());
        within.extension().is_some_and(|end| end == "gcno")
            && is_among(&within.with_extension("c").to_string_lossy(), profiled)
    };
    for (number, notes) in
        WalkDir::new(&objects).into_iter().flatten().filter(is_wanted).enumerate()
    {
        let copy = scratch.path().join(format!("{number}.gcno"));
        fs::copy(notes.path(), &copy)?;
        // A module that this machine does not load has no data, which gcov takes for zeros.
        if let Ok(data) = guest.pull(&format!(
            "/sys/kernel/debug/gcov{}",
            notes.path().with_extension("gcda").display()
        )) {
            fs::write(copy.with_extension("gcda"), data)?;
        }
        gcov.arg(copy);
    }
    parse(&output(&mut gcov)?, |path| build.within_tree(path).into())
}

/// The tracefile that lcov's tools read, with paths from the top of the tree.
pub fn lcov(coverage: &Coverage) -> String {
    let mut text = String::new();
    for (file, Counts { lines, functions }) in coverage {
        text += &format!("SF:{file}\n");
        text.extend(functions.keys().map(|(line, name)| format!("FN:{line},{name}\n")));
        text.extend(functions.iter().map(|((_, name), count)| format!("FNDA:{count},{name}\n")));
        text += &format!("FNF:{}\nFNH:{}\n", functions.len(), tally(functions).0);
        text.extend(lines.iter().map(|(line, count)| format!("DA:{line},{count}\n")));
        text += &format!("LF:{}\nLH:{}\nend_of_record\n", lines.len(), tally(lines).0);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_profiled_without_those_below_it() {
        let profiled = ["events".into(), "kvm/pmu.c".into()];
        let files = ["events/core.c", "events/amd/core.c", "kvm/pmu.c", "kvm/x86.c"];
        assert_eq!(files.map(|file| is_among(file, &profiled)), [true, false, true, false]);
    }

    #[test]
    fn the_counts_of_objects_and_of_guests_add_up() {
        let object = |count| {
            format!(
                r#"{{"files": [{{"file": "a.c", "functions": [{{"name": "f", "start_line": 1, "execution_count": {count}}}],
                "lines": [{{"line_number": 2, "count": {count}}}, {{"line_number": 3, "count": 0}}]}}]}}"#
            )
        };
        let mut coverage = parse(&(object(0) + &object(2)), str::to_owned).unwrap();
        add(&mut coverage, parse(&object(5), str::to_owned).unwrap());
        let wanted =
            "SF:a.c\nFN:1,f\nFNDA:7,f\nFNF:1\nFNH:1\nDA:2,7\nDA:3,0\nLF:2\nLH:1\nend_of_record\n";
        assert_eq!(lcov(&coverage), wanted);
    }
}
