//! The options that choose guests.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use lab::{ALL_MACHINES, Options, Request};
use lab_link::{Condition, Fault};
use std::time::Duration;

/// The values of `--machine`.
pub fn machine_names() -> PossibleValuesParser {
    PossibleValuesParser::new(
        lab::machines().iter().map(|machine| machine.name.as_str()).chain([ALL_MACHINES]),
    )
}

fn conditions() -> impl TypedValueParser<Value = Condition> {
    PossibleValuesParser::new(Condition::ALL.iter().map(|condition| condition.name()))
        .try_map(|name| name.parse())
}

/// The machines and kernels to boot, and how.
#[derive(Debug, Args)]
#[command(about = None, long_about = None)]
pub struct Guests {
    /// A machine to boot [default: zen4 for one guest, and else zen4, snowridge, power10 and
    /// neoverse-n2]
    #[arg(long = "machine", value_name = "NAME", value_parser = machine_names())]
    machines: Vec<String>,
    /// A series or build of Debian's, an image, a build tree, a .deb or .rpm, a folder of those, an
    /// unpacked package, or `host` [default: the architecture's default series]
    #[arg(long = "kernel", value_name = "VERSION|PATH|host")]
    kernels: Vec<String>,
    /// More for the kernel's command line
    #[arg(long, value_name = "TEXT")]
    append: Option<String>,
    /// Make the models misbehave, to see rows go red
    #[arg(long, value_name = "NAME")]
    fault: Option<Fault>,
    /// Make the guest as untidy as an ordinary machine; may be repeated
    #[arg(long = "condition", value_name = "NAME", value_parser = conditions())]
    conditions: Vec<Condition>,
    /// The first generated program, and the seed of the randomness under the condition `rough`
    #[arg(long, value_name = "N")]
    pub(crate) seed: Option<u64>,
    /// How long a guest may stay silent, booting, in one row or in a program [default: 100, and
    /// longer for a long row or a program while its kernel lives]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,
    /// Run x86 guests on the host's clock, with their CPUs in parallel: races show sooner, but load
    /// can change verdicts
    #[arg(long)]
    host_clock: bool,
    /// Boot, even if there could be a snapshot
    #[arg(long)]
    cold: bool,
}

impl Guests {
    /// What the lab is asked for.
    pub fn request(&self) -> Request {
        let options = Options {
            append: self.append.clone().unwrap_or_default(),
            fault: self.fault,
            timeout: self.timeout.map(Duration::from_secs),
            host_clock: self.host_clock,
            conditions: self.conditions.iter().copied().collect(),
            snapshots: !self.cold,
            seed: self.seed.unwrap_or_default(),
            ..Options::default()
        };
        Request {
            machines: self.machines.clone(),
            kernels: self.kernels.clone(),
            baseline: None,
            baseline_append: None,
            options,
        }
    }
}
