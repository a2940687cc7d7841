//! Work whose instructions, branches and page faults are known exactly. None of it needs writable
//! code.

#![allow(unsafe_code)]

pub mod arm;
pub mod ebb;
mod frames;
pub mod landmarks;
mod mapped;
pub mod marked;
mod pages;
pub mod ppc;

#[cfg_attr(target_arch = "x86_64", path = "arch/x86_64.rs")]
#[cfg_attr(all(target_arch = "powerpc64", target_endian = "little"), path = "arch/ppc64le.rs")]
#[cfg_attr(target_arch = "aarch64", path = "arch/aarch64.rs")]
#[cfg_attr(
    not(any(
        target_arch = "x86_64",
        target_arch = "aarch64",
        all(target_arch = "powerpc64", target_endian = "little")
    )),
    path = "arch/other.rs"
)]
mod arch;
#[cfg_attr(not(target_arch = "x86_64"), path = "arch/not_x86.rs")]
pub mod x86;
#[cfg_attr(not(target_arch = "x86_64"), path = "arch/no_x86_paths.rs")]
pub mod x86_paths;

pub use mapped::Mapped;
pub use pages::{Code, Pages};

/// Instructions in one turn of [`spin`], one of them a branch. Long turns keep emulation quick.
pub const SPIN_TURN: u64 = 32;

/// Retires `instructions` in user mode, rounded up to whole turns and to at least one.
///
/// The count is exact on x86-64, ppc64le and AArch64. Elsewhere it is only a measure of effort.
pub fn spin(instructions: u64) {
    os::trace::step(|| (os::trace::Action::Spin { instructions }, os::trace::Seen::Nothing));
    arch::spin(instructions.div_ceil(SPIN_TURN).max(1));
}

/// Makes `calls` system calls that do next to nothing.
pub fn enter_kernel(calls: u64) {
    for _ in 0..calls {
        nix::unistd::getppid();
    }
}

/// Writes to the first of `pages`, while the stack seems to have frames that return to these
/// addresses.
///
/// # Panics
///
/// On any architecture but x86-64, ppc64le and AArch64.
pub fn touch_under_frames(pages: &Pages, return_addresses: [u64; 4]) {
    // SAFETY: the word is within `pages`, to which no reference exists, and rows have no handlers.
    unsafe { arch::store_under_frames(pages.address(0), return_addresses) }
}

/// The counter that a ring's first page turns into time: x86's TSC, or Arm's `CNTVCT_EL0`.
///
/// # Panics
///
/// On any other architecture.
pub fn time_stamp() -> u64 {
    #[cfg(target_arch = "aarch64")]
    return arch::virtual_count();
    #[cfg(not(target_arch = "aarch64"))]
    x86::rdtsc()
}
