//! Unloads the uncore's driver, and loads it again.

use harness::prelude::*;
use nix::kmod::{DeleteModuleFlags, delete_module, init_module};
use std::fs;

/// Where the lab puts the driver.
const MODULE_FILE: &str = "/modules/intel-uncore.ko";

pub fn may_reload(host: &Host) -> Gate {
    disposable(host)?;
    root(host)?;
    let users = host.read("sys/module/intel_uncore/refcnt").filter(|count| count != "0");
    require_free(host, users.is_some(), "the uncore driver has users", Shared::OtherUnit)?;
    let has_file = !host.is_live || fs::exists(MODULE_FILE).is_ok_and(|exists| exists);
    require(
        has_file,
        "the uncore driver is built in",
        "build it with CONFIG_PERF_EVENTS_INTEL_UNCORE=m",
    )
}

pub fn unload() -> nix::Result<()> {
    delete_module(c"intel_uncore", DeleteModuleFlags::O_NONBLOCK)
}

pub fn load() -> Result<()> {
    init_module(&fs::read(MODULE_FILE)?, c"").context("loading the driver")
}
