//! Child processes that cannot hang their parent, and the privileges and signals of this process.

mod child;
mod command;
pub mod inherited;
pub mod interrupt;
mod mailbox;
pub mod pinning;
pub mod privilege;
pub mod scheduling;
mod threads;
pub mod users;

pub use child::{Child, Ending, Error, Link};
pub use command::{die_with_parent, with_limit};
pub use mailbox::{Delivery, Mailbox, PerfTrap};
