//! The files from which a snapshot can be read elsewhere.

use crate::core_pmu::PSEUDO_NMI;
use crate::files::list;
use crate::platform::control_program;
use crate::{Host, Probes, path};
use cpuinfo::CpuInfo;
use std::collections::BTreeMap;
use std::io;

/// A kernel's banner without its builder, which stands after the release as `(user@host)`.
fn without_builder(banner: &str) -> String {
    let Some(at) = banner.find('@') else { return banner.into() };
    let start = banner[..at].rfind('(').unwrap_or(at);
    let end = banner[at..].find(") ").map_or(banner.len(), |length| at + length + ") ".len());
    [&banner[..start], &banner[end..]].concat()
}

/// What is kept of a file. Captures are attached to bug reports, so they name no person, host or
/// single machine.
fn shareable(file: &str, text: &str) -> String {
    let lines_with = |is_kept: &dyn Fn(&str) -> bool| {
        Vec::from_iter(text.lines().filter(|line| is_kept(line))).join("\n")
    };
    match file {
        path::STATUS => {
            lines_with(&|line| line.starts_with("CapEff:") || line.starts_with("Seccomp:"))
        }
        path::CPUINFO => lines_with(&CpuInfo::is_read_from),
        // Any other line has the user's own id, or those of the range that it was given.
        path::UID_MAP if !text.split_whitespace().eq(["0", "0", "4294967295"]) => "0 0 1".into(),
        path::SYSINFO => control_program(text).unwrap_or_default().into(),
        path::CMDLINE => {
            let is_read = |word: &&str| {
                ["pmucheck.", "lockdown=", PSEUDO_NMI].iter().any(|start| word.starts_with(start))
            };
            Vec::from_iter(text.split_whitespace().filter(is_read)).join(" ")
        }
        _ if path::BANNERS.contains(&file) => without_builder(text),
        _ => text.into(),
    }
}

impl Host {
    fn captured_files(&self) -> Vec<String> {
        use path::*;
        let single =
            [RELEASE, CPUINFO, PARANOID, SAMPLE_RATE, WATCHDOG, ONLINE, UNCORE_MODULE, FILESYSTEMS];
        let mut files: Vec<String> = single
            .into_iter()
            .chain(BANNERS)
            .chain(msr_dev::Error::POLICY_FILES)
            .map(String::from)
            .collect();
        files.extend(
            [
                ARCH,
                USER_ACCESS,
                SMT,
                UID_MAP,
                SELINUX_ENFORCE,
                BOARD,
                CPU_TIME_PERCENT,
                STATUS,
                CMDLINE,
                SYSINFO,
            ]
            .into_iter()
            .chain(DMI)
            .chain(HYPERVISOR)
            .map(String::from),
        );
        files.extend(self.siblings_file());
        for pmu in &self.pmus {
            let nested = ["format", "events", "caps"].map(|folder| {
                pmu.list(folder).into_iter().map(move |name| format!("{folder}/{name}"))
            });
            let own = ["type", "cpus", "cpumask", "rdpmc"]
                .map(String::from)
                .into_iter()
                .chain(nested.into_iter().flatten());
            files.extend(own.map(|file| format!("{PMUS}/{}/{file}", pmu.name)));
        }
        for function in list(&self.path(PCI_DEVICES)) {
            files.extend(
                ["vendor", "device"].map(|file| format!("{PCI_DEVICES}/{function}/{file}")),
            );
        }
        files
    }

    /// The files that [`Host::from_capture`] reads, each by its path and with its text.
    pub fn captured(&self) -> io::Result<BTreeMap<String, String>> {
        let mut files = BTreeMap::new();
        for file in self.captured_files() {
            if let Some(text) = self.read(&file) {
                files.insert(file.clone(), shareable(&file, &text));
            }
        }
        files.insert(Probes::FILE.into(), serde_json::to_string_pretty(&self.probes)?);
        Ok(files)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use test_case::test_case;

    #[test_case(path::BANNERS[0], "Linux version 7.3.0 (kim@lab-3.(none)) (gcc (GCC) 14.2) #1 SMP" => "Linux version 7.3.0 (gcc (GCC) 14.2) #1 SMP"; "the builder")]
    #[test_case(path::CPUINFO, "processor : 0\nCPU part : 0xd08\n\nSerial : 10000000abcdef" => "processor : 0\nCPU part : 0xd08\n"; "a board's serial number")]
    #[test_case(path::CPUINFO, "vendor_id : IBM/S390\nprocessor 0: version = FF,  identification = 0133E8,  machine = 3931\nmachine : 3931" => "vendor_id : IBM/S390\nmachine : 3931"; "that of an s390")]
    #[test_case(path::UID_MAP, "0 51234 1\n1 100000 65536" => "0 0 1"; "the user's id")]
    #[test_case(path::CMDLINE, "root=UUID=1234 ip=192.0.2.1 lockdown=integrity" => "lockdown=integrity"; "disks and addresses")]
    fn leaves_out(file: &str, text: &str) -> String {
        shareable(file, text)
    }
}
