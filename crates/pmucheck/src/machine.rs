//! The machine that a command is about.

use crate::cli::{Consent, Machine};
use anyhow::{Context, Result, ensure};
use host::{Host, Probes};

impl Consent {
    /// `host` with what the user has agreed to. Rows see it as the current machine.
    pub fn install(&self, host: Host) -> &'static Host {
        let Self { allow_msr_writes, disposable, slow } = *self;
        host.with_consent(host::Consent { msr_writes: allow_msr_writes, disposable, slow }).install()
    }

    /// The options that give the same consent again, each after a space.
    pub fn options(&self) -> String {
        let all = [
            (self.allow_msr_writes, " --allow-msr-writes"),
            (self.disposable, " --disposable"),
            (self.slow, " --slow"),
        ];
        all.into_iter().filter_map(|(is_given, option)| is_given.then_some(option)).collect()
    }
}

/// The capture in `--root`, or else the live machine.
pub fn open(machine: &Machine) -> Result<&'static Host> {
    let host = match &machine.root {
        Some(root) => {
            let host =
                Host::from_capture(root).with_context(|| format!("cannot read the capture {}", root.display()))?;
            let is_capture = ["proc", "sys", Probes::FILE].iter().any(|name| root.join(name).exists());
            ensure!(is_capture, "{} is not a capture: it has no proc, sys or {}", root.display(), Probes::FILE);
            host
        }
        None => Host::live(),
    };
    Ok(machine.consent.install(host))
}
