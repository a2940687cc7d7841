//! How facts leave the guest.

use anyhow::Result;
use report::Progress;

/// Passes a step on to the lab.
pub type Send<'a> = &'a dyn Fn(&Progress) -> Result<()>;
