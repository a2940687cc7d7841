pub(crate) fn spin(turns: u64) {
    // SAFETY: the loop changes only its own register.
    unsafe {
        std::arch::asm!(
            "2:",
            "sub {turns}, {turns}, #1",
            ".rept {padding}",
            "nop",
            ".endr",
            "cbnz {turns}, 2b",
            padding = const crate::SPIN_TURN - 2,
            turns = inout(reg) turns => _,
            options(nomem, nostack, preserves_flags),
        );
    }
}

/// # Safety
/// `word` must be the address of eight bytes that may be overwritten.
pub(crate) unsafe fn store_under_frames(word: u64, return_addresses: [u64; 4]) {
    // A frame record is the address of the next, which lies above it, and a return address.
    let mut frames = return_addresses.map(|address| [0, address]);
    crate::frames::link(&mut frames);
    // SAFETY: the caller vouches for the word, and the frame pointer is restored.
    unsafe {
        std::arch::asm!(
            "mov {saved}, x29",
            "mov x29, {frames}",
            "str {word}, [{word}]",
            "mov x29, {saved}",
            saved = out(reg) _,
            frames = in(reg) frames.as_ptr(),
            word = in(reg) word,
        );
    }
}

pub(crate) fn virtual_count() -> u64 {
    os::trace::other(|| "reads CNTVCT_EL0".into());
    let count;
    // SAFETY: the instructions change only their own register, and Linux lets user mode run them.
    unsafe { std::arch::asm!("isb", "mrs {}, cntvct_el0", "isb", out(reg) count) };
    count
}
