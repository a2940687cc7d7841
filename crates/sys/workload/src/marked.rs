//! Loads, stores and system calls whose samples can be told in advance: their address, a register
//! and the frames above them are known.

/// The marks are numbers a little above this one.
pub const MARK: u64 = 0x1234_5678_0000;
/// No routine is longer.
pub const ROUTINE_BYTES: u64 = 64;
/// The return addresses to which the frame pointer leads, if [`HAS_FRAMES`].
pub const FRAMES: [u64; 3] = [MARK - 16, MARK - 32, MARK - 48];
/// Whether the routines make those frames on this architecture.
pub const HAS_FRAMES: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
/// The bit of `sample_regs_user` for the register that holds the mark: `r8`, `x5` or `r6`.
pub const MARK_REGISTER: Option<u32> = arch::MARK_REGISTER;

/// Its arguments are an address, a number of turns, a stride, the mark and the first frame.
type Code = unsafe extern "C" fn(u64, u64, u64, u64, u64);

/// A piece of code that does one thing over and over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Routine {
    Load,
    Store,
    /// Calls `getpgid` once, with the address as its argument.
    Call,
}

impl Routine {
    /// Where its code begins.
    pub fn address(self) -> u64 {
        arch::code(self) as usize as u64
    }

    /// Runs it `times` times, each time `stride` bytes further on.
    ///
    /// # Safety
    /// The words that it loads or stores must be mapped, and nothing may refer to them.
    pub unsafe fn run(self, address: u64, times: u64, stride: u64, mark: u64) {
        // A frame is the address of the next, and a return address.
        let mut frames = FRAMES.map(|address| [0, address]);
        crate::frames::link(&mut frames);
        let first_frame = std::hint::black_box(frames.as_ptr()) as u64;
        let calls = if self == Self::Call { times } else { times.min(1) };
        for _ in 0..calls {
            // SAFETY: the code keeps to the C convention. The caller vouches for the memory.
            unsafe { arch::code(self)(address, times, stride, mark, first_frame) };
        }
    }
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod arch {
    use super::{Code, Routine};

    pub const MARK_REGISTER: Option<u32> = Some(if cfg!(target_arch = "x86_64") { 16 } else { 5 });

    #[cfg(target_arch = "x86_64")]
    macro_rules! routine {
        ($name:literal, $($body:literal),*) => {
            concat!(
                ".balign 64\n.globl ", $name, "\n", $name, ":\n",
                "mov r11, r8; mov r8, rcx; push rbp; mov rbp, r11\n",
                $($body, "\n",)*
                "pop rbp; ret\n"
            )
        };
    }

    #[cfg(target_arch = "x86_64")]
    std::arch::global_asm!(
        routine!("pmucheck_load", "2: mov rax, [rdi]", "add rdi, rdx; dec rsi; jnz 2b"),
        routine!("pmucheck_store", "2: mov [rdi], rsi", "add rdi, rdx; dec rsi; jnz 2b"),
        routine!("pmucheck_call", "mov eax, {getpgid}; syscall"),
        getpgid = const nix::libc::SYS_getpgid,
    );

    #[cfg(target_arch = "aarch64")]
    macro_rules! routine {
        ($name:literal, $($body:literal),*) => {
            concat!(
                ".balign 64\n.globl ", $name, "\n", $name, ":\n",
                "mov x5, x3; mov x9, x29; mov x29, x4\n",
                $($body, "\n",)*
                "mov x29, x9; ret\n"
            )
        };
    }

    #[cfg(target_arch = "aarch64")]
    std::arch::global_asm!(
        routine!("pmucheck_load", "2: ldr x6, [x0]", "add x0, x0, x2; subs x1, x1, 1; b.ne 2b"),
        routine!("pmucheck_store", "2: str x1, [x0]", "add x0, x0, x2; subs x1, x1, 1; b.ne 2b"),
        routine!("pmucheck_call", "mov x8, {getpgid}; svc 0"),
        getpgid = const nix::libc::SYS_getpgid,
    );

    unsafe extern "C" {
        fn pmucheck_load(_: u64, _: u64, _: u64, _: u64, _: u64);
        fn pmucheck_store(_: u64, _: u64, _: u64, _: u64, _: u64);
        fn pmucheck_call(_: u64, _: u64, _: u64, _: u64, _: u64);
    }

    pub fn code(routine: Routine) -> Code {
        match routine {
            Routine::Load => pmucheck_load,
            Routine::Store => pmucheck_store,
            Routine::Call => pmucheck_call,
        }
    }
}

#[cfg(all(target_arch = "powerpc64", target_endian = "little"))]
mod arch {
    use super::{Code, Routine};
    use crate::ppc::{ARG0, BLR, CTR, NOP, SC, add, addi, bdnz, ld, mtspr, std};

    pub const MARK_REGISTER: Option<u32> = Some(6);

    #[repr(C, align(64))]
    struct Aligned([u32; 5]);

    const fn repeating(access: u32) -> Aligned {
        Aligned([mtspr(CTR, ARG0 + 1), access, add(ARG0, ARG0, ARG0 + 2), bdnz(-2), BLR])
    }

    #[unsafe(link_section = ".text.pmucheck_marked")]
    static ROUTINES: [Aligned; 3] = [
        repeating(ld(9, 0, ARG0)),
        repeating(std(ARG0 + 1, 0, ARG0)),
        Aligned([NOP, addi(0, 0, nix::libc::SYS_getpgid as i16), SC, BLR, NOP]),
    ];

    pub fn code(routine: Routine) -> Code {
        // SAFETY: under ELFv2 a function pointer is the code's address.
        unsafe { core::mem::transmute::<*const u32, Code>(ROUTINES[routine as usize].0.as_ptr()) }
    }
}

#[cfg(not(any(
    target_arch = "x86_64",
    target_arch = "aarch64",
    all(target_arch = "powerpc64", target_endian = "little")
)))]
mod arch {
    use super::{Code, Routine};

    /// Without a register for it, the code is the compiler's, and its length is not known either.
    pub const MARK_REGISTER: Option<u32> = None;

    unsafe extern "C" fn access<const STORE: bool>(at: u64, times: u64, by: u64, _: u64, _: u64) {
        for turn in 0..times {
            let word = (at + turn * by) as *mut u64;
            // SAFETY: the caller vouches for the memory.
            unsafe { if STORE { word.write_volatile(turn) } else { _ = word.read_volatile() } }
        }
    }

    unsafe extern "C" fn call(argument: u64, _: u64, _: u64, _: u64, _: u64) {
        // SAFETY: the call takes a plain number.
        unsafe { nix::libc::syscall(nix::libc::SYS_getpgid, argument) };
    }

    pub fn code(routine: Routine) -> Code {
        match routine {
            Routine::Load => access::<false>,
            Routine::Store => access::<true>,
            Routine::Call => call,
        }
    }
}
