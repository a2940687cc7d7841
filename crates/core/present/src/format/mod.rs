//! The documents that other tools read.

mod entry;
pub mod json;
pub mod junit;
pub mod kcidb;
pub mod ktap;
