//! What a guest does, as steps of a trace.

use os::trace;

/// Adds a line to `--trace`. No reproducer can take such a step.
pub fn note(text: impl FnOnce() -> String) {
    trace::step(|| trace::Step::Other(text()));
}
