//! The machine that a command is about.

use crate::cli::{Consent, MachineOptions};
use anyhow::{Context, Result, ensure};
use host::{Host, Probes, path};
use std::path::Path;

impl Consent {
    /// `host` with what the user has agreed to. Rows see it as the current machine.
    pub fn install(&self, host: Host) -> &'static Host {
        let Self { allow_msr_writes, disposable, slow } = *self;
        host.with_consent(host::Consent { msr_writes: allow_msr_writes, disposable, slow })
            .install()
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
pub fn open(machine: &MachineOptions) -> Result<&'static Host> {
    let host = match &machine.root {
        Some(root) => {
            let host = Host::from_capture(root)
                .with_context(|| format!("cannot read the capture {}", root.display()))?;
            // A capture's own `proc` folder has a `sys` too, but none of these.
            let marks = [
                Probes::FILE,
                path::CPUINFO,
                path::RELEASE,
                path::BANNERS[0],
                path::PARANOID,
                path::PMUS,
            ];
            let is_capture = |folder: &Path| marks.iter().any(|name| folder.join(name).exists());
            let hint = match root
                .ancestors()
                .skip(1)
                .take(3)
                .find(|above| is_capture(above) && above.parent().is_some())
            {
                Some(above) => format!("; did you mean {}?", above.display()),
                None => String::new(),
            };
            let (folder, probes) = (root.display(), Probes::FILE);
            ensure!(
                is_capture(root),
                "{folder} is not a capture: it has no {probes} and no {}{hint}",
                path::CPUINFO
            );
            host
        }
        None => Host::live(),
    };
    Ok(machine.consent.install(host))
}
