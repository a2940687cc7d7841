pub(crate) fn spin(turns: u64) {
    for step in 0..turns * crate::SPIN_TURN {
        std::hint::black_box(step);
    }
}

/// # Safety
/// It does nothing unsafe here.
pub(crate) unsafe fn store_under_frames(_: u64, _: [u64; 4]) {
    unreachable!("this architecture's frames are not known")
}
