use crate::sandbox::Sandbox;
use crate::{Access, path};
use cpuinfo::Cpuid;
use event::Open;
use event::abi::{flag, software};
use event::{Attr, Errno, Target};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;

/// What was learnt by asking the processor and the kernel, rather than by reading files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Probes {
    /// The version of the capture's format.
    pub schema: u32,
    /// The leaves that describe the PMU.
    pub cpuid: Cpuid,
    /// `AT_HWCAP2` of the auxiliary vector.
    pub hwcap2: u64,
    /// The affinity mask.
    pub allowed_cpus: Option<Vec<usize>>,
    /// The errno of opening a dummy event with each kind of access, or 0.
    pub access: BTreeMap<Access, i32>,
    /// The errno of opening the msr device, or 0.
    pub msr: Option<i32>,
    pub(crate) sandbox: Sandbox,
}

impl Probes {
    /// Where a capture keeps these.
    pub const FILE: &str = "probes.json";
    const SCHEMA: u32 = 1;

    pub(crate) fn take() -> Self {
        let mut sandbox = Sandbox::probe();
        let allowed_cpus = affinity::allowed().ok();
        let cpu = allowed_cpus.iter().flatten().next().copied().unwrap_or(0);
        let dummy = Attr::software(software::DUMMY).with(flag::DISABLED);
        let errno_of = |attr: Attr, target| match sandbox.filter_kills {
            true => Errno::EPERM as i32,
            false => attr.open(target).err().map_or(0, |error| error.errno as i32),
        };
        let access = BTreeMap::from([
            (
                Access::OwnTask,
                errno_of(dummy.with(flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV), Target::SELF),
            ),
            (Access::Kernel, errno_of(dummy, Target::SELF)),
            (Access::SystemWide, errno_of(dummy, Target::cpu(cpu))),
        ]);
        let msr = std::fs::File::open(format!("/dev/cpu/{cpu}/msr"))
            .err()
            .and_then(|error| error.raw_os_error());
        if msr.is_none() && !Path::new("/").join(path::LOCKDOWN).exists() {
            sandbox.probe_raw_io();
        }
        let (cpuid, hwcap2) = (Cpuid::read(), cpuinfo::hwcap2());
        Self {
            schema: Self::SCHEMA,
            cpuid,
            hwcap2,
            allowed_cpus,
            access,
            msr: Some(msr.unwrap_or(0)),
            sandbox,
        }
    }

    pub(crate) fn load(root: &Path) -> io::Result<Self> {
        let invalid =
            |why: String| io::Error::new(ErrorKind::InvalidData, format!("{}: {why}", Self::FILE));
        let Some(text) = crate::files::read_text(&root.join(Self::FILE)) else {
            return Ok(Self::default());
        };
        let probes: Self =
            serde_json::from_str(&text).map_err(|error| invalid(error.to_string()))?;
        if probes.schema > Self::SCHEMA {
            return Err(invalid(format!(
                "schema {} is newer than this pmucheck, which reads {}",
                probes.schema,
                Self::SCHEMA
            )));
        }
        Ok(probes)
    }

    /// Whether the msr device opened. A capture that does not say is taken to lack it.
    pub fn msr_device(&self) -> Result<(), msr_dev::Error> {
        match self.msr.unwrap_or(Errno::ENOENT as i32) {
            0 => Ok(()),
            errno => Err(msr_dev::Error::from_open(Errno::from_raw(errno))),
        }
    }
}
