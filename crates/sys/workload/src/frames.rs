//! Stack frames that no call made, for a call chain to find.

/// Has the first word of each frame point to the next frame. Unwinders want the frames on the stack
/// and in ascending order, so they must stay where they are.
pub(crate) fn link<const WORDS: usize>(frames: &mut [[u64; WORDS]]) {
    for next in 1..frames.len() {
        frames[next - 1][0] = &raw const frames[next] as u64;
    }
}
