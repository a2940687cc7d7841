//! The kernel's own splats: warnings, oopses and lockups, in a console log or in `/dev/kmsg`, and
//! its taint.

mod splat;
mod taint;
mod watch;

pub use splat::{Kind, Splat, Symptom, splats};
pub use taint::Taint;
pub use watch::{Watch, earlier_splats, has_said};
