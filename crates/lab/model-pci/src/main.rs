//! A model of the PCI functions of Intel's uncores, served to QEMU over vfio-user.
//!
//! Its one argument is the models' settings, as JSON. It listens on one socket for each function,
//! named after the function's slot, in the current directory.

mod discovery;
mod function;
mod header;
mod port;
mod server;

use anyhow::{Context, Result};
use function::Function;
use lab_link::{PluginSettings, Unit};

fn main() -> Result<()> {
    let argument = std::env::args().nth(1).context("the settings are missing")?;
    let settings: PluginSettings = serde_json::from_str(&argument)?;
    for function in settings.units.iter().filter_map(Unit::pci_function) {
        server::serve(&function.address(), Function::new(function, &settings))?;
    }
    println!("ready");
    // The lab ends this process. It takes any other end for a failure of the model.
    loop {
        std::thread::park();
    }
}
