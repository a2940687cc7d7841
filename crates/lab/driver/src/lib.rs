//! The lab: unmodified kernels in QEMU on modelled PMUs. It needs neither root nor KVM.
//!
//! A [`Request`] names machines and kernels, and becomes one [`Setup`] per guest. A [`Guest`] is
//! one boot of a setup, and a [`Run`] is what its rows gave, over as many boots as that took.

mod arch;
pub mod command;
mod elf;
pub mod fetch;
mod guest;
pub mod installed;
mod kernel;
mod likeness;
mod machine;
mod order;
mod request;
pub mod rows;
mod scratch;
mod series;
mod supply;
mod usage;
pub mod workbench;

pub use arch::Arch;
pub use guest::{Guest, Loss, Lost, Options, Setup, quoted};
pub use kernel::{Kernel, NotServed};
pub use machine::{Machine, machines};
pub use order::{Order, ensure_catalogued};
pub use request::{ALL_MACHINES, Request, fetch_defaults};
pub use rows::{Run, ensure_finished, known_boot_defect};
pub use scratch::Scratch;
pub use series::{Series, all_series, numbers};
pub use supply::Supply;
pub use usage::Usage;
