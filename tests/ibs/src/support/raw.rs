//! The raw record of a sample: the capability word, then the unit's registers in the order of their
//! numbers.

use crate::support::unit::*;
use event::Cursor;
use harness::prelude::*;
use ring::Sample;

/// `MSR_AMD64_IBSFETCHCTL` or `MSR_AMD64_IBSOPCTL`.
pub const CONTROL: usize = 0;
/// `MSR_AMD64_IBSFETCHLINAD` or `MSR_AMD64_IBSOPRIP`.
pub const ADDRESS: usize = 1;
/// `MSR_AMD64_IBSFETCHPHYSAD`.
pub const FETCH_PHYSICAL: usize = 2;
/// `MSR_AMD64_IBSOPDATA`.
pub const OP_DATA: usize = 2;
/// `MSR_AMD64_IBSOPDATA2`.
pub const OP_DATA2: usize = 3;
/// `MSR_AMD64_IBSOPDATA3`.
pub const OP_DATA3: usize = 4;
/// `MSR_AMD64_IBSDCLINAD`.
pub const DATA_LINEAR: usize = 5;
/// `MSR_AMD64_IBSDCPHYSAD`.
pub const DATA_PHYSICAL: usize = 6;

/// Bits of OpData3.
const LOAD: u64 = 1 << 0;
pub const LINEAR_VALID: u64 = 1 << 17;
pub const PHYSICAL_VALID: u64 = 1 << 18;

/// Whether an op record has nine registers here. The driver's buffer on the stack has eight: see
/// `docs/findings.md`.
fn overflows(host: &Host, unit: Unit) -> bool {
    unit == Op && BRANCH_TARGET.is_on(host) && OP_DATA4.is_on(host)
}

/// Raw samples of this unit do not crash the kernel.
///
/// From 6.14 until commit b0a09142622a, each raw sample calls security hooks from the NMI handler,
/// where they are not safe. So the machine must be disposable. Where the record overflows, one row
/// shows that crash, and the others run only if the kernel was booted with `pmucheck.provoke`.
pub fn safe_to_record(host: &Host, unit: Unit) -> Gate {
    disposable(host)?;
    let is_asked_for =
        host.read(host::path::CMDLINE).is_some_and(|line| line.contains("pmucheck.provoke"));
    require(
        !overflows(host, unit) || is_asked_for,
        "raw op samples overflow the driver's stack buffer on an IBS that has both branch targets \
         and OpData4",
        Remedy::in_the_lab(
            Lack::Other,
            "on a kernel that has the fix",
            "--machine ibs-all --append pmucheck.provoke",
        ),
    )
}

pub struct Raw {
    pub capabilities: u32,
    pub words: Vec<u64>,
}

impl Raw {
    pub fn of(sample: &Sample) -> Result<Self> {
        let mut cursor = Cursor(sample.raw.as_deref().context("the sample has no raw record")?);
        let capabilities = cursor.u32()?;
        Ok(Self { capabilities, words: cursor.words(cursor.0.len() as u64 / 8)? })
    }

    pub fn all(samples: &[Sample]) -> Result<Vec<Self>> {
        samples.iter().map(Self::of).collect()
    }

    /// A register; zero if the record is too short to have it.
    pub fn word(&self, index: usize) -> u64 {
        self.words.get(index).copied().unwrap_or(0)
    }

    pub fn is_load(&self) -> bool {
        self.word(OP_DATA3) & LOAD != 0
    }
}

/// Whether any sample has a bit of `mask` in the register at `index`.
pub fn any_has(samples: &[Sample], index: usize, mask: u64) -> bool {
    Sample::any_has_raw_bits(samples, size_of::<u32>() + index * size_of::<u64>(), mask)
}
