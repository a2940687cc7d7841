//! The fields of POWER event codes, and the register values that they ask for. Pure, so it runs
//! anywhere.

mod code;
mod field;

pub use code::{BHRB_BIT, Code, EBB_BIT, ParseError, Registers, parse_hex};
pub use field::{Bits, Field, Layout, Mmcr};
