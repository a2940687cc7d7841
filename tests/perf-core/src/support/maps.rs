//! Files to map.

use harness::prelude::*;
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::fs::File;
use std::io::Write;

/// A file that may be mapped as code, however the machine's file systems are mounted.
pub fn file_with(contents: &[u8]) -> Result<File> {
    let mut file = File::from(memfd_create(c"pmucheck", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(contents)?;
    Ok(file)
}
