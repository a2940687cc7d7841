//! Where the vendors' lists of events are, which both the rows and the lab need to know.

use std::path::{Path, PathBuf};

/// Names a Linux tree, or its folder of x86's lists.
pub const VARIABLE: &str = "PMUCHECK_EVENT_LISTS";
/// The file in that folder which says whose each list is.
pub const MAPFILE: &str = "mapfile.csv";

/// The folder of the lists, given that or a Linux tree.
pub fn folder_in(tree: &Path) -> PathBuf {
    let in_tree = tree.join("tools/perf/pmu-events/arch/x86");
    if in_tree.is_dir() { in_tree } else { tree.into() }
}

/// Whether a file of a list has events of the cores, and not those of the uncore or perf's metrics.
pub fn is_of_a_core(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".json") && !name.contains("metric") && !name.starts_with("uncore")
}
