use crate::ppc::{ARG0, BLR, CTR, NOP, SP, addi, bdnz, call, ld, mfspr, mtspr, std};

/// The link register's SPR number.
const LR: u32 = 8;

const TURN: usize = crate::SPIN_TURN as usize;

/// Code that lies within one page. QEMU does not count the instructions of a loop that crosses into
/// the next.
#[repr(C, align(256))]
struct WithinPage([u32; TURN + 2]);

const _: () = assert!(
    size_of::<WithinPage>() == align_of::<WithinPage>(),
    "the loop has outgrown its alignment"
);

#[unsafe(link_section = ".text.pmucheck_spin")]
static SPIN: WithinPage = {
    let mut code = [NOP; TURN + 2];
    code[0] = mtspr(CTR, ARG0);
    code[TURN] = bdnz(1 - TURN as i16);
    code[TURN + 1] = BLR;
    WithinPage(code)
};

pub(crate) fn spin(turns: u64) {
    // SAFETY: the code is in the text section and changes only CTR, which is volatile.
    unsafe { call(&SPIN.0, turns) };
}

/// Its argument points to the word's address, and to values for the link register and for r1.
#[unsafe(link_section = ".text.pmucheck_frames")]
static STORE: [u32; 10] = [
    mfspr(6, LR),
    addi(7, SP, 0),
    ld(4, 0, ARG0),
    ld(5, 8, ARG0),
    mtspr(LR, 5),
    ld(SP, 16, ARG0),
    std(4, 0, 4),
    addi(SP, 7, 0),
    mtspr(LR, 6),
    BLR,
];

/// # Safety
/// `word` must be the address of eight bytes that may be overwritten, and no signal may have a
/// handler that runs meanwhile.
pub(crate) unsafe fn store_under_frames(word: u64, return_addresses: [u64; 4]) {
    // A frame has the address of the next, the condition register and a return address. That of the
    // innermost function is in the link register instead.
    let mut frames = return_addresses.map(|address| [0, 0, address, 0]);
    crate::frames::link(&mut frames);
    let arguments = [word, return_addresses[0], frames.as_ptr() as u64];
    // SAFETY: the code is in the text section, and restores r1 and the link register.
    unsafe { call(&STORE, arguments.as_ptr() as u64) };
}
