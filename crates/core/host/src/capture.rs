//! Writes the files from which a snapshot can be read elsewhere.

use crate::core_pmu::PSEUDO_NMI;
use crate::files::list;
use crate::platform::control_program;
use crate::{Host, Probes, path};
use std::path::Path;
use std::{fs, io};

impl Host {
    fn captured_files(&self) -> Vec<String> {
        use path::*;
        let single = [RELEASE, CPUINFO, PARANOID, SAMPLE_RATE, WATCHDOG, ONLINE, UNCORE_MODULE, FILESYSTEMS];
        let mut files: Vec<String> =
            single.into_iter().chain(BANNERS).chain(msr_dev::Error::POLICY_FILES).map(String::from).collect();
        files.extend(
            [ARCH, USER_ACCESS, SMT, UID_MAP, SELINUX_ENFORCE, BOARD]
                .into_iter()
                .chain(DMI)
                .chain(HYPERVISOR)
                .map(String::from),
        );
        for pmu in &self.pmus {
            let nested = ["format", "events", "caps"]
                .map(|folder| pmu.list(folder).into_iter().map(move |name| format!("{folder}/{name}")));
            let own =
                ["type", "cpus", "cpumask", "rdpmc"].map(String::from).into_iter().chain(nested.into_iter().flatten());
            files.extend(own.map(|file| format!("{PMUS}/{}/{file}", pmu.name)));
        }
        for function in list(&self.path(PCI_DEVICES)) {
            files.extend(["vendor", "device"].map(|file| format!("{PCI_DEVICES}/{function}/{file}")));
        }
        files
    }

    /// Writes into `directory` what [`Host::from_capture`] reads.
    pub fn capture(&self, directory: &Path) -> io::Result<()> {
        let write = |file: &str, text: String| {
            let target = directory.join(file);
            fs::create_dir_all(target.parent().unwrap_or(directory))?;
            fs::write(target, text + "\n")
        };
        for file in self.captured_files() {
            self.read(&file).map(|text| write(&file, text)).transpose()?;
        }
        self.siblings_file().and_then(|file| Some(write(&file, self.read(&file)?))).transpose()?;
        // Captures are attached to bug reports, so these keep only what is read from them.
        let status = self.read(path::STATUS).unwrap_or_default();
        let relevant: Vec<&str> =
            status.lines().filter(|line| line.starts_with("CapEff:") || line.starts_with("Seccomp:")).collect();
        write(path::STATUS, relevant.join("\n"))?;
        let cmdline = self.read(path::CMDLINE).unwrap_or_default();
        let is_read = |word: &&str| ["pmucheck.", "lockdown=", PSEUDO_NMI].iter().any(|start| word.starts_with(start));
        let ours: Vec<&str> = cmdline.split_whitespace().filter(is_read).collect();
        write(path::CMDLINE, ours.join(" "))?;
        if let Some(line) = control_program(&self.read(path::SYSINFO).unwrap_or_default()) {
            write(path::SYSINFO, line.into())?;
        }
        write(Probes::FILE, serde_json::to_string_pretty(&self.probes)?)
    }
}
