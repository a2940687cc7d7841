//! Names the kernel's addresses.

fn nearest(symbols: &str, address: u64) -> Option<(u64, &str)> {
    let mut best = None;
    for line in symbols.lines() {
        let mut words = line.split_whitespace();
        let start = words.next().and_then(|digits| u64::from_str_radix(digits, 16).ok());
        // A user who may not see the addresses reads zeros.
        if let (Some(start @ 1..), Some(name)) = (start, words.nth(1)) {
            if start <= address {
                best = best.max(Some((start, name)));
            }
        }
    }
    best
}

/// `function+0x12` where the kernel shows its symbols, and else the address.
pub fn name_of(address: u64) -> String {
    let symbols = std::fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    match nearest(&symbols, address) {
        Some((start, name)) => format!("{name}+{:#x}", address - start),
        None => format!("{address:#x}"),
    }
}
