pub(crate) fn spin(turns: u64) {
    // SAFETY: the loop changes only its own register and the flags.
    unsafe {
        std::arch::asm!(
            "2:",
            ".rept {padding}",
            "nop",
            ".endr",
            "dec {turns}",
            "jnz 2b",
            padding = const crate::SPIN_TURN - 2,
            turns = inout(reg) turns => _,
            options(nomem, nostack),
        );
    }
}

/// # Safety
/// `word` must be the address of eight bytes that may be overwritten.
pub(crate) unsafe fn store_under_frames(word: u64, return_addresses: [u64; 4]) {
    // A frame is the address of the next, and a return address.
    let mut frames = return_addresses.map(|address| [0, address]);
    crate::frames::link(&mut frames);
    // SAFETY: the caller vouches for the word, and the frame pointer is restored.
    unsafe {
        std::arch::asm!(
            "push rbp",
            "mov rbp, {frames}",
            "mov qword ptr [{word}], 1",
            "pop rbp",
            frames = in(reg) frames.as_ptr(),
            word = in(reg) word,
        );
    }
}
