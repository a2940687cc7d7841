//! Puts probes into the kernel's source. `PROBE(n)` notes that it was reached, and is true if fault
//! `n` is switched on.

use crate::c::syntax::ancestors;
use crate::kbuild::{Build, Edits, failure};
use anyhow::{Result, ensure};
use lab::{Kernel, Usage};
use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use tree_sitter::Node;

/// Stands for a probe in a [`Wrap`], until the probe has its number.
pub const PROBE: &str = "PMUCHECK_PROBE(#)";
/// The guest's file that tells which probes were reached.
pub const REACHED_FILE: &str = "/sys/module/probes/parameters/reached";
/// The word of the kernel's command line that switches a fault on.
pub const SWITCH: &str = "probes.mutant=";
/// That file is one page long.
const MOST_PROBES: usize = 4 * 4000;
const MAKEFILE: &str = "kernel/events/Makefile";
const HEAD: &str = "extern unsigned char pmucheck_reached[]; extern int pmucheck_mutant;
#define PMUCHECK_PROBE(n) (pmucheck_reached[n] = 1, pmucheck_mutant == (n))
#line 1
";

/// Text to put around a piece of source. Nothing is taken out, so wraps can nest, and no line
/// moves.
#[derive(Clone, Debug)]
pub struct Wrap {
    pub range: Range<usize>,
    pub before: String,
    pub after: String,
}

impl Wrap {
    /// A probe in front of a statement.
    pub fn in_front_of(statement: Node) -> Self {
        let above =
            ancestors(statement).map(|node| node.kind()).find(|kind| *kind != "labeled_statement");
        // Braces would end the scope of whatever the statement declares.
        let is_in_a_list = matches!(above, Some("compound_statement" | "case_statement"))
            || above.is_some_and(|kind| kind.starts_with("preproc_"));
        let (open, close) = if is_in_a_list { ("", "") } else { ("{ ", " }") };
        Self {
            range: statement.byte_range(),
            before: format!("{open}(void){PROBE}; "),
            after: close.into(),
        }
    }
}

/// The wraps that share one number.
#[derive(Clone, Debug)]
pub struct Probe {
    pub file: String,
    /// The lines that its wraps touch.
    pub lines: Range<usize>,
    /// The outermost first.
    pub wraps: Vec<Wrap>,
}

/// `text` with the wraps of these numbered probes.
pub fn wrapped<'a>(text: &str, probes: impl IntoIterator<Item = (usize, &'a Probe)>) -> String {
    let wraps = probes
        .into_iter()
        .flat_map(|(number, probe)| probe.wraps.iter().map(move |wrap| (number, wrap)));
    let mut insertions = Vec::new();
    for (order, (number, wrap)) in (0i64..).zip(wraps) {
        let (len, numbered) = (wrap.range.len() as i64, PROBE.replace('#', &number.to_string()));
        // At one place, inner wraps close first, and then outer ones open first.
        insertions.push(((wrap.range.end, 0, len, -order), wrap.after.clone()));
        insertions
            .push(((wrap.range.start, 1, -len, order), wrap.before.replace(PROBE, &numbered)));
    }
    insertions.sort();
    let (mut result, mut copied) = (String::new(), 0);
    for ((place, ..), insertion) in insertions {
        result.extend([&text[copied..place], &insertion]);
        copied = place;
    }
    result + &text[copied..]
}

fn edits(tree: &Path, probes: &BTreeMap<usize, &Probe>, count: usize) -> Result<Edits> {
    let mut edits = Edits::new();
    for file in probes.values().map(|probe| &probe.file) {
        if !edits.contains_key(file) {
            let own = probes
                .iter()
                .filter(|(_, probe)| probe.file == *file)
                .map(|(number, probe)| (*number, *probe));
            edits.insert(
                file.clone(),
                HEAD.to_owned() + &wrapped(&fs::read_to_string(tree.join(file))?, own),
            );
        }
    }
    edits.insert(MAKEFILE.into(), fs::read_to_string(tree.join(MAKEFILE))? + "obj-y += probes.o\n");
    edits.insert(
        "kernel/events/probes.c".into(),
        format!("#define PROBES {count}\n{}", include_str!("probes.c")),
    );
    Ok(edits)
}

/// The file and line of each error in the compiler's output, and of the macros' uses that led to
/// it.
fn places_of_errors(complaints: &str) -> Vec<(&str, usize)> {
    let (mut places, mut is_in_error) = (Vec::new(), false);
    for line in complaints.lines() {
        let [file, number, _column, kind, ..] = line.split(':').collect::<Vec<_>>()[..] else {
            continue;
        };
        is_in_error = if kind == " note" { is_in_error } else { kind == " error" };
        places.extend(number.parse().ok().filter(|_| is_in_error).map(|number| (file, number)));
    }
    places
}

/// Builds a kernel in which each probe has its index for a number. Probes that do not compile are
/// left out, and so are never reached: without types, a parser cannot tell that a wrong operator
/// makes no sense.
pub fn compile(
    build: &Build,
    tree: &Path,
    probes: &[Probe],
    profiled: &[String],
) -> Result<Kernel> {
    ensure!(
        probes.len() <= MOST_PROBES,
        Usage(format!("one build has room for {MOST_PROBES} probes, not {}", probes.len()))
    );
    let mut kept: BTreeMap<usize, &Probe> = probes.iter().enumerate().collect();
    loop {
        let complaints = match build.try_compile(&edits(tree, &kept, probes.len())?, profiled)? {
            Ok(kernel) => return Ok(kernel),
            Err(complaints) => complaints,
        };
        let (places, before) = (places_of_errors(&complaints), kept.len());
        let is_at = |probe: &Probe, (file, line): &(&str, usize)| {
            build.within_tree(file) == probe.file && probe.lines.contains(line)
        };
        kept.retain(|_, probe| !places.iter().any(|place| is_at(probe, place)));
        if kept.len() == before {
            return Err(failure(&complaints));
        }
        report::note!("lab: {} probes do not compile, and are left out", before - kept.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wraps_nest_however_they_are_numbered() {
        let probe = |range, before: &str, after: &str| Probe {
            file: String::new(),
            lines: 1..2,
            wraps: vec![Wrap { range, before: before.into(), after: after.into() }],
        };
        let probes = [
            probe(0..1, "(", ")"),
            probe(0..2, "[", "]"),
            probe(1..2, "<", ">"),
            probe(1..2, PROBE, "!"),
        ];
        assert_eq!(wrapped("ab;", probes.iter().enumerate()), "[(a)<PMUCHECK_PROBE(3)b!>];");
    }

    #[test]
    fn only_errors_and_their_notes_name_places() {
        let said = "a.c:1:2: warning: w\nh.h:2:1: note: n\nh.h:3:1: error: e\n  3 | x ? y : \
                    z\na.c:4:9: note: in expansion\n";
        assert_eq!(places_of_errors(said), [("h.h", 3), ("a.c", 4)]);
    }
}
