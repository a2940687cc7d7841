use crate::needs;
use anyhow::{Context, Result};
use event::{Attr, Errno, Open, Target};
use os::trace;
use std::fmt;

/// What the kernel said to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It succeeded.
    Accepted,
    /// It failed with exactly this errno.
    Refused(Errno),
}

impl Answer {
    /// The answer in a call's result.
    pub fn of<T>(result: event::Result<T>) -> Self {
        trace::note(|| trace::Entry::Judged);
        let Err(error) = result else { return Self::Accepted };
        if needs::is_short_of_resources(error.errno) {
            needs::disturbed(format!("{error}: the process is short of descriptors or memory"));
        }
        Self::Refused(error.errno)
    }

    /// The answer to `attempt`, made once `twin`, a valid request just like it, has succeeded.
    ///
    /// Without the twin, a sandbox that refuses everything would pass every refusal row.
    pub fn beside<T, U>(
        twin: event::Result<T>,
        attempt: impl FnOnce() -> event::Result<U>,
    ) -> Result<Self> {
        drop(twin.context("the valid twin was refused")?);
        Ok(Self::of(attempt()))
    }
}

/// The answer to opening `attr`, once `twin` has opened.
pub fn open_beside(twin: Attr, attr: Attr, target: Target) -> Result<Answer> {
    Answer::beside(twin.open(target), || attr.open(target))
}

/// The result of a body that checks several things itself, with `ensure!`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holds;

/// A number that reads best in hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hex(pub u64);

impl fmt::Debug for Hex {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}
