//! The language of steps. Generated programs, saved programs, traces and reproducers are all
//! written in it.
//!
//! Nothing here makes a system call. `docs/generated.md` describes the text form.

pub mod abi;
mod action;
mod argument;
mod attr;
mod call;
mod cast;
pub mod fields;
mod program;
mod step;

pub use action::{Action, Pmu, Request, Subject};
pub use argument::{EventName, Name, TaskName};
pub use attr::Attr;
pub use cast::Cast;
pub use program::{Mistake, Program};
pub use step::Step;

/// The address of the first word that programs load and store. It is free in every process.
pub const WORDS: u64 = 0x20_0000_0000;
/// How many such words there are.
pub const WORD_COUNT: u8 = 8;
/// Where the pages begin that [`Action::Fault`] touches, each once.
pub const FRESH_PAGES: u64 = WORDS + (1 << 30);
/// Where [`Action::MapFile`] puts its page.
pub const FILE_PAGE: u64 = WORDS + (1 << 29);

/// The address of a word. Each has a cache line of its own.
pub const fn word_address(word: u8) -> u64 {
    WORDS + 64 * word as u64
}
