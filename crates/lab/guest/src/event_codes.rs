//! Learns the codes of the generic and cache events on x86, by seeing what the driver programs.

use event::abi::flag;
use event::{Open, Target, named_events};
use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// The codes in the selects that are enabled, of either vendor.
fn enabled_codes(msrs: &File) -> BTreeSet<u64> {
    const ENABLE: u64 = 1 << 22;
    const CODE: u64 = 0xff0f_0000_ffff;
    let amd = (0xc001_0000..0xc001_0004).chain((0xc001_0200..0xc001_020c).step_by(2));
    let mut codes = BTreeSet::new();
    for select in amd.chain(0x186..0x190) {
        let mut bytes = [0; 8];
        let is_there = msrs.read_exact_at(&mut bytes, select).is_ok();
        let value = u64::from_ne_bytes(bytes);
        if is_there && value & ENABLE != 0 {
            codes.insert(value & CODE);
        }
    }
    codes
}

/// Each event that goes to a general counter of the first CPU, with its code.
pub fn all() -> Vec<(String, u64)> {
    let Ok(msrs) = File::open("/dev/cpu/0/msr") else { return vec![] };
    let (others, mut codes) = (enabled_codes(&msrs), Vec::new());
    for (name, attr) in named_events() {
        if let Ok(_running) = attr.with(flag::PINNED).open(Target::cpu(0)) {
            codes
                .extend(enabled_codes(&msrs).difference(&others).map(|code| (name.clone(), *code)));
        }
    }
    codes
}
