//! The test port: registers that no real device has, through which a guest makes events happen and
//! sees its writes.

use std::collections::VecDeque;
use std::ops::Range;

/// Where the port is in configuration space.
pub const OFFSETS: Range<usize> = 0xf00..0xf20;

const SELECTOR: usize = 0xf00;
const AMOUNT: usize = 0xf08;
const COMMAND: usize = 0xf10;
/// Reading takes the oldest logged write and gives its offset, or all ones.
const JOURNAL_OFFSET: usize = 0xf14;
const JOURNAL_VALUE: usize = 0xf18;
const SIGNATURE: usize = 0xf1c;

const INJECT_NOW: u32 = 1;
const INJECT_BETWEEN_HALVES: u32 = 2;
const CLEAR_JOURNAL: u32 = 3;

const JOURNAL_LIMIT: usize = 4096;

/// `amount` events for the counters that are programmed with `selector`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Injection {
    pub selector: u64,
    pub amount: u64,
}

#[derive(Debug, Default)]
pub struct Port {
    staged: Injection,
    /// To happen right after the next read of a counter's low half.
    pub between_halves: Option<Injection>,
    journal: VecDeque<(u32, u32)>,
    taken_value: u32,
}

/// `word` with the 32 bits at byte `offset`, 0 or 4, replaced.
pub fn with_half(word: u64, offset: usize, half: u32) -> u64 {
    word & !(u64::from(u32::MAX) << (8 * offset)) | u64::from(half) << (8 * offset)
}

impl Port {
    pub fn log(&mut self, offset: usize, value: u32) {
        if self.journal.len() == JOURNAL_LIMIT {
            self.journal.pop_front();
        }
        self.journal.push_back((offset as u32, value));
    }

    pub fn read(&mut self, offset: usize) -> u32 {
        match offset {
            JOURNAL_OFFSET => {
                let written_at;
                (written_at, self.taken_value) = self.journal.pop_front().unwrap_or((u32::MAX, 0));
                written_at
            }
            JOURNAL_VALUE => self.taken_value,
            SIGNATURE => u32::from_le_bytes(*b"PORT"),
            _ => 0,
        }
    }

    /// Gives the events that are to happen now, if the write asks for any.
    pub fn write(&mut self, offset: usize, value: u32) -> Option<Injection> {
        match (offset, value) {
            (SELECTOR..AMOUNT, _) => {
                self.staged.selector = with_half(self.staged.selector, offset - SELECTOR, value)
            }
            (AMOUNT..COMMAND, _) => {
                self.staged.amount = with_half(self.staged.amount, offset - AMOUNT, value)
            }
            (COMMAND, INJECT_NOW) => return Some(self.staged),
            (COMMAND, INJECT_BETWEEN_HALVES) => self.between_halves = Some(self.staged),
            (COMMAND, CLEAR_JOURNAL) => self.journal.clear(),
            _ => {}
        }
        None
    }
}
