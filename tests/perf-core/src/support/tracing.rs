//! Probes.

use harness::prelude::*;
use std::ffi::CString;
use std::hint::black_box;

/// The function for uprobes to be put on.
#[inline(never)]
pub fn probed_function() {
    black_box("a body that the linker cannot share with any other function");
}

pub fn probed_address() -> u64 {
    black_box(probed_function as fn()) as usize as u64
}

fn probe(pmu: &str, at_return: bool) -> Result<Attr> {
    let pmu = host::current().pmu(pmu).with_context(|| format!("there is no {pmu} PMU"))?;
    let retprobe = pmu.format("retprobe").context("the PMU has no format retprobe")?;
    retprobe
        .set(pmu.event(0).with(flag::DISABLED), at_return.into())
        .context("retprobe is not a bit")
}

/// A disabled uprobe on [`probed_function`].
pub fn uprobe(at_return: bool) -> Result<Attr> {
    uprobe_at(probed_address(), at_return)
}

/// A disabled uprobe on any of this program's instructions.
pub fn uprobe_at(address: u64, at_return: bool) -> Result<Attr> {
    let offset = os::memory::file_offset(address)?;
    Ok(probe("uprobe", at_return)?.config1(c"/proc/self/exe".as_ptr() as u64).config2(offset))
}

/// A disabled kprobe on the function behind `getppid`.
pub fn kprobe(at_return: bool) -> Result<Attr> {
    let name = match std::env::consts::ARCH {
        "x86_64" => "__x64_sys_getppid",
        "aarch64" => "__arm64_sys_getppid",
        "riscv64" => "__riscv_sys_getppid",
        "s390x" => "__s390x_sys_getppid",
        _ => "sys_getppid",
    };
    // The attr holds only the name's address, so the name must outlive it.
    let name = Box::leak(CString::new(name)?.into_boxed_c_str());
    Ok(probe("kprobe", at_return)?.config1(name.as_ptr() as u64))
}
