//! What the tables stand on.

pub mod amd;
pub mod generation;
pub mod module;
pub mod port;
pub mod registers;
pub mod unit;
