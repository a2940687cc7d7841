//! Encodes the few POWER instructions that the project needs.
//!
//! Inline assembly for POWER needs a newer compiler than the project asks for, and a `.S` file
//! would need a cross assembler even for `cargo check`. An array of these words in the text section
//! needs neither.

/// The stack pointer.
pub const SP: u32 = 1;
/// The register of a function's first argument and of its result.
pub const ARG0: u32 = 3;
/// The count register's SPR number.
pub const CTR: u32 = 9;

/// Does nothing.
pub const NOP: u32 = ori(0, 0, 0);
/// Returns.
pub const BLR: u32 = 0x4e80_0020;
/// Makes the system call whose number is in r0.
pub const SC: u32 = 0x4400_0002;
/// Returns from an event-based branch, and enables the next.
pub const RFEBB: u32 = 0x4c00_0924;

const fn d_form(opcode: u32, first: u32, second: u32, immediate: u16) -> u32 {
    opcode << 26 | first << 21 | second << 16 | immediate as u32
}

const fn spr_move(extended_opcode: u32, register: u32, spr: u32) -> u32 {
    d_form(31, register, spr & 0x1f, 0) | spr >> 5 << 11 | extended_opcode << 1
}

/// `target = source + value`, where source 0 stands for zero.
pub const fn addi(target: u32, source: u32, value: i16) -> u32 {
    d_form(14, target, source, value as u16)
}

/// `target = first + second`
pub const fn add(target: u32, first: u32, second: u32) -> u32 {
    d_form(31, target, first, 266 << 1) | second << 11
}

/// `target = source | bits`
pub const fn ori(target: u32, source: u32, bits: u16) -> u32 {
    d_form(24, source, target, bits)
}

/// Loads a doubleword.
pub const fn ld(target: u32, offset: i16, base: u32) -> u32 {
    d_form(58, target, base, offset as u16)
}

/// Stores a doubleword.
pub const fn std(source: u32, offset: i16, base: u32) -> u32 {
    d_form(62, source, base, offset as u16)
}

/// Stores a doubleword and moves `base` to its address.
pub const fn stdu(source: u32, offset: i16, base: u32) -> u32 {
    std(source, offset, base) | 1
}

/// Reads a special-purpose register.
pub const fn mfspr(target: u32, spr: u32) -> u32 {
    spr_move(339, target, spr)
}

/// Writes a special-purpose register.
pub const fn mtspr(spr: u32, source: u32) -> u32 {
    spr_move(467, source, spr)
}

/// Decrements CTR and, unless it is now zero, branches by `instructions`.
pub const fn bdnz(instructions: i16) -> u32 {
    d_form(16, 16, 0, (instructions * 4) as u16)
}

/// Calls `code` as a function of one argument.
///
/// # Panics
/// On any architecture but ppc64le.
///
/// # Safety
/// `code` must lie in an executable section, keep to the ELFv2 calling convention, and be sound
/// with this argument.
pub unsafe fn call(code: &'static [u32], argument: u64) -> u64 {
    if !cfg!(all(target_arch = "powerpc64", target_endian = "little")) {
        unreachable!("a POWER row ran on another architecture");
    }
    // SAFETY: under ELFv2 a function pointer is the code's address. The caller vouches for the
    // code.
    unsafe { std::mem::transmute::<*const u32, extern "C" fn(u64) -> u64>(code.as_ptr())(argument) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The words are what an assembler gives for these instructions.
    #[test]
    fn encodings() {
        const LR: u32 = 8;
        assert_eq!(
            [NOP, mfspr(0, LR), mtspr(CTR, 3), mfspr(3, 806)],
            [0x6000_0000, 0x7c08_02a6, 0x7c69_03a6, 0x7c66_caa6]
        );
        assert_eq!(
            [std(0, 16, SP), stdu(SP, -32, SP), ld(0, 16, SP)],
            [0xf801_0010, 0xf821_ffe1, 0xe801_0010]
        );
        assert_eq!([addi(SP, SP, 32), bdnz(-1)], [0x3821_0020, 0x4200_fffc]);
        assert_eq!(add(3, 3, 5), 0x7c63_2a14);
    }
}
