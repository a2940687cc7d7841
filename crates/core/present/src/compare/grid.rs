//! Lays reports out with machines as lines and kernels as columns.

use super::columns::Column;
use super::comparison::Comparison;
use crate::age::age;

/// A report in its place, with the one that it is compared with.
#[derive(Clone, Copy)]
pub struct Cell<'c, 'a> {
    pub column: &'c Column<'a>,
    /// The first of a chain is its own.
    pub before: &'c Column<'a>,
}

/// For each kernel, the report of each machine that has one.
pub struct Grid<'c, 'a> {
    pub machines: Vec<String>,
    pub kernels: Vec<Vec<Option<Cell<'c, 'a>>>>,
}

/// Builds for two architectures have different releases, but are one kernel.
fn kernel_of<'a>(column: &Column<'a>) -> &'a str {
    column.report.host.version.as_ref().unwrap_or(&column.report.host.release)
}

impl<'c, 'a> Grid<'c, 'a> {
    /// Each machine's reports keep their order from left to right, even if two are of one version.
    pub fn of(comparison: &'c Comparison<'a>) -> Self {
        let machines: Vec<String> =
            comparison.chains.iter().map(|chain| chain[0].machine()).collect();
        let mut kernels: Vec<(&Column, Vec<Option<Cell>>)> = Vec::new();
        for (machine, chain) in comparison.chains.iter().enumerate() {
            let mut start = 0;
            for (column, before) in chain.iter().zip(chain.iter().take(1).chain(chain)) {
                let rest = &kernels[start..];
                let same = rest.iter().position(|(first, _)| kernel_of(first) == kernel_of(column));
                let newer =
                    rest.iter().position(|(first, _)| age(first.report) > age(column.report));
                let place = start + same.or(newer).unwrap_or(rest.len());
                if same.is_none() {
                    kernels.insert(place, (column, vec![None; machines.len()]));
                }
                kernels[place].1[machine] = Some(Cell { column, before });
                start = place + 1;
            }
        }
        Self { machines, kernels: kernels.into_iter().map(|(_, cells)| cells).collect() }
    }

    /// The release of each kernel, or its version where the machines have different builds.
    pub fn titles(&self) -> Vec<&'a str> {
        let title = |cells: &Vec<Option<Cell<'c, 'a>>>| {
            let mut columns = cells.iter().flatten().map(|cell| cell.column);
            let first = columns.next()?;
            let release = first.report.host.release.as_str();
            Some(if columns.all(|other| other.report.host.release == release) {
                release
            } else {
                kernel_of(first)
            })
        };
        self.kernels.iter().filter_map(title).collect()
    }

    /// One machine's cell for each kernel.
    pub fn line(&self, machine: usize) -> impl Iterator<Item = Option<Cell<'c, 'a>>> {
        self.kernels.iter().map(move |cells| cells[machine])
    }
}
