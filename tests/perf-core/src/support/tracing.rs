//! Tracepoints and probes.

use crate::support::maps::region;
use harness::prelude::*;
use std::ffi::CString;
use std::hint::black_box;

const TRACEFS: [&str; 2] = ["sys/kernel/tracing", "sys/kernel/debug/tracing"];

fn read_tracefs(host: &Host, name: &str, file: &str) -> Option<String> {
    TRACEFS.iter().find_map(|mount| host.read(&format!("{mount}/events/{name}/{file}")))
}

/// The row may use the tracepoint `system/event`.
pub fn has_tracepoint(host: &Host, name: &str) -> Gate {
    kernel_access(host)?;
    require(
        host.pmu("tracepoint").is_some(),
        "the kernel has no tracepoints",
        "build it with CONFIG_FTRACE",
    )?;
    let cause = format!("tracefs does not show {name}");
    require(
        read_tracefs(host, name, "id").is_some(),
        cause,
        "mount tracefs, and run as a user who can read it",
    )
}

/// A disabled event of the tracepoint `system/event`.
pub fn tracepoint(name: &str) -> Result<Attr> {
    let id =
        read_tracefs(host::current(), name, "id").with_context(|| format!("{name} has no id"))?;
    Ok(Attr::new(kind::TRACEPOINT, id.parse()?).with(flag::DISABLED))
}

/// Where `field` lies in the tracepoint's raw data.
pub fn field_offset(name: &str, field: &str) -> Result<usize> {
    let format = read_tracefs(host::current(), name, "format")
        .with_context(|| format!("{name} has no format"))?;
    let (_, rest) = format
        .split_once(&format!(" {field};\toffset:"))
        .with_context(|| format!("{name} has no {field}"))?;
    Ok(rest.split(';').next().unwrap_or_default().parse()?)
}

pub fn uprobes(host: &Host) -> Gate {
    require(
        host.pmu("uprobe").is_some(),
        "the kernel has no uprobe PMU",
        "build it with CONFIG_UPROBE_EVENTS",
    )
}

/// A kprobe rewrites the kernel's code for every task.
pub fn kprobes(host: &Host) -> Gate {
    disposable(host)?;
    root(host)?;
    no_lockdown(host, "kprobes")?;
    require(
        host.pmu("kprobe").is_some(),
        "the kernel has no kprobe PMU",
        "build it with CONFIG_KPROBE_EVENTS",
    )
}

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
    let code = region(probed_address())?;
    let offset = probed_address() - code.start + code.file_offset;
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
