//! What a program needs in order to start.

use anyhow::Result;
use object::elf::DT_NEEDED;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, Endianness, Object};

/// A 64-bit ELF program or library.
pub struct Program {
    pub architecture: Architecture,
    /// The path of its dynamic loader, unless it is static.
    pub loader: Option<String>,
    /// The names of the libraries that it asks for itself.
    pub libraries: Vec<String>,
}

impl Program {
    pub fn parse(contents: &[u8]) -> Result<Self> {
        let file = ElfFile64::<Endianness>::parse(contents)?;
        let (endian, text) = (file.endian(), |bytes| String::from_utf8_lossy(bytes).into_owned());
        let loader = file
            .elf_program_headers()
            .iter()
            .find_map(|header| header.interpreter(endian, contents).ok()?);
        let table = file.elf_dynamic_table()?;
        let needed = table.iter().filter(|entry| entry.tag == DT_NEEDED);
        let libraries =
            needed.map(|entry| Ok(text(table.string(entry)?))).collect::<Result<_>>()?;
        Ok(Self { architecture: file.architecture(), loader: loader.map(text), libraries })
    }
}
