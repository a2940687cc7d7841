//! Tracepoints and probes.

use crate::needs::access::{kernel_access, no_lockdown, root};
use crate::needs::gate::require;
use crate::needs::properties::disposable;
use anyhow::{Context, Result};
use event::Attr;
use event::abi::{flag, kind};
use host::{Gate, Host};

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

/// The kernel has uprobes.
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
