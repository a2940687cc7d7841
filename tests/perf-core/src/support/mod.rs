//! What the tables stand on.

pub mod extensions;
pub mod hardware;
pub mod maps;
pub mod privilege;
pub mod rig;
pub mod sigio;
pub mod time;
pub mod tracing;
pub mod watch;
pub mod worker;
