//! What people and other tools read of a run. The runner and the lab share it, and no suite depends
//! on it.

mod age;
pub mod compare;
pub mod expect;
pub mod finding;
pub mod fixes;
pub mod format;
pub mod manual;
mod picks;
pub mod stored;
pub mod text;
mod words;

use report::{Judged, Results};
