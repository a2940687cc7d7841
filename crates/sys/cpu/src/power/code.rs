use crate::power::Field::{self, *};
use crate::power::{Bits, Layout, Mmcr};
use std::num::IntErrorKind;
use std::ops::{Index, IndexMut};

/// Linux's own bit that asks for event-based branches.
pub const EBB_BIT: u64 = 1 << 63;
/// Linux's own bit that gives an EBB event the branch history.
pub const BHRB_BIT: u64 = 1 << 62;
/// Linux's own bits that filter that history.
const BRANCH_FILTER: Bits = Bits::at(60, 2);

/// The only events that the two fixed counters take.
const FIXED_EVENTS: [u64; 2] = [0x500fa, 0x600f4];
/// The unit whose events have an L2/L3 selector.
const L2L3_UNIT: u64 = 6;

/// Text that is no event code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    /// It has no digits, or other characters.
    #[error("`{0}` is not a hexadecimal event code; write it like 0x1001e, 1001E or r1001e")]
    NotHex(String),
    /// It has too many.
    #[error("`{0}` is out of range: an event code has at most 64 bits")]
    TooWide(String),
}

/// Reads hexadecimal in either case: bare, after `0x`, or after perf's `r`.
pub fn parse_hex(text: &str) -> Result<u64, ParseError> {
    let lower = text.trim().to_ascii_lowercase();
    let digits = lower.strip_prefix('r').unwrap_or(&lower);
    let digits = digits.strip_prefix("0x").unwrap_or(digits);
    match u64::from_str_radix(digits, 16) {
        Ok(code) if !digits.starts_with('+') => Ok(code),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => {
            Err(ParseError::TooWide(text.into()))
        }
        _ => Err(ParseError::NotHex(text.into())),
    }
}

/// A value for each [`Mmcr`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers([u64; 5]);

impl Index<Mmcr> for Registers {
    type Output = u64;

    fn index(&self, register: Mmcr) -> &u64 {
        &self.0[register as usize]
    }
}

impl IndexMut<Mmcr> for Registers {
    fn index_mut(&mut self, register: Mmcr) -> &mut u64 {
        &mut self.0[register as usize]
    }
}

/// An event code, read in one layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code {
    /// The arrangement of its fields.
    pub layout: Layout,
    /// `attr.config`.
    pub config: u64,
    /// `attr.config1`.
    pub config1: u64,
}

/// ISA 3.1 holds a threshold as an eight-bit mantissa and a power of four.
fn encode_threshold(threshold: u64) -> u64 {
    const LARGEST: u64 = 255 << 10;
    let threshold = threshold.min(LARGEST);
    let exponent = (0..5).find(|exponent| threshold >> (2 * exponent) <= 0xff).unwrap_or(5);
    exponent << 8 | threshold >> (2 * exponent)
}

impl Code {
    /// A code whose `config1` is zero.
    pub fn new(layout: Layout, config: u64) -> Self {
        Self { layout, config, config1: 0 }
    }

    /// A field's value; `None` if this layout lacks the field.
    pub fn get(self, field: Field) -> Option<u64> {
        let word = if field.is_in_config1(self.layout) { self.config1 } else { self.config };
        Some(field.bits(self.layout)?.of(word))
    }

    /// The code with one field changed; `None` if this layout lacks the field or the value does not
    /// fit.
    pub fn with(mut self, field: Field, value: u64) -> Option<Self> {
        let bits = field.bits(self.layout).filter(|bits| value >> bits.width == 0)?;
        let word =
            if field.is_in_config1(self.layout) { &mut self.config1 } else { &mut self.config };
        *word = bits.put(*word, value);
        Some(self)
    }

    fn common(self, field: Field) -> u64 {
        self.get(field).expect("both layouts have this field")
    }

    /// The counter that the event takes when it is alone.
    pub fn counter(self) -> u32 {
        self.common(Pmc).max(1) as u32
    }

    /// Why Linux would refuse this code whatever else is in its group; empty if it would not.
    pub fn objections(self) -> Vec<String> {
        let linux_bits = EBB_BIT | BHRB_BIT | BRANCH_FILTER.mask();
        let in_config = Field::ALL.into_iter().filter(|field| !field.is_in_config1(self.layout));
        let reserved = in_config
            .filter_map(|field| field.bits(self.layout))
            .fold(self.config & !linux_bits, |rest, bits| rest & !bits.mask());
        let (pmc, sample, compare) =
            (self.common(Pmc), self.common(Sample), self.common(ThreshCmp));
        let reserved_here = if self.layout == Layout::Power9 { 0xc } else { 0x10 };
        let reserved_sample = sample & 3 == 3
            || [reserved_here, 0x5, 0x9, 0xd, 0x19, 0x1a, 0x1d, 0x1e].contains(&sample);
        let denormal = self.layout == Layout::Power9
            && self.common(ThreshSel) != 0
            && compare >> 7 != 0
            && compare & 0x60 == 0;
        let is_fixed_event = FIXED_EVENTS.contains(&(self.config & !linux_bits));
        [
            (reserved != 0, format!("bits {reserved:#x} are reserved on this processor")),
            (pmc > 6, format!("pmc {pmc} is out of range: there are six counters")),
            (
                matches!(pmc, 5 | 6) && !is_fixed_event,
                "PMC5 counts only 0x500fa, and PMC6 only 0x600f4".into(),
            ),
            (reserved_sample, format!("sample_mode {sample:#x} is reserved")),
            (self.common(ThreshStart) == 0xf, "thresh_start 0xf is reserved".into()),
            (self.common(ThreshStop) == 0xf, "thresh_stop 0xf is reserved".into()),
            (
                denormal,
                format!(
                    "thresh_cmp {compare:#x} is reserved: with an exponent, one of the mantissa's \
                     top two bits must be set"
                ),
            ),
            (self.config & EBB_BIT != 0 && pmc == 0, "an EBB event must name its counter".into()),
            (
                self.config & (EBB_BIT | BHRB_BIT) == BHRB_BIT,
                "bit 62, branch history, is reserved for EBB events".into(),
            ),
        ]
        .into_iter()
        .filter_map(|(applies, objection)| applies.then_some(objection))
        .collect()
    }

    /// What the driver writes at the field's [`Field::destination`].
    fn programmed(self, field: Field) -> Option<u64> {
        const SDAR_ON_DCACHE_MISS: u64 = 2;
        let (value, marked) = (self.get(field)?, self.common(Marked) == 1);
        Some(match field {
            Sample if marked => value >> 2 << 3 | value & 3,
            Sample => 0,
            SdarMode if marked => 0,
            SdarMode if value == 0 => SDAR_ON_DCACHE_MISS,
            ThreshCmp if self.layout == Layout::Power10 => encode_threshold(value),
            L2l3Sel if self.common(Unit) != L2L3_UNIT => 0,
            _ => value,
        })
    }

    /// The register bits that the code asks for. The driver adds others that are the same for every
    /// event.
    pub fn registers(self) -> Registers {
        const PMC1_CONDITION_ENABLE: u64 = 1 << 15;
        const PMCJ_CONDITION_ENABLE: u64 = 1 << 14;
        const FREEZE_PMC5_AND_6: u64 = 1 << 4;
        const MMCRA_BRANCH_FILTER: Bits = Bits::at(30, 2);
        let (mut registers, pmc) = (Registers::default(), self.counter());
        for field in Field::ALL {
            // The fixed counters have no selector, but the driver still gives them the default SDAR
            // mode.
            let destination = field.destination(if field == SdarMode { 1 } else { pmc });
            if let Some(((register, bits), value)) = destination.zip(self.programmed(field)) {
                registers[register] = bits.put(registers[register], value);
            }
        }
        if self.config & BHRB_BIT != 0 {
            registers[Mmcr::Mmcra] =
                MMCRA_BRANCH_FILTER.put(registers[Mmcr::Mmcra], BRANCH_FILTER.of(self.config));
        }
        registers[Mmcr::Mmcr0] = match pmc {
            1 => PMC1_CONDITION_ENABLE | FREEZE_PMC5_AND_6,
            2..=4 => PMCJ_CONDITION_ENABLE | FREEZE_PMC5_AND_6,
            _ => PMCJ_CONDITION_ENABLE,
        };
        registers
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Layout::*;
    use proptest::prelude::*;
    use test_case::test_case;

    #[test_case("" ; "nothing")]
    #[test_case("0x" ; "only a prefix")]
    #[test_case("+1e" ; "a sign")]
    #[test_case("cycles")]
    fn not_a_code(text: &str) {
        assert_eq!(parse_hex(text), Err(ParseError::NotHex(text.into())));
    }

    #[test]
    fn seventeen_digits_are_out_of_range() {
        assert!(matches!(parse_hex("0x10000000000000000"), Err(ParseError::TooWide(_))));
    }

    #[test]
    fn a_missing_field_is_absent_and_not_zero() {
        assert_eq!(
            [Power9, Power10].map(|layout| Code::new(layout, 0).get(L2l3Sel)),
            [None, Some(0)]
        );
    }

    #[test_case(0x21c040, Mmcr::Mmcr1 => 0xc000_8000_4000_0000)]
    #[test_case(0x46880, Mmcr::Mmcr1 => 0x0006_0002_0000_0080)]
    #[test_case(0x0100_0004_6080, Mmcr::Mmcr2 => 0x8)]
    #[test_case(0x13_4000_0001_c040, Mmcr::Mmcr3 => 0x0134_0000_0000_0000)]
    #[test_case(0x35_3404_01e0, Mmcr::Mmcra => 0x1_3551)]
    fn power10_registers(config: u64, register: Mmcr) -> u64 {
        Code::new(Power10, config).registers()[register]
    }

    #[test_case(255 => 0x0ff)]
    #[test_case(256 => 0x140)]
    #[test_case(1000 => 0x1fa)]
    #[test_case(0x3ffff => 0x5ff)]
    fn thresholds(threshold: u64) -> u64 {
        encode_threshold(threshold)
    }

    #[test_case(Power9, 0x14242 => 1; "radix scope before it existed")]
    #[test_case(Power10, 0x14242 => 0)]
    #[test_case(Power10, 0x7001e => 1)]
    #[test_case(Power10, 0x5001e => 1)]
    #[test_case(Power9, 0xff_0c04_01e0 => 3)]
    fn objections(layout: Layout, config: u64) -> usize {
        Code::new(layout, config).objections().len()
    }

    proptest! {
        #[test]
        fn every_spelling_reads_the_same(code: u64) {
            for text in [format!("{code:x}"), format!("{code:#X}"), format!("0X{code:x}"), format!(" r{code:x}\n"), format!("r{code:#x}")] {
                prop_assert_eq!(parse_hex(&text), Ok(code));
            }
        }

        #[test]
        fn fields_do_not_overlap(config: u64, config1: u64, newer: bool, changed in 0..Field::ALL.len()) {
            let code = Code { layout: if newer { Power10 } else { Power9 }, config, config1 };
            let _ = (code.registers(), code.objections());
            if let Some(cleared) = code.with(Field::ALL[changed], 0) {
                for (i, field) in Field::ALL.into_iter().enumerate() {
                    prop_assert_eq!(cleared.get(field), if i == changed { Some(0) } else { code.get(field) });
                }
            }
        }
    }
}
