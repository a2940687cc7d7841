//! What the tables stand on.

pub mod overflow;
mod partner;
pub mod path;
mod rules;
pub mod sweep;
mod symbols;
mod trial;
