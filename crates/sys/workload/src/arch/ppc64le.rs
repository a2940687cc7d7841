use crate::ppc::{ARG0, BLR, CTR, NOP, bdnz, call, mtspr};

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
