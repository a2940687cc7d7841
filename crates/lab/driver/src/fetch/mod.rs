//! What the lab downloads, and where it keeps it.

pub mod apt;
pub mod bound;
pub mod cache;
pub(crate) mod index;
mod manifest;
pub(crate) mod qemu;
pub(crate) mod tools;

pub use manifest::{sha256, sha256_of};
