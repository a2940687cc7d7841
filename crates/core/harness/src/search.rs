//! How far the tables that draw their cases by chance go.

use std::sync::OnceLock;

pub use report::Search;

static CHOSEN: OnceLock<Search> = OnceLock::new();

/// Says so for this process. Call it before any row is made.
pub fn choose(search: Search) {
    let _ = CHOSEN.set(search);
}

/// What was chosen.
pub fn chosen() -> Search {
    CHOSEN.get().copied().unwrap_or_default()
}
