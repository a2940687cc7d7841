//! Measures the suites against a kernel that is built for the purpose: [`cover`] finds the lines
//! that rows execute, and [`mutate`] the faults in those lines that rows notice.

mod c;
pub mod cover;
mod kbuild;
pub mod mutate;
pub mod patch;
mod port;
mod source;
mod subject;
mod survey;

pub use kbuild::Config;
pub use subject::Subject;
