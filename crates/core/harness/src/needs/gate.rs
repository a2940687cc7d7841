//! What requirements are written with.

use host::{Gate, Remedy, Unmet};
use report::Lack;

/// Met if `condition` holds.
pub fn require(condition: bool, cause: impl Into<String>, remedy: impl Into<Remedy>) -> Gate {
    if condition { Ok(()) } else { Err(Unmet::new(cause, remedy)) }
}

/// The remedy that names a lab machine.
pub fn use_the_lab(machine: &str) -> Remedy {
    Remedy::in_the_lab(Lack::Hardware, "run these rows on a model", &format!("--machine {machine}"))
}

/// The remedy for a row that is for another vendor's processors, of which `machine` is a model.
pub fn other_vendor(machine: &str) -> Remedy {
    Remedy { lacks: Lack::Vendor, ..use_the_lab(machine) }
}

/// The remedy for a row that this user may not run.
pub fn as_root(advice: &str) -> Remedy {
    Remedy::new(Lack::Privilege, advice)
}
