//! Kernel versions, and the catalogue of fixes in `fixtures/fixes`.
//!
//! A version never decides what a kernel does. It only decides whether a red row is a surprise.

mod files;
mod finding;
mod fix;
mod version;

pub use files::{
    DIRECTORY_VARIABLE, all, checkout, embed, find, nearest_key, read_directory, relocate,
    source_directory,
};
pub use finding::{Finding, Trial};
pub use fix::{Fix, Kind};
pub use version::Version;
