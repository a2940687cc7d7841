//! A model of the Snow Ridge uncore's PCI functions, served to QEMU over vfio-user.
//!
//! `pmucheck-lab-snr [fault=NAME] FUNCTION..` listens on one socket per function, named after it,
//! in the current directory.

mod function;
mod port;
mod server;
mod units;

use anyhow::{Context, Error, Result};

fn main() -> Result<()> {
    let mut fault = None;
    for argument in std::env::args().skip(1) {
        if let Some(name) = argument.strip_prefix("fault=") {
            fault = Some(name.parse().map_err(Error::msg)?);
        } else {
            let model = argument.parse().ok().map(|function| units::build(function, fault));
            server::serve(
                &argument,
                model.with_context(|| format!("no function is called {argument}"))?,
            )?;
        }
    }
    println!("ready");
    // The lab ends this process. It takes any other end for a failure of the model.
    loop {
        std::thread::park();
    }
}
