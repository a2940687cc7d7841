//! Runs any program in a guest. This is `cargo xtask exec` and `cargo xtask shell`.

mod debugger;
mod files;
mod session;
mod streams;
mod uncounted;

pub use session::Session;
