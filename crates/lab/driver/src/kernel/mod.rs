//! Kernels to boot: Debian's, a user's packages, an installed kernel, a build tree or a bare image.

mod archive;
mod compression;
mod config;
mod debian;
mod image;
mod installed;
mod local;
mod modules;
mod ready;
mod search;

pub(crate) use config::cause_in;
pub use debian::NotServed;
pub(crate) use local::HOST;
pub use ready::Kernel;
