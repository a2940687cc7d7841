//! What a trace keeps.

use nix::errno::Errno;
use serde::{Deserialize, Serialize};
use std::fmt;

/// What a step gave, or what a row returned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Seen {
    /// Nothing that a row could judge.
    Nothing,
    /// What a call returned, or its errno.
    Answer(Result<i64, i32>),
    /// The words of a `read`.
    Words(Vec<u64>),
    /// The flags of a `poll`.
    Revents(i16),
    /// The text of a file, if it exists.
    Text(Option<String>),
    /// Whether some sample had the bits that the row looked for.
    HasBits(bool),
}

impl Seen {
    /// The answer of a call.
    pub fn answer(result: Result<i64, Errno>) -> Self {
        Self::Answer(result.map_err(|errno| errno as i32))
    }
}

/// The end of a line of `--trace`.
impl fmt::Display for Seen {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Nothing => Ok(()),
            Self::Answer(Ok(value)) => write!(f, " = {value}"),
            Self::Answer(Err(errno)) => write!(f, " = -1 {:?}", Errno::from_raw(*errno)),
            Self::Words(words) => write!(f, ": {words:?}"),
            Self::Revents(flags) => write!(f, ": revents={flags:#x}"),
            Self::Text(text) => write!(f, ": {}", text.as_deref().unwrap_or("absent")),
            Self::HasBits(has_bits) => write!(f, ": {has_bits}"),
        }
    }
}

/// The two forms in which a row can be handed to someone else.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reproducer {
    /// The text of a saved program.
    pub saved: String,
    /// The C program, or why there can be none.
    pub c: Result<String, String>,
}

/// One thing that a row did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Entry {
    /// An action of this process, as text. Events are named by their descriptors.
    Step { pid: u32, action: String, seen: Seen },
    /// The last call's answer is the one that the row judges.
    Judged,
    /// The row looked for a bit of `mask` in the word at byte `offset` of its samples' raw data.
    RawBits { offset: usize, mask: u64, seen: Seen },
    /// Something that is no action. The text completes the sentence "The row ...".
    Other(String),
    /// The row's body returned this.
    Returned(Seen),
    /// The row has made its own reproducer.
    Made(Reproducer),
}
