//! One guest: what it needs, how QEMU is started for it, and how the lab talks to it.

mod clock;
mod conditions;
mod event_lists;
mod helper;
mod identity;
mod initramfs;
mod launch;
mod memory;
mod qmp;
mod running;
mod setup;
pub(crate) mod share;
mod silence;
mod snapshot;
mod transfer;

pub(crate) use launch::GDB_SOCKET;
pub use running::{Guest, Loss, Lost};
pub(crate) use setup::ROWS_PROGRAM;
pub use setup::{Options, Setup, quoted};
