//! Compares the reports of several kernels, each machine with itself.

mod columns;
mod comparison;
mod grid;
mod html;
mod text;

pub use columns::machine_of;
pub use comparison::Comparison;
pub use html::page;
pub(crate) use text::changes;
pub use text::write;
