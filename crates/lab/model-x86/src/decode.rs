//! As much x86 decoding as the model needs.

/// What the plugin must do about an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Branch(BranchKind),
    /// A 64-bit return from an interrupt, which is a branch too.
    Iretq,
    Cpuid,
    Rdmsr,
    Wrmsr,
    Rdpmc,
    Rdtsc,
    Lidt,
    Vmrun,
    /// A `clflush` of the address in this register.
    Flush(usize),
    /// A 32-bit move between this register and what may be Linux's fixed mapping of the APIC.
    ApicMove(usize),
}

impl Kind {
    /// Its kind, if it is a branch.
    pub fn branch(self) -> Option<BranchKind> {
        match self {
            Self::Branch(kind) => Some(kind),
            Self::Iretq => Some(BranchKind::Far),
            _ => None,
        }
    }
}

fn without_prefixes(bytes: &[u8]) -> &[u8] {
    let is_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    &bytes[bytes.iter().take_while(is_prefix).count()..]
}

/// The middle field of a ModRM byte.
fn reg(modrm: u8) -> usize {
    usize::from(modrm >> 3 & 7)
}

/// The register of a memory operand that has no index and no displacement.
fn bare_register(modrm: u8) -> Option<usize> {
    (modrm >> 6 == 0 && !matches!(modrm & 7, 4 | 5)).then_some(usize::from(modrm & 7))
}

pub fn classify(bytes: &[u8]) -> Kind {
    match (bytes, without_prefixes(bytes)) {
        // Watching every load would be slow. The fixed mapping is always at a displacement of
        // 0xff5fxxxx.
        ([0x89 | 0x8b, modrm @ 0x80..=0xbf, .., 0x5f, 0xff], _) => Kind::ApicMove(reg(*modrm)),
        ([0x48, 0xcf], _) => Kind::Iretq,
        ([0x0f, 0x01, 0xd8], _) => Kind::Vmrun,
        ([0x0f, 0xae, modrm], _) if reg(*modrm) == 7 => {
            bare_register(*modrm).map_or(Kind::Plain, Kind::Flush)
        }
        (_, [0x0f, 0xa2]) => Kind::Cpuid,
        (_, [0x0f, 0x32]) => Kind::Rdmsr,
        (_, [0x0f, 0x30]) => Kind::Wrmsr,
        (_, [0x0f, 0x33]) => Kind::Rdpmc,
        (_, [0x0f, 0x01, modrm @ ..0xc0, ..]) if reg(*modrm) == 3 => Kind::Lidt,
        (_, [0x0f, 0x31] | [0x0f, 0x01, 0xf9]) => Kind::Rdtsc,
        _ => branch_kind(bytes).map_or(Kind::Plain, Kind::Branch),
    }
}

/// The kinds of branch that a branch record's filters tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchKind {
    Conditional,
    Jump,
    IndirectJump,
    Call,
    IndirectCall,
    Return,
    /// A far branch, a system call, an interrupt, or a return from one of those.
    Far,
}

pub fn branch_kind(bytes: &[u8]) -> Option<BranchKind> {
    Some(match *without_prefixes(bytes) {
        [0x70..=0x7f | 0xe0..=0xe3, ..] | [0x0f, 0x80..=0x8f, ..] => BranchKind::Conditional,
        [0xe9 | 0xeb, ..] => BranchKind::Jump,
        [0xe8, ..] => BranchKind::Call,
        [0xc2 | 0xc3, ..] => BranchKind::Return,
        [0xca..=0xcd | 0xcf, ..] | [0x0f, 0x05 | 0x07, ..] => BranchKind::Far,
        [0xff, modrm, ..] => match reg(modrm) {
            2 => BranchKind::IndirectCall,
            4 => BranchKind::IndirectJump,
            3 | 5 => BranchKind::Far,
            _ => return None,
        },
        _ => return None,
    })
}

/// Whether an instruction, if its operand is in memory, loads it, changes it and stores it again.
pub fn is_load_op_store(bytes: &[u8]) -> bool {
    const CMP: usize = 7;
    match *without_prefixes(bytes) {
        // From add to xor, with the operand as the destination.
        [opcode @ 0x00..=0x31, ..] if opcode & 7 <= 1 => true,
        [0x80 | 0x81 | 0x83, modrm, ..] => reg(modrm) != CMP,
        // xchg and the shifts; cmpxchg and xadd.
        [0x86 | 0x87 | 0xc0 | 0xc1 | 0xd0..=0xd3, ..] | [0x0f, 0xb0 | 0xb1 | 0xc0 | 0xc1, ..] => {
            true
        }
        // not and neg; inc and dec.
        [0xf6 | 0xf7, modrm, ..] => matches!(reg(modrm), 2 | 3),
        [0xfe | 0xff, modrm, ..] => matches!(reg(modrm), 0 | 1),
        _ => false,
    }
}

/// What a move does with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    Load,
    Store,
    StreamingStore,
}

/// A plain move to or from memory, with its base register if the address is just one of the first
/// eight.
pub fn memory_move(bytes: &[u8]) -> Option<(Transfer, Option<usize>)> {
    const REX_B: u8 = 1;
    let (rex, rest) = match bytes {
        [rex @ 0x40..=0x4f, rest @ ..] => (*rex, rest),
        _ => (0, bytes),
    };
    let (transfer, modrm) = match *rest {
        [0x8b, modrm @ ..0xc0, ..] => (Transfer::Load, modrm),
        [0x89, modrm @ ..0xc0, ..] => (Transfer::Store, modrm),
        [0x0f, 0xc3, modrm @ ..0xc0, ..] => (Transfer::StreamingStore, modrm),
        _ => return None,
    };
    Some((transfer, bare_register(modrm).filter(|_| rex & REX_B == 0)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    #[test_case(&[0x3e, 0x0f, 0x30] => Kind::Wrmsr; "a padded wrmsr")]
    #[test_case(&[0x8b, 0x87, 0x00, 0xd0, 0x5f, 0xff] => Kind::ApicMove(0))]
    #[test_case(&[0x0f, 0x01, 0x1f] => Kind::Lidt)]
    #[test_case(&[0x0f, 0xae, 0x3e] => Kind::Flush(6))]
    #[test_case(&[0x0f, 0xae, 0xf8] => Kind::Plain; "sfence shares the opcode of clflush")]
    #[test_case(&[0x0f, 0x01, 0xd8] => Kind::Vmrun; "vmrun shares the opcode of lidt")]
    #[test_case(&[0x41, 0xff, 0xd3] => Kind::Branch(BranchKind::IndirectCall); "an indirect call")]
    #[test_case(&[0x48, 0xff, 0xc9] => Kind::Plain; "a decrement")]
    fn kinds(bytes: &[u8]) -> Kind {
        classify(bytes)
    }

    #[test_case(&[0xf0, 0x48, 0xff, 0x07] => true; "a locked increment")]
    #[test_case(&[0x48, 0x01, 0x07] => true; "an addition to memory")]
    #[test_case(&[0x48, 0x03, 0x07] => false; "an addition from memory")]
    #[test_case(&[0x83, 0x3f, 0x01] => false; "a comparison")]
    fn load_op_stores(bytes: &[u8]) -> bool {
        is_load_op_store(bytes)
    }

    #[test_case(&[0x48, 0x8b, 0x06] => Some((Transfer::Load, Some(6))))]
    #[test_case(&[0x49, 0x8b, 0x06] => Some((Transfer::Load, None)); "through r14")]
    #[test_case(&[0x48, 0x0f, 0xc3, 0x0e] => Some((Transfer::StreamingStore, Some(6))))]
    #[test_case(&[0x48, 0x89, 0xc7] => None; "between registers")]
    fn moves(bytes: &[u8]) -> Option<(Transfer, Option<usize>)> {
        memory_move(bytes)
    }
}
