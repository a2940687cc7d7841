//! A model of the Snow Ridge uncore's PCI functions, served to QEMU over vfio-user.
//!
//! `pmucheck-lab-snr [fault=NAME] [trace] FUNCTION..` listens on one socket per function, named
//! after it, in the current directory. With `trace` it prints each write to a counter box.

mod function;
mod port;
mod server;
mod units;

use anyhow::{Context, Error, Result};

fn main() -> Result<()> {
    let (mut fault, mut is_traced) = (None, false);
    for argument in std::env::args().skip(1) {
        if let Some(name) = argument.strip_prefix("fault=") {
            fault = Some(name.parse().map_err(Error::msg)?);
        } else if argument == "trace" {
            is_traced = true;
        } else {
            let function = argument
                .parse()
                .ok()
                .with_context(|| format!("no function is called {argument}"))?;
            let mut model = units::build(function, fault);
            model.is_traced = is_traced;
            server::serve(&argument, model)?;
        }
    }
    println!("ready");
    // The lab ends this process. It takes any other end for a failure of the model.
    loop {
        std::thread::park();
    }
}
