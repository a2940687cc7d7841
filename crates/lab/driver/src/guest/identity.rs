//! A verdict belongs to the kernel that was asked for, so each guest must show that it has that
//! one.

use super::setup::Setup;
use anyhow::{Result, ensure};
use lab_link::{Identity, KERNEL_OPTION};

impl Setup {
    /// The word on the guest's command line that stands for its kernel and modules.
    pub(super) fn kernel_option(&self) -> String {
        let mut checksums = vec![self.kernel.sha256.as_str()];
        checksums.extend(self.kernel.modules.iter().map(|module| module.sha256.as_str()));
        format!("{KERNEL_OPTION}{:.16}", crate::fetch::sha256_of(checksums.concat().as_bytes()))
    }

    /// Fails unless `seen` is what a guest of this setup would say.
    pub(super) fn check_identity(&self, seen: &Identity) -> Result<()> {
        let (kernel, _) = self.modules_for_jobs();
        let was_started_for_it =
            seen.command_line.split_whitespace().any(|word| word == self.kernel_option());
        ensure!(
            was_started_for_it,
            "the guest was started for another kernel than {}",
            self.kernel.argument
        );
        if let Some(id) = seen.build_id.as_ref().filter(|_| !kernel.build_ids.is_empty()) {
            ensure!(
                kernel.build_ids.contains(id),
                "the guest's kernel has the build id {id}, which is not in {}",
                kernel.argument
            );
        }
        for module in kernel.modules.iter().filter(|module| !module.build_ids.is_empty()) {
            let is_the_same =
                seen.modules.get(&module.name).is_none_or(|id| module.build_ids.contains(id));
            ensure!(
                is_the_same,
                "the guest's module {} is not that of {}",
                module.name,
                kernel.argument
            );
        }
        Ok(())
    }
}
