//! The command with which gdb attaches to a guest.

use crate::guest::GDB_SOCKET;
use crate::{Guest, Setup};
use anyhow::{Context, Result};
use object::write::{Object as Writer, Symbol, SymbolSection};
use object::{BinaryFormat, Endianness, Object, SectionKind, SymbolFlags, SymbolKind, SymbolScope};
use std::fs;
use std::path::Path;

/// The address and name of each function of the kernel proper.
fn functions(kallsyms: &str) -> Vec<(u64, &str)> {
    let function = |line| match str::split(line, ' ').collect::<Vec<_>>()[..] {
        [address, "t" | "T", name] if !name.contains('\t') => {
            Some((u64::from_str_radix(address, 16).ok()?, name))
        }
        _ => None,
    };
    kallsyms.lines().filter_map(function).collect()
}

/// Debian's kernels are stripped, but a running one knows its functions. This writes them as an ELF
/// file, and gives the address of its text.
fn write_symbols(setup: &Setup, file: &Path) -> Result<u64> {
    let mut undisturbed = setup.clone();
    undisturbed.options.gdb = false;
    let mut guest = Guest::start(&undisturbed)?;
    guest.await_init()?;
    let kallsyms = String::from_utf8(guest.pull("/proc/kallsyms")?)?;
    let mut functions = functions(&kallsyms);
    let (start, _) =
        *functions.iter().find(|(_, name)| *name == "_stext").context("kallsyms has no _stext")?;
    functions.retain(|(address, _)| *address >= start);
    let end = functions.iter().map(|(address, _)| *address).max().unwrap_or(start);

    let mut elf = Writer::new(BinaryFormat::Elf, setup.kernel.arch.table().elf, Endianness::Little);
    let text = elf.add_section(vec![], b".text".into(), SectionKind::Text);
    elf.set_section_data(text, vec![0; (end - start + 1).try_into()?], 1);
    for (address, name) in functions {
        elf.add_symbol(Symbol {
            name: name.into(),
            value: address - start,
            size: 0,
            kind: SymbolKind::Text,
            scope: SymbolScope::Compilation,
            weak: false,
            section: SymbolSection::Section(text),
            flags: SymbolFlags::None,
        });
    }
    fs::write(file, elf.write()?)?;
    Ok(start)
}

fn has_symbols(file: &Path) -> bool {
    fs::read(file).is_ok_and(|bytes| {
        object::File::parse(&*bytes).is_ok_and(|elf| elf.symbols().next().is_some())
    })
}

/// A shell command, with symbols from the kernel's own vmlinux if it has one, or else from
/// kallsyms.
pub fn command(setup: &Setup, scratch: &Path) -> Result<String> {
    let mut words = vec![
        if setup.kernel.arch == crate::Arch::HOST { "gdb" } else { "gdb-multiarch" }.to_owned(),
    ];
    let candidates =
        [setup.kernel.image.clone(), Path::new(&setup.kernel.argument).join("vmlinux")];
    let symbols = scratch.join("symbols");
    match candidates.iter().find(|file| has_symbols(file)) {
        Some(vmlinux) => words.push(vmlinux.display().to_string()),
        None => match write_symbols(setup, &symbols) {
            Ok(start) => {
                let load =
                    format!("add-symbol-file {:?} {start:#x}", symbols.display().to_string());
                words.extend(["-ex".into(), "with confirm off -- ".to_owned() + &load]);
            }
            Err(error) => report::note!("lab: there are no symbols: {error:#}"),
        },
    }
    words.extend(["-ex".into(), format!("target remote {}", scratch.join(GDB_SOCKET).display())]);
    Ok(shlex::try_join(words.iter().map(String::as_str))?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn data_and_the_functions_of_modules_are_left_out() {
        let kallsyms = "ffff1 T _stext\nffff2 t inner\nffff3 D jiffies\nffff4 t msr_open\t[msr]\n";
        assert_eq!(super::functions(kallsyms), [(0xffff1, "_stext"), (0xffff2, "inner")]);
    }
}
