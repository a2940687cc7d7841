//! The manual's table of where each fix is red and where green.

use catalogue::{Fix, Kind};
use report::Presence;
use std::collections::BTreeMap;

const PROVEN: &str = "proven";
const BEFORE_KERNELS: [&str; 2] = ["Entry", "Kind"];
const AFTER_KERNELS: [&str; 3] = ["Result", "Commit", "Subject"];

/// What has been measured.
#[derive(Debug, Default)]
pub struct Table {
    /// The kernels, such as `x86_64 7.3.8`, in the order of their columns.
    kernels: Vec<String>,
    /// By a fix's key and a kernel. Where no row could run there is no cell.
    cells: BTreeMap<(String, String), Presence>,
}

fn conclusion(cells: &[Presence]) -> &'static str {
    match (cells.contains(&Presence::Missing), cells.contains(&Presence::Present)) {
        (true, true) => PROVEN,
        (false, true) => "unproven: never red",
        (true, false) => "unproven: never green",
        (false, false) => "unproven: no row ran",
    }
}

fn colour(presence: &Presence) -> &'static str {
    match presence {
        Presence::Present => "green",
        Presence::Missing => "red",
        Presence::Untestable => "",
    }
}

/// Lines of cells as a Markdown table, with the first line as its head.
fn markdown(lines: &[Vec<&str>]) -> String {
    let width_of = |column: usize| lines.iter().map(|line| line[column].len()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..lines[0].len()).map(width_of).collect();
    let mut text = String::new();
    for (number, line) in lines.iter().enumerate() {
        text.extend(line.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} ")));
        text += "|\n";
        if number == 0 {
            text.extend(widths.iter().map(|width| format!("|{}", "-".repeat(width + 2))));
            text += "|\n";
        }
    }
    text
}

/// Columns go by architecture, in the lab's order, and then by version.
fn column_order(kernel: &str) -> (Option<usize>, Vec<u32>) {
    let (arch, version) = kernel.split_once(' ').unwrap_or_default();
    let numbers = version.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
    (crate::Arch::ALL.iter().position(|known| known.name() == arch), numbers.collect())
}

/// Counts the proven entries by kind. A defect with no release is one of our findings, not an upstream fix.
fn summary(proven: &[&Fix], all: usize) -> String {
    let (features, defects): (Vec<&Fix>, Vec<&Fix>) = proven.iter().partition(|fix| fix.kind == Kind::Feature);
    let upstream = defects.iter().filter(|fix| fix.release.is_some()).count();
    let (total, findings, features) = (proven.len(), defects.len() - upstream, features.len());
    format!(
        "{total} of {all} entries are proven (upstream fixes: {upstream}, defects with no fix yet: {findings}, features: {features})."
    )
}

impl Table {
    /// Notes what some machines showed of a fix on a kernel. One that saw it missing outweighs those that did not.
    pub fn note(&mut self, key: &str, kernel: &str, presence: Presence) {
        if !self.kernels.iter().any(|known| known == kernel) {
            self.kernels.push(kernel.into());
            self.kernels.sort_by_key(|kernel| column_order(kernel));
        }
        if presence != Presence::Untestable {
            let cell = self.cells.entry((key.into(), kernel.into())).or_insert(presence);
            *cell = if presence == Presence::Missing { presence } else { *cell };
        }
    }

    /// Notes all that a text of [`Table::render`] has.
    pub fn note_rendered(&mut self, text: &str) {
        let cells_of = |line| str::split(line, '|').skip(1).map(str::trim).collect::<Vec<_>>();
        let mut lines = text.lines().filter(|line| line.starts_with("| ")).map(cells_of);
        let head = lines.next().unwrap_or_default();
        let kernels =
            head.iter().enumerate().skip(BEFORE_KERNELS.len()).take_while(|(_, title)| **title != AFTER_KERNELS[0]);
        for line in lines {
            for (column, kernel) in kernels.clone() {
                let shown = [Presence::Present, Presence::Missing]
                    .into_iter()
                    .find(|presence| line.get(column) == Some(&colour(presence)));
                self.note(line[0], kernel, shown.unwrap_or(Presence::Untestable));
            }
        }
    }

    /// A Markdown table with a line for each of `fixes`, and a sentence that sums it up.
    pub fn render(&self, fixes: &[&Fix]) -> String {
        let head = BEFORE_KERNELS.into_iter().chain(self.kernels.iter().map(String::as_str)).chain(AFTER_KERNELS);
        let (mut lines, mut proven) = (vec![head.collect::<Vec<_>>()], Vec::new());
        for fix in fixes {
            let cell = |kernel: &String| self.cells.get(&(fix.key.clone(), kernel.clone())).copied();
            let cells: Vec<Presence> =
                self.kernels.iter().map(|kernel| cell(kernel).unwrap_or(Presence::Untestable)).collect();
            let mut line = vec![fix.key.as_str(), fix.kind.name()];
            cells.iter().for_each(|cell| line.push(colour(cell)));
            line.extend([conclusion(&cells), fix.commit.as_deref().unwrap_or_default(), &fix.subject]);
            lines.push(line);
            proven.extend((conclusion(&cells) == PROVEN).then_some(*fix));
        }
        format!("{}\n{}\n", markdown(&lines), summary(&proven, fixes.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_run_adds_its_kernels_and_cannot_hide_a_red_cell() {
        let fixes = [catalogue::find("ibs-min-period").unwrap()];
        let (mut earlier, mut later) = (Table::default(), Table::default());
        earlier.note("ibs-min-period", "x86_64 6.12.117", Presence::Missing);
        earlier.note("ibs-min-period", "aarch64 6.1.176", Presence::Untestable);
        later.note("ibs-min-period", "x86_64 7.3.8", Presence::Present);
        later.note("ibs-min-period", "x86_64 6.12.117", Presence::Present);
        later.note_rendered(&earlier.render(&fixes));
        let words: Vec<String> = later.render(&fixes).split_whitespace().map(String::from).collect();
        let text = words.join(" ");
        assert!(text.contains("| x86_64 6.12.117 | x86_64 7.3.8 | aarch64 6.1.176 | Result |"), "{text}");
        assert!(text.contains("| ibs-min-period | fix | red | green | | proven |"), "{text}");
    }

    #[test]
    fn a_finding_is_not_counted_among_the_upstream_fixes() {
        let proven =
            ["ibs-min-period", "haswell-bts-period", "cgroup-switches"].map(|key| catalogue::find(key).unwrap());
        let wanted = "3 of 5 entries are proven (upstream fixes: 1, defects with no fix yet: 1, features: 1).";
        assert_eq!(summary(&proven, 5), wanted);
    }
}
