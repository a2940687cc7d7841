//! The fields of an attr, by the kernel's names.

use crate::abi::{self, branch, flag, format, hardware, kind, sample, software};
use crate::argument::{Words, number};
use crate::{Attr, WORD_COUNT, word_address};
use std::fmt;

/// How a field's value is spelt.
#[derive(Clone, Copy)]
enum Spelling {
    Number,
    /// As bits with these names, which all begin with the given text.
    Bits(abi::Names, &'static str),
    /// As one of these names.
    Choice(abi::Names, &'static str),
    /// As one of a program's words, if it is one.
    Address,
}

struct Field {
    name: &'static str,
    spelling: Spelling,
    get: fn(&Attr) -> u64,
    set: fn(&mut Attr, &str, u64) -> Result<(), String>,
}

macro_rules! field {
    ($name:expr, $field:ident) => {
        field!($name, $field, Spelling::Number)
    };
    ($name:expr, $field:ident, $spelling:expr) => {
        Field {
            name: $name,
            spelling: $spelling,
            get: |attr| attr.$field as u64,
            set: |attr, name, value| {
                attr.$field = value as _;
                let fits = attr.$field as u64 == value;
                if fits { Ok(()) } else { Err(format!("{name} cannot hold {value}")) }
            },
        }
    };
}

/// The fields other than the type, the size and the flags. Which name of a union is used depends on
/// the type and the flags.
fn table(pmu_type: u32, flags: u64) -> [Field; 16] {
    use Spelling::*;
    let config = match pmu_type {
        kind::HARDWARE => Choice(hardware::NAMES, "PERF_COUNT_HW_"),
        kind::SOFTWARE => Choice(software::NAMES, "PERF_COUNT_SW_"),
        _ => Number,
    };
    let either = |condition: bool, this, that| if condition { this } else { that };
    let is_breakpoint = pmu_type == kind::BREAKPOINT;
    [
        field!("config", config, config),
        field!("bp_type", bp_type, Choice(abi::breakpoint::NAMES, "HW_BREAKPOINT_")),
        field!(either(is_breakpoint, "bp_addr", "config1"), config1, Address),
        field!(either(is_breakpoint, "bp_len", "config2"), config2),
        field!(either(flags & flag::FREQ != 0, "sample_freq", "sample_period"), period),
        field!("sample_type", sample_type, Bits(sample::NAMES, "PERF_SAMPLE_")),
        field!("read_format", read_format, Bits(format::NAMES, "PERF_FORMAT_")),
        field!(either(flags & flag::WATERMARK != 0, "wakeup_watermark", "wakeup_events"), wakeup),
        field!(
            "branch_sample_type",
            branch_sample_type,
            Bits(branch::NAMES, "PERF_SAMPLE_BRANCH_")
        ),
        field!("sample_regs_user", regs_user),
        field!("sample_stack_user", stack_user),
        field!("clockid", clockid),
        field!("sample_regs_intr", regs_intr),
        field!("aux_watermark", aux_watermark),
        field!("sample_max_stack", max_stack),
        field!("sig_data", sig_data),
    ]
}

fn plain(value: u64) -> String {
    if value < 10 { value.to_string() } else { format!("{value:#x}") }
}

impl Spelling {
    /// The value in C, or else in the shorter way of a program's text.
    fn spell(self, value: u64, in_c: bool) -> String {
        let name =
            |name: &str, prefix: &str| name[if in_c { 0 } else { prefix.len() }..].to_owned();
        match self {
            Self::Bits(names, prefix) => {
                let (mut words, mut rest) = (Vec::new(), value);
                for (word, bit) in names.iter().filter(|(_, bit)| value & bit != 0) {
                    words.push(name(word, prefix));
                    rest &= !bit;
                }
                words.extend((rest != 0).then(|| plain(rest)));
                words.join(if in_c { " | " } else { "|" })
            }
            Self::Choice(names, prefix) => match names.iter().find(|(_, it)| *it == value) {
                Some((word, _)) => name(word, prefix),
                None => plain(value),
            },
            Self::Address => match (0..WORD_COUNT).find(|word| word_address(*word) == value) {
                Some(word) if !in_c => format!("word{word}"),
                _ => plain(value),
            },
            Self::Number => plain(value),
        }
    }

    fn parse(self, text: &str) -> Result<u64, String> {
        let one = |names: abi::Names, prefix: &str, word: &str| match names
            .iter()
            .find(|(name, _)| name[prefix.len()..] == *word)
        {
            Some((_, value)) => Ok(*value),
            None => number(word).map_err(|_| format!("the kernel has no {prefix}{word}")),
        };
        match (self, text.strip_prefix("word")) {
            (Self::Bits(names, prefix), _) => {
                text.split('|').try_fold(0, |bits, word| Ok(bits | one(names, prefix, word)?))
            }
            (Self::Choice(names, prefix), _) => one(names, prefix, text),
            (Self::Address, Some(word)) => Ok(word_address(number(word)?)),
            _ => number(text),
        }
    }
}

/// The numeric fields that are set, and the flags that are.
fn spell(attr: &Attr, in_c: bool) -> (Vec<(&'static str, String)>, Vec<String>) {
    let mut values = Vec::new();
    for field in table(attr.kind, attr.flags) {
        let value = (field.get)(attr);
        let zero_has_a_name =
            field.name == "config" && matches!(field.spelling, Spelling::Choice(..));
        if value != 0 || zero_has_a_name {
            values.push((field.name, field.spelling.spell(value, in_c)));
        }
    }
    if attr.precise_ip() != 0 {
        values.push(("precise_ip", attr.precise_ip().to_string()));
    }
    let flags = flag::NAMES.iter().filter(|(_, bit)| attr.flags & bit != 0);
    (values, flags.map(|(name, _)| name.to_lowercase()).collect())
}

/// Each field but the type that is set, with its value as C would have it.
pub fn in_c(attr: &Attr) -> Vec<(String, String)> {
    let (values, flags) = spell(attr, true);
    let mut fields = vec![("size".into(), attr.size.to_string())];
    fields.extend(values.into_iter().map(|(name, value)| (name.into(), value)));
    fields.extend(flags.into_iter().map(|name| (name, "1".into())));
    fields
}

/// Whether the names tell all of it.
pub fn are_all_named(attr: &Attr) -> bool {
    let named = flag::NAMES.iter().fold(flag::precise_ip(3), |named, (_, bit)| named | bit);
    attr.stray_byte.is_none() && attr.flags & !named == 0 && attr.size <= Attr::LARGEST_SIZE
}

pub(crate) fn write(attr: &Attr, text: &mut fmt::Formatter) -> fmt::Result {
    let (values, flags) = spell(attr, false);
    for (name, value) in values {
        write!(text, " {name}={value}")?;
    }
    for name in flags {
        write!(text, " {name}")?;
    }
    if attr.size != attr.needed_size() {
        write!(text, " size={}", attr.size)?;
    }
    Ok(())
}

pub(crate) fn read(pmu_type: u32, words: &mut Words) -> Result<Attr, String> {
    let mut attr = Attr::new(pmu_type, 0);
    for (name, bit) in flag::NAMES {
        if words.flag(&name.to_lowercase()) {
            attr.flags |= bit;
        }
    }
    match words.value("precise_ip").map(number).transpose()? {
        Some(level @ 0..=3) => attr.flags |= flag::precise_ip(level),
        Some(_) => return Err("precise_ip is at most 3".into()),
        None => {}
    }
    for field in table(pmu_type, attr.flags) {
        if let Some(text) = words.value(field.name) {
            (field.set)(&mut attr, field.name, field.spelling.parse(text)?)?;
        }
    }
    attr.size = words.value("size").map_or(Ok(attr.needed_size()), number)?;
    if attr.size > Attr::LARGEST_SIZE {
        return Err(format!("size is at most {}", Attr::LARGEST_SIZE));
    }
    Ok(attr)
}
