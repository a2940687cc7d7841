//! Gives up the CPU between a row's steps. The scheduler may take it there at any time, but seldom
//! does on an idle machine.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A row that polls would otherwise miss its deadline on a busy CPU.
const MOST_YIELDS: usize = 2000;

static YIELDS_LEFT: AtomicUsize = AtomicUsize::new(0);

/// Has this process and its children call `sched_yield` after each step, from
/// [`begin`](crate::trace::begin) on.
pub fn yield_after_steps() {
    YIELDS_LEFT.store(MOST_YIELDS, Relaxed);
}

pub(crate) fn is_on() -> bool {
    YIELDS_LEFT.load(Relaxed) > 0
}

pub(crate) fn after_step() {
    if YIELDS_LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
        std::thread::yield_now();
    }
}
