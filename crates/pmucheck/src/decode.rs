//! `pmucheck decode`.

use crate::cli::{Cpu, Decode};
use anyhow::{Result, ensure};
use cpu::power::{BHRB_BIT, Code, EBB_BIT, Field, Layout, Mmcr, parse_hex};
use report::file::print;

const REGISTERS: [Mmcr; 5] = [Mmcr::Mmcr0, Mmcr::Mmcr1, Mmcr::Mmcr2, Mmcr::Mmcr3, Mmcr::Mmcra];

fn absent(name: &str) -> String {
    format!("{name:<14}absent on this processor\n")
}

fn field(code: Code, field: Field) -> String {
    let Some((value, bits)) = code.get(field).zip(field.bits(code.layout)) else {
        return absent(field.name());
    };
    let word = if field.is_in_config1(code.layout) { "config1" } else { "config" };
    let last =
        if bits.width > 1 { format!("-{}", bits.shift + bits.width - 1) } else { String::new() };
    format!("{:<14}{value:<#9x}{word}:{}{last}\n", field.name(), bits.shift)
}

fn fields(code: Code) -> String {
    let flags = [("ebb", EBB_BIT), ("bhrb", BHRB_BIT)].map(|(name, bit)| {
        format!(
            "{name:<14}{:<#9x}config:{}\n",
            u8::from(code.config & bit != 0),
            bit.trailing_zeros()
        )
    });
    Field::ALL.map(|each| field(code, each)).concat() + &flags.concat()
}

fn registers(code: Code) -> String {
    let lines = REGISTERS.map(|register| {
        let name = format!("{register:?}").to_uppercase();
        match (register, code.layout) {
            (Mmcr::Mmcr3, Layout::Power9) => absent(&name),
            _ => format!("{name:<14}{:#018x}\n", code.registers()[register]),
        }
    });
    format!("\nAlone, on PMC{}, it asks for:\n{}", code.counter(), lines.concat())
}

fn objections(code: Code) -> Vec<String> {
    let in_config1 = Field::ALL.into_iter().filter(|field| field.is_in_config1(code.layout));
    let stray = in_config1
        .filter_map(|field| field.bits(code.layout))
        .fold(code.config1, |rest, bits| rest & !bits.mask());
    let mut objections = code.objections();
    objections.extend((stray != 0).then(|| {
        format!("config1 is out of range: no field of this processor has bits {stray:#x}")
    }));
    objections
}

/// Prints an event code's fields and, if it is valid, the register values that it asks for.
pub fn decode(arguments: &Decode) -> Result<()> {
    let layout = match arguments.cpu {
        Cpu::Power9 => Layout::Power9,
        Cpu::Power10 | Cpu::Power11 => Layout::Power10,
    };
    let code = Code { layout, config: parse_hex(&arguments.code)?, config1: arguments.config1 };
    print(&format!("{:#x} on {:?}\n\n{}", code.config, arguments.cpu, fields(code)))?;
    let objections = objections(code);
    ensure!(
        objections.is_empty(),
        "{:#x} is not valid on {:?}: {}",
        code.config,
        arguments.cpu,
        objections.join("; ")
    );
    Ok(print(&registers(code))?)
}
