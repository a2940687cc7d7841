//! What a row expects, in a form that a reproducer can check.

use crate::Answer;
use nix::poll::PollFlags;
use os::trace::Seen;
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
    /// What a row gives as the text of a file that does not exist.
    pub const ABSENT: &str = "absent";
    /// The claim of an expected value whose type speaks for itself.
    pub(crate) fn of(wanted: &dyn Any) -> Option<Self> {
        let text = wanted.downcast_ref::<&str>().map(|text| Self::Text(text.to_string()));
        let raw_bits = wanted.downcast_ref().copied().map(Self::RawBits);
        text.or(raw_bits)
            .or(wanted.downcast_ref().copied().map(Self::Answer))
            .or(wanted.downcast_ref().copied().map(Self::Poll))
    }
}

/// A row's result as a step would have seen it, if its type is that of a claim.
pub(crate) fn as_seen(result: &dyn Any) -> Seen {
    if let Some(answer) = result.downcast_ref::<Answer>() {
        Seen::answer(if let Answer::Refused(errno) = answer { Err(*errno) } else { Ok(0) })
    } else if let Some(flags) = result.downcast_ref::<PollFlags>() {
        Seen::Revents(flags.bits())
    } else if let Some(text) = result.downcast_ref::<String>() {
        Seen::Text(Some(text.clone()).filter(|text| text != Claim::ABSENT))
    } else {
        result.downcast_ref().copied().map_or(Seen::Nothing, Seen::HasBits)
    }
}
