//! What a row expects, in a form that a reproducer can check.

use crate::Answer;
use nix::poll::PollFlags;
use os::trace;
use std::any::Any;
use std::ops::RangeInclusive;

/// An expectation about one of a row's steps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// The last call whose answer was taken gives this.
    Answer(Answer),
    /// The last `poll` gives these flags.
    Poll(PollFlags),
    /// The last file read from sysfs has this text, or is `absent`.
    Text(String),
    /// The last ring gets samples, all with periods in this range.
    Periods(RangeInclusive<u64>),
    /// Whether some sample of the last ring has the bits of raw data that the row looks for.
    RawBits(bool),
}

impl Claim {
    /// The claim of an expected value whose type speaks for itself.
    pub(crate) fn of(wanted: &dyn Any) -> Option<Self> {
        let text = wanted.downcast_ref::<&str>().map(|text| Self::Text(text.to_string()));
        let raw_bits = wanted.downcast_ref().copied().map(Self::RawBits);
        text.or(raw_bits)
            .or(wanted.downcast_ref().copied().map(Self::Answer))
            .or(wanted.downcast_ref().copied().map(Self::Poll))
    }
}

/// Says that the row does something, which `what` tells, that a reproducer of its calls would miss.
pub fn not_reproducible(what: &str) {
    trace::step(|| trace::Step::Other(what.into()));
}
